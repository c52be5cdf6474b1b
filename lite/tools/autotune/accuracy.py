"""Which values of a run are compared with the default's, and how."""

from collections.abc import Collection, Sequence

import numpy as np

from lite.compilation import Compiler
from lite.frontends.megengine.graph import Graph
from lite.ir.dtypes import Array
from lite.program import Shape, Target
from lite.settings import ALL, Settings
from lite.tools.comparing import difference

Run = Sequence[Array]

_JOINS = ("AxisAddRemove", "Concat", "Dimshuffle", "Identity", "Reshape")


def is_label(array: Array) -> bool:
    """Whether it holds indices or truths, for which being near is no better than being far."""
    return array.dtype.kind == "b" or (array.dtype.kind != "f" and array.itemsize > 1)


def is_discrete(array: Array) -> bool:
    """Whether it could stay the same while the numbers behind it go wrong."""
    return array.dtype.kind != "f" or bool(((array == 0) | (abs(array) == 1)).all())


class OutputAnalysis:
    """What a model's outputs are made from."""

    def __init__(self, graph: Graph, shapes: Sequence[Shape]) -> None:
        compiler = Compiler(graph, Settings(skip_passes=(ALL,)), Target(own_runtime=True))
        self._graph, self._values = compiler.graph, compiler.compile(shapes).built.variables
        self._producers = {v: o for o in self._graph.operators for v in o.outputs}
        # A model that rounds to a few bits can land a step away after any change in its sums.
        self.rounds = any(self._values[v].kind is not None for v in self._producers)

    def watched(self, mute: Collection[int]) -> list[int]:
        """The outputs, the parts that they are joined from, and the nearest real numbers behind
        the variables in `mute`."""
        outputs = [output.variable for output in self._graph.outputs]
        behind = [found for v in mute for found in self._behind(v)]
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
            if operator is None or operator.type == "GetVarShape":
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


def _squares(got: Array, expected: Array) -> tuple[float, float]:
    """The sums of the squares of the differences, and of the expected numbers."""
    a, b = got.astype(np.float64), expected.astype(np.float64)
    if a.shape != b.shape:  # none of it counts as right
        a, b = np.append(a, np.zeros(b.size)), np.append(np.zeros(a.size), b)
    differ = a != b
    with np.errstate(all="ignore"):
        return float(np.square(a[differ] - b[differ]).sum()), float((b[np.isfinite(b)] ** 2).sum())


def _misses(got: Array, expected: Array) -> tuple[float, float]:
    size = max(got.size, expected.size)
    return int(np.count_nonzero(got != expected)) if got.shape == expected.shape else size, size


def errors(got: Sequence[Run], expected: Sequence[Run]) -> list[float]:
    """For each value, over all runs: the norm of its differences over its own norm, or for labels
    the share that differ. A NaN makes it infinite."""
    found = []
    for mine, theirs in zip(zip(*got, strict=True), zip(*expected, strict=True), strict=True):
        label = is_label(theirs[0])
        off, whole = map(sum, zip(*map(_misses if label else _squares, mine, theirs), strict=True))
        share = 0.0 if off == 0 else off / whole if whole and np.isfinite(off) else np.inf
        found.append(share if label else share**0.5)
    return found


def agrees(got: Run, expected: Run, rounds: bool) -> bool:
    """Each number must be near, and so must the whole, which small numbers would pass unseen."""
    for a, b, error in zip(got, expected, errors([got], [expected]), strict=True):
        if a.shape != b.shape:
            return False
        if rounds and not is_label(b):  # four steps of 8 bits that span the values
            numbers = b.astype(np.float64)
            reach = 4 * abs(numbers[np.isfinite(numbers)]).max(initial=0) / 127
            near = error <= 0.02 and np.allclose(a, numbers, 0, reach)
        else:
            near = error <= 1e-4 and difference("", a, b, 1e-3, 0).ok
        if not near:
            return False
    return True
