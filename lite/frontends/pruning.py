"""Cuts a graph down to what its outputs, or some of them, need."""

from collections.abc import Collection

import numpy as np

from lite.errors import InvalidInput, no_such
from lite.frontends.graph import Input, OperatorGraph


def pruned(graph: OperatorGraph) -> OperatorGraph:
    """Returns the graph without the operators and constants that no output needs. Inputs stay."""
    needed, kept = {output.variable for output in graph.outputs}, []
    for operator in reversed(graph.operators):
        if not needed.isdisjoint(operator.outputs):
            needed.update(operator.inputs)
            kept.append(operator)
    constants = {v: constant for v, constant in graph.constants.items() if v in needed}
    return graph._replace(operators=tuple(kept[::-1]), constants=constants)


def with_only(graph: OperatorGraph, names: Collection[str]) -> OperatorGraph:
    """Returns the graph with only these outputs, in order. An unread input gets a default."""
    known = {output.name: output for output in graph.outputs}
    for name in names:
        if name not in known:
            raise no_such("output", name, known)
    if not names:
        raise InvalidInput("`outputs` names no output")
    graph = pruned(graph._replace(outputs=tuple(known[name] for name in dict.fromkeys(names))))
    used = {output.variable for output in graph.outputs}
    used.update(v for operator in graph.operators for v in (*operator.inputs, *operator.outputs))
    inputs = tuple(item if item.variable in used else _optional(item) for item in graph.inputs)
    used.update(item.variable for item in inputs)
    names_left = {number: name for number, name in graph.names.items() if number in used}
    return graph._replace(inputs=inputs, names=names_left)


def _optional(item: Input) -> Input:
    if item.default is not None:
        return item
    shape = [1 if size is None else size for size in item.shape]
    return item._replace(default=np.broadcast_to(np.zeros((), item.dtype.numpy), shape))
