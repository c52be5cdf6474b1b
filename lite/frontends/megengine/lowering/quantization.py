"""How the model's element types are stored, and conversion between them.

Quantized values of 8 bits or fewer are computed as uint8, signed ones shifted by 128: ONNX
Runtime's fast kernels take nothing else. Constants stay int8 until an operator needs otherwise.
float16 and bfloat16 are computed as float32, and rounded where the model casts to them.
"""

import numpy as np

from lite.ir import int8_nodes
from lite.ir import maths as m
from lite.ir.dtypes import DType
from lite.ir.value import FLOAT, INT8, INT32, UINT8, Value

_HALVES = ("float16", "bfloat16")
_ON_X86 = ("qint8", "quint8", "qint32")  # the types that MegEngine has x86 casts for
_LAST_INT32 = 2**31 - 128  # among the float32 numbers


def from_model(x: Value, dtype: DType) -> Value:
    """An input or constant, which holds the numbers that the model stores."""
    if dtype.name in _HALVES:
        return x.cast(FLOAT).with_logical_dtype(dtype)
    return x.with_logical_dtype(dtype) if dtype.quantized else x


def to_model(x: Value) -> Value:
    """An output, holding the numbers that the model would store."""
    if x.quantized and x.model_dtype.numpy == INT8:
        return signed(x)
    return x.cast(x.model_dtype.numpy)


def is_small(x: Value) -> bool:
    return x.quantized and x.dtype.itemsize == 1


def shift(dtype: DType) -> int:
    """What the uint8 form adds to a quantized type's own numbers."""
    return 128 if dtype.numpy == INT8 else 0


def zero_of(x: Value) -> int:
    """The stored number that stands for zero."""
    return x.model_dtype.zero_point + (shift(x.model_dtype) if x.dtype == UINT8 else 0)


def _flip_top_bit(x: Value, dtype: np.dtype[np.generic]) -> Value:
    if x.const is not None:
        return x.b.const((x.const.view(UINT8) ^ 128).view(dtype))
    return (x.cast(INT32) + (128 if dtype == UINT8 else -128)).cast(dtype)


def unsigned(x: Value) -> Value:
    """int8 as uint8, 128 higher."""
    return _flip_top_bit(x, UINT8).with_logical_dtype(x.kind) if x.dtype == INT8 else x


def signed(x: Value) -> Value:
    """uint8 as int8, 128 lower."""
    return _flip_top_bit(x, INT8).with_logical_dtype(x.kind) if x.dtype == UINT8 else x


def centered(x: Value) -> Value:
    """A quantized value in steps of its scale, as float."""
    return x.cast(FLOAT) - zero_of(x)


def real(x: Value) -> Value:
    """The numbers that a value stands for."""
    if not x.quantized:
        return x.with_logical_dtype(None)
    scale = x.model_dtype.scale
    if is_small(x) and x.const is None:
        zero = x.dtype.type(zero_of(x))
        return x.b.op("DequantizeLinear", x, np.float32(scale), zero, shape=x.shape, dtype=FLOAT)
    return centered(x) * scale


def from_steps(steps: Value, dtype: DType, adds_half: bool = False, relu: bool = False) -> Value:
    """Round a float count of steps half away from zero, and clamp it to a quantized type.

    With `adds_half`, the last float before 0.5 goes along, as in MegEngine's x86 kernels.
    """
    low, high = dtype.limits
    # QuantizeLinear would take halves to the even side. Adding just under a half, and truncating
    # in the cast, does not.
    zero, half = dtype.zero_point, float(np.nextafter(np.float32(0.5), np.float32(0)))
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


def inverse(dtype: DType) -> float:
    with np.errstate(all="ignore"):
        return float(np.float32(1) / np.float32(dtype.scale))


def rounding(dtype: DType, factor: float, relu: bool = False) -> int8_nodes.Rounding:
    """To the uint8 form of a type."""
    zero, low, high = (number + shift(dtype) for number in (dtype.zero_point, *dtype.limits))
    return int8_nodes.Rounding(factor, zero, zero if relu else low, high)


