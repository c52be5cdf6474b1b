"""Leaves to numpy the steps whose ties a GPU would settle in another order than MegEngine."""

import functools

import numpy as np

from lite.ir.dtypes import Array
from lite.ir.protos import Node
from lite.ir.rewriter import Draft
from lite.ir.runner import Context


def _top(x: Array, count: Array, largest: bool) -> tuple[Array, Array]:
    keys = -x.astype(np.float64) if largest else x
    places = np.argsort(keys, kind="stable")[..., : int(count[0])].astype(np.int64)
    return np.take_along_axis(x, places, -1), places


def _scatter(x: Array, places: Array, updates: Array, axis: int) -> tuple[Array]:
    """Of equal places the last wins."""
    result = x.copy()
    np.put_along_axis(result, places, updates, axis)
    return (result,)


def to_host(draft: Draft, _: Context) -> Draft:
    read = {value.name for node in draft.nodes for value in node.inputs if value is not None}
    read.update(value.name for value in draft.results)

    def placed(node: Node) -> Node:
        if node.op == "TopK" and node.outputs[1].name in read:
            return node._replace(host=functools.partial(_top, largest=node.attributes["largest"]))
        if node.op == "ScatterElements" and node.attributes.get("reduction", "none") == "none":
            places = node.inputs[1]
            known = None if places is None else places.const
            if known is None or np.unique(known).size < known.size:
                axis = node.attributes.get("axis", 0)
                return node._replace(host=functools.partial(_scatter, axis=axis))
        return node

    return draft.with_nodes(list(map(placed, draft.nodes)))
