"""Defines how quantized values are stored, and the nodes that lead into and out of them.

A quantized value of 8 bits or fewer is computed as uint8, which is what fast kernels take. If its
type is signed, the stored number is 128 higher. Inputs and constants stay int8 until a node needs
them otherwise.

An elementwise step is `Quantize(step(Dequantize(x)))`. Each `Quantize` carries its `Rounding`,
since a model's integers depend on the very order of its float operations.
"""

import math
from typing import NamedTuple

import numpy as np

from lite.ir import composites
from lite.ir import maths as m
from lite.ir.composites import expands
from lite.ir.dtypes import DType
from lite.ir.value import FLOAT, INT8, INT32, UINT8, Value

QUANTIZE, DEQUANTIZE, FLIP_SIGN = "lite:Quantize", "lite:Dequantize", "lite:FlipSign"

Range = tuple[float, float]
UNBOUNDED, RELU = (-math.inf, math.inf), (0.0, math.inf)

UNDER_HALF = float(np.nextafter(np.float32(0.5), np.float32(0)))  # 0.5 could round a sum too far.
_LAST_INT32 = 2**31 - 128  # among the float32 numbers


class Rounding(NamedTuple):
    """Says how a float is rounded to a quantized type.

    The float is multiplied by `factor` to give steps of `dtype`, and halves go away from zero. So
    does the last float before 0.5, as it does when a half is added and the sum truncated. With
    `divides`, the float is divided by the factor, and that last float goes to zero. With `to_even`
    too, halves go to the even side: that is ONNX's QuantizeLinear.
    """

    dtype: DType
    factor: float
    bounds: Range = UNBOUNDED  # The result is clamped to these real numbers.
    divides: bool = False
    is_exact: bool = True  # A tuning's rounding is no part of the model, so any kernel's will do.
    to_even: bool = False

    @property
    def suits_onnx(self) -> bool:
        """Tells whether ONNX's own quantized operators may do this rounding."""
        return self.to_even or not self.is_exact

    @property
    def zero(self) -> int:
        """Returns the uint8 that stands for zero."""
        return self.dtype.zero_point + shift(self.dtype)

    @property
    def limits(self) -> tuple[int, int]:
        """Returns the least and the greatest uint8 that a result can be."""
        least, most = (limit + shift(self.dtype) for limit in self.dtype.limits)
        steps = (n / self.dtype.scale if 0 < abs(n) < math.inf else n for n in self.bounds)
        low, high = (round(min(max(step + self.zero, least), most)) for step in steps)
        return low, high


def is_small(x: Value) -> bool:
    """Tells whether a value is quantized to one byte or less."""
    return x.quantized and x.dtype.itemsize == 1


def shift(dtype: DType) -> int:
    """Returns what the uint8 form adds to a quantized type's own numbers."""
    return 128 if dtype.numpy == INT8 else 0


def zero_of(x: Value) -> int:
    """Returns the stored number that stands for zero."""
    return x.model_dtype.zero_point + (shift(x.model_dtype) if x.dtype == UINT8 else 0)


def unsigned(x: Value) -> Value:
    """Turns int8 into uint8, which is 128 higher."""
    return _flipped(x, UINT8) if x.dtype == INT8 else x


def signed(x: Value) -> Value:
    """Turns uint8 into int8, which is 128 lower."""
    return _flipped(x, INT8) if x.dtype == UINT8 else x


def _flipped(x: Value, dtype: np.dtype[np.generic]) -> Value:
    if x.const is not None:
        return x.b.const((x.const.view(UINT8) ^ 128).view(dtype)).with_logical_dtype(
            x.logical_dtype
        )
    return composites.add(FLIP_SIGN, x, dtype=dtype).with_logical_dtype(x.logical_dtype)


@expands(FLIP_SIGN)
def _flip_sign(x: Value) -> Value:
    offset, dtype = (128, UINT8) if x.dtype == INT8 else (-128, INT8)
    return (x.cast(INT32) + offset).cast(dtype)


def as_stored(x: Value) -> Value:
    """Returns the numbers that the model itself would store for a value."""
    if x.quantized and x.model_dtype.numpy == INT8:
        return signed(x)
    return x.cast(x.model_dtype.numpy)


def centered(x: Value) -> Value:
    """Returns a quantized value as floats, in steps of its scale."""
    return x.cast(FLOAT) - zero_of(x)


def real(x: Value) -> Value:
    """Returns the numbers that a value stands for."""
    if not x.quantized:
        return x.with_logical_dtype(None)
    return composites.add(DEQUANTIZE, x, dtype=FLOAT) if x.const is None else _dequantize(x)


@expands(DEQUANTIZE)
def _dequantize(x: Value) -> Value:
    if is_small(x) and x.const is None:
        scale, zero = np.float32(x.model_dtype.scale), x.dtype.type(zero_of(x))
        return x.b.op("DequantizeLinear", x, scale, zero, shape=x.shape, dtype=FLOAT)
    return centered(x) * x.model_dtype.scale


def quantize(x: Value, rounding: Rounding) -> Value:
    """Rounds real numbers. If `x` is quantized, the rounding's factor applies to its steps."""
    if x.const is not None or rounding.dtype.numpy.itemsize > 1:
        return rounded(x, rounding)
    y = composites.add(QUANTIZE, x, dtype=UINT8, rounding=rounding)
    return y.with_logical_dtype(rounding.dtype)


@expands(QUANTIZE)
def rounded(x: Value, rounding: Rounding) -> Value:
    """Does what `quantize` does, with plain nodes."""
    dtype, factor, bounds, divides, *_ = rounding
    assert not rounding.to_even  # The pass that makes such a rounding comes before `int8_fallback`.
    x = centered(x) if x.quantized else x
    adds_half = not divides and dtype.numpy.itemsize == 1
    y = from_steps(x / factor if divides else x * factor, dtype, adds_half, bounds == RELU)
    return y if bounds in (UNBOUNDED, RELU) else clamped(y, rounding)


def from_steps(steps: Value, dtype: DType, adds_half: bool = False, relu: bool = False) -> Value:
    """Rounds a float count of steps half away from zero, and clamps it to a quantized type.

    With `adds_half`, the last float before 0.5 is rounded up too.
    """
    low, high = dtype.limits
    # QuantizeLinear would take halves to the even side. Adding just under a half, and truncating
    # in the cast, does not.
    zero, half = dtype.zero_point, UNDER_HALF
    top = min(high - zero, _LAST_INT32)
    if relu:  # no negative half matters
        whole = m.clip(steps + (0.5 if adds_half else half), 0, top).cast(INT32)
    else:
        away = m.clip(steps * 4, -0.5, 0.5) if adds_half else m.clip(steps, -half, half)
        whole = m.clip(steps + away, low - zero, top).cast(INT32)
    if top < high - zero:
        whole = whole + (steps > top).cast(INT32) * (high - top)
    if dtype.numpy.itemsize > 1:
        return whole.cast(dtype.numpy).with_logical_dtype(dtype)
    return (whole + (zero + shift(dtype))).cast(UINT8).with_logical_dtype(dtype)


def clamped(stored: Value, rounding: Rounding) -> Value:
    """Narrows uint8 results to the limits of a rounding."""
    y = stored if rounding.limits == (0, 255) else m.clip(stored, *rounding.limits)
    return y.with_logical_dtype(rounding.dtype)
