"""Finds the `clip`s that MegEngine's dumper broke: it wrote the lower bound for both."""

from collections.abc import Iterator

import numpy as np

from lite.frontends.graph import Operator, OperatorGraph


def clip_warnings(graph: OperatorGraph) -> list[str]:
    """Describes each broken clip, whatever the release: one that dumps it again keeps the fault."""
    return [
        f"{operator} computes min(max(x, low), low), which is always `low`. MegEngine 1.12.0 to "
        "1.13.3 dump `clip` so, and the results are then wrong in every runtime. Make the dump "
        "with `lite-run convert`, or with `no_change_graph=True`"
        for operator in _broken_clips(graph)
    ]


def _broken_clips(graph: OperatorGraph) -> Iterator[Operator]:
    def same(first: int, second: int) -> bool:
        a, b = graph.constants.get(first), graph.constants.get(second)
        return first == second or bool(a and b and np.array_equal(a.value, b.value))

    maxima: dict[int, tuple[int, ...]] = {}
    for operator in graph.operators:
        mode = operator.params.mode if operator.type == "Elemwise" else None
        if mode == "MAX":
            maxima[operator.outputs[0]] = operator.inputs
        elif mode == "MIN" and len(operator.inputs) == 2:
            pairs = (operator.inputs, operator.inputs[::-1])
            if any(same(low, high) for x, high in pairs for low in maxima.get(x, ())):
                yield operator
