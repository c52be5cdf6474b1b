"""MegEngine's quantized arithmetic, in its own order of float operations.

A near tie rounds as that order has it, and one step can move a network's outputs by percents. Its
x86 kernels are followed where it has one. Where it has none, or a wrong one, its naive kernels are:
they divide by the result's scale, where the others multiply. docs/int8.md has the table.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lite.frontends.megengine.lowering import quantization as q
from lite.ir import arrays as a
from lite.ir import int8_nodes
from lite.ir import maths as m
from lite.ir.dtypes import Array, DType
from lite.ir.int8_nodes import Epilogue, Grid
from lite.ir.value import DOUBLE, FLOAT, INT8, INT32, UINT8, Value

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


def grid_of(x: Value) -> Grid:
    """Gives the scale and the zero point that a quantized value has when it is held as uint8."""
    return Grid(x.model_dtype.scale, x.model_dtype.zero_point + q.shift(x.model_dtype))


def centered_filter(weight: Value) -> Array:
    """A constant's numbers less its zero, in int8 where they fit."""
    assert weight.const is not None
    if weight.dtype == INT8 and not q.zero_of(weight):
        return weight.const
    wide = weight.const.astype(np.int16) - np.int16(q.zero_of(weight))
    return wide.astype(np.int8) if np.array_equal(wide.astype(np.int8), wide) else wide


def _hard_swish(x: Value) -> Value:
    return m.clip(x + 3, 0, 6) * x * (1 / 6)


def _rounded(y: Value, dtype: DType, on_x86: bool) -> Value:
    return q.multiplied(y, q.inverse(dtype), dtype) if on_x86 else q.divided(y, dtype)


def _x86_broadcasts(operands: Sequence[Value]) -> bool:
    """Its kernels take a whole operand with one that is whole, a scalar, or varies along one run
    of axes that is not the last."""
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
    x, y = operands[0], operands[-1]
    adds = mode in ("ADD", "SUB", "FUSE_ADD_RELU") and len(operands) == 2 and q.is_small(x)
    if on_x86 and adds and x.b.target.int8_kernels and x.shape == y.shape:
        second = grid_of(y)._replace(scale=y.model_dtype.scale * (-1 if mode == "SUB" else 1))
        rounding = q.rounding(dtype, q.inverse(dtype), relu=mode == "FUSE_ADD_RELU")
        total = int8_nodes.add(q.unsigned(x), q.unsigned(y), (grid_of(x), second), rounding)
        return total.with_logical_dtype(dtype)
    values = list(map(q.real, operands))
    if (mode, len(values)) in (("H_SWISH", 1), ("FUSE_ADD_H_SWISH", 2)):
        return _rounded(_hard_swish(m.added(values)), dtype, on_x86)
    if on_x86 and (mode, len(values)) == ("FUSE_ADD_RELU", 2):
        return q.multiplied(m.added(values), q.inverse(dtype), dtype, relu=True)
    is_exact = x.b.target.exact_int8
    if is_exact and (mode, len(values)) in (("TANH", 1), ("FUSE_ADD_TANH", 2)):
        y = m.added(values).cast(DOUBLE).apply("Tanh").cast(FLOAT)  # in float32 it is too far off
    else:
        y = compute(mode, *values).cast(FLOAT)
    if is_exact and mode in _MAY_GIVE_NAN:
        y = a.where(m.is_nan(y), -np.inf, y)
    return _rounded(y, dtype, on_x86)


def stored_elementwise(
    mode: str, operands: Sequence[Value], dtype: DType, compute: Callable[..., Value]
) -> Value:
    """Plain Elemwise ignores the scales. It computes on the stored integers, which wrap."""
    if dtype.name not in ("qint8", "qint32") or any(not x.quantized for x in operands):
        return elementwise(mode, operands, dtype, compute)
    if dtype.name == "qint32":
        return compute(mode, *operands).cast(INT32).with_logical_dtype(dtype)
    if mode == "RELU" and len(operands) == 1:
        return q.clamped(q.unsigned(operands[0]), dtype, relu=True)
    y = compute(mode, *(x.cast(INT32) - q.zero_of(x) for x in operands))
    return (y.cast(INT32) + 128).cast(UINT8).with_logical_dtype(dtype)


