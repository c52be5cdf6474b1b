"""Computes the nodes whose operands are known, while the program is built.

That gives shapes their numbers, and rearranges weights once. A later pass folds what is left.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lite.ir.dtypes import Array
from lite.ir.faults import Mismatch

_GROWTH = 4096  # a result may have this many elements more than its operands
_COPIES, _EXTRA = 6, 2**26  # folding may make this many copies of the weights, and bytes more
SMALL = 256  # elements; such results are shapes and the like, and are always folded


def allowance(weight_bytes: int, memory_limit: int | None) -> int:
    """Returns the bytes that folding may take in all. A small file can describe huge constants."""
    return _COPIES * weight_bytes + min(_EXTRA, (memory_limit or 2 * _EXTRA) // 2)


def _divide(x: Array, y: Array) -> Any:
    return x / y if x.dtype.kind == "f" else (x - np.fmod(x, _nonzero(y))) // y


def _nonzero(divisor: Array) -> Array:
    if not divisor.all():
        raise Mismatch("an integer is divided by zero")
    return divisor


def _slice(x: Array, starts: Array, ends: Array, axes: Array, steps: Array) -> Any:
    index = [slice(None)] * x.ndim
    for axis, *bounds in zip(*(part.tolist() for part in (axes, starts, ends, steps)), strict=True):
        index[axis] = slice(*bounds)
    return x[tuple(index)]


def _pad(x: Array, pads: Array, fill: Any = 0, mode: Any = "constant") -> Any:
    settings = {"constant_values": fill} if mode == "constant" else {}
    return np.pad(x, pads.reshape(2, -1).T, mode, **settings)


def _sum(x: Array, axes: tuple[int, ...], keepdims: bool) -> Any:
    return x.sum(axes, np.float64 if x.dtype.kind == "f" else None, keepdims=keepdims)


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, axes, keepdims: function(x, tuple(axes), keepdims=bool(keepdims))


_RULES: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "And": np.logical_and,
    "Cast": lambda x: x,
    "Ceil": np.ceil,
    "Clip": np.clip,
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Div": _divide,
    "Equal": np.equal,
    "Expand": lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape))),
    "Floor": np.floor,
    "Gather": lambda x, index, axis: np.take(x, index, axis),
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Max": np.maximum,
    "Min": np.minimum,
    "Mod": lambda x, y, fmod=0: np.fmod(x, y) if fmod else np.mod(x, _nonzero(y)),
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Pad": _pad,
    "Pow": np.power,
    "Range": np.arange,
    "ReduceProd": _reduction(np.prod),
    "ReduceSum": _reduction(_sum),
    "Relu": lambda x: np.maximum(x, 0),
    "Reshape": lambda x, shape, allowzero: x.reshape(shape),
    "Round": np.rint,
    "Sign": np.sign,
    "Sin": np.sin,
    "Slice": _slice,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Transpose": lambda x, perm: x.transpose(perm),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes)),
    "Where": np.where,
}


def fold(
    op: str,
    operands: Sequence[Array],
    attributes: Mapping[str, Any],
    dtype: np.dtype[Any],
    elements: int,
) -> Array | None:
    """Returns the result, which has `elements` elements, or None to leave it to a later pass."""
    if op not in _RULES or elements > sum(operand.size for operand in operands) + _GROWTH:
        return None
    with np.errstate(all="ignore"):
        return np.asarray(_RULES[op](*operands, **attributes)).astype(dtype, copy=False)
