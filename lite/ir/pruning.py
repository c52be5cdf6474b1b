"""Cuts a graph down to what some of its outputs need."""

from collections.abc import Collection

import numpy as np

from lite.errors import InvalidInput, no_such
from lite.ir.graph import Graph, Input, Operator


def pruned(graph: Graph, names: Collection[str]) -> Graph:
    """With these outputs, in this order. Every input stays, but an unread one gets a default."""
    known = {output.name: output for output in graph.outputs}
    for name in names:
        if name not in known:
            raise no_such("output", name, known)
    if not names:
        raise InvalidInput("`outputs` names no output")
    outputs = tuple(known[name] for name in dict.fromkeys(names))
    needed = {output.variable for output in outputs}
    operators: list[Operator] = []
    for operator in reversed(graph.operators):
        if not needed.isdisjoint(operator.outputs):
            operators.append(operator)
            needed.update(operator.inputs, operator.outputs)
    inputs = tuple(item if item.variable in needed else _optional(item) for item in graph.inputs)
    needed.update(item.variable for item in inputs)
    return graph._replace(
        inputs=inputs,
        constants={number: value for number, value in graph.constants.items() if number in needed},
        operators=tuple(reversed(operators)),
        outputs=outputs,
        names={number: name for number, name in graph.names.items() if number in needed},
    )


def _optional(item: Input) -> Input:
    if item.default is not None:
        return item
    return item._replace(default=np.broadcast_to(np.zeros((), item.dtype.numpy), item.shape))
