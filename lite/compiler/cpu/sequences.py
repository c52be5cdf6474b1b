"""Makes images of one row from sequences (N, C, L), so that the kernels for images take them.

A convolution of a sequence starts such a form, and the nodes after it pass it on. So in
`Conv(Relu(Conv(x)))` only `x` and the last result are reshaped, and the later passes find a layer
with its activation where they look for one.
"""

from typing import Any

from lite.compiler.cpu import blocks
from lite.ir import activations
from lite.ir import arrays as a
from lite.ir.graph import Graph, operands
from lite.ir.protos import Node
from lite.ir.rewriter import Context, Rewriter, constants, sliced
from lite.ir.value import FLOAT, Sizes, Value

_CONVOLUTIONS = ("Conv", "ConvTranspose")
_BY_CHANNEL = ("AveragePool", "BatchNormalization", "GlobalAveragePool", "MaxPool")
_FOR_ROWS = {"strides": 1, "dilations": 1, "kernel_shape": 1, "output_padding": 0}


def _with_row(shape: Sizes) -> Sizes:
    return (*shape[:-1], 1, shape[-1])


def _cuts_channels(node: Node) -> bool:
    return node.op == "Slice" and (bounds := sliced(node)) is not None and bounds[0] == 1


class Sequences(Rewriter):
    needs = _CONVOLUTIONS

    def __init__(self, graph: Graph, context: Context) -> None:
        super().__init__(graph, context)
        self._images: dict[str, Value] = {}

    def visit(self, node: Node) -> None:
        y, (x, *rest) = node.outputs[0], operands(node)
        is_sequence = y.rank == 3 and y.dtype == FLOAT and isinstance(y.shape[1], int)
        if not is_sequence or 0 in y.shape:
            return
        if node.op in _CONVOLUTIONS:
            if constants(rest) and isinstance(x.shape[1], int):
                self._lift(node, [self._image(x), a.unsqueeze(rest[0], 2), *rest[1:]])
        elif self._images.keys().isdisjoint(value.name for value in (x, *rest)):
            return
        elif node.op in (*blocks.ELEMENTWISE, activations.PRELU, "Concat"):
            self._lift(node, list(map(self._image, (x, *rest))))
        elif node.op in (*_BY_CHANNEL, "Split") or _cuts_channels(node):
            self._lift(node, [self._image(x), *rest])

    def _image(self, x: Value) -> Value:
        if x.name in self._images:
            return self._images[x.name]
        return a.reshape(x, _with_row(x.shape)) if x.rank > 1 else x

    def _lift(self, node: Node, inputs: list[Value]) -> None:
        """Adds the node again for images, and replaces its results."""
        how: dict[str, Any] = dict(node.attributes)
        how |= {key: (first, *how[key]) for key, first in _FOR_ROWS.items() if key in how}
        if "pads" in how:
            how["pads"] = (0, how["pads"][0], 0, how["pads"][1])
        if how.get("axis") == 2:
            how["axis"] = 3
        types = [
            (FLOAT, [None if self.is_measured_from(n, y) else n for n in _with_row(y.shape)])
            for y in node.outputs
        ]
        for y, image in zip(node.outputs, self.b.ops(node.op, types, *inputs, **how), strict=True):
            self._images[y.name], made = image, a.squeeze(image, 2)
            self.replace(y, lambda made=made: made)  # type: ignore[misc]
