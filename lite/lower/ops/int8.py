"""The operators that `passes.int8` writes; no file holds them. They read uint8.

Each has a setting, and the bounds that its result is clamped to.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lite.ir import DType, params
from lite.lower import arrays as a
from lite.lower import maths as m
from lite.lower import products
from lite.lower.builder import Builder, broadcast_shape
from lite.lower.faults import Mismatch
from lite.lower.ops.convolution import Geometry, onnx_filter
from lite.lower.registry import lowers
from lite.lower.value import FLOAT, UINT8, Size, Value, differ

Setting = tuple[Any, tuple[float, float]]

_MOST_SHUFFLED = 512  # channels; the convolution's time grows with their square


def _grid(dtype: DType | None) -> tuple[np.float32, np.uint8]:
    assert dtype is not None
    return np.float32(dtype.scale), np.uint8(dtype.zero_point)


def _with_grid(x: Value) -> tuple[Value, np.float32, np.uint8]:
    return x, *_grid(x.kind)


def _result(y: Value, p: Setting) -> Value:
    dtype = y.b.operator.output_dtype
    scale, zero = (number.item() for number in _grid(dtype))
    low, high = (round(min(max(bound / scale + zero, 0), 255)) for bound in p[1])
    return (y if (low, high) == (0, 255) else m.clip(y, low, high)).standing_for(dtype)


def _kernel(name: str, *operands: Value, shape: Any = None, **attributes: Any) -> Value:
    b, shape = operands[0].b, shape or broadcast_shape([x.shape for x in operands])
    arguments = [item for x in operands for item in _with_grid(x)]
    result = _grid(b.operator.output_dtype)
    return b.op(f"com.microsoft:QLinear{name}", *arguments, *result, shape=shape, **attributes)


def _check_inputs(x: Value, wanted: Any) -> None:
    if differ(x.shape[1], wanted):
        raise Mismatch(f"its weights take {wanted} channels, and get {x.shape[1]}")


@lowers("Int8Quantize")
def quantize(b: Builder, p: None, x: Value) -> Value:
    dtype = b.operator.output_dtype
    return b.op("QuantizeLinear", x, *_grid(dtype), shape=x.shape, dtype=UINT8).standing_for(dtype)


def _convolve(p: Any, x: Value, weight: Value, *vectors: Value) -> Value:
    geometry, (weight, groups) = Geometry.of(p), onnx_filter(p, weight)
    sizes = geometry.output(x, weight.shape[2:])
    _check_inputs(x, weight.shape[1] * groups)
    makes, reads, _, columns = map(int, weight.shape)
    # The direct kernel reads channels in fours and makes at least 16; the other is far slower.
    is_narrow = groups == 1 and columns > 1 and (makes < 16 or (reads < 16 and reads % 4))
    lost = int(geometry.reach(weight.shape[2:])[1]) - 1 - 2 * geometry.padding[1]
    fits = lost == 0 or (lost > 0 and isinstance(sizes[1], int))  # its window, in every run
    if is_narrow and fits and geometry.strides[1] in (1, 2, 4) and x.b.target.signed_weights:
        return a.window(_widened(geometry, x, weight, *vectors), 3, 0, sizes[1])
    return _plain(x, weight, *vectors, sizes=sizes, group=groups, **geometry.attributes)


def _plain(
    x: Value, weight: Value, *vectors: Value, sizes: Sequence[Size], **settings: Any
) -> Value:
    b, (scales, bias), (weight, zero) = x.b, vectors, products.weight_operand(weight)
    operands = (*_with_grid(x), weight, scales, zero, *_grid(b.operator.output_dtype), bias)
    return b.op("QLinearConv", *operands, shape=(x.shape[0], weight.shape[0], *sizes), **settings)


def _regrouped(x: Value, pattern: str, **sizes: Size) -> Value:
    """`rearrange` with the channels last. The kernels have them there, so a reshape is free."""
    y = a.rearrange(a.transpose(x, 0, 2, 3, 1), pattern, **sizes)
    return a.transpose(y, 0, 3, 1, 2).standing_for(x.kind)


def _widened(geometry: Geometry, x: Value, weight: Value, *vectors: Value) -> Value:
    """The same sums, with neighbours in a row as the channels of one pixel: `joined` of them in
    the input, and `made` in the result, which may come out too wide."""
    assert weight.const is not None
    makes, reads, rows, columns = weight.const.shape
    (down, stride), (top, left), (tall, wide) = geometry
    joined = 4 // math.gcd(reads, 4)
    made = next(n for n in (1, 2, 4, 8, 16, 32) if n * stride % joined == 0 and n * makes >= 32)
    places = np.add.outer(np.arange(made) * stride, np.arange(columns) * wide - left)
    first, step = -left // joined, made * stride // joined
    span = max(int(places.max()) // joined + 1, step) - first
    taps = np.zeros((made, makes, reads, rows, span * joined), np.int8)
    for own, row in zip(taps, places - first * joined, strict=True):
        own[..., row] = weight.const
    wider = a.rearrange(x.b.const(taps), "m o c h wj -> mo jc h w", j=joined)
    width = (x.shape[3] + (made * stride - 1)) // (made * stride)
    spare = width * (made * stride) - x.shape[3]
    x = a.pad(x, [0], [spare], x.model_dtype.zero_point).standing_for(x.kind)
    y = _plain(
        _regrouped(x, "n h wj c -> n h w jc", j=joined, w=width * step),
        wider.standing_for(weight.kind),
        *(a.concat([vector] * made, 0) for vector in vectors),
        sizes=(geometry.output(x, (rows, 1))[0], width),
        strides=(down, step),
        pads=(top, -first, top, span + first - step),
        dilations=(tall, 1),
    )
    return _regrouped(y, "n h w mo -> n h wm o", m=made)


@lowers("Int8Convolution", operands="typed")
def convolution(b: Builder, p: Setting, x: Value, *weights: Value) -> Value:
    return _result(_convolve(p[0], x, *weights), p)


@lowers("Int8Transposed", operands="typed")
def transposed(b: Builder, p: Setting, x: Value, weight: Value, *vectors: Value) -> Value:
    """Its windows do not overlap, so each pixel's window is the result of a 1x1 convolution."""
    kind, (weight, _) = weight.kind, onnx_filter(p[0], weight)
    rows, columns = weight.shape[2:]
    weight = a.rearrange(weight, "o c i j -> ijo c 1 1").standing_for(kind)
    repeated = (a.concat([vector] * int(rows * columns), 0) for vector in vectors)
    y = _regrouped(
        _convolve(params.Convolution(), x, weight, *repeated), "n h w ik -> n hi w k", i=rows
    )
    return _result(_regrouped(y, "n h w jo -> n h wj o", j=columns), p)


