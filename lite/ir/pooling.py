"""Pools images (N, C, H, W) of any type, and defines the node that pools quantized bytes."""

import math
from typing import Any

from lite.ir import arrays as a
from lite.ir import composites
from lite.ir import maths as m
from lite.ir import quantization as q
from lite.ir.kernel_choices import PoolMode
from lite.ir.value import DOUBLE, FLOAT, INT8, INT32, Size, Sizes, Value
from lite.ir.windows import Geometry

QUANTIZED_POOL = "lite:QuantizedPool"

_EXACT_SUM = 2**16  # float32 adds this many bytes with no error.
_EXACT_MEAN = 2**11  # A mean of more quantized bytes can come too near a half for `stored_mean`.


def pool(x: Value, kernel: tuple[int, int] | None, geometry: Geometry, mode: PoolMode) -> Value:
    """Pools each window. With no `kernel`, it averages whole planes of quantized bytes."""
    if not q.is_small(x):
        return _pool(x, kernel, geometry, mode)
    shape = (*x.shape[:2], *(geometry.output(x, kernel) if kernel else (1, 1)))
    return composites.add(
        QUANTIZED_POOL, x, shape=shape, kernel=kernel, geometry=geometry, mode=mode
    )


@composites.expands(QUANTIZED_POOL)
def _pool(x: Value, kernel: tuple[int, int] | None, geometry: Geometry, mode: PoolMode) -> Value:
    if kernel is None:
        return exact_means(x, x.shape[2:], (1, 1), (0, 0), mode)
    settings: dict[str, Any] = {"kernel_shape": kernel, "strides": geometry.strides}
    settings |= {"pads": geometry.padding * 2, "shape": (*x.shape[:2], *geometry.output(x, kernel))}
    if mode == PoolMode.MAXIMUM:
        wide = x if x.is_float or x.dtype.itemsize == 1 else x.cast(DOUBLE)
        return x.b.op("MaxPool", wide, **settings).cast(x.dtype)
    if q.is_small(x) and math.prod(kernel) > _EXACT_MEAN:
        return exact_means(x, kernel, geometry.strides, geometry.padding, mode)
    means, include_pad = summable(x), mode == PoolMode.MEAN
    if math.prod(kernel) <= (m.LONG_SUM if x.is_float else _EXACT_SUM):
        means = x.b.op("AveragePool", means, count_include_pad=int(include_pad), **settings)
    else:
        for axis, window in enumerate(zip(kernel, *geometry[:2], strict=True), 2):
            means = _axis_means(means, axis, *window, include_pad=include_pad)
    return stored_mean(means, x, mode)


def exact_means(x: Value, kernel: Sizes, strides: Sizes, padding: Sizes, mode: PoolMode) -> Value:
    """Averages quantized bytes: their exact sum becomes a float32, and is divided by the count."""

    def sums(y: Value) -> Value:
        y = a.pad(y.cast(DOUBLE), padding, padding)
        if kernel == y.shape[2:]:
            return m.total(y, 2, 3, keep=True)
        for axis, window in enumerate(zip(kernel, strides, strict=True), 2):
            y = axis_windows("Sum", y, axis, *window)
        return y

    count = x.b.real(a.product(kernel), DOUBLE)
    if mode != PoolMode.MEAN and padding != (0, 0):
        count = sums(a.full(x.b, (1, 1, *x.shape[2:]), 1, FLOAT))
    total = sums(q.centered(x)) + count * x.model_dtype.zero_point
    return q.from_steps(total.cast(FLOAT) / count.cast(FLOAT), x.model_dtype._replace(zero_point=0))


def _axis_means(x: Value, axis: int, size: int, stride: int, pad: int, include_pad: bool) -> Value:
    """Averages along one axis, so that no running sum takes a whole large window."""
    if size > m.LONG_SUM and 4 * stride >= size and not pad:
        return axis_windows("Mean", x, axis, size, stride)
    kernel, strides, padding = (
        (n, fill)[:: 1 if axis == 2 else -1] for n, fill in ((size, 1), (stride, 1), (pad, 0))
    )
    shape = (*x.shape[:2], *Geometry(strides, padding, (1, 1)).output(x, kernel))
    settings: dict[str, Any] = {"kernel_shape": kernel, "strides": strides, "pads": padding * 2}
    return x.b.op("AveragePool", x, count_include_pad=int(include_pad), shape=shape, **settings)


def axis_windows(op: str, x: Value, axis: int, size: Size, stride: Size) -> Value:
    """Reduces each window along one axis."""
    b = x.b
    b.require(b.size(x.shape[axis]) >= size, "its window is larger than its input")
    starts = a.arange(b, (x.shape[axis] - size) // stride + 1, 0, 2) * stride
    return m.reduce(op, a.pick(x, axis, starts + a.arange(b, size, 1, 2)), [axis + 1], keep=False)


def summable(x: Value) -> Value:
    return q.centered(x) if x.quantized else x.cast(FLOAT)


def stored_mean(means: Value, x: Value, mode: PoolMode) -> Value:
    """Gives means the type of `x`. Quantized ones are rounded, and most integer ones truncated."""
    if x.is_float:
        return means
    # The factor undoes a division that fell just short of a whole number or a half.
    means = (means + x.model_dtype.zero_point) * (1 + 2**-21)
    if x.quantized:
        return q.from_steps(means, x.model_dtype._replace(zero_point=0))
    rounds = x.dtype == INT8 and mode == PoolMode.MEAN_WITHOUT_PADDING
    return (m.round_away(means) if rounds else means).cast(INT32).cast(x.dtype)