class Convolution(NamedTuple):
    """A quantized ConvBias whose result has one byte."""

    x: Value
    weight: Value
    bias: Value | None  # int32
    z: Value | None
    activation: str
    accumulated: DType
    result: DType
    settings: Mapping[str, Any]  # ONNX's, and the result's shape
    has_x86_layout: bool

    def _bias_is_by_channel(self) -> bool:
        wanted = (1, self.weight.shape[0], *[1] * (self.x.rank - 2))
        return self.bias is None or self.bias.shape == wanted

    def _is_naive(self) -> bool:
        """The x86 kernels silently drop a residual, and a bias that is not by channel."""
        bytes_only = all(t.name in _BYTES for t in (self.x.model_dtype, self.result))
        plain = self.z is None and self._bias_is_by_channel()
        return not (self.has_x86_layout and bytes_only and plain)

    def _scales_bias_apart(self) -> bool:
        """Whether MegEngine's kernel scales the sum and the bias apart, and then adds them.

        Its x86 kernels for signed bytes do so, except those for the common depthwise windows.
        """
        if self.bias is None or self._is_naive() or set(self.settings["dilations"]) != {1}:
            return False
        outputs, reads, rows, *_ = self.weight.shape
        depthwise = (outputs, reads) == (self.settings["group"], 1) and rows in (2, 3, 5, 7)
        has_own_kernel = depthwise and self.settings["strides"] in ((1, 1), (2, 2))
        return self.x.model_dtype.name == self.result.name == "qint8" and not has_own_kernel

    def _numbers(self) -> tuple[np.float32, int8_nodes.Rounding]:
        """What the sums are multiplied by, and how the result is rounded."""
        scale = np.float32((self.accumulated if self.bias is None else self.bias.model_dtype).scale)
        relu = self.activation == "RELU"
        if self._is_naive():
            return scale, q.rounding(self.result, self.result.scale, relu)._replace(divides=True)
        if self.activation == "IDENTITY" and not self._scales_bias_apart():
            return scale / np.float32(self.result.scale), q.rounding(self.result, 1)
        return scale, q.rounding(self.result, q.inverse(self.result), relu)

    def native(self) -> Value | None:
        """On lite's own kernels, if they take it."""
        x, bias, z, settings = self.x, self.bias, self.z, self.settings
        geometry = [n for name in ("strides", "pads", "dilations") for n in settings[name]]
        if self.weight.const is None or not int8_nodes.takes(x, *self.weight.shape[2:], *geometry):
            return None
        if not self._bias_is_by_channel() or (bias is not None and bias.const is None):
            return None
        if z is not None and not q.is_small(z):
            return None
        (scale, rounding), zeros = self._numbers(), np.zeros(1, np.int32)
        added = zeros if bias is None or bias.const is None else bias.const.ravel()
        terms = added.astype(np.float32) * scale
        vectors = (0, scale, terms) if self._scales_bias_apart() else (added, scale, 0)
        swish = int8_nodes.MEGENGINE_HARD_SWISH if self.activation == "H_SWISH" else None
        epilogue = Epilogue(activation=swish, rounding=rounding)
        if z is not None:
            epilogue = epilogue._replace(residual=grid_of(z))
            z = a.expand(q.unsigned(z), settings["shape"])
        operands = q.unsigned(x), grid_of(x).zero, centered_filter(self.weight), vectors
        return int8_nodes.convolution(*operands, epilogue, z, **settings).with_logical_dtype(
            self.result
        )

    def from_sums(self, sums: Value) -> Value:
        """The same in plain nodes."""
        (scale, rounding), bias = self._numbers(), self.bias
        if bias is not None and self._scales_bias_apart():
            y = sums.cast(FLOAT) * float(scale) + bias.cast(FLOAT) * float(scale)
        else:
            y = (sums if bias is None else sums + bias.cast(INT32)).cast(FLOAT) * float(scale)
        y = y if self.z is None else y + q.real(self.z).cast(FLOAT)
        y, relu = _hard_swish(y) if self.activation == "H_SWISH" else y, self.activation == "RELU"
        if rounding.divides:
            return q.divided(y, self.result, relu)
        return q.multiplied(y, rounding.factor, self.result, relu)
