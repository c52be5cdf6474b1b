"""Moves the steps after a convolution into its layer, as far as a blocked kernel computes them.

Those steps are a residual, an activation and a pixel shuffle. Take `Relu(Add(Conv(x), r))`. The Add
is the only reader of the Conv, so its result is replaced with a layer that has the residual `r`.
The Relu's is replaced with one that has the activation too. Nothing reads the first two results
any more, so they drop out, and one kernel computes all three nodes.

On lite's kernels, a gate and a lone sigmoid, SiLU or PReLU start a layer that has no convolution.
"""

from lite.compiler.cpu import blocks, nchwc
from lite.compiler.layers import Layer, Role, for_phases
from lite.compiler.passes.affine import LayerFusion
from lite.ir import activations
from lite.ir.activations import Activation
from lite.ir.graph import Graph
from lite.ir.protos import Node
from lite.ir.rewriter import Context
from lite.ir.value import Value


class Epilogues(LayerFusion):
    def __init__(self, graph: Graph, context: Context) -> None:
        super().__init__(graph, context)
        self._convolved: set[str] = set()  # the images that are blocked for a convolution

    def fused(self, node: Node, inputs: list[Value]) -> Layer | None:
        x = inputs[0]
        if layer := Layer.of(node):
            is_wide = layer.weight.shape[1] * layer.groups > blocks.FEW_CHANNELS
            if is_wide and layer.role != Role.RESIZE:
                self._convolved.add(layer.x.name)
            if layer.role == Role.IDENTITY:  # A scale or a shift may follow what is now a layer.
                return self.extended(
                    layer.x, lambda before: before.rescaled(layer.scale, layer.bias)
                )
        elif self.likely_blocked.isdisjoint(value.name for value in inputs):
            return None
        elif activation := activations.activation_of(node):
            made = self.extended(x, lambda layer: self._activated(layer, activation))
            is_slow_alone = node.op in (activations.LOGISTIC, activations.SILU, activations.PRELU)
            alone = self.identity(x) if is_slow_alone and self.target.kernels else None
            return made or (alone and alone.changed(activation=activation))
        elif node.op == "Add" and x.shape == inputs[1].shape:
            return self._added(*inputs) or self._added(*inputs[::-1])
        elif node.op == "Mul" and self.target.kernels:
            return self._gated(*inputs) or self._gated(*inputs[::-1])
        elif node.op == "DepthToSpace":
            return self.extended(x, lambda layer: self._shuffled(layer, node))
        return None

    def _activated(self, layer: Layer, activation: Activation) -> Layer | None:
        fits = self.target.kernels or activation[0] in nchwc.ACTIVATIONS
        if not fits or layer.activation:
            return None
        return layer.changed(activation=for_phases(activation, layer.phases))

    def _added(self, x: Value, other: Value) -> Layer | None:
        def with_residual(layer: Layer) -> Layer | None:
            if layer.residual is not None or layer.transposed or layer.phases > 1:
                return None
            if blocks.pads_groups(layer, self.target.channel_block):
                return None
            fits = not layer.activation or self.target.kernels
            return layer.changed(residual=other, adds_last=bool(layer.activation)) if fits else None

        is_at_hand = other.name in self.likely_blocked or other.name in self._convolved
        is_copied_anyway = self.source(other, "Transpose") is not None
        if x.name in self.likely_blocked and (is_at_hand or is_copied_anyway):
            return self.extended(x, with_residual)
        return None

    def _gated(self, x: Value, gate: Value) -> Layer | None:
        """Returns a layer for `x * gate`, if the gate has one number for each plane of `x`.

        A pointwise convolution after that layer can join it in one kernel.
        """
        is_gate = gate.shape == (*x.shape[:2], 1, 1) != x.shape and gate.const is None
        layer = self.identity(x) if is_gate else None
        return layer and layer.changed(gate=gate)

    def _shuffled(self, layer: Layer, node: Node) -> Layer | None:
        step, shape = node.attributes["blocksize"], node.outputs[0].shape
        is_plain = not layer.transposed and layer.residual is None and layer.phases == 1
        fits = is_plain and layer.groups == 1 and layer.has_unit_steps
        pays = blocks.fills_blocks(shape, self.target)
        return layer.changed(shuffle=(step, step), shape=shape) if fits and pays else None
