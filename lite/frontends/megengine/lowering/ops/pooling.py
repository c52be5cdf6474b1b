"""Pooling and its gradients, in NCHW."""

import math
from typing import Any

import numpy as np

from lite.frontends.megengine import params
from lite.frontends.megengine.lowering import quantization as q
from lite.frontends.megengine.lowering.ops.convolution import Geometry
from lite.frontends.megengine.lowering.registry import lowers
from lite.ir import arrays as a
from lite.ir import int8_nodes
from lite.ir import maths as m
from lite.ir.builder import Builder
from lite.ir.faults import Mismatch
from lite.ir.value import DOUBLE, FLOAT, INT8, INT32, Size, Sizes, Value

_LOWEST = float(np.finfo(FLOAT).min)
_EXACT_SUM = 2**16  # bytes; float32 adds this many with no error
_EXACT_MEAN = 2**11  # quantized bytes; a mean of more can come too near a half for `_stored_mean`


def _pool(x: Value, p: params.Pooling) -> Value:
    geometry, kernel = Geometry.of(p), (p.window_h, p.window_w)
    if p.pad_h >= p.window_h or p.pad_w >= p.window_w:
        raise Mismatch("its padding is as large as its window")
    settings: dict[str, Any] = {"kernel_shape": kernel, "strides": geometry.strides}
    settings |= {"pads": geometry.padding * 2, "shape": (*x.shape[:2], *geometry.output(x, kernel))}
    fits = int8_nodes.takes(x, *kernel, *geometry.strides)
    if q.is_small(x) and fits and math.prod(kernel) <= int8_nodes.MOST_POOLED:
        grid: dict[str, Any] = {"zero": q.zero_of(x), "centre": q.shift(x.model_dtype)}
        return x.b.op(int8_nodes.POOL, x, mode=p.mode, **grid, **settings)
    if q.is_small(x) and p.mode != "MAX" and math.prod(kernel) > _EXACT_MEAN:
        return _exact_means(x, kernel, geometry.strides, geometry.padding, p.mode)
    if p.mode != "MAX" and math.prod(kernel) > (m.LONG_SUM if x.is_float else _EXACT_SUM):
        means = _summable(x)
        for axis, window in enumerate(zip(kernel, *geometry[:2], strict=True), 2):
            means = _axis_means(means, axis, *window, include_pad=p.mode == "AVERAGE")
        return _stored_mean(means, x, p.mode)
    if p.mode != "MAX":
        include = int(p.mode == "AVERAGE")
        means = x.b.op("AveragePool", _summable(x), count_include_pad=include, **settings)
        return _stored_mean(means, x, p.mode)
    if x.is_float or x.dtype.itemsize == 1:
        return x.b.op("MaxPool", x, **settings)
    return x.b.op("MaxPool", x.cast(DOUBLE), **settings).cast(x.dtype)


def _exact_means(x: Value, kernel: Sizes, strides: Sizes, padding: Sizes, mode: str) -> Value:
    """Of quantized bytes, as MegEngine has them: the sum as a float32, divided by the count."""

    def sums(y: Value) -> Value:
        y = a.pad(y.cast(DOUBLE), padding, padding)
        if kernel == y.shape[2:]:
            return m.total(y, 2, 3, keep=True)
        for axis, window in enumerate(zip(kernel, strides, strict=True), 2):
            y = _axis_windows("Sum", y, axis, *window)
        return y

    count = x.b.real(a.product(kernel), DOUBLE)
    if mode != "AVERAGE" and padding != (0, 0):
        count = sums(a.full(x.b, (1, 1, *x.shape[2:]), 1, FLOAT))
    total = sums(q.centered(x)) + count * x.model_dtype.zero_point
    return q.from_steps(total.cast(FLOAT) / count.cast(FLOAT), x.model_dtype._replace(zero_point=0))


def _axis_means(x: Value, axis: int, size: int, stride: int, pad: int, include_pad: bool) -> Value:
    """Along one axis, so that no running sum takes a whole large window."""
    if size > m.LONG_SUM and 4 * stride >= size and not pad:
        return _axis_windows("Mean", x, axis, size, stride)
    kernel, strides, padding = (
        (n, fill)[:: 1 if axis == 2 else -1] for n, fill in ((size, 1), (stride, 1), (pad, 0))
    )
    shape = (*x.shape[:2], *Geometry(strides, padding, (1, 1)).output(x, kernel))
    settings: dict[str, Any] = {"kernel_shape": kernel, "strides": strides, "pads": padding * 2}
    return x.b.op("AveragePool", x, count_include_pad=int(include_pad), shape=shape, **settings)


