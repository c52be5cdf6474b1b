"""Lowers reductions along axes, running sums and softmax."""

import math

from lite.frontends.megengine import params
from lite.frontends.megengine.lowering import casts
from lite.frontends.megengine.lowering.registry import lowers
from lite.ir import arrays as a
from lite.ir import dtypes, integers
from lite.ir import maths as m
from lite.ir import quantization as q
from lite.ir.builder import Builder
from lite.ir.dtypes import DType
from lite.ir.faults import Mismatch
from lite.ir.value import BOOL, FLOAT, INT32, INT64, Value, differ, shown
from lite.program import MAX_RANK


def _has_nan(x: Value, axes: list[int]) -> Value:
    return m.is_nan(m.reduce("SumSquare", x, axes))


def _reduce_floats(mode: str, x: Value, axes: list[int]) -> Value:
    if mode in ("MAX", "MIN"):  # ONNX Runtime skips most NaNs
        return a.where(_has_nan(x, axes), math.nan, m.reduce(mode.title(), x, axes))
    if mode == "MEAN" and not all(isinstance(x.shape[i], int) and x.shape[i] for i in axes):
        # ReduceMean gives 0 for an empty axis.
        return m.reduce("Sum", x, axes) / x.b.real(a.product(x.shape[i] for i in axes))
    op = {"SUM": "Sum", "SUM_SQR": "SumSquare", "PRODUCT": "Prod", "MEAN": "Mean"}[mode]
    return m.reduce(op, x, axes)


def _reduce_integers(mode: str, x: Value, axes: list[int]) -> Value:
    wide = x.cast(INT32)
    if mode in ("MAX", "MIN"):
        return m.reduce(mode.title(), wide, axes).cast(x.dtype)
    if mode == "PRODUCT":
        for axis in axes:
            wide = integers.total_product(wide, axis)
        return wide.cast(x.dtype)
    terms = wide * wide if mode == "SUM_SQR" else wide
    total = m.reduce("Sum", terms.cast(INT64), axes).cast(x.dtype)  # wraps; int32 would saturate
    if mode == "MEAN" and x.dtype != BOOL:
        count = x.b.size(a.product(x.shape[axis] for axis in axes)).cast(x.dtype)
        return (total.cast(INT64) / count.cast(INT64)).cast(x.dtype)
    return total


def _to_shape(mode: str, x: Value, target: Value) -> Value:
    """Reduces the axes that are 1 in the target shape, or missing from its front."""
    sizes = a.as_sizes(target)
    aligned = (*[1] * (x.rank - len(sizes)), *sizes)[-x.rank :]
    axes = []
    for axis, (have, want) in enumerate(zip(x.shape, aligned, strict=True)):
        if want != 1 and differ(have, want):
            raise Mismatch(f"{shown(x.shape)} cannot be reduced to {shown(sizes)}")
        if have == want or (isinstance(want, int) and want != 1):
            continue
        if want == 1:
            axes.append(axis)
        else:  # only the run tells: split the axis into the part that stays and the rest
            # The reshape fails unless `want` is 1 or the whole axis.
            want, rest = a.greatest(x.b, want, 0), a.where(x.b.size(want).eq(1), x.b.size(have), 1)
            before, after = x.shape[:axis], x.shape[axis + 1 :]
            reduced = _reduce(mode, a.reshape(x, (*before, want, rest, *after)), [axis + 1])
            x, mode = a.squeeze(reduced, axis + 1), "SUM" if mode == "SUM_SQR" else mode
    return a.reshape(_reduce(mode, x, axes), sizes)


def _reduce(mode: str, x: Value, axes: list[int]) -> Value:
    if not axes and mode != "SUM_SQR":
        return x
    if mode in ("MAX", "MIN"):
        filled = x.b.size(a.product(x.shape[axis] for axis in axes)) > 0
        x.b.require(filled, f"it takes the {mode.lower()}imum of an empty axis")
    return (_reduce_floats if x.is_float else _reduce_integers)(mode, x, axes)


@lowers("Reduce", operands="typed")
def reduce(b: Builder, p: params.Reduce, x: Value, target: Value | None = None) -> Value:
    if x.items and p.mode == "PRODUCT" and target is None:
        return a.from_sizes(b, [a.product(x.items)])
    dtype = {
        "DEFAULT": x.model_dtype,
        "FLOAT_O32xC32": dtypes.FLOAT32,
        "FLOAT_O16xC32": dtypes.FLOAT16,
        "FLOAT_IO16xC32": dtypes.FLOAT16,
    }.get(p.data_type, DType("qint32", x.model_dtype.scale))
    x = q.real(x)
    if target is not None and not -MAX_RANK <= p.axis < MAX_RANK:
        return casts.as_result(_to_shape(p.mode, x, target), dtype)
    return casts.as_result(_reduce(p.mode, x, [a.axis_of(p.axis, x.rank)]), dtype)


@lowers("Argmax", "Argmin")
def arg_extreme(b: Builder, p: params.Axis, x: Value) -> Value:
    axis = a.axis_of(p.axis, x.rank)
    shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    op = "ArgMax" if b.origin.type == "Argmax" else "ArgMin"
    best = b.op(op, x if x.is_float else x.cast(INT32), axis=axis, shape=shape, dtype=INT64)
    if not x.is_float:
        return best
    # The last NaN wins. ArgMax could find it too, but no GPU has a kernel for that.
    size = x.shape[axis]
    exact = FLOAT if isinstance(size, int) and size <= 2**24 else INT32
    places = (a.arange(b, size, axis, x.rank) + 1).cast(exact)
    after_nan = m.reduce("Max", m.is_nan(x).cast(exact) * places, [axis])
    return a.where(after_nan > 0, (after_nan - 1).cast(INT64), best)


@lowers("Cumsum")
def cumsum(b: Builder, p: params.Cumsum, x: Value) -> Value:
    wide, axis = x if x.is_float else x.cast(INT32), b.size(a.axis_of(p.axis, x.rank))
    settings = {"exclusive": int(p.exclusive), "reverse": int(p.reverse)}
    return b.ops("CumSum", [(wide.dtype, x.shape)], wide, axis, **settings)[0].cast(x.dtype)


@lowers("Softmax")
def softmax(b: Builder, p: params.Softmax, x: Value) -> Value:
    return x.apply("Softmax", axis=a.axis_of(p.axis, x.rank))


def softmax_gradient(y: Value, dy: Value, axis: int) -> Value:
    return y * dy - m.total(y * dy, axis, keep=True) * y


@lowers("SoftmaxBackward")
def softmax_backward(b: Builder, p: params.Softmax, y: Value, dy: Value) -> Value:
    return softmax_gradient(y, dy, p.axis)
