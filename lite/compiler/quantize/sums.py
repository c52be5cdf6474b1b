"""Makes the form SUMS: exact int32 sums of products, on the runtime's integer kernels."""

import numpy as np

from lite.ir import arrays as a
from lite.ir import quantization as q
from lite.ir.quantized_layers import QuantizedConv, as_uint8
from lite.ir.value import INT32, Value

_MOST_TAPS = 49  # of a window that is gathered


def weight_operand(weight: Value, signed_weights: bool) -> tuple[Value, np.generic]:
    """Returns weights and their zero: as int8 where that is faster and exact, or else as uint8."""
    stored, zero = as_uint8(weight)
    return (q.signed(weight), np.int8(0)) if signed_weights and zero == 128 else (stored, zero)


def of_matrices(x: Value, y: Value, signed_weights: bool) -> Value:
    shape = (*x.shape[:-1], y.shape[-1])
    (x, x_zero), (y, y_zero) = as_uint8(x), weight_operand(y, signed_weights)
    return x.b.op("MatMulInteger", x, y, x_zero, y_zero, shape=shape, dtype=INT32)


def of_convolution(c: QuantizedConv, signed_weights: bool) -> Value:
    """Computes a convolution's int32 sums, as a matrix product of gathered windows if it can.

    That is twice as fast as ConvInteger.
    """
    b, kernel, (batch, outputs, *sizes) = c.x.b, c.weight.shape[2:], c.result_shape()
    taps, geometry = a.product(kernel), c.geometry
    if not signed_weights or c.groups > 1 or not isinstance(taps, int) or taps > _MOST_TAPS:
        return c.sums()
    (x, x_zero), (weight, weight_zero) = as_uint8(c.x), weight_operand(c.weight, signed_weights)
    padding = (*geometry.padding, 0)
    pixels, rank = a.pad(a.move_axis(x, 1, -1), padding, padding, int(x_zero)), len(sizes)
    steps = zip(sizes, kernel, geometry.strides, geometry.dilations, strict=True)
    places = [
        a.arange(b, size, axis, 2 * rank) * stride
        + a.arange(b, window, rank + axis, 2 * rank) * gap
        for axis, (size, window, stride, gap) in enumerate(steps)
    ]
    if (taps, set(geometry.strides)) != (1, {1}):
        flat = a.reshape(pixels, (batch, a.product(pixels.shape[1:-1]), x.shape[1]))
        windows = a.take(flat, 1, a.flat_index(places, pixels.shape[1:-1]))
        pixels = a.reshape(windows, (batch, *sizes, taps * x.shape[1]))
    matrix = a.reshape(a.transpose(weight, *range(2, weight.rank), 1, 0), (-1, outputs))
    operands, shape = (pixels, matrix, x_zero, weight_zero), (batch, *sizes, outputs)
    return a.move_axis(b.op("MatMulInteger", *operands, shape=shape, dtype=INT32), -1, 1)
