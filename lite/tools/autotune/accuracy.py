"""Chooses which values of a candidate's run are compared with those of the default."""

from collections.abc import Collection, Sequence

from lite.compilation import Compiler
from lite.frontends.graph import SHAPE_READERS, OperatorGraph
from lite.ir.dtypes import Array
from lite.program import Shape, Target
from lite.settings import ALL, Settings

_JOINS = (
    "AxisAddRemove Concat Dimshuffle Flatten Identity Reshape Squeeze Transpose Unsqueeze".split()
)


def is_discrete(array: Array) -> bool:
    """Tells whether an array could stay the same while the numbers behind it go wrong."""
    return array.dtype.kind != "f" or bool(((array == 0) | (abs(array) == 1)).all())


class OutputAnalysis:
    """Finds what a model's outputs are made from."""

    def __init__(self, graph: OperatorGraph, shapes: Sequence[Shape]) -> None:
        compiler = Compiler(graph, Settings(skip_passes=(ALL,)), Target(own_runtime=True))
        self._graph, self._values = compiler.graph, compiler.compile(shapes).lowered.variables
        self._producers = {v: o for o in self._graph.operators for v in o.outputs}
        # A model that rounds to a few bits can land a step away after any change in its sums.
        self.rounds = any(self._values[v].logical_dtype is not None for v in self._producers)

    def watched(self, discrete: Collection[int]) -> list[int]:
        """Returns the variables to compare.

        Those are the outputs, the parts that they are joined from, and the nearest real numbers
        behind the variables in `discrete`.
        """
        outputs = [output.variable for output in self._graph.outputs]
        behind = [found for v in discrete for found in self._behind(v)]
        parts = [part for v in outputs for part in self._parts(v)]
        return outputs + [v for v in dict.fromkeys(behind + parts) if v not in outputs]

    def _is_real(self, variable: int) -> bool:
        value = self._values[variable]
        computed = variable in self._producers and variable in self._graph.names
        return computed and value.const is None and (value.is_float or value.quantized)

    def _behind(self, start: int) -> list[int]:
        found, queue = [], [start]
        for variable in queue:
            operator = self._producers.get(variable)
            if operator is None or operator.type in SHAPE_READERS:
                continue
            if variable != start and operator.type not in _JOINS and self._is_real(variable):
                found.append(variable)
            else:
                queue += [v for v in operator.inputs if v not in queue]
        return found

    def _parts(self, start: int) -> list[int]:
        found, queue = [], [start]
        for variable in queue:
            operator = self._producers.get(variable)
            if operator is None or operator.type not in _JOINS:
                found.append(variable)
            else:
                sources = operator.inputs if operator.type == "Concat" else operator.inputs[:1]
                queue += [v for v in sources if v not in queue]
        return list(filter(self._is_real, found)) if len(found) > 1 else []
