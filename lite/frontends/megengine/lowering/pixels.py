"""Interpolation works on an image's own numbers, quantized or not, and rounds them once."""

from lite.frontends.megengine.lowering import quantization as q
from lite.ir import maths as m
from lite.ir.value import FLOAT, INT32, UINT8, Value


def numbers(x: Value) -> Value:
    """A `stored` operand as the float of what the model stores."""
    return x.cast(FLOAT) - (q.shift(x.model_dtype) if x.quantized else 0)


def stored_like(y: Value, x: Value) -> Value:
    """Float results in the storage of `x`. Only uint8 saturates."""
    if x.is_float:
        return y
    if x.model_dtype.numpy == UINT8:
        return m.round_away(m.clip(y, 0, 255)).cast(UINT8)
    shift = q.shift(x.model_dtype) if x.quantized else 0
    return (m.round_away(y) + shift).cast(INT32).cast(x.dtype)
