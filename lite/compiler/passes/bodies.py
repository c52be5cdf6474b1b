"""Runs the passes on the branches and the loop bodies of a graph."""

from collections.abc import Callable

from lite.ir.graph import Graph
from lite.ir.protos import OPAQUE, Body


def with_bodies(graph: Graph, optimised: Callable[[Graph], Graph]) -> Graph:
    """Replaces each body in the graph with what `optimised` makes of it."""

    def changed(value: object) -> object:
        if not isinstance(value, Body):
            return value
        value.graph.b.weights = graph.b.weights
        return value._replace(graph=optimised(value.graph))

    for at, node in enumerate(graph.nodes):
        if node.op == OPAQUE and Body in map(type, (given := node.as_onnx.attributes).values()):
            attributes = {key: changed(value) for key, value in given.items()}
            node = node._replace(attributes={**node.attributes, "attributes": attributes})
            graph.nodes[at] = node
            graph.producers.update((value.name, node) for value in node.outputs)
    return graph
