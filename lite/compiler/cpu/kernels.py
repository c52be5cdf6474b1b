"""Picks the kernel of each layer, and packs its weights for that kernel."""

import numpy as np

from lite.compiler.cpu import blocks, native, nchwc
from lite.compiler.cpu.blocks import BlockedLayer
from lite.compiler.layers import Layer, Role
from lite.ir.graph import Graph, operands
from lite.ir.protos import Node
from lite.ir.rewriter import Context, Rewriter
from lite.ir.value import Value


class Kernels(Rewriter):
    needs = (Layer.OP, BlockedLayer.OP)

    def __init__(self, graph: Graph, context: Context) -> None:
        super().__init__(graph, context)
        self._context = context
        self._layers: dict[str, BlockedLayer] = {}

    def visit(self, node: Node) -> None:
        y = node.outputs[0]
        if node.op == Layer.OP and (planar := Layer.of(node)):
            self.replace(y, planar.expanded)
        elif node.op == BlockedLayer.OP and (layer := BlockedLayer.of(node)):
            self._layers[y.name] = layer
            if layer.role in native.POOLS and self._expansion(layer):
                # A profile lists the fused kernel under the convolution, which takes the time.
                self.b.origin = self.graph.producers[layer.x.name].origin
            self.replace(y, lambda: self._kernel(layer))
        elif node.op == f"{self.target.kernels}:Unblock" and (last := self._unblocked(node)):
            self.b.origin = self.graph.producers[operands(node)[0].name].origin
            self.replace(y, lambda: native.few_outputs(last, y.shape, self.target))

    def _unblocked(self, node: Node) -> BlockedLayer | None:
        """Finds a layer of few outputs, if only this node reads it, and makes planes of it all."""
        x, *others = operands(node)
        c = self._layers.get(x.name) if not others and self.uses[x.name] == 1 else None
        is_whole = c and node.attributes["spans"] == [0, 0, len(c.weight)]
        is_planar = node.attributes["channels_last"] == [0]
        return c if c and is_whole and is_planar and native.has_few_outputs(c) else None

    def _kernel(self, c: BlockedLayer) -> Value:
        if not self.target.kernels:
            return nchwc.convolve(c)
        if c.role in (Role.NORM, Role.RESIZE):
            return native.by_channel(c, self.target)
        if c.is_depthwise:
            return native.sliding(self._expansion(c), c, None, self.target)
        if blocks.has_narrow_groups(c, c.block):
            return native.narrow_groups(c, self.target)
        if (before := self._source(c)) and native.is_projection(c, before):
            return native.sliding(self._expansion(before), before, c, self.target)
        return native.dense(c, self._context)

    def _source(self, c: BlockedLayer) -> BlockedLayer | None:
        """Finds the layer whose whole result `c` reads, if nothing else reads that."""
        before = self._layers.get(c.x.name) if len(c.parts) == self.uses[c.x.name] == 1 else None
        return (
            before if before and c.image and np.array_equal(c.image.slots, before.slots) else None
        )

    def _expansion(self, c: BlockedLayer) -> BlockedLayer | None:
        before = self._source(c)
        return before if before and native.is_expansion(before) else None
