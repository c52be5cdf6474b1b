"""Merges nodes, since each is at least one launch on a GPU, which costs more than a small kernel.

Slice(Slice(x, axis 1), axis 0)             ->  Slice(x, both axes)
silu(Conv(x, v)), silu(Conv(x, w))          ->  Split(silu(Conv(x, v and w)))
"""

from typing import Any

import numpy as np

from lite.ir import activations
from lite.ir.graph import Graph, operands
from lite.ir.protos import Node
from lite.ir.rewriter import Context, Rewriter, constants


class Slices(Rewriter):
    needs = ("Slice",)

    def visit(self, node: Node) -> None:
        if node.op != "Slice":
            return
        (y,), (x, *bounds) = node.outputs, operands(node)
        inner = self.source(x, "Slice")
        first, second = constants(operands(inner)[1:]) if inner else None, constants(bounds)
        if inner and first and second and not {*first[2]} & {*second[2]}:
            both = [np.concatenate(pair) for pair in zip(first, second, strict=True)]
            self.replace(y, lambda: self.b.op("Slice", operands(inner)[0], *both, shape=y.shape))


class Siblings(Rewriter):
    """Merges two convolutions that have one input, and an activation that is still a node."""

    needs = ("Conv",)

    def __init__(self, graph: Graph, context: Context) -> None:
        super().__init__(graph, context)
        self._waiting = dict[Any, Node]()

    def visit(self, node: Node) -> None:
        activation, inputs = activations.activation_of(node), operands(node)
        if not activation or activation[0] == "PRelu" or self.uses[inputs[0].name] > 1:
            return
        conv = self.source(inputs[0], "Conv")
        if not conv or conv.attributes.get("group", 1) != 1 or not constants(operands(conv)[1:]):
            return
        x, *weights = operands(conv)
        if self.has_data_dependent_shape(inputs[0]):
            return
        # Unequal parts would cost the Split four uploads.
        key = (x.name, repr(conv.attributes), activation, *(w.shape for w in weights))
        if self._waiting.setdefault(key, node) is not node:
            self._merge(self._waiting.pop(key), node)

    def _merge(self, *pair: Node) -> None:
        convs = [self.graph.producers[operands(node)[0].name] for node in pair]
        (x, *first), (_, *second) = map(operands, convs)
        weights = [
            np.concatenate(constants(both) or ()) for both in zip(first, second, strict=True)
        ]
        results = tuple(node.outputs[0] for node in pair)
        batch, channels, *plane = results[0].shape
        self.b.origin = convs[0].origin
        wide = self.b.op(
            "Conv", x, *weights, shape=(batch, 2 * channels, *plane), **convs[0].attributes
        )
        whole = activations.activated(wide, activations.activation_of(pair[0]))
        types = [(y.dtype, y.shape) for y in results]
        parts = self.b.ops("Split", types, whole, [channels] * 2, axis=1)
        self.replace_node(pair[0]._replace(outputs=results), parts)
