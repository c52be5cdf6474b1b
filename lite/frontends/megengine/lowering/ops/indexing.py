"""Lowers the operators that read and write by slices and index vectors.

A writing operator indexes a tensor of the elements' places as the reading one would, and scatters
its values to the places that it gets.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from lite.frontends.megengine import params
from lite.frontends.megengine.lowering.registry import lowers
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir.builder import Builder
from lite.ir.faults import Mismatch
from lite.ir.value import FLOAT, INT32, INT64, Size, Sizes, Value, differ, shown


class Index(NamedTuple):
    """Holds the operands of a `params.Indexing`, by axis."""

    slices: dict[int, tuple[Size | None, Size | None, Size]]
    vectors: dict[int, Value]  # in the order of the axes


def _bounds(size: Size, *operands: Value | None) -> tuple[Size | None, Size | None, Size]:
    """Returns a slice's start, stop and step.

    A bound that comes from data fails the run if it lies before the start of the axis.
    """
    start, stop, step = (None if operand is None else a.as_size(operand) for operand in operands)
    step = 1 if step is None else step
    for operand, bound, is_stop in zip(operands, (start, stop), (False, True), strict=False):
        if operand is None or bound is None:
            continue
        b, least = operand.b, -size
        if is_stop and not (isinstance(step, int) and step > 0):
            least = least - (b.size(step) < 0).cast(INT64)
            stop = a.least(b, bound, 2**31 - 2)  # ONNX Runtime reads the largest as "no stop"
        if operand.const is None and operand.items is None:
            b.require((b.size(bound) >= least) | b.size(size).eq(0), "a slice is out of range")
    is_far_back = isinstance(start, int) and start < -1 and isinstance(step, int) and step < 0
    if is_far_back and isinstance(size, Value):
        # ONNX would move a start that lies before the axis to its first element, and take that.
        stop = a.where(size + (start or 0) < 0, size.b.size(0), -(2**62) if stop is None else stop)
    return start, stop, step


def _index(p: params.Indexing, shape: Sizes, operands: Sequence[Value]) -> Index:
    if sum(sum(item[1:]) for item in p.items) != len(operands):
        raise Mismatch("its indices do not match its inputs")
    given, index = iter(operands), Index({}, {})
    for item in p.items:
        axis = a.axis_of(item.axis, len(shape))
        bounds = [next(given) if has else None for has in item[1:4]]
        if item.at:
            index.vectors[axis] = next(given)
        else:
            index.slices[axis] = _bounds(shape[axis], *bounds)
    return index._replace(vectors=dict(sorted(index.vectors.items())))


def _sliced(x: Value, index: Index) -> Value:
    for axis, bounds in sorted(index.slices.items()):
        x = a.slice_axis(x, axis, *bounds)
    return x


def _checked(x: Value, axis: int, vector: Value) -> Value:
    """Returns the indices as counted from the front. One that is out of range fails the run."""
    return a.take(a.arange(x.b, x.shape[axis]), 0, vector.cast(INT64))


def _subtensor(x: Value, index: Index) -> Value:
    x = _sliced(x, index)
    for axis, at in reversed(index.vectors.items()):
        place = x.b.size(a.as_size(at))
        x = a.take(x, axis, place if x.rank > 1 else a.reshape(place, (1,)))
    return x


def _vectors(x: Value, index: Index) -> Value:
    """Indexes `x` by vectors that broadcast, as numpy's advanced indexing does.

    Their axes stand where the indexed ones did, or first if those are not neighbours.
    """
    x, axes = _sliced(x, index), list(index.vectors)
    if len(axes) < 2:
        return a.take(x, axes[0], index.vectors[axes[0]].cast(INT64)) if axes else x
    sizes = [x.shape[axis] for axis in axes]
    place = a.flat_index([_checked(x, axis, v) for axis, v in index.vectors.items()], sizes)
    first = axes[0]
    if axes[-1] - first >= len(axes):
        x, first = a.transpose(x, *axes, *(i for i in range(x.rank) if i not in axes)), 0
    merged = (*x.shape[:first], a.product(sizes), *x.shape[first + len(axes) :])
    return a.take(a.reshape(x, merged), first, place)


def _mesh(x: Value, index: Index) -> Value:
    """Indexes each axis by its own vector. A matrix has one vector for each item of the batch."""
    x = _sliced(x, index)
    for axis, vector in index.vectors.items():
        if vector.rank == 1:
            x = a.take(x, axis, vector.cast(INT64))
            continue
        batch, count = a.dims(vector, 2)
        spread = [batch, *(count if i == axis else 1 for i in range(1, x.rank))]
        places = a.expand(a.reshape(vector, spread), (*x.shape[:axis], count, *x.shape[axis + 1 :]))
        x = _gather_elements(x, axis, places)
    return x


def _gather_elements(x: Value, axis: int, places: Value) -> Value:
    return x.b.op("GatherElements", x, places.cast(INT64), axis=axis, shape=places.shape)


def _places(x: Value) -> Value:
    return a.reshape(a.arange(x.b, a.product(x.shape)), x.shape)


def _register(read: Callable[[Value, Index], Value], get: str, put: str, add: str) -> None:
    @lowers(get, operands="stored")
    def reading(b: Builder, p: params.Indexing, x: Value, *operands: Value) -> Value:
        return read(x, _index(p, x.shape, operands))

    def writing(b: Builder, p: params.Indexing, x: Value, new: Value, *operands: Value) -> Value:
        places = read(_places(x), _index(p, x.shape, operands))
        if read is _mesh:  # MegEngine does not broadcast there: it would write only a part
            if new.rank != places.rank or any(map(differ, new.shape, places.shape)):
                raise Mismatch(f"it writes {shown(new.shape)} to {shown(places.shape)}")
            new = a.reshape(new, places.shape)
        return a.scatter(x, places, new, add=b.origin.type == add)

    lowers(put, operands="stored")(writing)
    lowers(add)(writing)


_register(_subtensor, "Subtensor", "SetSubtensor", "IncrSubtensor")
_register(_vectors, "IndexingMultiAxisVec", "IndexingSetMultiAxisVec", "IndexingIncrMultiAxisVec")
_register(_mesh, "MeshIndexing", "SetMeshIndexing", "IncrMeshIndexing")
_register(_mesh, "BatchedMeshIndexing", "BatchedSetMeshIndexing", "BatchedIncrMeshIndexing")


def _one_hot_places(x: Value, axis: int, index: Value) -> Value:
    axis = a.axis_of(axis, x.rank)
    x.b.require(~m.any_of(index < 0), "an index is negative")
    return a.reshape(index, (*x.shape[:axis], 1, *x.shape[axis + 1 :]))


@lowers("IndexingOneHot", operands="stored")
def one_hot(b: Builder, p: params.Axis, x: Value, index: Value) -> Value:
    return _gather_elements(x, p.axis, _one_hot_places(x, p.axis, index))


@lowers("IndexingSetOneHot", operands="stored")
def set_one_hot(b: Builder, p: params.Axis, x: Value, index: Value, new: Value) -> Value:
    places = _one_hot_places(x, p.axis, index)
    return b.op("ScatterElements", x, places, a.expand(new, places.shape), axis=p.axis)


def _true_places(condition: Value) -> Value:
    return condition.b.op("NonZero", condition, shape=(condition.rank, None), dtype=INT64)


def _equals(x: Value, number: float, tolerance: float) -> Value:
    return abs(x - number) < tolerance if x.is_float else x.eq(number)


@lowers("CondTake", operands="stored")
def cond_take(b: Builder, p: params.CondTake, x: Value, mask: Value) -> tuple[Value, ...]:
    bound = b.const(p.val, FLOAT)
    if not mask.is_float:
        mask, bound = mask.cast(INT32), bound.cast(INT32).cast(mask.dtype)
    equal, number = _equals(mask, bound.scalar, p.eps), bound.scalar
    tests = {"EQ": equal, "NEQ": ~equal, "LT": mask < number, "LEQ": mask <= number}
    tests |= {"GT": mask > number, "GEQ": mask >= number}
    places = a.flatten(_true_places(a.reshape(tests[p.mode], (a.product(x.shape),))))
    return a.take(a.flatten(x), 0, places), places


@lowers("NonZero")
def non_zero(b: Builder, p: None, x: Value) -> Value:
    return _true_places(~_equals(x if x.is_float else x.cast(INT32), 0, 1e-6))
