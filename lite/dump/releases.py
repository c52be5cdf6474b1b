"""What older releases stored differently. Nothing past the readers knows of these."""

from typing import Any, NamedTuple, get_args

from lite.ir import enums, params

_CURRENT = get_args(enums.Format)
_WINOGRAD = ("NCHW_WINOGRAD", "NCHW88_WINOGRAD", "NCHW44_WINOGRAD")
_PLACEHOLDER = 1799900  # the version that 1.0, 1.5, 1.6 and untagged builds all write


class Release(NamedTuple):
    """A writer of files. `number` is (major, minor), whatever the file's version field says."""

    number: tuple[int, int] = (1, 13)

    @property
    def formats(self) -> tuple[str, ...]:
        """The members of `Format`, in this release's order."""
        if self.number <= (0, 3):
            return (*_CURRENT[:7], *_WINOGRAD[:2], "CHWN4")
        if self.number <= (0, 4):
            return (*_CURRENT[:8], *_WINOGRAD, "CHWN4")
        if self.number <= (1, 1):
            return (*_CURRENT[:9], *_WINOGRAD, "CHWN4")
        if self.number == (1, 2):
            return (*_CURRENT[:9], *_WINOGRAD, *_CURRENT[9:16])
        if self.number == (1, 5):
            return (*_CURRENT[:12], "NCHW4_NHWC", *_CURRENT[12:17])
        return _CURRENT

    def slot(self, table: type[Any], field: str, slot: int) -> int | None:
        """Where this release keeps the field that is in `slot` today; None if it had none."""
        if table is params.ConvBias and field == "compute_mode" and self.number <= (1, 2):
            return slot + 1
        if table is params.Images2Neibs and slot >= 4 and self.number <= (1, 3):
            return slot - 2 if field.startswith("window") else None
        return slot

    @property
    def batch_norm_shortfall(self) -> int:
        """How many outputs fewer than today a BatchNorm has: `reserve` came in 1.7."""
        return int(self.number < (1, 7))


def possible_writers(version: int, has_metadata: bool) -> list[Release]:
    """The releases that may have written an MGBS file, the likeliest first."""
    if version == _PLACEHOLDER:
        numbers = [(1, 6), (1, 5), (1, 7)] if has_metadata else [(1, 0), (1, 6), (1, 5), (1, 7)]
    elif 800_000 <= version < 801_200:
        first_versions = (801100, 801000, 800900, 800800, 800400, 800301, 0)
        releases = ((1, 4), (1, 3), (1, 2), (1, 1), (0, 5), (0, 4), (0, 3))
        numbers = [next(n for v, n in zip(first_versions, releases, strict=True) if version >= v)]
    else:  # 1.7, or a later release writing for older runtimes
        numbers = [(1, 7), (1, 6)]
    return [Release(number) for number in numbers]


def version_text(version: int) -> str:
    """The writer's version, as its users knew it."""
    if version == _PLACEHOLDER:
        return "1.0, 1.5, 1.6 or an untagged build"
    if 800_000 <= version < 801_200:
        return "{}.{}".format(*possible_writers(version, False)[0].number)
    return f"{version // 100_000}.{version // 100 % 1000}.{version % 100}"
