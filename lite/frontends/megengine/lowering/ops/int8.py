"""The operators that `passes.int8` writes; no file holds them. They read uint8.

Each has a setting, and the bounds that its result is clamped to. They run on lite's own
kernels where the target has those, and else on ONNX Runtime's.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lite.frontends.megengine import params
from lite.frontends.megengine.lowering import products
from lite.frontends.megengine.lowering.ops.convolution import Geometry, onnx_filter
from lite.frontends.megengine.lowering.registry import lowers
from lite.ir import arrays as a
from lite.ir import int8_nodes
from lite.ir import maths as m
from lite.ir.builder import Builder, broadcast_shape
from lite.ir.dtypes import Array, DType
from lite.ir.faults import Mismatch
from lite.ir.int8_nodes import Epilogue, Grid, Rounding
from lite.ir.value import FLOAT, UINT8, Size, Value, differ

Setting = tuple[Any, tuple[float, float]]

_MOST_SHUFFLED = 512  # channels; the convolution's time grows with their square


def _grid(dtype: DType | None) -> tuple[np.float32, np.uint8]:
    assert dtype is not None
    return np.float32(dtype.scale), np.uint8(dtype.zero_point)


def _with_grid(x: Value) -> tuple[Value, np.float32, np.uint8]:
    return x, *_grid(x.kind)


def _own_grid(x: Value) -> Grid:
    return Grid(x.model_dtype.scale, x.model_dtype.zero_point)


def _rounding(b: Builder, p: Setting) -> Rounding:
    scale, zero = _grid(b.operator.output_dtype)
    steps = (bound / float(scale) + int(zero) for bound in p[1])
    low, high = (round(min(max(step, 0), 255)) for step in steps)
    return Rounding(1 / float(scale), int(zero), low, high)


def _result(y: Value, p: Setting) -> Value:
    _, _, low, high, _ = _rounding(y.b, p)
    return _typed(y if (low, high) == (0, 255) else m.clip(y, low, high))


def _typed(y: Value) -> Value:
    return y.with_logical_dtype(y.b.operator.output_dtype)


def _arrays(*values: Value) -> list[Array]:
    return [value.const for value in values if value.const is not None]


def _activated(x: Value, p: Setting, name: str, *numbers: float) -> Value | None:
    """As a depthwise convolution of one tap, which `int8_fusion` moves into the one before it."""
    if x.rank != 4 or not isinstance(channels := x.shape[1], int) or not int8_nodes.takes(x):
        return None
    (scale, zero), ones = _own_grid(x), np.ones((channels, 1, 1, 1), np.int8)
    epilogue = Epilogue(activation=(name, numbers), rounding=_rounding(x.b, p))
    settings = {**int8_nodes.POINT, "group": channels, "shape": x.shape, "merges": True}
    return _typed(int8_nodes.convolution(x, zero, ones, (0, scale, 0), epilogue, **settings))


def _kernel(name: str, *operands: Value, shape: Any = None, **attributes: Any) -> Value:
    b, shape = operands[0].b, shape or broadcast_shape([x.shape for x in operands])
    arguments = [item for x in operands for item in _with_grid(x)]
    result = _grid(b.operator.output_dtype)
    return b.op(f"com.microsoft:QLinear{name}", *arguments, *result, shape=shape, **attributes)


def _check_inputs(x: Value, wanted: Any) -> None:
    if differ(x.shape[1], wanted):
        raise Mismatch(f"its weights take {wanted} channels, and get {x.shape[1]}")


@lowers("Int8Quantize")
def quantize(b: Builder, p: Setting, x: Value) -> Value:
    if b.target.int8_kernels:
        return _typed(int8_nodes.quantize(x, _rounding(b, p)))
    grid = _grid(b.operator.output_dtype)
    return _result(b.op("QuantizeLinear", x, *grid, shape=x.shape, dtype=UINT8), p)


def _convolve(p: Setting, x: Value, weight: Value, *vectors: Value) -> Value:
    geometry, (weight, groups) = Geometry.of(p[0]), onnx_filter(p[0], weight)
    sizes = geometry.output(x, weight.shape[2:])
    _check_inputs(x, weight.shape[1] * groups)
    known = _arrays(weight, *vectors)
    if len(known) == 3 and int8_nodes.takes(x, *weight.shape[2:], *itertools.chain(*geometry)):
        (taps, scales, bias), (scale, zero) = known, _own_grid(x)
        operands = (x, zero, taps, (bias, scales * scale, 0), Epilogue(rounding=_rounding(x.b, p)))
        settings = {
            **geometry.attributes,
            "group": groups,
            "shape": (x.shape[0], len(taps), *sizes),
        }
        return _typed(int8_nodes.convolution(*operands, **settings))
    makes, reads, _, columns = map(int, weight.shape)
    # The direct kernel reads channels in fours and makes at least 16; the other is far slower.
    is_narrow = groups == 1 and columns > 1 and (makes < 16 or (reads < 16 and reads % 4))
    lost = int(geometry.reach(weight.shape[2:])[1]) - 1 - 2 * geometry.padding[1]
    fits = lost == 0 or (lost > 0 and isinstance(sizes[1], int))  # its window, in every run
    if is_narrow and fits and geometry.strides[1] in (1, 2, 4) and x.b.target.signed_weights:
        return _result(a.window(_widened(geometry, x, weight, *vectors), 3, 0, sizes[1]), p)
    return _result(_plain(x, weight, *vectors, sizes=sizes, group=groups, **geometry.attributes), p)


def _plain(
    x: Value, weight: Value, *vectors: Value, sizes: Sequence[Size], **settings: Any
) -> Value:
    b, (scales, bias), (weight, zero) = x.b, vectors, products.weight_operand(weight)
    operands = (*_with_grid(x), weight, scales, zero, *_grid(b.operator.output_dtype), bias)
    return b.op("QLinearConv", *operands, shape=(x.shape[0], weight.shape[0], *sizes), **settings)


def _regrouped(x: Value, pattern: str, **sizes: Size) -> Value:
    """`rearrange` with the channels last. The kernels have them there, so a reshape is free."""
    y = a.rearrange(a.transpose(x, 0, 2, 3, 1), pattern, **sizes)
    return a.transpose(y, 0, 3, 1, 2).with_logical_dtype(x.kind)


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
    x = a.pad(x, [0], [spare], x.model_dtype.zero_point).with_logical_dtype(x.kind)
    y = _plain(
        _regrouped(x, "n h wj c -> n h w jc", j=joined, w=width * step),
        wider.with_logical_dtype(weight.kind),
        *(a.concat([vector] * made, 0) for vector in vectors),
        sizes=(geometry.output(x, (rows, 1))[0], width),
        strides=(down, step),
        pads=(top, -first, top, span + first - step),
        dilations=(tall, 1),
        group=1,
    )
    return _regrouped(y, "n h w mo -> n h wm o", m=made)


@lowers("Int8Convolution", operands="typed")
def convolution(b: Builder, p: Setting, x: Value, *weights: Value) -> Value:
    return _convolve(p, x, *weights)


@lowers("Int8Transposed", operands="typed")
def transposed(b: Builder, p: Setting, x: Value, weight: Value, *vectors: Value) -> Value:
    """Its windows do not overlap, so each pixel's window is the result of a 1x1 convolution."""
    kind, (weight, _) = weight.kind, onnx_filter(p[0], weight)
    rows, columns = weight.shape[2:]
    weight = a.rearrange(weight, "o c i j -> ijo c 1 1").with_logical_dtype(kind)
    repeated = (a.concat([vector] * int(rows * columns), 0) for vector in vectors)
    y = _convolve((params.Convolution(), p[1]), x, weight, *repeated)
    y = _regrouped(y, "n h w ik -> n hi w k", i=rows)
    return _regrouped(y, "n h w jo -> n h wj o", j=columns)


