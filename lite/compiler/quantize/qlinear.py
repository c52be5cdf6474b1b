"""Makes the form QLINEAR: QLinearConv and its kin, which round halves to the even side.

An export has them for a quantized model, and a tuning has them where lite's kernels do not run.
"""

import math
from typing import Any

import numpy as np

from lite.compiler.quantize.pointwise import regrouped
from lite.compiler.quantize.steps import Step
from lite.compiler.quantize.sums import weight_operand
from lite.ir import activations
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir import quantization as q
from lite.ir.builder import Argument
from lite.ir.dtypes import DType
from lite.ir.protos import CONTRIB
from lite.ir.quantized_layers import QuantizedConv, Requantization, as_uint8, sums_type
from lite.ir.value import FLOAT, INT8, UINT8, Sizes, Value

# The kernels for these steps round as QuantizeLinear does. Those for sums and products add the zero
# point first, so an odd one sends each half to the other side.
STEPS = ("GlobalAveragePool", "Sigmoid")


def _grid(dtype: DType) -> tuple[np.float32, np.uint8]:
    return np.float32(dtype.scale), np.uint8(dtype.zero_point + q.shift(dtype))


def _with_grid(x: Value) -> tuple[Value, np.float32, np.uint8]:
    return q.unsigned(x), *_grid(x.model_dtype)


def _qlinear_conv(c: QuantizedConv, *operands: Argument, **window: Any) -> Value:
    bias = None if c.bias is None else a.flatten(c.bias)
    window = window or {**c.geometry.attributes, "shape": c.result_shape()}
    return c.x.b.op("QLinearConv", *operands, bias, dtype=UINT8, group=c.groups, **window)


@np.errstate(all="ignore")
def _rounding_away(factor: np.float32) -> np.float32:
    """Picks `factor` or its neighbour, whichever makes the kernel miss the model's bytes less."""
    sums = (np.rint((np.arange(256) + 0.5) / factor)[:, None] + (-1, 0, 1)).astype(np.float32)
    wanted = np.floor((sums * factor).astype(np.float64) + 0.5)
    above = np.nextafter(factor, np.float32(np.inf))
    return min(factor, above, key=lambda each: np.count_nonzero(np.rint(sums * each) != wanted))


def convolution(c: QuantizedConv, then: Requantization, signed_weights: bool) -> Value:
    """Computes a model's own quantized convolution, whose halves go away from zero."""
    (scale, zero), one = _grid(then.rounding.dtype), np.float32(1)
    if c.residual is None and then.activation is None and c.has_bias_by_channel:
        factor = _rounding_away(np.float32(sums_type(c.x, c.weight).scale) / scale)
        (x, x_zero), (weight, weight_zero) = as_uint8(c.x), weight_operand(c.weight, signed_weights)
        y = _qlinear_conv(c, x, one, x_zero, weight, factor, weight_zero, one, zero)
    else:  # A scale that is a little smaller moves the halves outwards.
        y, scale = c.before_rounding(c.sums(), then), np.nextafter(scale, np.float32(0))
        y = y.b.op("QuantizeLinear", y, scale, zero, shape=y.shape, dtype=UINT8)
    return q.clamped(y, then.rounding)


def tuned_convolution(c: QuantizedConv, then: Requantization, signed_weights: bool) -> Value:
    def convolve(c: QuantizedConv, **window: Any) -> Value:
        weight, zero = weight_operand(c.weight, signed_weights)
        operands = (*_with_grid(c.x), weight, c.weight_scales, zero, *_grid(then.rounding.dtype))
        return _qlinear_conv(c, *operands, **window)

    (makes, reads, _, columns), width = map(int, c.weight.shape), c.result_shape()[3]
    # The direct kernel reads channels in fours and makes at least 16. The other is far slower.
    is_narrow = c.groups == 1 and columns > 1 and (makes < 16 or (reads < 16 and reads % 4))
    lost = int(c.geometry.reach(c.weight.shape[2:])[1]) - 1 - 2 * c.geometry.padding[1]
    fits = lost == 0 or (lost > 0 and isinstance(width, int))  # The window fits in every run.
    is_signed = signed_weights and c.weight.dtype == INT8
    if not (is_narrow and fits and c.geometry.strides[1] in (1, 2, 4) and is_signed):
        return q.clamped(convolve(c), then.rounding)
    wide, window = _widened(c)
    y = regrouped(convolve(wide, **window), "n h w mo -> n h wm o", o=makes)
    return q.clamped(a.window(y, 3, 0, width), then.rounding)


