"""Lets a pass look around a graph, and write its successor."""

import collections
from typing import Any

from lite.frontends.megengine import params
from lite.frontends.megengine.graph import Constant, Operator, OperatorGraph


class Editor:
    """Builds a new graph, as a pass adds each old operator or its replacement, in order."""

    def __init__(self, graph: OperatorGraph) -> None:
        self._graph = graph
        self._operators: list[Operator] = []
        self.constants = dict(graph.constants)
        self.producers = {v: operator for operator in graph.operators for v in operator.outputs}
        # How often a variable's values are read; reading its shape does not count.
        self.uses = collections.Counter(output.variable for output in graph.outputs)
        for operator in graph.operators:
            if operator.type != "GetVarShape":
                self.uses.update(operator.inputs)
        self._last = max([*graph.names, *self.producers, *self.constants])

    def variable(self) -> int:
        self._last += 1
        return self._last

    def constant(self, constant: Constant) -> int:
        variable = self.variable()
        self.constants[variable] = constant
        return variable

    def add(self, operator: Operator) -> None:
        self._operators.append(operator)
        self.producers.update(dict.fromkeys(operator.outputs, operator))

    def derive(self, origin: Operator, output: int | None = None, **changes: Any) -> int:
        """Adds a changed copy of `origin` with one output, by default a new variable."""
        output = self.variable() if output is None else output
        self.add(origin._replace(outputs=(output,), **changes))
        return output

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

    def finish(self) -> OperatorGraph:
        return self._graph._replace(operators=tuple(self._operators), constants=self.constants)
