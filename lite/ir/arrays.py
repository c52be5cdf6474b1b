"""Builds the nodes that reshape and index. Each function takes known and unknown sizes alike."""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from lite.ir import views
from lite.ir.builder import Builder, broadcast_shape, known
from lite.ir.faults import Mismatch
from lite.ir.value import INT32, INT64, Operand, Size, Sizes, Value, differ, shown

_END = 2**63 - 1


def dims(x: Value, rank: int) -> Sizes:
    if x.rank != rank:
        raise Mismatch(f"it needs {rank} axes, and gets {shown(x.shape)}")
    return x.shape


def axis_of(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise Mismatch(f"there is no axis {axis} among {rank}")
    return axis % rank


def product(sizes: Iterable[Size]) -> Size:
    result: Size = functools.reduce(operator.mul, sizes, 1)
    return result


def equal(b: Builder, first: Size, second: Size) -> Value | bool:
    return first == second or (not differ(first, second) and b.size(first).eq(second))


def least(b: Builder, first: Size, second: Size) -> Size:
    return known(b.elementwise("Min", b.size(first), second))


def greatest(b: Builder, first: Size, second: Size) -> Size:
    return known(b.elementwise("Max", b.size(first), second))


def are_sizes(values: Sequence[Value]) -> bool:
    """Tells whether the values are parts of dynamic shapes, best computed size by size."""
    short = all(x.rank == 1 and isinstance(x.shape[0], int) and x.shape[0] < 8 for x in values)
    return short and any(x.items for x in values) and all(x.dtype == INT32 for x in values)


def as_sizes(x: Value, count: int | None = None) -> Sizes:
    """Returns the elements of a vector, such as a target shape. It must have `count` of them."""
    count = count or int(product(x.shape))
    if count > 16 or differ(count, product(x.shape)):
        raise Mismatch(f"a tensor of shape {shown(x.shape)} is not the list of sizes that it needs")
    if x.items is not None:
        return x.items
    flat = reshape(x.cast(INT64), (count,))
    return tuple(known(x.b.op("Gather", flat, i, axis=0, shape=())) for i in range(count))


def as_size(x: Value) -> Size:
    return x.items[0] if x.items and len(x.items) == 1 else known(reshape(x.cast(INT64), ()))


def from_sizes(b: Builder, sizes: Sequence[Size]) -> Value:
    """Joins sizes into an int32 vector, which remembers each of them."""
    wide = b.vector(sizes)
    narrow = narrowed(wide)
    narrow.items = wide.items
    return narrow


def narrowed(index: Value) -> Value:
    """Casts an int64 index to int32, such that widening it again costs nothing."""
    narrow = index.cast(INT32)
    if narrow.const is None:
        narrow.wide = index
    return narrow


def reshape(x: Value, shape: Sequence[Size]) -> Value:
    """Reshapes `x`. A size of -1 takes the elements that are left."""
    target = tuple(map(known, shape))
    if -1 in target:
        rest = _quotient(x, [size for size in target if size != -1])
        if rest is None:
            stated = [None if size == -1 else size for size in target]
            return x.b.op("Reshape", x, target, allowzero=1, shape=stated)
        target = (*target[: target.index(-1)], rest, *target[target.index(-1) + 1 :])
    if all(isinstance(size, int) for size in (*target, *x.shape)) and (
        product(target) != product(x.shape)
    ):
        raise Mismatch(f"{shown(x.shape)} cannot be reshaped to {shown(tuple(shape))}")
    if x.const is not None:
        return x.b.op("Reshape", x, target, allowzero=1, shape=target)
    view = views.reshaped(x, target)
    source = view.base if view.in_order else x
    if source.shape == target:
        return source
    result = x.b.op("Reshape", source, target, allowzero=1, shape=target)
    result.view = view
    return result


def _quotient(x: Value, others: Sequence[Size]) -> Size | None:
    """Returns the size that a -1 stands for, or None if only the run can tell."""
    unknown = [size for size in x.shape if isinstance(size, Value)]
    for size in others:
        if isinstance(size, Value):
            if size not in unknown:
                return None
            unknown.remove(size)
    total, taken = (math.prod(n for n in s if isinstance(n, int)) for s in (x.shape, others))
    if taken > 0 and total % taken == 0:
        return product(unknown) * (total // taken)
    if not unknown:
        raise Mismatch(f"{shown(x.shape)} does not divide into parts of {shown(tuple(others))}")
    return None


def flatten(x: Value) -> Value:
    return reshape(x, (product(x.shape),))


def unsqueeze(x: Value, *axes: int) -> Value:
    """Inserts axes of size 1 at these places of the result."""
    shape, rank = list(x.shape), x.rank + len(axes)
    for axis in sorted(axis_of(axis, rank) for axis in axes):
        shape.insert(axis, 1)
    return reshape(x, shape)


def squeeze(x: Value, *axes: int) -> Value:
    dropped = {axis_of(axis, x.rank) for axis in axes}
    return reshape(x, [size for axis, size in enumerate(x.shape) if axis not in dropped])


def along(x: Value, axis: int, rank: int) -> Value:
    """Lays a vector along one of `rank` axes, ready to broadcast."""
    return reshape(x, [product(x.shape) if i == axis % rank else 1 for i in range(rank)])


def transpose(x: Value, *order: int) -> Value:
    if sorted(order) != list(range(x.rank)):
        raise Mismatch(f"it orders {len(order)} axes, and gets {shown(x.shape)}")
    shape = [x.shape[axis] for axis in order]
    view = views.transposed(x, order)
    if view.in_order:
        return reshape(view.base, shape)
    result = x.b.op("Transpose", x, perm=order, shape=shape)
    result.view = view if result.const is None else None
    return result


def move_axis(x: Value, source: int, place: int) -> Value:
    order = [axis for axis in range(x.rank) if axis != source % x.rank]
    order.insert(place % x.rank, source % x.rank)
    return transpose(x, *order)


def rearrange(x: Value, pattern: str, /, **sizes: Size) -> Value:
    """Splits, orders and merges axes, as in `"n ck h w -> n c h w k"` with `k=4`.

    A letter is a factor, a word is an axis, and `1` is an axis of that size.
    """
    before, after = (side.split() for side in pattern.split("->"))
    for word, size in zip(before, dims(x, len(before)), strict=True):
        given = product(sizes[letter] for letter in word if letter in sizes)
        for letter in set(word) - {*sizes, "1"}:
            sizes[letter] = size // given
    letters = [letter for word in before for letter in word if letter != "1"]
    split = reshape(x, [sizes[letter] for letter in letters])
    moved = transpose(split, *(letters.index(c) for word in after for c in word if c != "1"))
    return reshape(moved, [product(sizes[c] for c in word if c != "1") for word in after])


def expand(x: Value, shape: Sequence[Size]) -> Value:
    """Broadcasts `x` to exactly `shape`."""
    target = tuple(map(known, shape))
    pairs = list(zip(x.shape[::-1], target[::-1], strict=False))
    if x.rank > len(target) or any(have != 1 and differ(have, want) for have, want in pairs):
        raise Mismatch(f"{shown(x.shape)} cannot be broadcast to {shown(target)}")
    if x.shape == target:
        return x
    result = x.b.op("Expand", x, target, shape=target)
    # Expand broadcasts both ways, and would keep an axis that is asked to become 1.
    sure = all(have in (1, want) or (isinstance(want, int) and want != 1) for have, want in pairs)
    return result if sure else x.b.op("Reshape", result, target, allowzero=1, shape=target)


def broadcast(*values: Value) -> list[Value]:
    b, shape = values[0].b, broadcast_shape([value.shape for value in values])
    if None in shape:
        shape = list(functools.reduce(operator.add, (v.cast(INT32) for v in values)).shape)
    return [expand(value, [b.size(size) for size in shape if size is not None]) for value in values]


def full(b: Builder, shape: Sequence[Size], number: float, dtype: np.dtype[Any]) -> Value:
    return expand(b.const(number, dtype), shape)


def arange(b: Builder, count: Size, axis: int = 0, rank: int = 1) -> Value:
    """Returns the numbers from 0 to `count - 1` as int64, along one of `rank` axes."""
    return along(b.op("Range", 0, b.size(count), 1, shape=(count,)), axis, rank)


def slice_axis(
    x: Value, axis: int, start: Size | None = None, stop: Size | None = None, step: Size = 1
) -> Value:
    """Slices one axis, as Python does."""
    b, axis = x.b, axis_of(axis, x.rank)
    size, length = x.shape[axis], None
    start, stop = (None if n is None else known(n) for n in (start, stop))
    step = known(step)
    if step == 1 and start in (None, 0) and stop in (None, size):
        return x
    if not any(isinstance(n, Value) for n in (size, start, stop, step)):
        if step == 0:
            raise Mismatch("a slice has the step 0")
        picked = range(int(size))[start:stop:step]
        if x.items is not None:
            return from_sizes(b, [x.items[i] for i in picked]).cast(x.dtype)
        length = len(picked)
        start, stop = (
            (picked.start, picked.stop if picked.stop >= 0 else -_END) if length else (0, 0)
        )
    if start is None:
        start = known(where(b.size(step) > 0, b.size(0), -1))
    if stop is None:
        stop = known(where(b.size(step) > 0, b.size(_END), -_END))
    shape = [*x.shape[:axis], length, *x.shape[axis + 1 :]]
    return b.op("Slice", x, [start], [stop], [axis], [step], shape=shape)


def window(x: Value, axis: int, start: Size, length: Size, step: int = 1) -> Value:
    """Cuts `length` elements from `start` on. The caller must know that they are there."""
    axis = axis_of(axis, x.rank)
    stop = start + length * step
    if all(isinstance(n, int) for n in (x.shape[axis], start, length)):
        return slice_axis(x, axis, start, stop, step)
    shape = [*x.shape[:axis], length, *x.shape[axis + 1 :]]
    return x.b.op("Slice", x, [start], [stop], [axis], [step], shape=shape)


def flip(x: Value, *axes: int) -> Value:
    count, axes = len(axes), tuple(axis_of(axis, x.rank) for axis in axes)
    return x.b.op("Slice", x, [-1] * count, [-_END] * count, axes, [-1] * count, shape=x.shape)


def take(x: Value, axis: int, index: Size) -> Value:
    """Indexes one axis by a number or an integer tensor, whose axes replace it."""
    axis, index = axis_of(axis, x.rank), x.b.size(index)
    size = x.shape[axis]
    if index.const is not None and index.const.size and isinstance(size, int):
        for extreme in (int(index.const.min()), int(index.const.max())):
            if not -size <= extreme < size:
                raise Mismatch(f"the index {extreme} is outside an axis of size {size}")
    shape = [*x.shape[:axis], *index.shape, *x.shape[axis + 1 :]]
    if x.items is not None and index.const is not None and index.rank == 1:
        return from_sizes(x.b, [x.items[i] for i in index.const]).cast(x.dtype)
    return x.b.op("Gather", x, index, axis=axis, shape=shape)


def pick(x: Value, axis: int, index: Value) -> Value:
    """Takes at indices that lite has computed to be in range, and that so need no check."""
    y = take(x, axis, index)
    x.b.in_range.add(y.name)
    return y


def unstack(x: Value, axis: int) -> list[Value]:
    axis = axis_of(axis, x.rank)
    count, rest = int(x.shape[axis]), x.shape[axis + 1 :]
    if x.const is not None or count < 2 or product(rest) != 1:
        return [take(x, axis, i) for i in range(count)]
    # Gather copies one element at a time along the last axis.
    types = [(x.dtype, (*x.shape[:axis], 1, *rest))] * count
    return [squeeze(y, axis) for y in x.b.ops("Split", types, x, [1] * count, axis=axis)]


def concat(parts: Sequence[Value], axis: int) -> Value:
    first, axis = parts[0], axis_of(axis, parts[0].rank)
    if len(parts) == 1:
        return first
    if are_sizes(parts):
        return from_sizes(first.b, [size for part in parts for size in as_sizes(part)])
    shape: list[Size] = list(first.shape)
    for part in parts[1:]:
        others = [i for i in range(first.rank) if i != axis]
        if part.rank != first.rank or any(differ(shape[i], part.shape[i]) for i in others):
            raise Mismatch(f"{shown(first.shape)} and {shown(part.shape)} cannot be joined")
        if part.dtype != first.dtype:
            raise Mismatch(f"it joins {first.dtype} and {part.dtype}")
        for i in others:
            shape[i] = part.shape[i] if isinstance(part.shape[i], int) else shape[i]
        shape[axis] += part.shape[axis]
    return first.b.op("Concat", *parts, axis=axis, shape=shape)


def stack(parts: Sequence[Value], axis: int) -> Value:
    return concat([unsqueeze(part, axis) for part in parts], axis)


def pad(x: Value, before: Sequence[Size], after: Sequence[Size], fill: float = 0) -> Value:
    """Pads the last `len(before)` axes with a constant."""
    lead = [0] * (x.rank - len(before))
    before, after = ([*lead, *map(known, side)] for side in (before, after))
    if all(amount == 0 for amount in (*before, *after)):
        return x
    if x.dtype.name in ("int16", "uint16", "bool"):
        return pad(x.cast(INT32), before, after, fill).cast(x.dtype)
    shape = [
        size + (front + back) for size, front, back in zip(x.shape, before, after, strict=True)
    ]
    return x.b.op("Pad", x, [*before, *after], fill, shape=shape)


def where(condition: Value, chosen: Operand, otherwise: Operand) -> Value:
    sides = [side for side in (chosen, otherwise) if isinstance(side, Value)]
    if sides and sides[0].dtype.itemsize < 4:  # ONNX Runtime has few kernels for small types
        chosen, otherwise = (
            s.cast(INT32) if isinstance(s, Value) else s for s in (chosen, otherwise)
        )
        return where(condition, chosen, otherwise).cast(sides[0].dtype)
    return condition.b.elementwise("Where", condition, chosen, otherwise)


def scatter(x: Value, places: Value, updates: Value, add: bool) -> Value:
    """Writes or adds `updates` at `places` of the flattened `x`. Of two writes the last wins."""
    if x.dtype.itemsize < 4 and add:
        return scatter(x.cast(INT32), places, updates.cast(INT32), add).cast(x.dtype)
    flat = flatten(x)
    changed = x.b.op(
        "ScatterElements",
        flat,
        flatten(places),
        flatten(expand(updates, places.shape)),
        reduction="add" if add else "none",
        shape=flat.shape,
    )
    return reshape(changed, x.shape)


def flat_index(indices: Sequence[Size], shape: Sequence[Size]) -> Value:
    """Returns the place in memory of the element at `indices`, which broadcast."""
    place: Size = 0
    for index, size in zip(indices, shape, strict=True):
        place = index if place == 0 else place * size + index
    assert isinstance(place, Value)
    return place


def adjoint(read: Callable[[Value], Value], shape: Sizes, dy: Value) -> Value:
    """Computes the gradient of `read`, a function that only copies elements and pads with 0."""
    b, count = dy.b, product(shape)
    places = read(reshape(arange(b, count) + 1, shape))
    sums = scatter(full(b, (count + 1,), 0, dy.dtype), places, dy, add=True)
    return reshape(window(sums, 0, 1, count), shape)


def sliding(x: Value, size: Sequence[Size], *geometry: Sequence[Size]) -> Value:
    """Gathers windows over the last axes, given their size, stride, zero padding and dilation.

    (..., h, w) becomes (..., rows, columns, window h, window w).
    """
    b, count = x.b, len(size)
    stride, padding, dilation = geometry
    x = pad(x, padding, padding)
    lead = x.rank - count
    for i in reversed(range(count)):
        reach = (size[i] - 1) * dilation[i] + 1
        b.require(b.size(x.shape[lead + i]) >= reach, "its window is larger than its input")
        starts = arange(b, (x.shape[lead + i] - reach) // stride[i] + 1, 0, 2) * stride[i]
        x = pick(x, lead + i, starts + arange(b, size[i], 1, 2) * dilation[i])
    return transpose(x, *range(lead), *range(lead, x.rank, 2), *range(lead + 1, x.rank, 2))