@lowers("Int8Reshaped", operands="typed")
def reshaped(b: Builder, p: Setting, x: Value) -> Value:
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
    picks = b.const(np.eye(count, dtype=np.int8)[order, :, None, None]).with_logical_dtype(
        DType("qint8")
    )
    vectors = b.const(np.ones(1, np.float32)), b.const(np.zeros(count, np.int32))
    return _convolve((params.Convolution(), p[1]), base.with_logical_dtype(x.kind), picks, *vectors)


@lowers("Int8MatrixMul", operands="typed")
def matrix_mul(
    b: Builder, p: Setting, x: Value, weight: Value, scales: Value, bias: Value
) -> Value:
    """Its result is float."""
    shape, (scale, zero) = (a.dims(x, 2)[0], weight.shape[0]), _grid(x.kind)
    _check_inputs(x, weight.shape[1])
    if b.target.int8_kernels:
        taps, steps, start = _arrays(weight, scales, bias)
        return int8_nodes.linear(x, int(zero), taps, (start, steps * scale, 0), FLOAT)
    weight, weight_zero = products.weight_operand(weight)
    terms = bias.cast(FLOAT) * scales * float(scale)
    operands = (x, a.transpose(weight, 1, 0), scale, scales, zero, weight_zero, terms)
    return b.op("com.microsoft:MatMulIntegerToFloat", *operands, shape=shape, dtype=FLOAT)


@lowers("Int8Add", "Int8Mul", "Int8Sigmoid", operands="typed")
def elementwise(b: Builder, p: Setting, *operands: Value) -> Value:
    x, y = operands[0], operands[-1]
    if b.operator.type == "Int8Add" and b.target.int8_kernels and x.shape == y.shape:
        grids = _own_grid(x), _own_grid(y)
        return _typed(int8_nodes.add(x, y, grids, _rounding(b, p), merges=True))
    return _result(_kernel(b.operator.type.removeprefix("Int8"), *operands), p)


@lowers("Int8LeakyRelu", operands="typed")
def leaky_relu(b: Builder, p: Setting, x: Value) -> Value:
    """As slope * x + (1 - slope) * relu(x), which is faster than the kernel's table."""
    slope, kind = p[0], x.model_dtype
    if (y := _activated(x, p, "LeakyRelu", slope)) is not None:
        return y
    parts = ((x, slope), (m.clip(x, kind.zero_point, 255), 1 - slope))
    scaled = (
        part.with_logical_dtype(kind._replace(scale=kind.scale * share)) for part, share in parts
    )
    return _result(_kernel("Add", *scaled), p)


@lowers("Int8Silu", operands="typed")
def silu(b: Builder, p: Setting, x: Value) -> Value:
    if (y := _activated(x, p, "Silu", 1)) is not None:
        return y
    unit = DType("quint8", 1 / 255)
    gate = b.op("com.microsoft:QLinearSigmoid", *_with_grid(x), *_grid(unit), shape=x.shape)
    return _result(_kernel("Mul", x, gate.with_logical_dtype(unit)), p)


@lowers("Int8Clamp", operands="typed")
def clamp(b: Builder, p: Setting, x: Value) -> Value:
    return _result(x, p)


@lowers("Int8Mean", operands="typed")
def mean(b: Builder, p: Setting, x: Value) -> Value:
    shape = (*a.dims(x, 4)[:2], 1, 1)
    return _result(_kernel("GlobalAveragePool", x, shape=shape, channels_last=0), p)
