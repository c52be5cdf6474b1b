"""Imports the operators that normalise."""

import numpy as np

from lite.frontends.onnx.registry import Site, imports, require, require_floats
from lite.ir import arrays as a
from lite.ir.protos import CONTRIB
from lite.ir.value import FLOAT, Value


@imports("Softmax")
def softmax(at: Site, x: Value, *, axis: int | None = None) -> Value:
    is_old = at.node.version < 13  # It then takes all the axes from `axis` on as one.
    axis = a.axis_of((1 if is_old else -1) if axis is None else axis, x.rank)
    require(x.is_float)
    if is_old and axis < x.rank - 1:
        rows = a.reshape(x, (*x.shape[:axis], a.product(x.shape[axis:])))
        return a.reshape(rows.apply("Softmax", axis=axis), x.shape)
    return x.apply("Softmax", axis=axis)


@imports("BatchNormalization")
def batch_norm(
    at: Site,
    x: Value,
    *vectors: Value,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> Value:
    require_floats(x, *vectors)
    require(spatial and not training_mode and x.rank > 1)
    require(all(vector.shape == x.shape[1:2] for vector in vectors))
    return at.b.op("BatchNormalization", x, *vectors, epsilon=epsilon, shape=x.shape)


def _standardised(rows: Value, epsilon: float) -> Value:
    """Normalises each entry of axis 1, with no scale or shift."""
    vectors = (a.full(rows.b, rows.shape[1:2], fill, FLOAT) for fill in (1, 0))
    return rows.b.op("InstanceNormalization", rows, *vectors, epsilon=epsilon, shape=rows.shape)


def _by_channel(x: Value, scale: Value, bias: Value) -> Value:
    if scale.const is None or not (scale.const == 1).all():
        x = x * a.along(scale, 1, x.rank)
    return x if bias.const is not None and not np.any(bias.const) else x + a.along(bias, 1, x.rank)


@imports("InstanceNormalization")
def instance_norm(at: Site, x: Value, scale: Value, bias: Value, *, epsilon: float = 1e-5) -> Value:
    require_floats(x, scale, bias)
    require(x.rank > 2 and 0 not in x.shape and scale.shape == bias.shape == x.shape[1:2])
    if x.rank == 4:  # The kernel for images takes in the scale and the shift that follow it.
        return _by_channel(_standardised(x, epsilon), scale, bias)
    return at.b.op("InstanceNormalization", x, scale, bias, epsilon=epsilon, shape=x.shape)


@imports("GroupNormalization")
def group_norm(
    at: Site,
    x: Value,
    scale: Value,
    bias: Value,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Value:
    require_floats(x, scale, bias)
    require(x.rank > 1 and 0 not in x.shape and stash_type == 1)
    require(num_groups > 0 and int(x.shape[1]) % num_groups == 0)
    if at.node.version < 21:  # It has one scale and one shift for each group.
        require(scale.shape == bias.shape == (num_groups,))
        groups = at.b.const(np.arange(num_groups).repeat(int(x.shape[1]) // num_groups))
        scale, bias = (a.take(vector, 0, groups) for vector in (scale, bias))
    require(scale.shape == bias.shape == x.shape[1:2])
    each = x.shape[1] // num_groups * a.product(x.shape[2:])
    rows = a.reshape(x, (x.shape[0], num_groups, each))
    return _by_channel(a.reshape(_standardised(rows, epsilon), x.shape), scale, bias)


@imports("LayerNormalization")
def layer_norm(
    at: Site,
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Value:
    require_floats(x, scale, bias)
    axis = a.axis_of(axis, x.rank)
    require(stash_type == 1 and 0 not in x.shape)
    require(all(vector is None or vector.shape == x.shape[axis:] for vector in (scale, bias)))
    return at.b.op("LayerNormalization", x, scale, bias, axis=axis, epsilon=epsilon, shape=x.shape)


@imports("SkipLayerNormalization", CONTRIB)
def skip_layer_norm(
    at: Site,
    x: Value,
    skip: Value,
    scale: Value,
    shift: Value | None = None,
    bias: Value | None = None,
    *,
    epsilon: float = 1e-12,
) -> Value:
    require_floats(x, skip, bias)
    require(x.shape == skip.shape)
    return layer_norm(at, (x if bias is None else x + bias) + skip, scale, shift, epsilon=epsilon)
