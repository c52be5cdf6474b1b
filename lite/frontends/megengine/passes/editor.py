"""Lets a pass read and write MegEngine's elementwise operators."""

from typing import Any

from lite.frontends.editor import GraphEditor
from lite.frontends.graph import Operator
from lite.frontends.megengine import params


class Editor(GraphEditor):
    def elemwise(self, origin: Operator, mode: Any, *inputs: int, output: int | None = None) -> int:
        changes = {"type": "Elemwise", "params": params.Elemwise(mode), "output_dtype": None}
        return self.derive(origin, output, inputs=inputs, **changes)

    def operands(self, variable: int, mode: str) -> tuple[int, ...]:
        """Returns the inputs of the Elemwise of this mode that makes `variable`, or else ()."""
        operator = self.producers.get(variable)
        if operator is None or operator.type != "Elemwise" or operator.params.mode != mode:
            return ()
        return operator.inputs

    def is_float(self, variable: int) -> bool:
        """Tells whether the variable is a constant of a float type."""
        return variable in self.constants and self.constants[variable].value.dtype.kind == "f"

    def number(self, variable: int) -> float | None:
        """Returns the number in a float constant of the shape (1,), and else None."""
        if not self.is_float(variable) or self.constants[variable].value.shape != (1,):
            return None
        return float(self.constants[variable].value[0])
