"""Lowers the operators that `passes.int8` writes for a tuning. No file holds them.

Each has a setting, and the bounds that its result is clamped to. Their roundings are no part of
the model, so the compiler may take any kernel's, or leave one out.
"""

from typing import Any

from lite.frontends.megengine.lowering.ops.convolution import (
    check_channels,
    geometry_of,
    onnx_filter,
)
from lite.frontends.megengine.lowering.registry import OperatorBuilder, lowers
from lite.ir import activations, quantized_layers, views
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir import quantization as q
from lite.ir.faults import Mismatch
from lite.ir.quantized_layers import CONV, TRANSPOSED, QuantizedConv, Requantization
from lite.ir.value import Value, differ

Setting = tuple[Any, q.Range]


def _rounding(b: OperatorBuilder, p: Setting, x: Value | None = None) -> q.Rounding:
    """Returns the operator's rounding of real numbers, or of the steps of a quantized `x`."""
    assert b.output_dtype is not None
    unit = 1 if x is None else x.model_dtype.scale
    return q.Rounding(b.output_dtype, unit / b.output_dtype.scale, p[1], is_exact=False)


@lowers("Int8Quantize", "Int8Clamp", operands="typed")
def quantize(b: OperatorBuilder, p: Setting, x: Value) -> Value:
    return q.quantize(x, _rounding(b, p, x))


@lowers("Int8Reshaped", operands="typed")
def reshaped(b: OperatorBuilder, p: Setting, x: Value) -> Value:
    """Marks the end of a channel shuffle with a node that holds the range of its bytes.

    The result of any other reshape passes through.
    """
    return x if views.channel_order(x) is None else quantize(b, p, x)


@lowers("Int8Convolution", "Int8Transposed", operands="typed")
def convolution(
    b: OperatorBuilder, p: Setting, x: Value, weight: Value, scales: Value, bias: Value
) -> Value:
    """Lowers a tuned convolution, which may be transposed.

    In both cases the weights have the result's channels on their first axis.
    """
    (weight, groups), op = onnx_filter(p[0], weight), CONV
    check_channels(x, weight.shape[1] * groups)
    if b.origin.type == "Int8Transposed":
        weight = a.transpose(weight, 1, 0, 2, 3).with_logical_dtype(weight.logical_dtype)
        op = TRANSPOSED
    then = Requantization(x.model_dtype.scale, _rounding(b, p))
    operands = (x, weight, a.along(bias, 1, 4), None, scales)
    return QuantizedConv(*operands, geometry_of(p[0]), groups, then).add(op)


@lowers("Int8MatrixMul", operands="typed")
def matrix_mul(
    b: OperatorBuilder, p: Setting, x: Value, weight: Value, scales: Value, bias: Value
) -> Value:
    """Lowers a tuned linear layer, whose result is float."""
    if differ(a.dims(x, 2)[1], weight.shape[1]):
        raise Mismatch(f"its weights take {weight.shape[1]} channels, and get {x.shape[1]}")
    columns = m.swapped(weight).with_logical_dtype(weight.logical_dtype)
    return quantized_layers.matmul(x, columns, bias, scales)


@lowers(
    "Int8Add", "Int8LeakyRelu", "Int8Mean", "Int8Mul", "Int8Sigmoid", "Int8Silu", operands="typed"
)
def step(b: OperatorBuilder, p: Setting, *operands: Value) -> Value:
    x, y = q.real(operands[0]), q.real(operands[-1])
    match name := b.origin.type.removeprefix("Int8"):
        case "Add" | "Mul":
            y = b.elementwise(name, x, y)
        case "LeakyRelu":
            y = x.apply(name, alpha=float(p[0]))
        case "Mean":
            y = b.op("GlobalAveragePool", x, shape=(*a.dims(x, 4)[:2], 1, 1))
        case _:
            y = activations.silu(x) if name == "Silu" else m.sigmoid(x)
    return q.quantize(y, _rounding(b, p))
