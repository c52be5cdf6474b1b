"""Converts between a model's element types, with the factors that MegEngine computes.

float16 and bfloat16 are computed as float32, and rounded where the model casts to them.
"""

import numpy as np

from lite.ir import quantization as q
from lite.ir.dtypes import DType
from lite.ir.quantization import RELU, UNBOUNDED, Rounding
from lite.ir.value import FLOAT, INT32, Value

_HALVES = ("float16", "bfloat16")
_ON_X86 = ("qint8", "quint8", "qint32")  # the types that MegEngine has x86 casts for


def from_model(x: Value, dtype: DType) -> Value:
    """Attaches the model's type to an input or a constant, which holds the stored numbers."""
    if dtype.name in _HALVES:
        return x.cast(FLOAT).with_logical_dtype(dtype)
    return x.with_logical_dtype(dtype) if dtype.quantized else x


def _inverse(dtype: DType) -> float:
    with np.errstate(all="ignore"):
        return float(np.float32(1) / np.float32(dtype.scale))


def rounding(dtype: DType, on_x86: bool, relu: bool = False) -> Rounding:
    """Returns how MegEngine rounds real numbers: its x86 kernels multiply, and others divide."""
    factor = _inverse(dtype) if on_x86 else dtype.scale
    return Rounding(dtype, factor, RELU if relu else UNBOUNDED, divides=not on_x86)


@np.errstate(all="ignore")
def _cast_factor(source: DType, dtype: DType) -> float:
    scale = np.float32(source.scale)
    if source.name == "quint8" or (source.name, dtype.name) == ("qint8", "quint8"):
        return float(scale * np.float32(_inverse(dtype)))
    return float(scale / np.float32(dtype.scale))


def convert(x: Value, dtype: DType) -> Value:
    """Does what MegEngine's TypeCvt does."""
    if x.model_dtype == dtype:
        return x
    if dtype.name in _ON_X86 and x.model_dtype.name in _ON_X86:
        return q.quantize(x, Rounding(dtype, _cast_factor(x.model_dtype, dtype)))
    if dtype.quantized:
        on_x86 = dtype.name in _ON_X86 and not x.quantized
        return q.quantize(q.real(x).cast(FLOAT), rounding(dtype, on_x86))
    x = q.real(x)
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
    """Turns real numbers into an operator's result of the type `dtype`."""
    if dtype.quantized and x.model_dtype != dtype:
        return q.quantize(q.real(x).cast(FLOAT), rounding(dtype, on_x86=False))
    return x.with_logical_dtype(dtype) if dtype.name in _HALVES else convert(x, dtype)
