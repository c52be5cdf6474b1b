"""Defines the errors that say why an operator could not be lowered.

The first three errors hold only the reason. The front end catches them, and adds the operator.
"""

from collections.abc import Sequence

from lite.errors import UnsupportedModel
from lite.ir.origin import Origin


class Mismatch(Exception):
    """The operands' shapes, types or values do not fit the operator."""


class Unsupported(Exception):
    """The operator is valid, and lite cannot compute it exactly."""


class NeedsSize(Unsupported):
    """A size that is unknown until the run is needed as a number."""

    def __init__(self) -> None:
        super().__init__("it needs a size or value that is known only during a run")


class UnsupportedOps(UnsupportedModel):
    """Names every operator that cannot run, so that one attempt shows them all."""

    def __init__(self, reasons: Sequence[tuple[Origin, str]]) -> None:
        self.operators = [operator for operator, _ in reasons]
        alike: dict[tuple[str, str], list[Origin]] = {}
        for operator, reason in reasons:
            alike.setdefault((operator.type, reason), []).append(operator)
        self.lines = [
            f"{first}{f' and {len(others)} more' if others else ''}: {reason}"
            for (_, reason), (first, *others) in alike.items()
        ]
        count = "1 operator is" if len(reasons) == 1 else f"{len(reasons)} operators are"
        super().__init__("\n  ".join([f"{count} not supported", *self.lines]))


class SizesNeeded(UnsupportedOps):
    """An operator cannot be lowered while a size is unknown."""
