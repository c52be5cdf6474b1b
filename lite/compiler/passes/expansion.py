"""Gives the nodes that ONNX lacks to a kernel, or replaces them with plain ONNX."""

import functools
import itertools
from typing import Any

from lite.ir import activations, composites, quantization, sampling, suppression, windows
from lite.ir.graph import Graph, operands
from lite.ir.protos import Node
from lite.ir.rewriter import Context, Rewriter
from lite.ir.value import FLOAT, Value
from lite.program import Target

_LARGEST_WINDOW = 2**14  # The kernel takes no larger size, stride, dilation or padding.
_EARLY = {sampling.REMAP, windows.PATCHES, suppression.SUPPRESS, activations.TANH_SOFTPLUS}
_EARLY |= {quantization.FLIP_SIGN, quantization.DEQUANTIZE}


class Expansion(Rewriter):
    """Expands each composite node that is left, after the passes that look for such nodes."""

    @classmethod
    def is_due(cls, node: Node, target: Target) -> bool:
        """Tells whether this pass replaces the node."""
        return node.op in composites.EXPANSIONS

    @classmethod
    def apply(cls, graph: Graph, context: Context) -> Graph:
        # One node may expand into others.
        while any(cls.is_due(node, context.target) for node in graph.nodes):
            cls(graph, context).run()
        return graph

    def visit(self, node: Node) -> None:
        if self.is_due(node, self.target):
            self.replace(node.outputs[0], lambda: self.computed(node))

    def computed(self, node: Node) -> Value:
        return composites.expanded(node)


class Composites(Expansion):
    """Gives a kernel or an expansion to the composite nodes that no later pass looks for.

    The later passes can then optimise their parts.
    """

    @classmethod
    def is_due(cls, node: Node, target: Target) -> bool:
        if node.op == activations.PRELU:  # The epilogues of lite's kernels take slopes by channel.
            return not (target.kernels and activations.activation_of(node))
        return node.op in _EARLY

    def computed(self, node: Node) -> Value:
        (y,), inputs, settings = node.outputs, operands(node), composites.own_attributes(node)
        on_floats = inputs[0].dtype == FLOAT and (
            y.dtype == FLOAT or node.op == suppression.SUPPRESS
        )
        if self.target.kernels and on_floats and (numbers := _kernel_attributes(node)):
            op = node.op.replace("lite", self.target.kernels)
            shape = [None if self.is_measured_from(size, y) else size for size in y.shape]
            return self.b.op(op, *inputs, shape=shape, dtype=y.dtype, **numbers)
        if node.op == suppression.SUPPRESS and self.target.own_runtime:
            # The expansion has subgraphs, whose nodes no pass would fit to a GPU.
            kept = suppression.of_upright_boxes(inputs[0], **settings)
            mend = functools.partial(suppression.mended, **settings)
            return self.b.host(mend, [*inputs, kept], [(y.dtype, (None, 3))])[0]
        return composites.expanded(node)


def _kernel_attributes(node: Node) -> dict[str, Any] | None:
    """Returns the attributes of lite's kernel for a node on floats, if there is one."""
    settings = node.attributes
    if node.op == sampling.REMAP:
        return {"border": [settings["border"]], "fill": [float(settings["fill"])]}
    if node.op == suppression.SUPPRESS:
        return {"threshold": [float(settings["threshold"])], "count": [settings["count"]]}
    if node.op != windows.PATCHES:
        return None
    kernel, (strides, padding, dilations) = settings["kernel"], settings["geometry"]
    window = list(itertools.chain(kernel, strides, dilations, padding * 2))
    return {"window": window} if min(kernel) > 0 and max(window) <= _LARGEST_WINDOW else None
