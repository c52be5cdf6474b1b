"""Lists MegEngine's releases, with the header that each writes and what it stores differently.

Nothing past the readers knows of these.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, get_args

from lite.errors import InvalidInput, quoted
from lite.frontends.megengine import enums, params

_NOW = get_args(enums.Format)
_WINOGRAD = ("NCHW_WINOGRAD", "NCHW88_WINOGRAD", "NCHW44_WINOGRAD")
_PLACEHOLDER = 1799900  # 8.9999.0: five releases write it, and the builds between releases
_OLD_NUMBERING = range(800_000, 900_000)  # the internal version 8.x, written before 1.7
_UNCONVERTED = "+no_change_graph"


class Dialect(NamedTuple):
    """Holds all that differs between releases. The defaults are those of the first one."""

    formats: tuple[str, ...] = (*_NOW[:7], *_WINOGRAD[:2], "CHWN4")
    winograd: bool = True  # ConvBias has `output_block_size` before `compute_mode`
    dilated_windows: bool = False  # Images2Neibs has a dilation before its window
    running_outputs: bool = True  # BatchNorm gives its running statistics in inference too
    reserve: bool = False  # BatchNorm has an output for cuDNN before its result
    flag_only: bool = False  # CheckNonFinite does not give its scaled inputs
    cudnn_attention: bool = False  # MultiHeadAttn has the table `params.CudnnAttention`

    def slot(self, table: type[Any], field: str, slot: int) -> int | None:
        """Returns this release's slot for the field now in `slot`, or None if it had none."""
        if table is params.ConvBias and field == "compute_mode" and self.winograd:
            return slot + 1
        if table is params.Images2Neibs and slot >= 4 and not self.dilated_windows:
            return slot - 2 if field.startswith("window") else None
        return slot


class Release(NamedTuple):
    name: str  # its tag, without the v
    version: int  # the header's field, which the name does not predict
    magics: tuple[str, ...]  # of the formats that it can write
    metadata: bool  # whether its graphs hold that table
    dialect: Dialect

    @property
    def series(self) -> str:
        return ".".join(self.name.split(".")[:2])


# Every tag, in order: its version field, and what changed with it.
_TAGS: dict[str, tuple[int, dict[str, Any]]] = {
    "0.3.1": (800300, {}),
    "0.3.2": (800301, {"formats": (*_NOW[:8], *_WINOGRAD, "CHWN4")}),
    "0.3.4": (800301, {}),
    "0.4.0": (800301, {}),
    "0.5.0": (800401, {"formats": (*_NOW[:9], *_WINOGRAD, "CHWN4")}),
    "0.5.1": (800500, {}),
    "0.6.0": (800600, {}),
    "1.0.0-rc1": (_PLACEHOLDER, {}),
    "1.0.0": (_PLACEHOLDER, {"running_outputs": False}),
    "1.1.0": (800800, {}),
    "1.2.0": (800900, {"formats": (*_NOW[:9], *_WINOGRAD, *_NOW[9:16])}),
    "1.3.0": (801000, {"formats": _NOW[:16], "winograd": False}),
    "1.3.1": (_PLACEHOLDER, {}),
    "1.4.0-rc1": (801100, {}),
    "1.4.0": (801100, {"dilated_windows": True}),
    "1.5.0": (_PLACEHOLDER, {"formats": (*_NOW[:12], "NCHW4_NHWC", *_NOW[12:17])}),
    "1.6.0-rc1": (801300, {}),
    "1.6.0": (_PLACEHOLDER, {"formats": _NOW}),
    "1.7.0": (100700, {"reserve": True}),
    "1.7.0.m1": (100800, {}),
    "1.7.1.m1": (100800, {}),
    "1.7.2.m1": (100800, {}),
    "1.8.0": (100800, {}),
    "1.8.1.m1": (100800, {}),
    "1.8.1": (100800, {}),
    "1.8.2": (100802, {}),
    "1.9.0": (100900, {}),
    "1.9.1": (100901, {}),
    "1.10.0": (101000, {}),
    "1.11.0": (101100, {}),
    "1.11.1": (101101, {}),
    "1.12.0": (101200, {}),
    "1.12.1": (101201, {}),
    "1.12.2": (101202, {}),
    "1.12.3": (101203, {"cudnn_attention": True}),
    "1.12.4": (101204, {"cudnn_attention": False}),
    "1.13.0": (101300, {}),
    "1.13.1": (101301, {}),
    "1.13.2": (101302, {"flag_only": True}),
    "1.13.3": (101303, {}),
    "1.13.4": (101304, {}),
}
_MAGICS_FROM = {
    "1.7.0.m1": ("MGBC",),
    "1.10.0": ("MGBC", "mgv2"),
    "1.13.2": ("MGBS", "MGBC", "mgv2"),  # the first for `compat_older_version`
}


