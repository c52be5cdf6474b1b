"""Follows the arithmetic on shapes element by element, so that known sizes stay known.

An exporter writes `x.reshape(x.shape[0], 12, -1)` as Shape, Gather, Unsqueeze, Concat and Reshape.
If the batch is open, none of those has a constant result. So each small integer tensor that comes
from a Shape gets a table of its elements, each a number or a size that a run computes. The Concat's
table is `[batch, 12, -1]`, and the Reshape learns from it that its result has 12 on axis 1.

A node that only moves elements needs no rule here. It is run on a constant that numbers the
elements, and its result says where each of them goes.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lite.ir import arrays as a
from lite.ir.builder import Builder, known
from lite.ir.dtypes import Array
from lite.ir.faults import NeedsSize
from lite.ir.rewriter import constants
from lite.ir.value import INT32, INT64, Size, Sizes, Value

MOVES = frozenset("Concat Flatten Gather Reshape Slice Split Squeeze Transpose Unsqueeze".split())
_ARITHMETIC = {"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul}
_MOST = 16  # elements in a table

Lower = Callable[[Sequence[Value]], Sequence[Value]]


class SizeTables:
    def __init__(self, b: Builder) -> None:
        self._b, self._tables = b, dict[str, Array]()
        self._counts: set[Size] = set()  # These unknown sizes are never negative.
        self._positive: set[Size] = set()

    def of_shape(self, sizes: Sizes, is_scalar: bool = False) -> Value:
        """Returns a tensor that holds some sizes of a value."""
        self._counts.update(sizes)
        self._positive.update(set(sizes) - self._b.may_be_zero)
        return self._tensor(_table(sizes, () if is_scalar else (len(sizes),)), INT64)

    def is_count(self, size: Size) -> bool:
        """Tells whether a size is known never to be negative."""
        return size >= 0 if isinstance(size, int) else size in self._counts

    def elements(self, x: Value) -> Sizes:
        """Returns the elements of a short vector of integers, whose length must be known."""
        if x.const is not None:
            return tuple(map(int, x.const.ravel()))
        if x.name in self._tables:
            return tuple(self._tables[x.name].ravel())
        if not _is_short(x):
            raise NeedsSize
        return (x.cast(INT64),) if x.rank == 0 else a.as_sizes(x)

    def new_shape(self, x: Value) -> Sizes:
        """Returns the elements of a shape to make, and notes those that may turn out to be 0."""
        sizes = self.elements(x)
        self._b.may_be_zero.update(
            n for n in sizes if isinstance(n, Value) and n not in self._positive
        )
        return sizes

    def followed(
        self, op: str, to: np.dtype[Any] | None, operands: Sequence[Value], lower: Lower
    ) -> list[Value] | None:
        """Computes a node on tables, or returns None if it is no arithmetic on sizes.

        `to` is the type that a Cast asks for, and `lower` imports the node on other operands.
        """
        is_joined = op == "Concat" and all(x.dtype == INT64 and x.rank == 1 for x in operands)
        if not (is_joined or any(x.name in self._tables for x in operands)):
            return None
        first = int(op == "Where")
        data = operands[:1] if op in MOVES and op != "Concat" else operands[first:]
        if not all(map(self._has_table, data)) or all(x.const is not None for x in data):
            return None
        tables, dtype = [_table(self.elements(x), x.shape) for x in data], data[0].dtype
        if op in MOVES:
            return self._moved(tables, dtype, lambda xs: lower([*xs, *operands[len(data) :]]))
        if (
            op == "Cast"
            and to is not None
            and (to == INT64 or (to == INT32 and self._fit(tables[0])))
        ):
            return [self._tensor(tables[0], to)]
        if op == "Where" and operands[0].const is not None:
            return [self._tensor(np.where(operands[0].const, *tables), dtype)]
        if op == "Equal":
            verdicts = _applied(self._equal, *tables)
            return None if None in verdicts.ravel().tolist() else [self._b.const(verdicts, bool)]
        if op in (*_ARITHMETIC, "Div"):
            return [self._tensor(_applied(lambda p, q: self._computed(op, p, q), *tables), dtype)]
        return None

    def _has_table(self, x: Value) -> bool:
        is_followed = x.const is not None or x.name in self._tables
        return _is_short(x) and (x.dtype == INT64 or (x.dtype == INT32 and is_followed))

    def _fit(self, table: Array) -> bool:
        """Tells whether the elements are the same in int32, as the sizes of a tensor are."""
        return all(abs(n) < 2**31 if isinstance(n, int) else n in self._counts for n in table.flat)

    def _moved(self, tables: list[Array], dtype: np.dtype[Any], lower: Lower) -> list[Value] | None:
        pool, numbered = list[Size](), list[Value]()
        for table in tables:
            numbered.append(self._b.const(len(pool) + np.arange(table.size).reshape(table.shape)))
            pool += table.ravel().tolist()
        places = constants(lower(numbered))
        if places is None or max(p.size for p in places) > _MOST:
            return None
        return [self._tensor(_table([pool[n] for n in p.flat], p.shape), dtype) for p in places]

    def _equal(self, first: Size, second: Size) -> bool | None:
        if first == second or (isinstance(first, int) and isinstance(second, int)):
            return first == second
        pairs = ((first, second), (second, first))
        differ = any(isinstance(p, int) and p < 0 and self.is_count(q) for p, q in pairs)
        return False if differ else None

    def _computed(self, op: str, first: Size, second: Size) -> Size:
        made: Size
        if op != "Div":
            made = _ARITHMETIC[op](first, second)
        else:
            made = known(self._b.size(first) / second)
        if op != "Sub" and self.is_count(first) and self.is_count(second):
            self._counts.add(made)
            signs = [n > 0 if isinstance(n, int) else n in self._positive for n in (first, second)]
            if any(signs) if op == "Add" else op == "Mul" and all(signs):
                self._positive.add(made)
        return made

    def _tensor(self, table: Array, dtype: np.dtype[Any]) -> Value:
        sizes = table.ravel().tolist()
        wide = (
            a.reshape(self._b.vector(sizes), table.shape) if table.ndim else self._b.size(sizes[0])
        )
        if (made := wide.cast(dtype)).const is None:
            self._tables[made.name] = table
        return made


def _is_short(x: Value) -> bool:
    sizes = [size for size in x.shape if isinstance(size, int)]
    return x.is_ranked and len(sizes) == x.rank and math.prod(sizes) <= _MOST


def _table(sizes: Sequence[Size], shape: Sequence[Size]) -> Array:
    table = np.empty(len(sizes), object)
    for at, size in enumerate(sizes):
        table[at] = size
    return table.reshape(list(map(int, shape)))


def _applied(function: Callable[[Size, Size], Any], first: Array, second: Array) -> Array:
    pairs = np.broadcast(first, second)
    return _table([function(*pair) for pair in pairs], pairs.shape)
