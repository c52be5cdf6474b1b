"""Lowers pooling and its gradients, in NCHW."""

import numpy as np

from lite.frontends.megengine import params
from lite.frontends.megengine.lowering.ops.convolution import geometry_of
from lite.frontends.megengine.lowering.registry import lowers
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir import quantization as q
from lite.ir.builder import Builder
from lite.ir.faults import Mismatch
from lite.ir.kernel_choices import PoolMode
from lite.ir.pooling import axis_windows, exact_means, pool, stored_mean, summable
from lite.ir.value import FLOAT, INT32, Sizes, Value
from lite.ir.windows import Geometry

_LOWEST = float(np.finfo(FLOAT).min)
_MODES = {
    "MAX": PoolMode.MAXIMUM,
    "AVERAGE": PoolMode.MEAN,
    "AVERAGE_COUNT_EXCLUDE_PADDING": PoolMode.MEAN_WITHOUT_PADDING,
}


@lowers("Pooling", operands="stored")
def pooling(b: Builder, p: params.Pooling, x: Value) -> Value:
    geometry = geometry_of(p)
    if p.pad_h >= p.window_h or p.pad_w >= p.window_w:
        raise Mismatch("its padding is as large as its window")
    return pool(x, (p.window_h, p.window_w), geometry, _MODES[p.mode])


def _adaptive_window(x: Value, shape: Value) -> tuple[Sizes, Sizes]:
    """Returns the window and the strides of an adaptive pooling.

    Unlike other frameworks, MegEngine gives all the windows one size and one stride.
    """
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
    (kernel, strides), mode = _adaptive_window(x, shape), _MODES[p.mode]
    is_known = all(isinstance(size, int) for size in (*kernel, *strides))
    if q.is_small(x) and p.mode != "MAX" and not is_known:
        if kernel == x.shape[2:]:
            return pool(x, None, Geometry(), mode)
        return exact_means(x, kernel, strides, (0, 0), mode)
    if kernel == x.shape[2:] and p.mode != "MAX" and not q.is_small(x):
        means = b.op("GlobalAveragePool", summable(x), shape=(*x.shape[:2], 1, 1))
        return stored_mean(means, x, mode)
    if is_known:
        down, right, height, width = map(int, (*strides, *kernel))
        return pooling(b, params.Pooling(p.mode, 0, 0, down, right, height, width, p.format), x)
    if p.mode == "MAX":
        # MegEngine's pooling passes over a NaN.
        op, y = "Max", a.where(m.is_nan(x), _LOWEST, x) if x.is_float else x.cast(INT32)
    else:
        op, y = "Sum", summable(x)
    for axis, window in enumerate(zip(kernel, strides, strict=True), 2):
        y = axis_windows(op, y, axis, *window)
    if p.mode == "MAX":
        return y.cast(x.dtype)
    return stored_mean(y / b.real(a.product(kernel)), x, mode)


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
    strides, padding, _ = geometry_of(p)
    return _gradient(p.mode, x, y, dy, (p.window_h, p.window_w), strides, padding)


@lowers("AdaptivePoolingBackward")
def adaptive_pooling_backward(
    b: Builder, p: params.AdaptivePooling, x: Value, shape: Value, y: Value, dy: Value
) -> Value:
    return _gradient(p.mode, x, y, dy, *_adaptive_window(x, shape), (0, 0))
