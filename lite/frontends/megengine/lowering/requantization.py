"""Follows MegEngine's quantized arithmetic, in its own order of float operations.

A near tie rounds as that order has it, and one step can move a network's outputs by percents. Its
x86 kernels are followed where it has one. Where it has none, or a wrong one, its naive kernels are:
they divide by the result's scale, where the others multiply. docs/int8.md has the table.
"""

from collections.abc import Callable, Sequence

import numpy as np

from lite.frontends.megengine.lowering import casts
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir import quantization as q
from lite.ir.activations import PRECISE_TANH
from lite.ir.dtypes import DType
from lite.ir.quantized_layers import (
    STEPWISE_HARD_SWISH,
    QuantizedConv,
    Requantization,
    stepwise_hard_swish,
    sums_type,
)
from lite.ir.value import FLOAT, INT32, UINT8, Value

ACTIVATIONS = ("IDENTITY", "RELU", "H_SWISH")
_BYTES = ("qint8", "quint8")
_X86_FOR_SUMS = {"RELU", "H_SWISH", "ADD", "FUSE_ADD_RELU", "FUSE_ADD_H_SWISH"}
_X86_FOR_BYTES = _X86_FOR_SUMS | {
    *"ABS SIGMOID FAST_TANH EXP MIN MAX SUB MUL FUSE_ADD_SIGMOID FUSE_MUL_ADD3".split()
}
_X86_MODES = {
    "qint8": _X86_FOR_BYTES | {"TANH", "TRUE_DIV"},
    "quint8": _X86_FOR_BYTES,
    "qint32": _X86_FOR_SUMS,
}
_MAY_GIVE_NAN = "ACOS ASIN LOG LOG1P ERFINV ERFCINV TRUE_DIV FLOOR_DIV MOD POW".split()


def _x86_broadcasts(operands: Sequence[Value]) -> bool:
    """Tells whether the x86 kernels take operands of these shapes.

    One must be whole. The others may be scalars, or vary along one run of axes before the last.
    """
    rank, patterns = max(x.rank for x in operands), list[str]()
    shapes = [(1,) * (rank - x.rank) + x.shape for x in operands]
    axes = [axis for axis in range(rank) if any(shape[axis] != 1 for shape in shapes)]
    for shape in shapes:
        patterns.append("".join("1" if shape[axis] != 1 else "0" for axis in axes))
    partial = [pattern for pattern in patterns if "0" in pattern]
    by_channel = all(p.endswith("0") and "0" not in p.strip("0") for p in partial)
    return by_channel and len(partial) < len(patterns)


def elementwise(
    mode: str, operands: Sequence[Value], dtype: DType, compute: Callable[..., Value]
) -> Value:
    sources = {x.model_dtype.name for x in operands}
    on_x86 = dtype.name in _BYTES and sources in ({dtype.name}, {"qint32"})
    on_x86 = on_x86 and mode in _X86_MODES[min(sources)] and _x86_broadcasts(operands)
    values, relu = list(map(q.real, operands)), False
    match mode, len(values):
        case ("H_SWISH", 1) | ("FUSE_ADD_H_SWISH", 2):
            y = stepwise_hard_swish(m.added(values))
        case ("TANH", 1) | ("FUSE_ADD_TANH", 2):
            y = m.added(values).apply(PRECISE_TANH)
        case "FUSE_ADD_RELU", 2 if on_x86:
            y, relu = m.added(values), True
        case _:
            y = compute(mode, *values).cast(FLOAT)
    if mode in _MAY_GIVE_NAN:
        y = a.where(m.is_nan(y), -np.inf, y)
    return q.quantize(y, casts.rounding(dtype, on_x86, relu))


def stored_elementwise(
    mode: str, operands: Sequence[Value], dtype: DType, compute: Callable[..., Value]
) -> Value:
    """Computes a plain Elemwise on quantized operands.

    For qint8 and qint32 it ignores the scales, and computes on the stored integers, which wrap.
    """
    if dtype.name not in ("qint8", "qint32") or any(not x.quantized for x in operands):
        return elementwise(mode, operands, dtype, compute)
    if dtype.name == "qint32":
        return compute(mode, *operands).cast(INT32).with_logical_dtype(dtype)
    if mode == "RELU" and len(operands) == 1:
        return q.clamped(q.unsigned(operands[0]), q.Rounding(dtype, 1, q.RELU))
    y = compute(mode, *(x.cast(INT32) - q.zero_of(x) for x in operands))
    return (y.cast(INT32) + 128).cast(UINT8).with_logical_dtype(dtype)


def of_convolution(
    c: QuantizedConv, activation: str, result: DType, has_x86_layout: bool
) -> Requantization:
    """Returns how MegEngine turns the sums of a ConvBias into bytes of the type `result`."""
    sums = sums_type(c.x, c.weight) if c.bias is None else c.bias.model_dtype
    bytes_only = c.x.model_dtype.name in _BYTES and result.name in _BYTES
    # The x86 kernels silently drop a residual, and a bias that is not by channel.
    on_x86 = has_x86_layout and bytes_only and c.residual is None and c.has_bias_by_channel
    scale, apart = np.float32(sums.scale), on_x86 and _scales_bias_apart(c, result)
    if on_x86 and activation == "IDENTITY" and not apart:
        return Requantization(float(scale / np.float32(result.scale)), q.Rounding(result, 1))
    rounding = casts.rounding(result, on_x86, relu=activation == "RELU")
    swish = STEPWISE_HARD_SWISH if activation == "H_SWISH" else None
    return Requantization(float(scale), rounding, apart, activation=swish)


def _scales_bias_apart(c: QuantizedConv, result: DType) -> bool:
    """Tells whether the x86 kernel scales the sum and the bias apart, and then adds them.

    The kernels for signed bytes do so, except those for the common depthwise windows.
    """
    if c.bias is None or set(c.geometry.dilations) != {1}:
        return False
    outputs, reads, rows, *_ = c.weight.shape
    depthwise = (outputs, reads) == (c.groups, 1) and rows in (2, 3, 5, 7)
    has_own_kernel = depthwise and c.geometry.strides in ((1, 1), (2, 2))
    return c.x.model_dtype.name == result.name == "qint8" and not has_own_kernel
