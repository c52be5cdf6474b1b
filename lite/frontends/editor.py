"""Lets a pass look around a graph of operators, and write its successor."""

import collections
from typing import Any

from lite.frontends.graph import SHAPE_READERS, Constant, Operator, OperatorGraph


class GraphEditor:
    """Builds a new graph, as a pass adds each old operator or its replacement, in order."""

    def __init__(self, graph: OperatorGraph) -> None:
        self._graph = graph
        self._operators: list[Operator] = []
        self.constants = dict(graph.constants)
        self.producers = {v: operator for operator in graph.operators for v in operator.outputs}
        # How often a variable's values are read; reading its shape does not count.
        self.uses = collections.Counter(output.variable for output in graph.outputs)
        for operator in graph.operators:
            if operator.type not in SHAPE_READERS:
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

    def finish(self) -> OperatorGraph:
        return self._graph._replace(operators=tuple(self._operators), constants=self.constants)
