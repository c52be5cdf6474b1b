"""Nodes for lite's own int8 kernels, with the channels on axis 1 and the weights as they are.

They stand only where `Target.int8_kernels` is set, until the pass of that name replaces them.
`lite/kernels/src/int8_epilogue.h` has their arithmetic.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lite.ir.dtypes import Array
from lite.ir.value import UINT8, Size, Value

CONV, ADD, POOL, QUANTIZE = (f"lite:Int8{name}" for name in ("Conv", "Add", "Pool", "Quantize"))
MEGENGINE_HARD_SWISH = "MegEngineHardSwish", ()
POINT: Mapping[str, Any] = {
    "strides": (1, 1),
    "pads": (0, 0, 0, 0),
    "dilations": (1, 1),
    "group": 1,
}
MOST_POOLED = 2**23
_LARGEST = 2**12  # of a window, a stride or a padding


class Grid(NamedTuple):
    """A stored byte stands for `(byte - zero) * scale`."""

    scale: float
    zero: int


class Rounding(NamedTuple):
    """A float times the factor, or divided by it, rounded, plus `zero`, and clamped."""

    factor: float
    zero: int
    low: int
    high: int
    divides: bool = False


class Epilogue(NamedTuple):
    """What follows `(sum + bias) * scale + term`, in order."""

    bounds: tuple[float, float] = (-math.inf, math.inf)
    residual: Grid | None = None
    activation: tuple[str, tuple[float, ...]] | None = None
    rounding: Rounding | None = None


def takes(x: Value, *numbers: Size) -> bool:
    """Whether the kernels run here, and take an image like `x` with such a window."""
    if not x.b.target.int8_kernels or x.rank != 4 or x.b.guards(x.shape[1:]) or 0 in x.shape[1:]:
        return False
    return all(isinstance(n, int) and n < _LARGEST for n in numbers)


def convolution(
    x: Value,
    zero: int,
    weight: Array,
    vectors: tuple[Any, Any, Any],
    epilogue: Epilogue,
    residual: Value | None = None,
    *,
    shape: Sequence[Size],
    dtype: np.dtype[Any] = UINT8,
    merges: bool = False,
    **geometry: Any,
) -> Value:
    """`vectors` are the bias, the scale and the term, each for all channels or by channel. With
    `merges`, the rounding of `x` before it is no part of the model, and may be left out."""
    types = (np.int32, np.float32, np.float32)
    own = [np.full(len(weight), v, kind) for v, kind in zip(vectors, types, strict=True)]
    settings: Mapping[str, Any] = {"zero": zero, "epilogue": epilogue, "merges": merges}
    operands = (x, weight, *own, residual)
    return x.b.op(CONV, *operands, shape=shape, dtype=dtype, **settings, **geometry)


def linear(
    x: Value, zero: int, weight: Array, vectors: tuple[Any, Any, Any], dtype: np.dtype[Any]
) -> Value:
    """Rows times a weight of (outputs, inputs), as floats or as their int32 sums."""
    shape, window = (x.shape[0], len(weight)), weight[:, :, None, None]
    return convolution(x, zero, window, vectors, Epilogue(), shape=shape, dtype=dtype, **POINT)


def add(
    x: Value, y: Value, grids: tuple[Grid, Grid], rounding: Rounding, merges: bool = False
) -> Value:
    return x.b.op(ADD, x, y, shape=x.shape, grids=grids, rounding=rounding, merges=merges)


def rescale(x: Value, grid: Grid, rounding: Rounding) -> Value:
    return add(x, x, (grid, Grid(0, 0)), rounding)


def quantize(x: Value, rounding: Rounding) -> Value:
    return x.b.op(QUANTIZE, x, shape=x.shape, dtype=UINT8, rounding=rounding)
