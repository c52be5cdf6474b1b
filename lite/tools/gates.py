"""Decides whether an output passes, by its worst element or by the bounds that replace that."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import NamedTuple

from lite.errors import InvalidInput
from lite.tools.agreement import Measures


class OutputVerdict(NamedTuple):
    """Says how one output compares with the reference, over all inputs."""

    name: str
    error: float  # that of the worst element, as in a `Difference`
    norm: float  # as in an `Agreement`; for indices, the share of them that differ
    top1: float | None  # the share of items with the same top class, or with the same index
    psnr: float | None  # in decibels; None for indices
    accuracy: float | None  # the share of items whose top class is the true one
    reference_accuracy: float | None
    failures: tuple[str, ...]  # why it does not pass

    @property
    def ok(self) -> bool:
        return not self.failures


def percent(share: float) -> str:
    """Formats a share, rounded down so that 100% means every item."""
    return f"{int(share * 1000 + 1e-9) / 10:g}%"


def require_share(argument: str, share: object) -> None:
    if share is not None and not (isinstance(share, Real) and 0 <= float(share) <= 1):
        raise InvalidInput(f"`{argument}` is a share from 0 to 1, not {share!r}")


class Gates(NamedTuple):
    """Holds the bounds on each output. Where none applies, the worst element counts."""

    max_norm: float | None = None
    min_top1: float | None = None
    min_psnr: float | None = None

    @property
    def are_set(self) -> bool:
        return any(bound is not None for bound in self)

    def check(self) -> None:
        require_share("min_top1", self.min_top1)
        for name, bound in (("max_norm", self.max_norm), ("min_psnr", self.min_psnr)):
            if bound is not None and not (isinstance(bound, Real) and 0 <= bound < math.inf):
                raise InvalidInput(f"`{name}` is a number from 0 up, not {bound!r}")

    def verdicts(self, found: Sequence[Measures]) -> list[OutputVerdict]:
        """Judges each output. A bound that applies to none is an error."""
        if not any(each.largest.fault for each in found):
            if self.min_top1 is not None and all(each.top1 is None for each in found):
                raise InvalidInput("no output holds scores of classes or indices, for `min_top1`")
            if self.min_psnr is not None and all(each.psnr is None for each in found):
                raise InvalidInput("every output holds indices, which have no PSNR for `min_psnr`")
        return [
            OutputVerdict(m.largest.name, m.largest.error, *m[1:], self._failures(m)) for m in found
        ]

    def _failures(self, found: Measures) -> tuple[str, ...]:
        worst, norm, top1, psnr, *_ = found
        if worst.fault:
            return (worst.fault,)
        tests = []
        if self.max_norm is not None:
            tests.append((norm <= self.max_norm, f"the norm is over {self.max_norm:g}"))
        if self.min_top1 is not None and top1 is not None:
            holds = top1 >= self.min_top1 - 1e-12
            tests.append((holds, f"top-1 is under {100 * self.min_top1:g}%"))
        if self.min_psnr is not None and psnr is not None:
            tests.append((psnr >= self.min_psnr, f"the PSNR is under {self.min_psnr:g} dB"))
        tests = tests or [(worst.ok, f"the error is over {worst.limit:g}")]
        return tuple(text for holds, text in tests if not holds)