@lowers("Int8Reshaped", operands="typed")
def reshaped(b: Builder, p: None, x: Value) -> Value:
    """Where `x` is a shuffle of channels, a 1x1 convolution that picks them is faster than the
    transposes, which leave the kernels' layout."""
    if x.view is None or x.view.axes is None or x.view.in_order or x.rank != 4:
        return x
    base, axes, count = x.view.base, x.view.axes, x.shape[1]
    others = [place for axis, factors in enumerate(axes) if axis != 1 for place, _ in factors]
    if base.shape != x.shape or not isinstance(count, int) or count > _MOST_SHUFFLED:
        return x
    if others != sorted(others) or any(place[0] != 1 for place, _ in axes[1]):
        return x
    stored = sorted(axes[1])
    order = np.arange(count).reshape([int(size) for _, size in stored])
    order = order.transpose([stored.index(factor) for factor in axes[1]]).ravel()
    picks = b.const(np.eye(count, dtype=np.int8)[order, :, None, None]).standing_for(DType("qint8"))
    vectors = b.const(np.ones(1, np.float32)), b.const(np.zeros(count, np.int32))
    return _plain(base.standing_for(x.kind), picks, *vectors, sizes=x.shape[2:]).standing_for(
        x.kind
    )


@lowers("Int8MatrixMul", operands="typed")
def matrix_mul(
    b: Builder, p: Setting, x: Value, weight: Value, scales: Value, bias: Value
) -> Value:
    """Its result is float."""
    shape, (scale, zero) = (a.dims(x, 2)[0], weight.shape[0]), _grid(x.kind)
    _check_inputs(x, weight.shape[1])
    weight, weight_zero = products.weight_operand(weight)
    terms = bias.cast(FLOAT) * scales * float(scale)
    operands = (x, a.transpose(weight, 1, 0), scale, scales, zero, weight_zero, terms)
    return b.op("com.microsoft:MatMulIntegerToFloat", *operands, shape=shape, dtype=FLOAT)


@lowers("Int8Add", "Int8Mul", "Int8Sigmoid", operands="typed")
def elementwise(b: Builder, p: Setting, *operands: Value) -> Value:
    return _result(_kernel(b.operator.type.removeprefix("Int8"), *operands), p)


@lowers("Int8LeakyRelu", operands="typed")
def leaky_relu(b: Builder, p: Setting, x: Value) -> Value:
    """As slope * x + (1 - slope) * relu(x), which is faster than the kernel's table."""
    slope, kind = p[0], x.model_dtype
    parts = ((x, slope), (m.clip(x, kind.zero_point, 255), 1 - slope))
    scaled = (part.standing_for(kind._replace(scale=kind.scale * share)) for part, share in parts)
    return _result(_kernel("Add", *scaled), p)


@lowers("Int8Silu", operands="typed")
def silu(b: Builder, p: Setting, x: Value) -> Value:
    unit = DType("quint8", 1 / 255)
    gate = b.op("com.microsoft:QLinearSigmoid", *_with_grid(x), *_grid(unit), shape=x.shape)
    return _result(_kernel("Mul", x, gate.standing_for(unit)), p)


@lowers("Int8Clamp", operands="typed")
def clamp(b: Builder, p: Setting, x: Value) -> Value:
    return _result(x, p)


@lowers("Int8Mean", operands="typed")
def mean(b: Builder, p: Setting, x: Value) -> Value:
    shape = (*a.dims(x, 4)[:2], 1, 1)
    return _result(_kernel("GlobalAveragePool", x, shape=shape, channels_last=0), p)
