"""Leaves to numpy the steps whose ties a GPU would settle in another order than the CPU.

With `deterministic`, that includes the order in which floats are added to one place.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lite.ir.dtypes import Array
from lite.ir.graph import operands
from lite.ir.protos import Node
from lite.ir.rewriter import Rewriter


def _top(x: Array, count: Array, largest: bool) -> tuple[Array, Array]:
    keys = -x.astype(np.float64) if largest else x
    places = np.argsort(keys, kind="stable")[..., : int(count[0])].astype(np.int64)
    return np.take_along_axis(x, places, -1), places


def _scatter(x: Array, places: Array, updates: Array, axis: int) -> tuple[Array]:
    """Writes the updates in order, so that the last of equal places wins."""
    result = x.copy()
    np.put_along_axis(result, places, updates, axis)
    return (result,)


def _scatter_sums(x: Array, places: Array, updates: Array, axis: int) -> tuple[Array]:
    result, grid = x.copy(), np.indices(places.shape, sparse=True)
    np.add.at(result, (*grid[:axis], places, *grid[axis + 1 :]), updates)
    return (result,)


class HostFallback(Rewriter):
    needs = ("TopK", "ScatterElements")

    def visit(self, node: Node) -> None:
        settings = node.attributes
        function: Callable[..., Any] | None = None
        if node.op == "TopK" and self.uses[node.outputs[1].name]:
            function = functools.partial(_top, largest=settings.get("largest", 1))
        elif node.op == "ScatterElements":
            known, adds = operands(node)[1].const, settings.get("reduction") == "add"
            may_repeat = known is None or np.unique(known).size < known.size
            if may_repeat and (
                not adds or (self.settings.deterministic and node.outputs[0].is_float)
            ):
                function = _scatter_sums if adds else _scatter
                function = functools.partial(function, axis=settings.get("axis", 0))
        if function:
            self.replace_node(node, self.b.repeat(node._replace(host=function), node.inputs))
