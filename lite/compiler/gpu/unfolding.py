"""Computes convolutions as matrix products of their windows, for `deterministic` on CUDA.

ONNX Runtime takes whichever kernel cuDNN ranks first, even one that is marked as adding its terms
in any order. A matrix product always gives the same bits. It is slower, and its windows take as
many times the input's memory as the filter has taps.
"""

from collections.abc import Sequence

from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir.faults import UnsupportedOps
from lite.ir.graph import operands
from lite.ir.protos import OPAQUE, Node
from lite.ir.rewriter import Rewriter
from lite.ir.value import Size, Value

_CONVOLUTIONS = ("Conv", "ConvTranspose")
_UNORDERED = (*_CONVOLUTIONS, "FusedConv", "NhwcConv", "Scatter", "ScatterElements", "ScatterND")


def _convolved(
    x: Value, weight: Value, groups: int, strides: Sequence[int], dilations: Sequence[int]
) -> Value:
    """Convolves an input that has its padding already."""
    count = x.rank - 2
    windows = a.sliding(x, weight.shape[2:], strides, [0] * count, dilations)
    places, terms = windows.shape[2 : 2 + count], a.product(weight.shape[1:])
    columns = a.transpose(windows, 0, 1, *range(2 + count, windows.rank), *range(2, 2 + count))
    columns = a.reshape(columns, (x.shape[0], groups, terms, a.product(places)))
    filters = a.reshape(weight, (groups, weight.shape[0] // groups, terms))
    return a.reshape(m.matmul(filters, columns), (x.shape[0], weight.shape[0], *places))


def _spread(x: Value, axis: int, stride: int, before: Size, length: Size) -> Value:
    """Sets the elements `stride` apart among `length` zeros, from the place `before` on."""
    lead, rest, size = x.shape[:axis], x.shape[axis + 1 :], x.shape[axis]
    none = [0] * len(rest)
    x = a.pad(a.unsqueeze(x, axis + 1), [0, *none], [stride - 1, *none])
    x = a.reshape(x, (*lead, size * stride, *rest))
    skipped, front = a.greatest(x.b, -before, 0), a.greatest(x.b, before, 0)
    back = a.greatest(x.b, length - before - size * stride, 0)
    return a.window(a.pad(x, [front, *none], [back, *none]), axis, skipped, length)


def _unfolded(node: Node, x: Value, weight: Value, bias: Value | None = None) -> Value:
    count, groups = x.rank - 2, node.attributes.get("group", 1)
    strides, dilations = (node.attributes.get(key, [1] * count) for key in ("strides", "dilations"))
    pads = node.attributes.get("pads", [0] * 2 * count)
    if node.op == "Conv":
        y = _convolved(a.pad(x, pads[:count], pads[count:]), weight, groups, strides, dilations)
    else:
        extra, (inputs, outputs, *kernel) = node.attributes.get("output_padding"), weight.shape
        for i, size in enumerate(x.shape[2:]):
            margin = (kernel[i] - 1) * dilations[i]
            length = (size - 1) * strides[i] + 1 + 2 * margin - pads[i] - pads[count + i]
            x = _spread(x, 2 + i, strides[i], margin - pads[i], length + (extra[i] if extra else 0))
        grouped = a.reshape(
            a.flip(weight, *range(2, x.rank)), (groups, inputs // groups, outputs, *kernel)
        )
        filters = a.reshape(
            a.move_axis(grouped, 2, 1), (groups * outputs, inputs // groups, *kernel)
        )
        y = _convolved(x, filters, groups, [1] * count, dilations)
    return y if bias is None else y + a.along(bias, 1, y.rank)


class Unfolding(Rewriter):
    visits_opaque = True

    def visit(self, node: Node) -> None:
        if node.op in _CONVOLUTIONS:
            self.replace(node.outputs[0], lambda: _unfolded(node, *operands(node)))
        elif node.op == OPAQUE and node.as_onnx.op.rpartition(":")[2] in _UNORDERED:
            reason = f"{self.settings.device} has no kernel for it that is `deterministic`"
            raise UnsupportedOps([(node.origin, reason)])
