"""Computes the form FLOATS, which has the integers of SUMS as whole numbers in float32.

GPU providers have no integer convolutions, and few kernels on bytes: each such node would run on
the CPU, between two copies. Whole numbers are exact in float32 up to 2**24. Larger sums lose
bits, so they are computed this way only where the program goes on to round them as well.

The pass keeps a float copy of each integer value, with a pending offset and with bounds. Casts,
added numbers and nodes that only move elements work on the copy. The integers are made only if
another node reads them. Take a layer that rounds its result to a whole number `r`, for a next layer
that has the zero point 128:

    ConvInteger(Cast(r + 128, uint8), w)  ->  round(Conv(r as floats, w as floats))

The sum only sets the copy's offset to 128, and the cast keeps the copy if its bounds fit a byte.
The convolution subtracts its zero point, which cancels the offset.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir import quantization as q
from lite.ir.graph import Graph, operands
from lite.ir.protos import Node
from lite.ir.rewriter import MOVES, Context, Rewriter
from lite.ir.value import FLOAT, INT8, INT32, UINT8, Value

_BYTES = (INT8, UINT8)
_EXACT = 2**24
# This is the last float before 0.5. A sum with 0.5 itself could round up too far.


class _FloatCopy(NamedTuple):
    value: Value
    offset: float  # The stored number is the float plus this.
    low: float  # bounds on the stored number
    high: float


def _ending_as_floats(nodes: Sequence[Node], results: Sequence[Value]) -> set[str]:
    """Finds the int32 values that are only moved and added to, and then become float32."""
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


def _nearest(x: Value) -> Value:
    """Rounds to the nearest whole number with a Floor, since WebGPU has no Round."""
    return m.floor(x + q.UNDER_HALF)


class Floats(Rewriter):
    def __init__(self, graph: Graph, context: Context) -> None:
        super().__init__(graph, context)
        self._inexact = _ending_as_floats(graph.nodes, graph.results)
        self._copies: dict[str, _FloatCopy] = {}

    def visit(self, node: Node) -> None:
        if not (inputs := operands(node)):
            return
        y, (x, *rest) = node.outputs[0], inputs
        if node.op == "Clip" and x.dtype == INT32:  # CUDA has no Clip of int32.
            self.replace(y, lambda: m.clip(x, *rest))
        elif node.op == "ReduceSum" and x.rank == 1 and not isinstance(x.shape[0], int):
            # A GPU's sum fails on an empty vector, so a zero is appended.
            padded = a.concat([x, self.b.const([0], x.dtype)], 0)
            self.replace_node(node, self.b.repeat(node, [padded, *rest]))
        elif node.op == "Cast":
            self._cast(x, y)
        elif node.op == "Add" and y.dtype == INT32 and x.name in self._copies:
            self._add(y, *inputs)
        elif (node.op in (*MOVES, "Clip", "Pad") and x.name in self._copies) or (
            node.op == "Resize" and x.dtype in _BYTES and node.attributes["mode"] == "nearest"
        ):
            self._move(node, x, rest)
        elif node.op in ("ConvInteger", "MatMulInteger") and y.name in self._inexact:
            self._sums(node, *inputs)
        elif node.op == "DequantizeLinear" and None not in (rest[0].scalar, rest[1].scalar):
            self.replace(y, lambda: self._less(x, rest[1].scalar) * rest[0].scalar)

    def _copy(self, x: Value) -> _FloatCopy:
        limits = np.iinfo(x.dtype)
        return self._copies.get(x.name) or _FloatCopy(x.cast(FLOAT), 0, limits.min, limits.max)

    def _less(self, x: Value, offset: float) -> Value:
        """Returns the stored numbers less `offset`, as floats."""
        if x.const is not None:
            return self.b.const(x.const.astype(FLOAT) - np.float32(offset))
        copy = self._copies[x.name] = self._copy(x)
        return copy.value + (copy.offset - offset)

    def _give(self, y: Value, copy: _FloatCopy) -> None:
        self._copies[y.name] = copy
        self.replace(y, lambda: (copy.value + copy.offset).cast(y.dtype), lambda: copy.value)

    def _cast(self, x: Value, y: Value) -> None:
        copy, clip = self._copies.get(x.name), self.source(x, "Clip")
        if clip and x.dtype == FLOAT and y.dtype == INT32:
            low, high = (bound.scalar for bound in operands(clip)[1:])
            if None not in (low, high) and -_EXACT <= low <= high <= _EXACT:  # The cast truncates.
                self._copies[y.name] = _FloatCopy(
                    y.cast(FLOAT), 0, math.floor(low), math.ceil(high)
                )
        elif copy and y.dtype == FLOAT:
            self.replace(y, lambda: self._less(x, 0))
        elif copy and y.dtype in (*_BYTES, INT32) and _holds(y, copy):
            self._give(y, copy)
        elif _is_narrowing(x.dtype, y.dtype):
            self.replace(y, lambda: _wrapped(x, y.dtype))

    def _add(self, y: Value, x: Value, term: Value) -> None:
        copy = self._copies[x.name]
        if term.scalar is not None and term.rank == 0:
            moved = _FloatCopy(copy.value, *(number + term.scalar for number in copy[1:]))
            if moved.low >= -_EXACT and moved.high <= _EXACT:
                return self._give(y, moved)
        if y.name in self._inexact and copy.high == math.inf:
            self._give(y, copy._replace(value=copy.value + term.cast(FLOAT)))

    def _move(self, node: Node, x: Value, rest: list[Value]) -> None:
        copy, others = self._copy(x), list(node.inputs[1:])
        # A bounded int32 value may be an index, and GPUs have kernels that move int32.
        if x.dtype == INT32 and copy.high != math.inf:
            return
        if node.op == "Clip":
            low, high = (bound.scalar for bound in rest)
            if None not in (low, high):
                clipped = m.clip(copy.value, low - copy.offset, high - copy.offset)
                self._give(node.outputs[0], _FloatCopy(clipped, copy.offset, low, high))
            return
        if node.op in ("Concat", "Pad") and x.dtype != INT32:
            copy = copy._replace(low=np.iinfo(x.dtype).min, high=np.iinfo(x.dtype).max)
        if node.op == "Concat":
            others = [self._less(part, copy.offset) for part in rest]
        elif node.op == "Pad":
            others[1:] = [self._less((*rest, self.b.const(0, x.dtype))[1], copy.offset)]
        moved = self.b.repeat(node, [copy.value, *others], FLOAT)
        for y, value in zip(node.outputs, moved, strict=True):
            self._give(y, copy._replace(value=value))

    def _sums(self, node: Node, x: Value, weight: Value, *zeros: Value) -> None:
        if None not in (zero.scalar for zero in zeros):
            (y,), op = node.outputs, node.op.removesuffix("Integer")
            inputs = (
                self._less(v, zero.scalar) for v, zero in zip((x, weight), zeros, strict=True)
            )
            sums = self.b.op(op, *inputs, shape=y.shape, **node.attributes)
            # Winograd's and Fourier's methods leave fractions.
            self._give(y, _FloatCopy(_nearest(sums), 0, -math.inf, math.inf))


def _holds(y: Value, copy: _FloatCopy) -> bool:
    """Tells whether the type of `y` can hold all the numbers of a copy."""
    return bool(np.iinfo(y.dtype).min <= copy.low <= copy.high <= np.iinfo(y.dtype).max)


def _is_narrowing(old: np.dtype[Any], new: np.dtype[Any]) -> bool:
    return {old.kind, new.kind} <= {"i", "u"} and new.itemsize <= 2 and not np.can_cast(old, new)


def _wrapped(x: Value, dtype: np.dtype[np.integer]) -> Value:
    """Casts to a narrower integer type and wraps as C does. A GPU's own cast would saturate."""
    low, wide = int(np.iinfo(dtype).min), x if x.dtype.itemsize > 2 else x.cast(INT32)
    return ((wide + -low) % int(256**dtype.itemsize) + low).cast(dtype)