def _releases() -> Iterator[Release]:
    dialect, metadata = Dialect(), False
    magics: tuple[str, ...] = ("MGBS",)
    for name, (version, changes) in _TAGS.items():
        dialect, magics = dialect._replace(**changes), _MAGICS_FROM.get(name, magics)
        metadata |= name == "1.5.0"
        yield Release(name, version, magics, metadata, dialect)
        if dialect.flag_only:  # an option of the dumper undoes that, and leaves no mark in the file
            unconverted = dialect._replace(flag_only=False)
            yield Release(name + _UNCONVERTED, version, ("MGBC", "mgv2"), metadata, unconverted)


RELEASES = tuple(_releases())


def releases_named(writer: str) -> list[Release]:
    """Returns the release of this name, or all of a series such as "1.5"."""
    found = [release for release in RELEASES if writer in (release.name, release.series)]
    if not found:
        first, *_, last = _TAGS
        raise InvalidInput(
            f'`writer` is a release of MegEngine from {first} to {last}, such as "1.5" or '
            f'"1.4.0-rc1", not {quoted(writer)}'
        )
    return found


class Header(NamedTuple):
    """Holds what a file says of its writer."""

    magic: str
    version: int
    metadata: bool

    def likely_writers(self) -> list[Release]:
        """Returns the releases that write this header, or else those around its version."""
        able = [release for release in RELEASES if self.magic in release.magics]
        found = [release for release in able if release.version == self.version]
        if not found and self.magic == "MGBS" and self.version in _OLD_NUMBERING:
            found = _around(self.version)
        found = found or [release for release in able if release.dialect.reserve]
        return [release for release in found if release.metadata == self.metadata] or found

    def possible_writers(self) -> list[Release]:
        """Returns the likely writers, and then those that a build between releases may resemble."""
        likely = self.likely_writers()
        if self.magic != "MGBS" or self.version != _PLACEHOLDER:
            return likely
        others = (release for release in _span("1.0.0-rc1", "1.7.0") if release not in likely)
        return likely + [release for release in others if release.metadata >= self.metadata]

    def writer_text(self, writers: Sequence[Release]) -> str:
        """Names the writer's version as its users knew it, given the releases that fit the file."""
        if self.version != _PLACEHOLDER and self.version not in _OLD_NUMBERING:
            return f"{self.version // 100_000}.{self.version // 100 % 1000}.{self.version % 100}"
        names = list(dict.fromkeys(release.series for release in writers))
        if len(writers) == 1 and "-rc" in writers[0].name:
            names = [writers[0].name]
        if all(release.version != self.version for release in writers):
            return f"{either(names)} (untagged)"
        return either(names + ["an untagged build"] * (self.version == _PLACEHOLDER))


def _span(first: str, last: str) -> Sequence[Release]:
    names = [release.name for release in RELEASES]
    return RELEASES[names.index(first) : names.index(last) + 1]


def _around(version: int) -> list[Release]:
    """Returns the releases from the last below an internal version to the first above it."""
    numbered = [release for release in RELEASES if release.version in _OLD_NUMBERING]
    earlier = [release.name for release in numbered if release.version < version]
    later = [release.name for release in numbered if release.version > version]
    return list(_span(earlier[-1] if earlier else later[0], later[0] if later else "1.7.0"))


def either(names: Sequence[str]) -> str:
    return " or ".join(filter(None, (", ".join(names[:-1]), names[-1])))