def _widened(c: QuantizedConv) -> tuple[QuantizedConv, dict[str, Any]]:
    """Returns a convolution with the same sums and more channels, and its window and shape.

    Neighbours in a row become the channels of one pixel: `joined` of them in the input, and `made`
    in the result, which may come out too wide.
    """
    x, weight, bias, scales = c.x, c.weight.const, c.bias, c.weight_scales
    assert weight is not None and bias is not None and scales is not None
    makes, reads, rows, columns = weight.shape
    (down, stride), (top, left), (tall, wide) = c.geometry
    joined = 4 // math.gcd(reads, 4)
    made = next(n for n in (1, 2, 4, 8, 16, 32) if n * stride % joined == 0 and n * makes >= 32)
    places = np.add.outer(np.arange(made) * stride, np.arange(columns) * wide - left)
    first, step = -left // joined, made * stride // joined
    span = max(int(places.max()) // joined + 1, step) - first
    taps = np.zeros((made, makes, reads, rows, span * joined), np.int8)
    for own, row in zip(taps, places - first * joined, strict=True):
        own[..., row] = weight
    wider = a.rearrange(x.b.const(taps), "m o c h wj -> mo jc h w", j=joined)
    width = (x.shape[3] + (made * stride - 1)) // (made * stride)
    spare = width * (made * stride) - x.shape[3]
    x = a.pad(x, [0], [spare], q.zero_of(x)).with_logical_dtype(x.logical_dtype)
    layer = c._replace(
        x=regrouped(x, "n h wj c -> n h w jc", j=joined, w=width * step),
        weight=wider.with_logical_dtype(c.weight.logical_dtype),
        bias=a.concat([bias] * made, 1),
        weight_scales=a.concat([scales] * made, 0),
    )
    return layer, {
        "shape": (x.shape[0], made * makes, c.result_shape()[2], width),
        "strides": (down, step),
        "pads": (top, -first, top, span + first - step),
        "dilations": (tall, 1),
    }


def linear(x: Value, y: Value, vectors: list[Value], signed_weights: bool) -> Value:
    """Computes a tuned linear layer, whose result is float."""
    bias, scales = vectors
    (x, scale, zero), (y, y_zero) = _with_grid(x), weight_operand(y, signed_weights)
    operands = (x, y, scale, scales, zero, y_zero, bias.cast(FLOAT) * scales * float(scale))
    shape = (x.shape[0], y.shape[1])
    return x.b.op(f"{CONTRIB}:MatMulIntegerToFloat", *operands, shape=shape, dtype=FLOAT)


def quantize(x: Value, step: Step | None, rounding: q.Rounding) -> Value:
    """Rounds `x` as a tuning does. If a step on bytes makes `x`, a kernel computes that too."""
    result = rounding.dtype
    if x.logical_dtype == result:
        y = q.unsigned(x)
    elif step is None or step.op == "Sub":
        y = x.b.op("QuantizeLinear", q.real(x), *_grid(result), shape=x.shape, dtype=UINT8)
    elif step.op == "LeakyRelu":  # `slope x + (1 - slope) relu(x)` beats the kernel's table.
        slope, (source,) = step.node.attributes["alpha"], step.inputs
        source, dtype = q.unsigned(source), source.model_dtype
        parts = ((source, slope), (m.clip(source, q.zero_of(source), 255), 1 - slope))
        scaled = (v.with_logical_dtype(dtype._replace(scale=dtype.scale * n)) for v, n in parts)
        y = _kernel("Add", result, x.shape, *scaled)
    elif step.op == activations.SILU:
        (source,), alpha = step.inputs, step.node.attributes["alpha"]
        dtype = source.model_dtype._replace(scale=source.model_dtype.scale * alpha)
        gate = _kernel(
            "Sigmoid", DType("quint8", 1 / 255), x.shape, source.with_logical_dtype(dtype)
        )
        y = _kernel("Mul", result, x.shape, source, gate)
    else:
        layout = {"channels_last": 0} if step.op == "GlobalAveragePool" else {}
        y = _kernel(step.op, result, x.shape, *step.inputs, **layout)
    return q.clamped(y, rounding)


def _kernel(name: str, result: DType, shape: Sizes, *inputs: Value, **attributes: Any) -> Value:
    operands = [*(item for x in inputs for item in _with_grid(x)), *_grid(result)]
    y = inputs[0].b.op(f"{CONTRIB}:QLinear{name}", *operands, shape=shape, **attributes)
    return y.with_logical_dtype(result)
