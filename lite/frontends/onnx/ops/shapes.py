"""Imports the operators that measure, make, reshape, cut and join tensors."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from lite.frontends.onnx.registry import Ints, Padded, Site, imports, number, numbers, require
from lite.ir import arrays as a
from lite.ir.builder import broadcast_shape
from lite.ir.dtypes import Array, is_plain
from lite.ir.faults import Mismatch
from lite.ir.rewriter import constants
from lite.ir.value import Size, Value

_MOST_COUNTED = 2**18  # A longer range is left to the runtime.
_TO_THE_END = 2**31 - 1  # Exporters write an open bound as this number, or a greater one.


@imports("Shape")
def shape(at: Site, x: Value, *, start: int = 0, end: int | None = None) -> Value:
    return at.sizes.of_shape(x.shape[start:end])


@imports("Size")
def size(at: Site, x: Value) -> Value:
    count = a.product(x.shape)
    if isinstance(count, Value) and not at.b.may_be_zero.isdisjoint(x.shape):
        at.b.may_be_zero.add(count)
    return at.sizes.of_shape((count,), is_scalar=True)


@imports("ConstantOfShape")
def constant_of_shape(at: Site, shape: Value, *, value: Array | None = None) -> Value:
    value = np.zeros(1, np.float32) if value is None else value
    require(is_plain(value.dtype) and value.size == 1)
    return a.expand(at.b.const(value.reshape(())), at.sizes.new_shape(shape))


@imports("Range")
def arange(at: Site, start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Value:
    require(start.dtype == limit.dtype == delta.dtype and start.dtype.itemsize > 2)
    # The runtime takes a vector of one number for a scalar, and ONNX's inference does not.
    start, limit, delta = (a.reshape(x, ()) for x in (start, limit, delta))
    if known := constants([start, limit, delta]):
        first, last, step = known
        require(step and (not start.is_float or np.isfinite(known).all()))
        with np.errstate(all="ignore"):
            span = float(last - first) if start.is_float else int(last) - int(first)
        count = max(math.ceil(span / step.item()), 0)
        require(count <= _MOST_COUNTED)
        return at.b.const(first + np.arange(count).astype(start.dtype) * step)
    is_plain_count = (start.scalar, delta.scalar) == (0, 1) and not start.is_float
    if is_plain_count and at.sizes.is_count(at.sizes.elements(limit)[0]):
        return a.arange(at.b, at.sizes.new_shape(limit)[0]).cast(start.dtype)
    y = at.b.op("Range", start, limit, delta, shape=[None])
    at.b.may_be_zero.update(y.shape)
    return y


@imports("Reshape")
def reshape(at: Site, x: Value, shape: Value, *, allowzero: int = 0) -> Value:
    wanted = list(at.sizes.elements(shape))
    if wanted.count(-1) > 1 or any(isinstance(n, int) and n < -1 for n in wanted):
        raise Mismatch("its shape has a negative size")
    if not allowzero:
        wanted = [x.shape[axis] if n == 0 else n for axis, n in enumerate(wanted)]
    may_be_empty = 0 in x.shape or not at.b.may_be_zero.isdisjoint(x.shape)

    def is_sure(axis: int, n: Size) -> bool:
        """Tells whether an entry is the size itself, and never a -1 or a 0 that stands for one."""
        if isinstance(n, int) or x.shape[axis : axis + 1] == (n,):
            return True
        return at.sizes.is_count(n) and (bool(allowzero) or not may_be_empty)

    if all(itertools.starmap(is_sure, enumerate(wanted))) and not (may_be_empty and -1 in wanted):
        return a.reshape(x, wanted)
    return at.as_it_came([n if is_sure(i, n) and n != -1 else None for i, n in enumerate(wanted)])


@imports("Flatten")
def flatten(at: Site, x: Value, *, axis: int = 1) -> Value:
    axis = axis if axis == x.rank else a.axis_of(axis, x.rank)
    return a.reshape(x, (a.product(x.shape[:axis]), a.product(x.shape[axis:])))


@imports("Squeeze")
def squeeze(at: Site, x: Value, axes: Ints = None) -> Value:
    require(axes is None or numbers(axes))
    chosen = numbers(axes) or [axis for axis, size in enumerate(x.shape) if int(size) == 1]
    if any(isinstance(n := x.shape[a.axis_of(axis, x.rank)], int) and n != 1 for axis in chosen):
        raise Mismatch("it drops an axis whose size is not 1")
    return a.squeeze(x, *chosen)


@imports("Unsqueeze")
def unsqueeze(at: Site, x: Value, axes: Ints) -> Value:
    chosen = numbers(axes)
    require(len({a.axis_of(axis, x.rank + len(chosen)) for axis in chosen}) == len(chosen))
    return a.unsqueeze(x, *chosen)


@imports("Transpose")
def transpose(at: Site, x: Value, *, perm: Sequence[int] = ()) -> Value:
    return a.transpose(x, *(perm or range(x.rank)[::-1]))


@imports("Expand")
def expand(at: Site, x: Value, shape: Value) -> Value:
    wanted = broadcast_shape([x.shape, at.sizes.new_shape(shape)])
    if None in wanted:
        return at.b.op("Expand", x, shape, shape=wanted)
    return a.expand(x, [size for size in wanted if size is not None])


@imports("Concat")
def concat(at: Site, *parts: Value, axis: int) -> Value:
    # The runtime lets an empty part have any other sizes.
    return a.concat([x for x in parts if x.shape[a.axis_of(axis, x.rank)] != 0] or parts, axis)


@imports("Split")
def split(
    at: Site, x: Value, split: Ints = None, *, axis: int = 0, num_outputs: int | None = None
) -> Sequence[Value]:
    axis, count = a.axis_of(axis, x.rank), len(at.node.has_outputs)
    if not (sizes := numbers(split)):
        whole = int(x.shape[axis])
        each = -(-whole // count)
        require(num_outputs == count or (num_outputs is None and whole % count == 0))
        sizes = [each] * (count - 1) + [whole - each * (count - 1)]
    require(len(sizes) == count and min(sizes) >= 0)
    if isinstance(x.shape[axis], int) and sum(sizes) != x.shape[axis]:
        raise Mismatch(f"its parts have {sum(sizes)} elements in all, and its axis {x.shape[axis]}")
    if x.const is not None:
        return [at.b.const(part) for part in np.split(x.const, np.cumsum(sizes)[:-1], axis)]
    types = [(x.dtype, (*x.shape[:axis], size, *x.shape[axis + 1 :])) for size in sizes]
    return at.b.ops("Split", types, x, sizes, axis=axis)


@imports("Slice")
def cut(
    at: Site, x: Value, starts: Ints, ends: Ints, axes: Ints = None, steps: Ints = None
) -> Value:
    first, last = (
        at.sizes.elements(v) if isinstance(v, Value) else numbers(v) for v in (starts, ends)
    )
    chosen = [a.axis_of(axis, x.rank) for axis in numbers(axes) or range(len(first))]
    require(len(set(chosen)) == len(chosen))
    for bounds in zip(chosen, first, last, numbers(steps) or [1] * len(first), strict=True):
        x = _cut_axis(x, *bounds)
    return x


def _cut_axis(x: Value, axis: int, start: Size, stop: Size, step: int) -> Value:
    size, is_open = x.shape[axis], isinstance(stop, int) and stop >= _TO_THE_END
    if step > 0:
        return a.slice_axis(x, axis, start, None if is_open else stop, step)
    if isinstance(start, int) and isinstance(size, int):
        start = max(start, -size)  # Python would take no element from further back.
    # The runtime reads these two as the end that the step leads to, and files rely on that.
    return a.slice_axis(x, axis, start, None if stop in (_TO_THE_END, 2**63 - 1) else stop, step)


@imports("Gather")
def gather(at: Site, x: Value, indices: Value, *, axis: int = 0) -> Value:
    require(indices.dtype.kind == "i")
    return a.take(x, axis, indices)


@imports("Pad")
def pad(
    at: Site,
    x: Value,
    pads: Ints,
    value: Value | float | None = None,
    axes: Value | None = None,
    *,
    mode: str = "constant",
) -> Value:
    given = at.sizes.elements(pads) if isinstance(pads, Value) else numbers(pads)
    chosen = range(x.rank) if axes is None else [a.axis_of(n, x.rank) for n in numbers(axes)]
    require(len(given) == 2 * len(set(chosen)) == 2 * len(chosen) and x.rank and 0 not in x.shape)
    before, after = (
        [dict(zip(chosen, side, strict=True)).get(axis, 0) for axis in range(x.rank)]
        for side in (given[: len(chosen)], given[len(chosen) :])
    )
    shape = [
        size + (front + back) for size, front, back in zip(x.shape, before, after, strict=True)
    ]
    is_outwards = all(map(at.sizes.is_count, given))
    if not is_outwards:
        at.b.may_be_zero.update(n for n in shape if isinstance(n, Value) and n not in x.shape)
    is_known = not isinstance(value, Value) or value.scalar is not None
    if not (mode == "constant" and is_outwards and is_known):
        require(all(not isinstance(n, int) or n >= 0 for n in shape))
        if mode == "edge" and is_outwards and x.is_float:
            return at.b.op("Pad", x, [*before, *after], mode=mode, shape=shape)
        return at.as_it_came(shape)
    y = a.pad(x, before, after, number(value, 0))
    margins = [n for n in (*before[2:], *after[2:]) if isinstance(n, int)]
    is_spatial = shape[:2] == list(x.shape[:2]) and len(margins) == 2 * (x.rank - 2)
    if is_spatial and number(value, 0) == 0 and y is not x:
        at.padded[y.name] = Padded(x, tuple(margins))
    return y


@imports("DepthToSpace")
def depth_to_space(at: Site, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    batch, channels, height, width = a.dims(x, 4)
    require(mode == "CRD" and blocksize > 1 and int(channels) % blocksize**2 == 0)
    shape = (batch, channels // blocksize**2, height * blocksize, width * blocksize)
    return at.b.op("DepthToSpace", x, blocksize=blocksize, mode=mode, shape=shape)
