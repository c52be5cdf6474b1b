"""Turns two of a tuning's steps into 1x1 convolutions, which the CPU's int8 kernels compute.

A transposed convolution whose windows do not overlap makes each pixel's window from that pixel.
A shuffle of channels picks them with a matrix of ones, and so stays in the kernels' layout.
"""

import numpy as np

from lite.compiler.quantize.steps import rounding_of
from lite.ir import arrays as a
from lite.ir import composites, views
from lite.ir import quantization as q
from lite.ir.dtypes import Array, DType
from lite.ir.protos import Node
from lite.ir.quantized_layers import TRANSPOSED, QuantizedConv, Requantization
from lite.ir.rewriter import Rewriter
from lite.ir.value import Size, Value
from lite.ir.windows import Geometry

_MOST_SHUFFLED = 512  # The convolution's time grows with the square of the channels.


class Pointwise(Rewriter):
    needs = (TRANSPOSED, q.QUANTIZE)

    def visit(self, node: Node) -> None:
        if node.op not in self.needs or not (rounding := rounding_of(node)) or rounding.is_exact:
            return
        (y,), x = node.outputs, composites.typed_operands(node)[0]
        if node.op == TRANSPOSED:
            self.replace(y, lambda: _transposed(QuantizedConv.of(node)))
        elif x.logical_dtype == rounding.dtype:
            order = views.channel_order(x)
            if order is not None and len(order) <= _MOST_SHUFFLED:
                self.replace(y, lambda: _shuffle(x, order, rounding))


def regrouped(x: Value, pattern: str, **sizes: Size) -> Value:
    """Rearranges an image with its channels last, where the kernels' layout makes that free."""
    y = a.rearrange(a.transpose(x, 0, 2, 3, 1), pattern, **sizes)
    return a.transpose(y, 0, 3, 1, 2).with_logical_dtype(x.logical_dtype)


def _transposed(c: QuantizedConv) -> Value:
    assert c.bias is not None and c.weight_scales is not None
    rows, columns = map(int, c.weight.shape[2:])
    y = c._replace(
        weight=a.rearrange(c.weight, "c o i j -> ijo c 1 1").with_logical_dtype(
            c.weight.logical_dtype
        ),
        bias=a.concat([c.bias] * rows * columns, 1),
        weight_scales=a.concat([c.weight_scales] * rows * columns, 0),
        geometry=Geometry(),
    ).add()
    y = regrouped(y, "n h w ik -> n hi w k", i=rows)
    return regrouped(y, "n h w jo -> n h wj o", j=columns)


def _shuffle(x: Value, order: Array, rounding: q.Rounding) -> Value:
    assert x.view is not None
    b, base, count = x.b, x.view.base.with_logical_dtype(x.logical_dtype), len(order)
    picks = b.const(np.eye(count, dtype=np.int8)[order, :, None, None])
    return QuantizedConv(
        base,
        picks.with_logical_dtype(DType("qint8")),
        bias=b.const(np.zeros((1, count, 1, 1), np.int32)),
        weight_scales=b.const(np.ones(1, np.float32)),
        requantization=Requantization(
            rounding.dtype.scale, rounding._replace(factor=1 / rounding.dtype.scale)
        ),
    ).add()
