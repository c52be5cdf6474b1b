"""Makes nodes of the operators that a `Plan` writes. No file holds such operators.

Each has a setting, and the bounds that its result is clamped to. Their roundings are no part of
the model, so the compiler may take any kernel's, or leave one out.
"""

from typing import Any

from lite.ir import activations, quantized_layers, views
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir import quantization as q
from lite.ir.dtypes import DType
from lite.ir.faults import Mismatch
from lite.ir.quantized_layers import CONV, TRANSPOSED, QuantizedConv, Requantization
from lite.ir.value import Value, differ
from lite.ir.windows import Geometry

Setting = tuple[Any, q.Range]

# `step` takes these types. Each front end lowers the convolutions, whose settings are its own.
STEPS = """Int8Add Int8Clamp Int8LeakyRelu Int8MatrixMul Int8Mean Int8Mul Int8Quantize Int8Real
    Int8Reshaped Int8Sigmoid Int8Silu""".split()


def _rounding(dtype: DType, p: Setting, x: Value | None = None) -> q.Rounding:
    """Returns an operator's rounding of real numbers, or of the steps of a quantized `x`."""
    unit = 1 if x is None else x.model_dtype.scale
    return q.Rounding(dtype, unit / dtype.scale, p[1], is_exact=False)


def convolution(
    kind: str, dtype: DType, p: Setting, window: tuple[Geometry, int], *operands: Value
) -> Value:
    """Lowers a convolution with this geometry and these groups, which may be transposed.

    In both cases the weights have the result's channels on their first axis.
    """
    (x, weight, scales, bias), op = operands, CONV
    if differ(a.dims(x, 4)[1], channels := weight.shape[1] * window[1]):
        raise Mismatch(f"its filter takes {channels} channels, and gets {x.shape[1]}")
    if kind == "Int8Transposed":
        weight = a.transpose(weight, 1, 0, 2, 3).with_logical_dtype(weight.logical_dtype)
        op = TRANSPOSED
    then = Requantization(x.model_dtype.scale, _rounding(dtype, p))
    return QuantizedConv(x, weight, a.along(bias, 1, 4), None, scales, *window, then).add(op)


def step(kind: str, dtype: DType, p: Setting, *operands: Value) -> Value:
    """Lowers an operator of one of the types in `STEPS`, whose result has `dtype`."""
    x, name = operands[0], kind.removeprefix("Int8")
    if name == "MatrixMul":
        return _linear(*operands)
    # The end of a channel shuffle gets a node that holds the range of its bytes.
    if name == "Reshaped" and views.channel_order(x) is None:
        return x
    if name in ("Clamp", "Quantize", "Reshaped"):
        return q.quantize(x, _rounding(dtype, p, x))
    x, y = q.real(x), q.real(operands[-1])
    match name:
        case "Real":
            return x
        case "Add" | "Mul":
            y = x.b.elementwise(name, x, y)
        case "LeakyRelu":
            y = x.apply(name, alpha=float(p[0]))
        case "Mean":
            y = x.b.op("GlobalAveragePool", x, shape=(*a.dims(x, 4)[:2], 1, 1))
        case _:
            y = activations.silu(x) if name == "Silu" else m.sigmoid(x)
    return q.quantize(y, _rounding(dtype, p))


def _linear(x: Value, weight: Value, scales: Value, bias: Value) -> Value:
    """Lowers a linear layer over any leading axes. Its result is float."""
    *lead, inputs = x.shape
    if differ(inputs, weight.shape[1]):
        raise Mismatch(f"its weights take {weight.shape[1]} channels, and get {inputs}")
    rows = a.reshape(x, (a.product(lead), inputs)).with_logical_dtype(x.logical_dtype)
    columns = m.swapped(weight).with_logical_dtype(weight.logical_dtype)
    return a.reshape(quantized_layers.matmul(rows, columns, bias, scales), (*lead, weight.shape[0]))
