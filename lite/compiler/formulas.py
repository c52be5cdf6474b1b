"""Reads arithmetic in normal forms, so that one rule matches its operands in any order."""

import functools
import math
from typing import NamedTuple

import numpy as np

from lite.ir import arrays as a
from lite.ir.dtypes import Array
from lite.ir.graph import operands
from lite.ir.rewriter import Rewriter, constants
from lite.ir.value import Size, Value

_DEPTH = 6  # nodes to look through
_EXPONENTS = {"Mul": (1, 1), "Div": (1, -1), "Reciprocal": (-1,)}


class Product(NamedTuple):
    number: float
    factors: list[tuple[Value, float]]  # each with its exponent

    def without(self, value: Value, exponent: float = 1) -> "Product | None":
        """Returns the product without the factor `value ** exponent`, or None if it lacks that."""
        for place, (factor, power) in enumerate(self.factors):
            if (factor.name, power) == (value.name, exponent):
                return Product(self.number, self.factors[:place] + self.factors[place + 1 :])
        return None


class Mean(NamedTuple):
    x: Value
    axes: frozenset[int]

    def is_of(self, x: Value, axes: frozenset[int]) -> bool:
        return (self.x.name, self.axes) == (x.name, axes)


def close(first: float, second: float) -> bool:
    """Tells whether two numbers differ only as float32 constants folded in another order do."""
    return math.isclose(first, second, rel_tol=1e-6)


def number(x: Value) -> float | None:
    """Returns the number in a finite constant with one element and at most one axis, or None."""
    return x.scalar if x.rank <= 1 and x.scalar is not None and math.isfinite(x.scalar) else None


class Matcher(Rewriter):
    def product(self, y: Value, depth: int = _DEPTH) -> Product:
        """Reads `y` as a number times powers of other values.

        A factor that has other readers stays whole, and so does the operand of a root.
        """
        if known := number(y):
            return Product(known, [])
        node = self.source(y, *_EXPONENTS, "Sqrt", "Pow")
        if node is None or depth == 0 or (depth < _DEPTH and self.uses[y.name] > 1):
            return Product(1, [(y, 1)])
        inputs = operands(node)
        if node.op in ("Sqrt", "Pow"):
            exponent = 0.5 if node.op == "Sqrt" else number(inputs[1])
            if exponent == 2:
                return Product(1, [(inputs[0], 1)] * 2)
            return Product(1, [(inputs[0], exponent) if exponent in (0.5, -0.5) else (y, 1)])
        total, factors = 1.0, []
        for x, sign in zip(inputs, _EXPONENTS[node.op], strict=True):
            part = self.product(x, depth - 1)
            total = total * part.number if sign > 0 else total / part.number
            factors += [(factor, exponent * sign) for factor, exponent in part.factors]
        return Product(total, factors) if 1e-30 < abs(total) < 1e30 else Product(1, [(y, 1)])

    def squared(self, y: Value) -> Value | None:
        match self.product(y):
            case Product(1, [(x, 1), (other, 1)]) if x.name == other.name:
                return x
        return None

    def shifted(self, y: Value) -> tuple[Value, float] | None:
        """Reads `y` as a value plus a number, and returns both, or None."""
        if node := self.source(y, "Add"):
            for x, term in (operands(node), operands(node)[::-1]):
                if (known := number(term)) is not None:
                    return x, known
        return None

    def line(self, y: Value) -> tuple[Value, float, float]:
        """Reads `y` as `x * slope + offset`, through values that have no other reader."""
        slope, offset = 1.0, 0.0
        for _ in range(_DEPTH):
            if self.uses[y.name] > 1:
                break
            if shift := self.shifted(y):
                y, offset = shift[0], offset + slope * shift[1]
                continue
            match self.product(y):
                case Product(factor, [(x, 1)]) if x.name != y.name:
                    y, slope = x, slope * factor
                case _:
                    break
        return y, slope, offset

    def polynomial(self, y: Value, x: Value, depth: int = _DEPTH) -> Array | None:
        """Returns the coefficients of `y` as a polynomial in `x`, lowest first, or None."""
        if y.name == x.name:
            return np.array([0.0, 1.0])
        if (known := number(y)) is not None:
            return np.array([known])
        node = self.source(y, "Add", "Sub", "Mul", "Div", "Pow", "Neg") if depth else None
        parts = [self.polynomial(v, x, depth - 1) for v in operands(node)] if node else [None]
        found = [part for part in parts if part is not None and len(part) < 5]
        if node is None or len(found) < len(parts):
            return None
        with np.errstate(all="ignore"):
            match node.op, found:
                case "Neg", [first]:
                    return -first
                case "Add" | "Sub", [first, second]:
                    total = np.zeros(max(len(first), len(second)))
                    total[: len(first)] = first
                    total[: len(second)] += second if node.op == "Add" else -second
                    return total
                case "Mul", [first, second]:
                    return np.convolve(first, second)
                case "Div", [first, second] if len(second) == 1:
                    return np.asarray(first / second)
                case "Pow", [first, second] if second.tolist() in ([2], [3]):
                    return functools.reduce(np.convolve, [first] * int(second[0]))
        return None

    def reduced(self, y: Value, op: str) -> Mean | None:
        """Reads `y` as the reduction `op` that keeps its axes, or returns None."""
        node = self.source(y, op)
        known = constants(operands(node)[1:]) if node and node.attributes["keepdims"] else None
        return Mean(operands(node)[0], frozenset(known[0].tolist())) if node and known else None

    def mean(self, y: Value, depth: int = 3) -> Mean | None:
        """Reads `y` as a mean, which may be taken axis by axis, or as a sum and a division."""
        found = self.reduced(y, "ReduceMean") or self._divided_sum(y)
        inner = self.mean(found.x, depth - 1) if found and depth else None
        return Mean(inner.x, inner.axes | found.axes) if found and inner else found

    def _divided_sum(self, y: Value) -> Mean | None:
        share, factors = self.product(y)
        total = self.reduced(factors[0][0], "ReduceSum") if factors and factors[0][1] == 1 else None
        if total is None:
            return None
        sizes = [total.x.shape[axis] for axis in total.axes]
        if all(isinstance(size, int) for size in sizes):
            return total if len(factors) == 1 and close(share * int(a.product(sizes)), 1) else None
        divides = share == 1 and len(factors) == 2 and factors[1][1] == -1
        return total if divides and [self._size(factors[1][0])] == sizes else None

    def _size(self, x: Value) -> Size | None:
        """Returns the size that the float `x` was cast from."""
        while node := self.source(x, "Cast"):
            x = operands(node)[0]
        return x.items[0] if x.items and len(x.items) == 1 else x
