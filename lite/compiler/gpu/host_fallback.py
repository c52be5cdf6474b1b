"""Leaves to numpy the steps whose ties a GPU would settle in another order than the CPU."""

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


class HostFallback(Rewriter):
    needs = ("TopK", "ScatterElements")

    def visit(self, node: Node) -> None:
        settings = node.attributes
        function: Callable[..., Any] | None = None
        if node.op == "TopK" and self.uses[node.outputs[1].name]:
            function = functools.partial(_top, largest=settings.get("largest", 1))
        elif node.op == "ScatterElements" and settings.get("reduction", "none") == "none":
            known = operands(node)[1].const
            if known is None or np.unique(known).size < known.size:
                function = functools.partial(_scatter, axis=settings.get("axis", 0))
        if function:
            self.replace_node(node, self.b.repeat(node._replace(host=function), node.inputs))
