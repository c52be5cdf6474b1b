"""What a front end hands to the compiler."""

from collections.abc import Sequence
from typing import NamedTuple

from lite.ir.builder import Builder
from lite.ir.operator import Operator
from lite.ir.value import Value


class Built(NamedTuple):
    builder: Builder
    inputs: list[Value]
    outputs: list[Value]
    operators: dict[int, Operator]  # by position
    variables: dict[int, Value]
    lowered: Sequence[Operator] = ()  # the parts of an operator that a pass split share a position

    @property
    def results(self) -> list[Value]:
        """All that a run must give: the outputs, and then the figures of the checks."""
        return [*self.outputs, *(figure for figure, *_ in self.builder.checks)]
