"""Computes 8-bit values as whole numbers in float32.

GPU providers have no integer convolutions, and few kernels on bytes: each such node would run on
the CPU, between two copies. Whole numbers are exact in float32 up to 2**24. Larger sums lose
bits, so they are computed this way only where the program goes on to round them as well.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lite.compiler.gpu.retyping import MOVES, Retyper
from lite.ir.protos import Node
from lite.ir.rewriter import Draft
from lite.ir.runner import Context
from lite.ir.value import FLOAT, INT8, INT32, UINT8, Value

_BYTES = (INT8, UINT8)
_EXACT = 2**24
_HALF = float(np.nextafter(np.float32(0.5), np.float32(0)))  # a sum with 0.5 could round up too far


class _FloatCopy(NamedTuple):
    value: Value
    offset: float  # the stored number is the cast's plus this
    low: float  # bounds on the stored number
    high: float


def emulate_int8(draft: Draft, _: Context) -> Draft:
    floats = _ending_as_floats(draft.nodes, draft.results)
    return draft.with_nodes(_Floats(floats).rewritten(draft.nodes))


def _ending_as_floats(nodes: Sequence[Node], results: Sequence[Value]) -> set[str]:
    """The int32 values that are only moved and added to, and then become float32."""
    exact, found = {value.name for value in results}, set()
    for node in reversed(nodes):
        result = node.outputs[0]
        if result.dtype == INT32 and result.name not in exact:
            found.add(result.name)
        ends = node.op == "Shape" or (node.op == "Cast" and result.dtype == FLOAT)
        passes = node.op in ("Add", "Reshape", "Transpose") and result.name in found
        if not (ends or passes):
            exact.update(value.name for value in node.inputs if value is not None)
    return found


def _number(x: Value | None) -> float | None:
    return 0 if x is None else x.scalar


class _Floats(Retyper):
    letter = "f"

    def __init__(self, inexact: set[str]) -> None:
        super().__init__()
        self._inexact = inexact
        self._casts: dict[str, _FloatCopy] = {}
        self._clips: dict[str, list[float]] = {}  # the bounds of float values
        self._unrounded: dict[str, Value] = {}

    def rewrite(self, node: Node) -> bool:
        x, result = node.inputs[0] if node.inputs else None, node.outputs[0]
        if x is None:
            return False
        known = x.name in self._casts
        if node.op == "Clip" and x.dtype == FLOAT:
            self._note_clip(node)
        elif node.op == "Clip" and x.dtype == INT32:  # CUDA lacks it
            for op, bound in zip(("Max", "Min"), node.inputs[1:], strict=False):
                x = x if bound is None else self.add(op, x, bound)
            self.make(result, "Identity", x)
            return True
        elif node.op == "ReduceSum" and x.rank == 1 and not isinstance(x.shape[0], int):
            padded = self.fresh(x.dtype, x.shape)  # of a size that is just as unknown
            self.make(padded, "Concat", x, self.const([0], x.dtype), axis=0)  # it fails on none
            self.nodes.append(node._replace(inputs=(padded, *node.inputs[1:])))
            return True
        elif node.op == "Shape" and known:
            self.make(result, "Shape", self._casts[x.name].value, **node.attributes)
            return True
        elif node.op == "Cast":
            return self._cast(x, result) or self._wrap(x, result)
        elif node.op == "Add" and result.dtype == INT32:
            return self._add(node)
        elif node.op in (*MOVES, "Clip", "Pad", "Resize") and known:
            return self._move(node)
        elif node.op in ("ConvInteger", "MatMulInteger") and result.name in self._inexact:
            return self._sums(node)
        elif node.op in ("QuantizeLinear", "DequantizeLinear"):
            return self._scaled(node)
        return False

    def _cast_of(self, x: Value | None, offset: float) -> Value:
        """The stored numbers less `offset`."""
        assert x is not None
        if x.const is not None:
            return self.const(x.const.astype(FLOAT) - np.float32(offset), FLOAT)
        if x.name not in self._casts:
            limits = np.iinfo(x.dtype)
            self._casts[x.name] = _FloatCopy(self.converted(x, FLOAT), 0, limits.min, limits.max)
        cast = self._casts[x.name]
        return self._plus(cast.value, cast.offset - offset)

    def _plus(self, x: Value, number: float) -> Value:
        return self.add("Add", x, number) if number else x

    def _give(self, result: Value, cast: _FloatCopy) -> bool:
        self._casts[result.name] = cast
        self.cast(self._plus(cast.value, cast.offset), result)
        return True

    def _note_clip(self, node: Node) -> None:
        bounds = node.inputs[1:]
        numbers = [b.scalar for b in bounds if b is not None and b.scalar is not None]
        if len(numbers) == 2:
            self._clips[node.outputs[0].name] = numbers

    def _nearest(self, x: Value) -> Value:
        """Halves go up. WebGPU has no Round."""
        return self.add("Floor", self.add("Add", x, _HALF))

    def _rounded(self, steps: Value, zero: float) -> bool:
        """Halves go away from zero, as in MegEngine."""
        result = self.node.outputs[0]
        low, high = np.iinfo(result.dtype).min, np.iinfo(result.dtype).max
        self._unrounded[result.name] = steps
        away = self.add("Add", steps, self.add("Clip", steps, -_HALF, _HALF))
        whole = self.converted(self.add("Clip", away, low - zero, high - zero), INT32)
        return self._give(result, _FloatCopy(self.converted(whole, FLOAT), zero, low, high))

    def _clip(self, x: Value, low: float, high: float) -> bool:
        source, offset = self._casts[x.name][:2]
        if x.name in self._unrounded and low >= offset:  # a ReLU: no negative half matters
            source = self._nearest(self._unrounded[x.name])
        clipped = self.add("Clip", source, low - offset, high - offset)
        return self._give(self.node.outputs[0], _FloatCopy(clipped, offset, low, high))

    def _cast(self, x: Value, result: Value) -> bool:
        cast = self._casts.get(x.name)
        if x.name in self._clips and result.dtype == INT32:
            low, high = self._clips[x.name]
            if not -_EXACT <= low <= high <= _EXACT:
                return False
            self.nodes.append(self.node)  # it truncates
            whole = self.converted(result, FLOAT)
            self._casts[result.name] = _FloatCopy(whole, 0, math.floor(low), math.ceil(high))
            return True
        if cast is None:
            return False
        if result.dtype == FLOAT:
            self.make(result, "Identity", self._cast_of(x, 0))
            return True
        if result.dtype not in (*_BYTES, INT32):
            return False
        limits = np.iinfo(result.dtype)
        return limits.min <= cast.low <= cast.high <= limits.max and self._give(result, cast)

    def _wrap(self, x: Value, result: Value) -> bool:
        """A narrowing cast wraps in C, and would saturate on a GPU."""
        if {x.dtype.kind, result.dtype.kind} - {"i", "u"} or result.dtype.itemsize > 2:
            return False
        if np.can_cast(x.dtype, result.dtype):
            return False
        low, count = np.iinfo(result.dtype).min, 256**result.dtype.itemsize
        wide = x if x.dtype.itemsize > 2 else self.converted(x, INT32)
        self.cast(self._plus(self.add("Mod", self._plus(wide, -low), count), low), result)
        return True

    def _add(self, node: Node) -> bool:
        x, y = node.inputs
        assert x is not None and y is not None
        if (cast := self._casts.get(x.name)) is None:
            return False
        if y.scalar is not None and y.rank == 0:
            moved = _FloatCopy(cast.value, *(number + y.scalar for number in cast[1:]))
            if moved.low >= -_EXACT and moved.high <= _EXACT:
                return self._give(node.outputs[0], moved)
        if node.outputs[0].name not in self._inexact or cast.high != math.inf:
            return False
        total = self.add("Add", cast.value, self.converted(y, FLOAT))
        return self._give(node.outputs[0], cast._replace(value=total))

    def _move(self, node: Node) -> bool:
        x, *others = node.inputs
        assert x is not None
        cast = self._casts[x.name]
        if any(result.dtype != x.dtype for result in node.outputs):  # MaxPool with its indices
            return False
        if x.dtype == INT32 and cast.high != math.inf:  # such kernels exist, and it may be an index
            return False
        if node.op == "Clip":
            low, high = (*[None if v is None else v.scalar for v in others], None, None)[:2]
            if low is None or high is None:
                return False
            return self._clip(x, low, high)
        if node.op == "Resize" and node.attributes.get("mode", "nearest") != "nearest":
            return False
        if node.op in ("Concat", "Pad"):
            limits = np.iinfo(x.dtype)
            cast = cast._replace(low=limits.min, high=limits.max)
        if node.op == "Concat":
            others = [self._cast_of(other, cast.offset) for other in others]
        elif node.op == "Pad":
            fill = (*others, None)[1]
            others[1:2] = [
                self._cast_of(self.const(0, x.dtype) if fill is None else fill, cast.offset)
            ]
        for result, moved in zip(
            node.outputs, self.repeat([cast.value, *others], FLOAT), strict=True
        ):
            self._give(result, cast._replace(value=moved))
        return True

    def _filter(self, weight: Value | None, zero: Value | None) -> Value | None:
        """A filter less its zero, which is one number or the same one for each channel."""
        zeros = np.zeros(1) if zero is None else zero.const
        return (
            None if zeros is None or np.ptp(zeros) else self._cast_of(weight, float(zeros.flat[0]))
        )

    def _sums(self, node: Node) -> bool:
        x, weight, x_zero, weight_zero = (*node.inputs, None, None)[:4]
        zero, taps = _number(x_zero), self._filter(weight, weight_zero)
        if zero is None or taps is None:
            return False
        sums = self.add(
            node.op.removesuffix("Integer"), self._cast_of(x, zero), taps, **node.attributes
        )
        # Winograd's and Fourier's methods leave fractions.
        return self._give(node.outputs[0], _FloatCopy(self._nearest(sums), 0, -math.inf, math.inf))

    def _scaled(self, node: Node) -> bool:
        x, scale, stored_zero = (*node.inputs, None)[:3]
        assert x is not None and scale is not None
        zero, result = _number(stored_zero), node.outputs[0]
        if zero is None or scale.scalar is None or FLOAT not in (x.dtype, result.dtype):
            return False
        if node.op == "QuantizeLinear":
            return self._rounded(self.add("Div", x, scale.scalar), zero)
        self.make(result, "Mul", self._cast_of(x, zero), self.const(scale.scalar, FLOAT))
        return True
