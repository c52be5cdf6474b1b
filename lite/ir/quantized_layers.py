"""Defines the nodes that convolve and multiply bytes, with the channels on axis 1.

Their sums are exact in int32. A `Requantization` says how a convolution's sums become bytes.
"""

from typing import Any, NamedTuple

import numpy as np

from lite.ir import activations, composites
from lite.ir import maths as m
from lite.ir import quantization as q
from lite.ir.activations import Activation
from lite.ir.composites import expands
from lite.ir.dtypes import Array, DType
from lite.ir.protos import Node
from lite.ir.quantization import Rounding
from lite.ir.value import FLOAT, INT8, INT32, UINT8, Sizes, Value
from lite.ir.windows import Geometry

CONV, TRANSPOSED = "lite:QuantizedConv", "lite:QuantizedConvTranspose"
MATMUL = "lite:QuantizedMatMul"
STEPWISE_HARD_SWISH: Activation = "StepwiseHardSwish", ()


class Requantization(NamedTuple):
    """Says how a convolution's sums become bytes.

    The value `(sum + bias) * factor * weight_scales` is clamped, the residual is added, the
    activation is applied, and the result is rounded, in this order.
    """

    factor: float
    rounding: Rounding
    scales_bias_apart: bool = False  # The first step is then `sum * factor + bias * factor`.
    clamp: Rounding | None = None  # Its limits apply, but it does not round.
    activation: Activation | None = None


class QuantizedConv(NamedTuple):
    """Holds the operands and the attributes of a node that convolves bytes."""

    x: Value
    weight: Value  # It is laid out as ONNX has it.
    bias: Value | None = None  # It counts steps of the sums, as a rule in int32, and broadcasts.
    residual: Value | None = None
    weight_scales: Value | None = None  # A tuning has one for each channel of the result.
    geometry: Geometry = Geometry()
    groups: int = 1
    requantization: Requantization | None = None  # Without one, the result is the sums.

    @classmethod
    def of(cls, node: Node) -> "QuantizedConv":
        return cls(*composites.typed_operands(node), **composites.own_attributes(node))

    def add(self, op: str = CONV) -> Value:
        """Adds the node, and returns its result."""
        then = self.requantization
        operands = self.x, self.weight, self.bias, self.residual, self.weight_scales
        settings: dict[str, Any] = {"geometry": self.geometry, "groups": self.groups}
        settings |= {"shape": self.result_shape(op), "dtype": UINT8 if then else INT32}
        y = composites.add(op, *operands, requantization=then, **settings)
        return y.with_logical_dtype(then.rounding.dtype if then else None)

    def result_shape(self, op: str = CONV) -> Sizes:
        x, (first, second, *kernel) = self.x, self.weight.shape
        if op == CONV:
            return (x.shape[0], first, *self.geometry.output(x, tuple(kernel)))
        sizes = self.geometry.transposed_output(x, tuple(kernel))
        return (x.shape[0], second * self.groups, *sizes)

    @property
    def has_bias_by_channel(self) -> bool:
        """Tells whether the bias is absent, or has one number for each channel."""
        wanted = (1, self.weight.shape[0], *[1] * (self.x.rank - 2))
        return self.bias is None or self.bias.shape == wanted

    def sums(self) -> Value:
        """Computes the int32 sums, without the bias."""
        (x, x_zero), (weight, zero) = as_uint8(self.x), as_uint8(self.weight)
        settings = {**self.geometry.attributes, "group": self.groups, "shape": self.result_shape()}
        return x.b.op("ConvInteger", x, weight, x_zero, zero, dtype=INT32, **settings)

    def before_rounding(self, sums: Value, then: Requantization) -> Value:
        """Computes the floats that are rounded in the end. A tuning's layers never come here."""
        assert self.weight_scales is None and then.clamp is None
        bias, factor = self.bias, then.factor
        if bias is not None and then.scales_bias_apart:
            y = sums.cast(FLOAT) * factor + bias.cast(FLOAT) * factor
        else:
            y = (sums if bias is None else sums + bias).cast(FLOAT) * factor
        y = y if self.residual is None else y + q.real(self.residual).cast(FLOAT)
        if then.activation == STEPWISE_HARD_SWISH:
            return stepwise_hard_swish(y)
        return activations.activated(y, then.activation)

    def requantized(self, sums: Value) -> Value:
        """Computes the node's result from its sums, with plain nodes."""
        then = self.requantization
        return q.rounded(self.before_rounding(sums, then), then.rounding) if then else sums


def stepwise_hard_swish(x: Value) -> Value:
    """Computes the hard swish in the order of operations that a quantized result depends on."""
    return m.clip(x + 3, 0, 6) * x * (1 / 6)


def sums_type(x: Value, weight: Value) -> DType:
    """Returns the type of the sums of products of two quantized values."""
    scale = np.float32(x.model_dtype.scale) * np.float32(weight.model_dtype.scale)
    return DType("qint32", float(scale))


def as_uint8(x: Value) -> tuple[Value, np.generic]:
    """Returns int8 or uint8 values as uint8, and the number that then stands for zero."""
    return q.unsigned(x), np.uint8(q.zero_of(x) + (128 if x.dtype == INT8 else 0))


def matmul(x: Value, y: Value, bias: Value | None = None, scales: Value | None = None) -> Value:
    """Multiplies matrices of bytes, and returns the int32 sums.

    A tuning's layer also has a bias and a scale for each column of `y`, and gives real numbers.
    """
    shape, dtype = (*x.shape[:-1], y.shape[-1]), INT32 if scales is None else FLOAT
    return composites.add(MATMUL, x, y, bias, scales, shape=shape, dtype=dtype)


@expands(TRANSPOSED)
def _transposed(x: Value, weight: Value, geometry: Geometry, groups: int, **_: None) -> Value:
    """Computes a transposed convolution of integers, which ONNX lacks, by exact float sums."""
    shape = QuantizedConv(x, weight, geometry=geometry, groups=groups).result_shape(TRANSPOSED)
    settings = {**geometry.attributes, "group": groups, "shape": shape}
    return m.added(
        x.b.op("ConvTranspose", q.centered(x), part, **settings).cast(INT32) * unit
        for part, unit in _digits(weight, groups)
    )


def _digits(weight: Value, groups: int) -> list[tuple[Value, int]]:
    """Splits a transposed filter into float parts, each with its unit.

    No part's products with bytes sum to more than 2**24, up to which floats are exact.
    """
    if weight.const is None:
        return [(q.centered(weight), 1)]
    rest, parts = weight.const.astype(np.int32) - q.zero_of(weight), list[Array]()

    def fits(part: Array) -> bool:
        by_channel = abs(part).reshape(groups, -1, part.shape[1], part[0, 0].size).sum((1, 3))
        return bool(255 * by_channel.max() <= 2**24)

    while abs(rest).max(initial=0) > 2 and not fits(rest):
        parts.append((rest + 2) % 4 - 2)
        rest = (rest - parts[-1]) // 4
    return [(weight.b.const(part, np.float32), 4**n) for n, part in enumerate([*parts, rest])]