def _axis_windows(op: str, x: Value, axis: int, size: Size, stride: Size) -> Value:
    """A reduction of each window along one axis."""
    b = x.b
    b.require(b.size(x.shape[axis]) >= size, "its window is larger than its input")
    starts = a.arange(b, (x.shape[axis] - size) // stride + 1, 0, 2) * stride
    return m.reduce(op, a.take(x, axis, starts + a.arange(b, size, 1, 2)), [axis + 1], keep=False)


def _summable(x: Value) -> Value:
    return q.centered(x) if x.quantized else x.cast(FLOAT)


def _stored_mean(means: Value, x: Value, mode: str) -> Value:
    """Quantized means are rounded, and most integer ones truncated."""
    if x.is_float:
        return means
    # The factor undoes a division that fell just short of a whole number or a half.
    means = (means + x.model_dtype.zero_point) * (1 + 2**-21)
    if x.quantized:
        return q.from_steps(means, x.model_dtype._replace(zero_point=0))
    rounds = x.dtype == INT8 and mode == "AVERAGE_COUNT_EXCLUDE_PADDING"
    return (m.round_away(means) if rounds else means).cast(INT32).cast(x.dtype)


@lowers("Pooling", operands="stored")
def pooling(b: Builder, p: params.Pooling, x: Value) -> Value:
    return _pool(x, p)


def _adaptive_window(x: Value, shape: Value) -> tuple[Sizes, Sizes]:
    """One size and stride for all windows, unlike other frameworks."""
    wanted = a.as_sizes(shape, 1 if shape.shape == (1,) else 2)
    kernel, strides = [], []
    for size, count in zip(a.dims(x, 4)[2:], (wanted * 2)[:2], strict=True):
        if count != 1:
            fits = (x.b.size(count) > 0) & (x.b.size(count) <= size)
            x.b.require(fits, "its output is empty, or larger than its input")
        strides.append(size // count)
        kernel.append(size - (count - 1) * strides[-1] if count != 1 else size)
    return tuple(kernel), tuple(strides)


@lowers("AdaptivePooling", operands="stored")
def adaptive_pooling(b: Builder, p: params.AdaptivePooling, x: Value, shape: Value) -> Value:
    kernel, strides = _adaptive_window(x, shape)
    is_known = all(isinstance(size, int) for size in (*kernel, *strides))
    if q.is_small(x) and p.mode != "MAX" and not is_known:
        return _exact_means(x, kernel, strides, (0, 0), p.mode)
    if kernel == x.shape[2:] and p.mode != "MAX" and not q.is_small(x):
        means = b.op("GlobalAveragePool", _summable(x), shape=(*x.shape[:2], 1, 1))
        return _stored_mean(means, x, p.mode)
    if is_known:
        down, right, height, width = map(int, (*strides, *kernel))
        return _pool(x, params.Pooling(p.mode, 0, 0, down, right, height, width, p.format))
    if p.mode == "MAX":
        # MegEngine's pooling passes over a NaN.
        op, y = "Max", a.where(m.is_nan(x), _LOWEST, x) if x.is_float else x.cast(INT32)
    else:
        op, y = "Sum", _summable(x)
    for axis, window in enumerate(zip(kernel, strides, strict=True), 2):
        y = _axis_windows(op, y, axis, *window)
    if p.mode == "MAX":
        return y.cast(x.dtype)
    return _stored_mean(y / b.real(a.product(kernel)), x, p.mode)


def _gradient(
    mode: str, x: Value, y: Value, dy: Value, kernel: Sizes, strides: Sizes, padding: Sizes
) -> Value:
    def windows(t: Value) -> Value:
        return a.sliding(t, kernel, strides, padding, (1, 1))

    share = a.unsqueeze(dy, 4, 5)
    if mode == "MAX":  # every element that ties gets the whole gradient
        share = a.where(windows(x).eq(a.unsqueeze(y, 4, 5)), share, 0)
    elif mode == "AVERAGE":
        share = share / x.b.real(a.product(kernel))
    else:
        share = share / m.total(windows(a.full(x.b, x.shape[2:], 1, FLOAT)), 2, 3, keep=True)
    return a.adjoint(windows, a.dims(x, 4), share)


@lowers("PoolingBackward")
def pooling_backward(b: Builder, p: params.Pooling, x: Value, y: Value, dy: Value) -> Value:
    strides, padding, _ = Geometry.of(p)
    return _gradient(p.mode, x, y, dy, (p.window_h, p.window_w), strides, padding)


@lowers("AdaptivePoolingBackward")
def adaptive_pooling_backward(
    b: Builder, p: params.AdaptivePooling, x: Value, shape: Value, y: Value, dy: Value
) -> Value:
    return _gradient(p.mode, x, y, dy, *_adaptive_window(x, shape), (0, 0))
