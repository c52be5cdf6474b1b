"""Turns each node that is left into steps of the runtime.

A rule here needs no sizes, and seldom a rank, so it serves ONNX's nodes as a file has them too. Its
results are converted to the node's types afterwards.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import numpy_helper

from lite.aot.assembly import Assembly, Register
from lite.aot.rules import Rules, require
from lite.ir.value import BOOL, DOUBLE, FLOAT, INT64, UINT8
from lite.kernels.operands import activations

MAX_OPERANDS = 32
_PAD_MODES = ("constant", "edge", "reflect", "wrap")

assembles = Rules()


def _rank(x: Register) -> int:
    require(x.rank is not None, "on a value whose rank only a run tells")
    return x.rank or 0


@assembles("Expand Identity Unsqueeze")
def _as_it_is(s: Assembly, x: Register, *others: Register) -> Register:
    return s.add(s.op, x, *others)


@assembles("Where")
def _where(s: Assembly, condition: Register, chosen: Register, otherwise: Register) -> Register:
    return s.add("Where", condition, chosen, otherwise, dtype=chosen.dtype)


@assembles("Cast CastLike")
def _cast(s: Assembly, x: Register, *like: Register, to: int = 0, saturate: int = 1) -> Register:
    return x


@assembles("ConstantOfShape")
def _filled(s: Assembly, shape: Register, *, value: Any = None) -> Register:
    number = 0 if value is None else numpy_helper.to_array(value).item()
    return s.add("Expand", s.const(number, s.result_types[0]), shape)


@assembles(
    """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor Log Neg Reciprocal Round
    Sign Sin Sinh Softplus Sqrt Tan"""
)
def _function(s: Assembly, x: Register) -> Register:
    require(x.dtype.kind == "f" or s.op in ("Abs", "Neg", "Sign"), f"on {x.dtype}")
    return s.add(s.op, s.widened(x))


@assembles("Add Sub Mul Div")
def _arithmetic(s: Assembly, x: Register, y: Register) -> Register:
    return s.add(s.op, s.widened(x), s.widened(y))


@assembles("Mod")
def _remainder(s: Assembly, x: Register, y: Register, *, fmod: int = 0) -> Register:
    return s.add("Remainder" if fmod else "Mod", s.widened(x), s.widened(y))


@assembles("Pow")
def _power(s: Assembly, x: Register, y: Register) -> Register:
    x = s.widened(x)
    if y.const is not None and not y.const.ndim and y.const in (2, 3):
        return functools.reduce(functools.partial(s.add, "Mul"), [x] * int(y.const))
    dtype = FLOAT if x.dtype == s.widened(y).dtype == FLOAT else DOUBLE
    return s.add("Pow", s.cast(x, dtype), s.cast(y, dtype))


def _ordered(s: Assembly, x: Register) -> Register:
    return x if x.dtype in (UINT8, BOOL) else s.widened(x)


@assembles("Max Min")
def _extreme(s: Assembly, *operands: Register) -> Register:
    return functools.reduce(functools.partial(s.add, s.op), [_ordered(s, x) for x in operands])


@assembles("Equal Less LessOrEqual Greater GreaterOrEqual And Or Xor")
def _comparison(s: Assembly, x: Register, y: Register) -> Register:
    return s.add(s.op, _ordered(s, x), _ordered(s, y), dtype=BOOL)


@assembles("Not")
def _not(s: Assembly, x: Register) -> Register:
    return s.add("Xor", x, s.const(True, BOOL))


@assembles("IsNaN")
def _is_nan(s: Assembly, x: Register) -> Register:
    x = s.widened(x)
    return _not(s, s.add("Equal", x, x, dtype=BOOL))


@assembles("IsInf")
def _is_infinite(
    s: Assembly, x: Register, *, detect_negative: int = 1, detect_positive: int = 1
) -> Register:
    x = s.widened(x)
    ends = (-np.inf if detect_negative else np.nan, np.inf if detect_positive else np.nan)
    return s.add("Or", *(s.add("Equal", x, s.const(end, x.dtype), dtype=BOOL) for end in ends))


def _activation(s: Assembly, x: Register, name: str, *numbers: float) -> Register:
    require(x.dtype.kind == "f" and x.dtype != DOUBLE, f"on {x.dtype}")
    return s.add("Activation", s.widened(x), **activations((name, numbers)))


@assembles("Clip")
def _clip(
    s: Assembly, x: Register, low: Register | None = None, high: Register | None = None
) -> Register:
    if x.dtype == FLOAT and low and high and low.const is not None and high.const is not None:
        return _activation(s, x, "Clip", low.const.item(), high.const.item())
    for op, bound in (("Max", low), ("Min", high)):
        if bound is not None:
            scalar = bound if bound.rank == 0 else s.add("Reshape", bound, s.const([]))
            x = s.add(op, _ordered(s, x), _ordered(s, scalar))
    return x


@assembles("Relu")
def _relu(s: Assembly, x: Register) -> Register:
    return _clip(s, x, s.const(0, x.dtype))


@assembles("Tanh")
def _tanh(s: Assembly, x: Register) -> Register:
    return s.add("Tanh", x) if x.dtype == DOUBLE else _activation(s, x, "Tanh")


@assembles("Sigmoid HardSwish")
def _plain_activation(s: Assembly, x: Register) -> Register:
    return _activation(s, x, s.op)


@assembles("LeakyRelu")
def _leaky_relu(s: Assembly, x: Register, *, alpha: float = 0.01) -> Register:
    return _activation(s, x, s.op, alpha)


@assembles("HardSigmoid")
def _hard_sigmoid(s: Assembly, x: Register, *, alpha: float = 0.2, beta: float = 0.5) -> Register:
    return _activation(s, x, s.op, alpha, beta)


@assembles("Gelu")
def _gelu(s: Assembly, x: Register, *, approximate: str = "none") -> Register:
    return _activation(s, x, "GeluTanh" if approximate == "tanh" else "Gelu")


@assembles("PRelu")
def _prelu(s: Assembly, x: Register, slopes: Register) -> Register:
    x = s.widened(x)
    is_negative = s.add("Less", x, s.const(0, x.dtype), dtype=BOOL)
    return _where(s, is_negative, s.add("Mul", x, s.widened(slopes)), x)


@assembles("Softmax")
def _softmax(s: Assembly, x: Register, *, axis: int = -1) -> Register:
    require(x.dtype != DOUBLE, f"on {x.dtype}")
    require(axis == -1 or axis == _rank(x) - 1, "along this axis")
    return s.add("Softmax", s.widened(x))


@assembles("MatMul")
def _product(s: Assembly, x: Register, y: Register) -> Register:
    require(1 not in (x.rank, y.rank), "on a vector")  # A run refuses one that only it can see.
    return s.add("MatMul", s.widened(x), s.widened(y))


@assembles("ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare")
def _reduction(
    s: Assembly,
    x: Register,
    axes: Register | None = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Register:
    axes = axes or s.const([])
    require(x.dtype != np.uint64, "on uint64")
    require(not noop_with_empty_axes or (axes.const is not None and axes.const.size), "of no axes")
    return s.add(s.op, x.unrounded or x, axes, keepdims=keepdims)


@assembles("ArgMax ArgMin")
def _place_of_extreme(
    s: Assembly, x: Register, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Register:
    require(x.dtype != np.uint64, "on uint64")
    return s.add(
        s.op, x, dtype=INT64, axis=axis, keepdims=keepdims, select_last_index=select_last_index
    )


@assembles("CumSum")
def _running_sum(
    s: Assembly, x: Register, axis: Register, *, exclusive: int = 0, reverse: int = 0
) -> Register:
    return s.add("CumSum", s.widened(x), axis, exclusive=exclusive, reverse=reverse)


@assembles("Shape")
def _shape(s: Assembly, x: Register, *, start: int = 0, end: int = 64) -> Register:
    sizes = s.add("Shape", x, dtype=INT64)
    if (start, end) == (0, 64):
        return sizes
    return s.add("Slice", sizes, *(s.const([number]) for number in (start, end, 0, 1)))


@assembles("Size")
def _size(s: Assembly, x: Register) -> Register:
    return s.add("ReduceProd", _shape(s, x), s.const([]), keepdims=0)


@assembles("Reshape")
def _reshape(s: Assembly, x: Register, shape: Register, *, allowzero: int = 0) -> Register:
    return s.add("Reshape", x, shape, allowzero=allowzero)


@assembles("Squeeze")
def _squeeze(s: Assembly, x: Register, axes: Register | None = None) -> Register:
    return s.add("Squeeze", x, *filter(None, [axes]))


@assembles("Transpose")
def _transpose(s: Assembly, x: Register, *, perm: Sequence[int] = ()) -> Register:
    return s.add("Transpose", x, perm=perm)


@assembles("Slice")
def _slice(
    s: Assembly,
    x: Register,
    starts: Register,
    ends: Register,
    axes: Register | None = None,
    steps: Register | None = None,
) -> Register:
    axes = axes or s.add("Range", s.const(0), _size(s, starts), s.const(1))
    steps = steps or s.add("Expand", s.const(1), _shape(s, starts))
    return s.add("Slice", x, starts, ends, axes, steps)


@assembles("Split")
def _split(s: Assembly, x: Register, sizes: Register, *, axis: int = 0) -> list[Register]:
    return [s.add("Split", x, sizes, axis=axis, part=n) for n in range(len(s.result_types))]


@assembles("Concat")
def _concat(s: Assembly, *parts: Register, axis: int) -> Register:
    starts = range(0, len(parts), MAX_OPERANDS)
    joined = [s.add("Concat", *parts[at : at + MAX_OPERANDS], axis=axis) for at in starts]
    return _concat(s, *joined, axis=axis) if joined[1:] else joined[0]


@assembles("Pad")
def _pad(
    s: Assembly,
    x: Register,
    pads: Register,
    fill: Register | None = None,
    axes: Register | None = None,
    *,
    mode: str = "constant",
) -> Register:
    if axes is not None:
        columns = s.add("Expand", axes, s.const([2, 1]))
        pairs, zeros = s.add("Reshape", pads, s.const([2, -1])), s.const([[0] * _rank(x)] * 2)
        pads = s.add("ScatterElements", zeros, columns, pairs, axis=1)
    is_absent = fill is None or (fill.const is not None and not fill.const.size)
    fill = s.const(0, x.dtype) if is_absent or fill is None else fill
    require(mode in _PAD_MODES, "in this mode")
    return s.add("Pad", x, pads, fill, mode=_PAD_MODES.index(mode))


@assembles("Range")
def _range(s: Assembly, start: Register, limit: Register, step: Register) -> Register:
    if start.dtype.kind != "f":
        return s.add("Range", *map(s.widened, (start, limit, step)))
    start, limit, step = (s.cast(x, DOUBLE) for x in (start, limit, step))
    count = s.cast(s.add("Ceil", s.add("Div", s.add("Sub", limit, start), step)), INT64)
    numbers = s.cast(s.add("Range", s.const(0), count, s.const(1)), DOUBLE)
    return s.add("Add", s.add("Mul", numbers, step), start)


@assembles("Gather GatherElements")
def _gather(s: Assembly, x: Register, indices: Register, *, axis: int = 0) -> Register:
    return s.add(s.op, x, indices, axis=axis)


@assembles("GatherND")
def _gather_pieces(s: Assembly, x: Register, indices: Register, *, batch_dims: int = 0) -> Register:
    require(not batch_dims, "with batch axes")
    return s.add("GatherND", x, indices)


@assembles("ScatterElements")
def _scatter(
    s: Assembly,
    x: Register,
    indices: Register,
    updates: Register,
    *,
    axis: int = 0,
    reduction: str = "none",
) -> Register:
    require(reduction in ("none", "add"), "with this reduction")
    if adds := reduction == "add":
        x, updates = s.widened(x), s.widened(updates)
    return s.add("ScatterElements", x, indices, updates, axis=axis, adds=adds)


@assembles("ScatterND")
def _scatter_pieces(s: Assembly, *operands: Register, reduction: str = "none") -> Register:
    require(reduction == "none", "with a reduction")
    return s.add("ScatterND", *operands)


@assembles("NonZero")
def _nonzero(s: Assembly, x: Register) -> Register:
    flags = s.cast(x, BOOL)
    return s.add(
        "NonZero", flags if _rank(x) else s.add("Reshape", flags, s.const([1])), dtype=INT64
    )


def own_step(s: Assembly, operands: Sequence[Register], attributes: Any) -> Register:
    """Adds a node that is one of the kernels, or another operator of the runtime, as it is."""
    return s.add(s.op.rpartition(":")[2], *operands, dtype=s.result_types[0], **attributes)
