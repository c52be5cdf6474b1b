"""Gives the nodes that ONNX lacks to a kernel, or replaces them with plain ONNX."""

import functools
import itertools
from typing import Any

from lite.ir import activations, composites, quantization, sampling, suppression, windows
from lite.ir.graph import Graph, operands
from lite.ir.protos import Node
from lite.ir.rewriter import Context, Rewriter
from lite.ir.value import FLOAT, Value

_LARGEST_WINDOW = 2**14  # The kernel takes no larger size, stride, dilation or padding.


class Expansion(Rewriter):
    """Expands each composite node that is left, after the passes that look for such nodes."""

    needs: tuple[str, ...] = tuple(composites.EXPANSIONS)

    @classmethod
    def apply(cls, graph: Graph, context: Context) -> Graph:
        while any(node.op in cls.needs for node in graph.nodes):  # One may expand into others.
            cls(graph, context).run()
        return graph

    def visit(self, node: Node) -> None:
        if node.op in self.needs:
            self.replace(node.outputs[0], lambda: self.computed(node))

    def computed(self, node: Node) -> Value:
        return composites.expanded(node)


class Composites(Expansion):
    """Gives a kernel or an expansion to the composite nodes that no later pass looks for.

    The later passes can then optimise their parts.
    """

    needs = (
        *(sampling.REMAP, windows.PATCHES, suppression.SUPPRESS),
        *(quantization.FLIP_SIGN, quantization.DEQUANTIZE),
        *(activations.PRELU, activations.TANH_SOFTPLUS),
    )

    def computed(self, node: Node) -> Value:
        (y,), inputs, settings = node.outputs, operands(node), composites.own_attributes(node)
        if self.target.kernels and y.dtype == FLOAT and (numbers := _kernel_attributes(node)):
            op = node.op.replace("lite", self.target.kernels)
            return self.b.op(op, *inputs, shape=y.shape, **numbers)
        made = composites.expanded(node)
        if node.op == suppression.SUPPRESS and self.target.own_runtime:
            mend = functools.partial(suppression.mended, **settings)
            (made,) = self.b.host(mend, [*inputs, made], [(y.dtype, (None, 3))])
        return made


def _kernel_attributes(node: Node) -> dict[str, Any] | None:
    """Returns the attributes of lite's kernel for a node on floats, if there is one."""
    settings = node.attributes
    if node.op == sampling.REMAP:
        return {"border": [settings["border"]], "fill": [float(settings["fill"])]}
    if node.op != windows.PATCHES:
        return None
    kernel, (strides, padding, dilations) = settings["kernel"], settings["geometry"]
    window = list(itertools.chain(kernel, strides, dilations, padding * 2))
    return {"window": window} if min(kernel) > 0 and max(window) <= _LARGEST_WINDOW else None