def divided(x: Value, dtype: DType, relu: bool = False) -> Value:
    """Real numbers as a quantized type, by MegEngine's naive kernels."""
    return from_steps(x.cast(FLOAT) / dtype.scale, dtype, relu=relu)


def multiplied(x: Value, factor: float, dtype: DType, relu: bool = False) -> Value:
    """Floats times a factor as a quantized type, by its x86 kernels."""
    is_byte = dtype.numpy.itemsize == 1
    if is_byte and x.const is None and x.b.target.int8_kernels:
        return int8_nodes.quantize(x, rounding(dtype, factor, relu)).with_logical_dtype(dtype)
    return from_steps(x * factor, dtype, is_byte, relu)


@np.errstate(all="ignore")
def _cast_factor(source: DType, dtype: DType) -> float:
    scale = np.float32(source.scale)
    if source.name == "quint8" or (source.name, dtype.name) == ("qint8", "quint8"):
        return float(scale * np.float32(inverse(dtype)))
    return float(scale / np.float32(dtype.scale))


def quickly(x: Value, dtype: DType) -> Value:
    """Real numbers as a quantized type of one byte, in one pass where `convert` takes seven.

    The kernel takes halves to the even side, so it gets a scale that moves them outwards. That
    also moves the last float or two before a half.
    """
    scale = np.nextafter(np.float32(dtype.scale), np.float32(0))
    zero = np.uint8(dtype.zero_point + shift(dtype))
    return clamped(x.b.op("QuantizeLinear", x, scale, zero, shape=x.shape, dtype=UINT8), dtype)


def clamped(stored: Value, dtype: DType, relu: bool = False) -> Value:
    """Narrow uint8 results to the type's range, and with `relu` to its non-negative part."""
    low, high = (limit + shift(dtype) for limit in dtype.limits)
    low = dtype.zero_point + shift(dtype) if relu else low
    return (stored if (low, high) == (0, 255) else m.clip(stored, low, high)).with_logical_dtype(
        dtype
    )


def convert(x: Value, dtype: DType) -> Value:
    """MegEngine's TypeCvt."""
    if x.model_dtype == dtype:
        return x
    if dtype.name in _ON_X86 and x.model_dtype.name in _ON_X86:
        factor = _cast_factor(x.model_dtype, dtype)
        if (
            is_small(x)
            and dtype.numpy.itemsize == 1
            and x.const is None
            and x.b.target.int8_kernels
        ):
            x = unsigned(x)
            grid = int8_nodes.Grid(factor, zero_of(x))
            return int8_nodes.rescale(x, grid, rounding(dtype, 1)).with_logical_dtype(dtype)
        return multiplied(centered(x), factor, dtype)
    if dtype.name in _ON_X86 and not x.quantized:
        return multiplied(real(x).cast(FLOAT), inverse(dtype), dtype)
    x = real(x)
    if dtype.quantized:
        return divided(x, dtype)
    if dtype.name in _HALVES:
        return _rounded(x.cast(FLOAT), dtype).with_logical_dtype(dtype)
    if x.is_float and dtype.numpy.kind in "iu":
        x = x.cast(INT32)  # a narrower type then wraps
    return x.cast(dtype.numpy)


def _rounded(x: Value, dtype: DType) -> Value:
    if dtype.name == "float16":
        return x.cast(np.float16).cast(FLOAT)
    import ml_dtypes

    return x.cast(ml_dtypes.bfloat16).cast(FLOAT)


def as_result(x: Value, dtype: DType) -> Value:
    """Real numbers as an operator's result of type `dtype`."""
    if dtype.quantized and x.model_dtype != dtype:
        return divided(real(x), dtype)
    return x.with_logical_dtype(dtype) if dtype.name in _HALVES else convert(x, dtype)
