"""Lowers normalisations and their gradients."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lite.frontends.megengine import params
from lite.frontends.megengine.lowering.registry import lowers
from lite.ir import arrays as a
from lite.ir import dtypes
from lite.ir import maths as m
from lite.ir.builder import Builder
from lite.ir.faults import Mismatch, Unsupported
from lite.ir.value import FLOAT, UINT8, Size, Sizes, Value, differ, shown


def _moments(x: Value, axes: Sequence[int]) -> tuple[Value, Value]:
    mean = m.mean(x, *axes)
    return mean, m.mean((x - mean) * (x - mean), *axes)


def _inverse_deviation(variance: Value, eps: float) -> Value:
    return 1 / m.sqrt(variance + eps)


def _statistic(x: Value, shape: Sequence[Size]) -> Value:
    """Reshapes a statistic, and marks it as float32, which it stays beside float16 data."""
    return a.reshape(x, shape).with_logical_dtype(dtypes.FLOAT32)


def _input_gradient(normal: Value, dy: Value, rstd: Value, axes: Sequence[int]) -> Value:
    return (dy - m.mean(dy, *axes) - normal * m.mean(dy * normal, *axes)) * rstd


def _batch_axes(x: Value, scale: Value) -> list[int]:
    return [axis for axis, size in enumerate(a.dims(scale, x.rank)) if int(size) == 1]


@lowers("BatchNorm", note="training mode does not keep the running statistics between runs")
def batch_norm(
    b: Builder, p: params.BN, x: Value, scale: Value, bias: Value, *running: Value
) -> tuple[Value, ...]:
    reserve = a.full(b, (0,), 0, UINT8)
    if p.phase == "INFERENCE":
        mean, variance = running
        factor = scale / m.sqrt(variance + p.epsilon)
        if a.dims(scale, x.rank) == (1, x.shape[1], 1, 1):
            vectors = map(a.flatten, (scale, bias, mean, variance))
            y = b.op("BatchNormalization", x, *vectors, epsilon=p.epsilon, shape=x.shape)
        else:
            y = (x - mean) * factor + bias
        unset = _statistic(a.full(b, scale.shape, 0, FLOAT), scale.shape)
        return unset, unset, reserve, y
    axes = _batch_axes(x, scale)
    mean, variance = _moments(x, axes)
    rstd = _inverse_deviation(variance, p.epsilon)
    count = b.real(a.product(x.shape[axis] for axis in axes))
    batch = (mean, variance * count / (count - 1))
    kept = [o * (1 - p.avg_factor) + n * p.avg_factor for o, n in zip(running, batch, strict=False)]
    statistics = [_statistic(value, scale.shape) for value in (*kept, mean, rstd)]
    return (*statistics, reserve, (x - mean) * rstd * scale + bias)


@lowers("BatchNormBackward")
def batch_norm_backward(
    b: Builder, p: params.BN, x: Value, dy: Value, mean: Value, rstd: Value, scale: Value, *_: Value
) -> tuple[Value, ...]:
    axes, normal = _batch_axes(x, scale), (x - mean) * rstd
    sums = [_statistic(m.total(term, *axes), scale.shape) for term in (dy * normal, dy)]
    return (*sums, _input_gradient(normal, dy * scale, rstd, axes))


def _span(p: params.LayerNorm | params.GeneralNorm, x: Value) -> tuple[range, Sizes]:
    """Returns the normalised axes, and the shape of the statistics."""
    if isinstance(p, params.LayerNorm):
        start, end = x.rank - p.normalized_dim, x.rank
        if start >= 0 and differ(a.product(x.shape[start:]), p.normalized_size):
            raise Mismatch(f"it normalises {p.normalized_size} values, and gets {shown(x.shape)}")
    else:
        start, end = p.axis_start, p.axis_end
    if not 0 <= start < end <= x.rank:
        raise Mismatch(f"{shown(x.shape)} lacks the axes that it normalises")
    return range(start, end), (*x.shape[:start], *x.shape[end:])


def _over(x: Value, axes: range, weight: Value) -> Value:
    return a.reshape(weight, [x.shape[i] if i in axes else 1 for i in range(axes[0], x.rank)])


@lowers("LayerNorm", "GeneralNorm")
def layer_norm(b: Builder, p: Any, x: Value, *affine: Value) -> tuple[Value, ...]:
    axes, outer = _span(p, x)
    mean, variance = _moments(x, axes)
    rstd = _inverse_deviation(variance, p.eps)
    if p.affine:
        weight, bias = (_over(x, axes, vector) for vector in affine)
    else:
        weight, bias = (a.full(b, x.shape[axes[0] :], fill, FLOAT) for fill in (1, 0))
    if axes.stop == x.rank:
        y = b.op("LayerNormalization", x, weight, bias, axis=axes[0], epsilon=p.eps, shape=x.shape)
    else:
        y = (x - mean) * rstd * weight + bias if p.affine else (x - mean) * rstd
    return y, _statistic(mean, outer), _statistic(rstd, outer)


@lowers("LayerNormBackward", "GeneralNormBackward")
def layer_norm_backward(b: Builder, p: Any, dy: Value, x: Value, *rest: Value) -> tuple[Value, ...]:
    axes, _ = _span(p, x)
    kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    mean, rstd = (a.reshape(statistic, kept) for statistic in rest[-2:])
    normal = (x - mean) * rstd
    if not p.affine:
        return (_input_gradient(normal, dy, rstd, axes),)
    weight, others = rest[0], [axis for axis in range(x.rank) if axis not in axes]
    sums = [a.reshape(m.total(term, *others), weight.shape) for term in (dy * normal, dy)]
    return (_input_gradient(normal, dy * _over(x, axes, weight), rstd, axes), *sums)


def _grouped(b: Builder, p: params.GroupNorm, x: Value) -> Value:
    if p.format != "NCHW":
        raise Unsupported(f"format {p.format} is not supported")
    groups = x.shape[1] if b.origin.type.startswith("Instance") else p.group
    return a.rearrange(x, "n gc h w -> n g chw", g=groups)


@lowers("GroupNorm", "InstanceNorm")
def group_norm(b: Builder, p: params.GroupNorm, x: Value, *affine: Value) -> tuple[Value, ...]:
    grouped = _grouped(b, p, x)
    ones, zeros = (a.full(b, grouped.shape[1:2], fill, FLOAT) for fill in (1, 0))
    y = b.op("InstanceNormalization", grouped, ones, zeros, epsilon=p.eps, shape=grouped.shape)
    y = a.reshape(y, x.shape)
    if p.affine:
        weight, bias = (a.along(vector, 0, 3) for vector in affine)
        y = y * weight + bias
    # The output that MegEngine calls rstd holds the variance.
    return (y, *(_statistic(moment, grouped.shape[:2]) for moment in _moments(grouped, [2])))


@lowers("GroupNormBackward", "InstanceNormBackward")
def group_norm_backward(
    b: Builder, p: params.GroupNorm, dy: Value, x: Value, *rest: Value
) -> tuple[Value, ...]:
    mean, variance = (a.unsqueeze(statistic, 2) for statistic in rest[-2:])
    rstd = _inverse_deviation(variance, p.eps)
    normal = (_grouped(b, p, x) - mean) * rstd
    scaled = dy * a.along(rest[0], 0, 3) if p.affine else dy
    dx = a.reshape(_input_gradient(normal, _grouped(b, p, scaled), rstd, [2]), x.shape)
    terms = (dy * a.reshape(normal, x.shape), dy) if p.affine else ()
    return (dx, *(a.reshape(m.total(term, 0, 2, 3), rest[0].shape) for term in terms))


def _channel_sums(x: Value, p: params.LRN) -> Value:
    """Sums each channel with its neighbours in the window."""
    reach, (n, c, h, w) = p.n // 2, a.dims(x, 4)
    if reach > 2**16:
        raise Mismatch(f"its window has {p.n} channels")
    ones = np.ones((1, 1, 2 * reach + 1, 1), FLOAT)
    plane = a.reshape(x, (n, 1, c, h * w))
    return a.reshape(x.b.op("Conv", plane, ones, pads=(reach, 0) * 2, shape=plane.shape), x.shape)


@lowers("LRN")
def lrn(b: Builder, p: params.LRN, x: Value) -> Value:
    return x * m.power(_channel_sums(x * x, p) * p.alpha + p.k, -p.beta)


@lowers("LRNBackward")
def lrn_backward(b: Builder, p: params.LRN, x: Value, y: Value, dy: Value) -> Value:
    base = _channel_sums(x * x, p) * p.alpha + p.k
    shared = _channel_sums(dy * x * m.power(base, -p.beta - 1), p)
    return dy * m.power(base, -p.beta) - x * shared * (2 * p.alpha * p.beta)
