"""Lowers the operators that read shapes, or move elements by position alone."""

from lite.frontends.megengine import params
from lite.frontends.megengine.lowering.registry import lowers
from lite.frontends.megengine.params import NO_AXIS
from lite.ir import arrays as a
from lite.ir import quantization as q
from lite.ir.builder import Builder
from lite.ir.faults import Mismatch
from lite.ir.value import FLOAT, INT32, Value, differ, shown


@lowers("GetVarShape", operands="typed")
def get_shape(b: Builder, p: params.OptionalAxis, *xs: Value) -> Value:
    shape = a.broadcast(*xs)[0].shape
    return a.from_sizes(b, shape if p.axis == NO_AXIS else [shape[a.axis_of(p.axis, len(shape))]])


@lowers("Reshape", operands="stored")
def reshape(b: Builder, p: params.OptionalAxis, x: Value, shape: Value) -> Value:
    sizes = list(a.as_sizes(shape))
    if p.axis != NO_AXIS:
        sizes[a.axis_of(p.axis, len(sizes))] = -1
    elif shape.const is None and shape.items is None:
        # A size that an input gives may be -1, so only the result tells it.
        return b.op("Reshape", x, sizes, allowzero=1, shape=[None] * len(sizes))
    return a.reshape(x, sizes)


@lowers("Broadcast", operands="stored")
def broadcast(b: Builder, p: None, x: Value, shape: Value) -> Value:
    sizes = a.as_sizes(shape)
    if a.product(x.shape) == 1:
        x = a.reshape(x, ())
    return a.expand(x, sizes)


@lowers("Dimshuffle", operands="stored")
def dimshuffle(b: Builder, p: params.Dimshuffle, x: Value) -> Value:
    a.dims(x, p.ndim or x.rank)
    kept = [axis for axis in p.pattern if axis >= 0]
    dropped = [axis for axis in range(x.rank) if axis not in kept]
    moved = a.transpose(x, *kept, *dropped)
    return a.reshape(moved, [x.shape[axis] if axis >= 0 else 1 for axis in p.pattern])


@lowers("AxisAddRemove", operands="stored")
def add_remove_axes(b: Builder, p: params.AxisAddRemove, x: Value) -> Value:
    shape = list(x.shape)
    for method, axis in p.changes:
        if method == "ADD":
            shape.insert(a.axis_of(axis, len(shape) + 1), 1)
        elif differ(shape[a.axis_of(axis, len(shape))], 1):
            raise Mismatch(f"it removes axis {axis} of {shown(tuple(shape))}, which is not 1")
        elif len(shape) > 1:
            del shape[axis]
    return x if tuple(shape) == x.shape else a.reshape(x, shape)


@lowers("Concat", operands="stored")
def concat(b: Builder, p: params.Axis, *parts: Value) -> Value:
    if any(part.quantized and part.logical_dtype != parts[0].logical_dtype for part in parts):
        raise Mismatch("it joins quantized tensors of different scales")
    return a.concat(parts, p.axis)


@lowers("Split", operands="stored")
def split(b: Builder, p: params.Axis, x: Value, *lengths: Value) -> tuple[Value, ...]:
    axis, sizes = a.axis_of(p.axis, x.rank), [a.as_size(length) for length in lengths]
    if differ(sum(sizes), x.shape[axis]):
        raise Mismatch(f"it splits an axis of {x.shape[axis]} into {shown(tuple(sizes))}")
    types = [(x.dtype, (*x.shape[:axis], size, *x.shape[axis + 1 :])) for size in sizes]
    return b.ops("Split", types, x, sizes, axis=axis)


def _padded(b: Builder, p: params.Padding, x: Value, fill: float) -> Value:
    fronts, backs = ([getattr(p, f"{side}_{i}") for i in range(7)] for side in ("front", "back"))
    before, after = fronts[: x.rank], backs[: x.rank]
    if any(fronts[x.rank :] + backs[x.rank :]):
        raise Mismatch(f"it pads more axes than {shown(x.shape)} has")
    if p.padding_mode == "CONSTANT":
        return a.pad(x, before, after, fill)
    if x.dtype.itemsize == 2 or x.dtype.kind == "b":
        return _padded(b, p, x.cast(INT32), fill).cast(x.dtype)
    shape = [size + front + back for size, front, back in zip(x.shape, before, after, strict=True)]
    mode = "edge" if p.padding_mode == "REPLICATE" else "reflect"
    return b.op("Pad", x, [*before, *after], mode=mode, shape=shape)


@lowers("Padding", operands="stored")
def padding(b: Builder, p: params.Padding, x: Value) -> Value:
    fill = b.const(p.padding_val, FLOAT)
    if not x.is_float:  # a quantized tensor is filled with the number itself, not its quantization
        fill = fill.cast(INT32) + (q.shift(x.model_dtype) if x.quantized else 0)
    return _padded(b, p, x, fill.cast(x.dtype).scalar)


@lowers("PaddingBackward")
def padding_backward(b: Builder, p: params.Padding, dy: Value, x: Value) -> Value:
    return a.adjoint(lambda places: _padded(b, p, places, 0), x.shape, dy)


@lowers("Flip", operands="stored")
def flip(b: Builder, p: params.Flip, x: Value) -> Value:
    a.dims(x, 4)
    axes = [axis for axis, wanted in ((1, p.vertical), (2, p.horizontal)) if wanted]
    return a.flip(x, *axes) if axes else x


@lowers("Rotate", operands="stored")
def rotate(b: Builder, p: params.Rotate, x: Value) -> Value:
    return a.flip(a.transpose(x, 0, 2, 1, 3), 2 if p.clockwise else 1)


def _diagonal(b: Builder, k: int, x: Value) -> Value:
    rows, columns = a.dims(x, 2)
    row, column = max(-k, 0), max(k, 0)
    steps = a.arange(b, a.greatest(b, a.least(b, rows - row, columns - column), 0))
    return a.take(a.flatten(x), 0, (steps + row) * columns + steps + column)


@lowers("Diag", operands="stored")
def diag(b: Builder, p: params.Diag, x: Value) -> Value:
    if x.rank != 1:
        return _diagonal(b, p.k, x)
    side = x.shape[0] + abs(p.k)
    return a.adjoint(lambda places: _diagonal(b, p.k, places), (side, side), x)


@lowers("DiagBackward")
def diag_backward(b: Builder, p: params.Diag, shape: Value, dy: Value) -> Value:
    sizes = a.as_sizes(shape)
    if len(sizes) == 1:
        return _diagonal(b, p.k, dy)
    return a.adjoint(lambda places: _diagonal(b, p.k, places), sizes, dy)
