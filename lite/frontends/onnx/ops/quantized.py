"""Imports the operators on bytes.

QLinearConv and its kin are defined as a float operator between DequantizeLinear and
QuantizeLinear, and are imported as that. So one pass gives both spellings to the int8 kernels.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lite.frontends.onnx.ops import products, windows
from lite.frontends.onnx.registry import Site, imports, require, require_floats
from lite.ir import arrays as a
from lite.ir.builder import broadcast_shape
from lite.ir.protos import CONTRIB, element_type
from lite.ir.rewriter import constants
from lite.ir.value import FLOAT, INT8, INT32, UINT8, Value, differ


def _grid(x: Value, scale: Value, zero: Value, axis: int) -> tuple[Value, Value, int | None]:
    """Returns a known scale and zero point: as scalars, or as vectors along the returned axis."""
    require_floats(scale)
    require(constants([scale, zero]) and scale.rank <= 1 and zero.rank <= 1)
    if scale.scalar is not None and zero.scalar is not None:
        return a.reshape(scale, ()), a.reshape(zero, ()), None
    require(x.const is not None and x.rank > 0)  # Only weights have a scale for each channel.
    axis = a.axis_of(axis, x.rank)
    require({scale.shape, zero.shape} <= {(), (1,), x.shape[axis : axis + 1]})
    return a.expand(scale, [x.shape[axis]]), a.expand(zero, [x.shape[axis]]), axis


@imports("QuantizeLinear")
def quantize(
    at: Site,
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Value:
    require_floats(x)
    if zero is None:
        zero = at.b.const(0, INT8 if output_dtype == element_type(INT8) else UINT8)
    require(zero.dtype in (INT8, UINT8) and output_dtype in (0, element_type(zero.dtype)))
    require(not block_size and precision in (0, element_type(FLOAT)))
    scale, zero, along = _grid(x, scale, zero, axis)
    if along is not None:
        scale, zero = (a.along(vector, along, x.rank) for vector in (scale, zero))
    if (known := constants([x, scale, zero])) is None:
        return at.b.op("QuantizeLinear", x, scale, zero, shape=x.shape, dtype=zero.dtype)
    with np.errstate(all="ignore"):
        steps, limits = np.rint(known[0] / known[1]) + known[2], np.iinfo(zero.dtype)
    require(not np.isnan(steps).any())
    return at.b.const(np.clip(steps, limits.min, limits.max), zero.dtype)


@imports("DequantizeLinear")
def dequantize(
    at: Site,
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    zero = at.b.const(0, x.dtype) if zero is None else zero
    is_bias = x.dtype == INT32 and x.const is not None
    require(x.dtype == zero.dtype and (x.dtype in (INT8, UINT8) or is_bias))
    require(not block_size and output_dtype in (0, element_type(FLOAT)))
    scale, zero, along = _grid(x, scale, zero, axis)
    settings: dict[str, Any] = {} if along is None else {"axis": along}
    return at.b.op("DequantizeLinear", x, scale, zero, shape=x.shape, dtype=FLOAT, **settings)


@imports("QLinearConv")
def qlinear_conv(at: Site, *operands: Value, **how: Any) -> Value:
    x, x_scale, x_zero, weight, scales, zeros, y_scale, y_zero, *bias = operands
    require(x.rank == 4 and weight.const is not None)
    reals = [dequantize(at, x, x_scale, x_zero), dequantize(at, weight, scales, zeros, axis=0)]
    reals += [dequantize(at, vector, scales * x_scale, axis=0) for vector in bias]
    return quantize(at, windows.conv(at, *reals, **how), y_scale, y_zero)


@imports("QLinearMatMul")
def qlinear_matmul(at: Site, *operands: Value) -> Value:
    x, x_scale, x_zero, weight, scales, zeros, y_scale, y_zero = operands
    require(x.rank > 1 and weight.rank == 2 and weight.const is not None)
    reals = dequantize(at, x, x_scale, x_zero), dequantize(at, weight, scales, zeros, axis=1)
    return quantize(at, products.matmul(at, *reals), y_scale, y_zero)


@imports("QLinearAdd QLinearMul", CONTRIB)
def qlinear_binary(at: Site, *operands: Value) -> Value:
    require(len(operands) == 8 and None not in operands)
    reals = (dequantize(at, *operands[first : first + 3]) for first in (0, 3))
    return quantize(at, at.b.elementwise(at.op.removeprefix("QLinear"), *reals), *operands[6:])


@imports("DynamicQuantizeLinear")
def dynamic_quantize(at: Site, x: Value) -> Sequence[Value]:
    require_floats(x)
    require(0 not in x.shape)
    return at.b.ops(at.op, [(UINT8, x.shape), (FLOAT, ()), (UINT8, ())], x)


def _zero_point(at: Site, x: Value, zero: Value | None) -> Value:
    require(x.dtype in (INT8, UINT8) and (zero is None or zero.dtype == x.dtype))
    return at.b.const(0, x.dtype) if zero is None else zero


@imports("MatMulInteger")
def matmul_integer(
    at: Site, x: Value, y: Value, x_zero: Value | None = None, y_zero: Value | None = None
) -> Value:
    require(min(x.rank, y.rank) > 1 and 0 not in x.shape + y.shape)
    require(not differ(x.shape[-1], y.shape[-2]))
    shape = (*broadcast_shape([x.shape[:-2], y.shape[:-2]]), x.shape[-2], y.shape[-1])
    zeros = _zero_point(at, x, x_zero), _zero_point(at, y, y_zero)
    return at.b.op("MatMulInteger", x, y, *zeros, shape=shape, dtype=INT32)


@imports("ConvInteger")
def conv_integer(
    at: Site,
    x: Value,
    weight: Value,
    x_zero: Value | None = None,
    weight_zero: Value | None = None,
    **how: Any,
) -> Value:
    made = windows.conv_window(x, weight, **how)
    zeros = _zero_point(at, x, x_zero), _zero_point(at, weight, weight_zero)
    settings = {**made.attributes, "group": how.get("group", 1), "dtype": INT32}
    shape = (x.shape[0], weight.shape[0], *made.output(x))
    return at.b.op("ConvInteger", x, weight, *zeros, **settings, shape=shape)
