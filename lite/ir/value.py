"""Defines a tensor of the program being built, with arithmetic that adds nodes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from lite.ir.dtypes import Array, DType
from lite.ir.faults import NeedsSize

if TYPE_CHECKING:
    from lite.ir.builder import Builder
    from lite.ir.views import View

BOOL, FLOAT, DOUBLE = np.dtype("bool"), np.dtype("float32"), np.dtype("float64")
INT32, INT64 = np.dtype("int32"), np.dtype("int64")
INT8, UINT8 = np.dtype("int8"), np.dtype("uint8")
NO_TENSOR = np.dtype("V0")  # It stands for the type of a sequence, a map or an optional value.


class Value:
    __slots__ = "b const dtype is_ranked items logical_dtype name shape view wide".split()
    __array_ufunc__ = None  # numpy scalars leave their arithmetic with a Value to it

    def __init__(self, b: Builder, name: str, dtype: np.dtype[Any]) -> None:
        self.b = b
        self.name = name
        self.dtype = dtype  # as stored
        self.shape: Sizes = ()
        # Only opaque nodes read a value whose rank is unknown, or that is no tensor at all.
        self.is_ranked = True
        self.const: Array | None = None  # the contents, where they are known
        self.items: Sizes | None = None  # the elements of a vector of sizes
        self.logical_dtype: DType | None = None  # the model's type, where it is not the stored one
        self.wide: Value | None = None  # the same numbers as int64
        self.view: View | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def model_dtype(self) -> DType:
        return self.logical_dtype or DType(self.dtype.name)

    @property
    def quantized(self) -> bool:
        return self.logical_dtype is not None and self.logical_dtype.quantized

    @property
    def scalar(self) -> Any:
        """Returns the one number of a constant that holds one, and else None."""
        return self.const.item() if self.const is not None and self.const.size == 1 else None

    def with_logical_dtype(self, dtype: DType | None) -> Value:
        if dtype == self.logical_dtype:
            return self
        same = Value(self.b, self.name, self.dtype)
        same.shape, same.const, same.items = self.shape, self.const, self.items
        same.wide, same.view, same.is_ranked = self.wide, self.view, self.is_ranked
        same.logical_dtype = dtype
        return same

    def cast(self, dtype: Any) -> Value:
        """Converts the stored numbers, as C does."""
        if self.dtype == dtype:
            return self
        if self.wide is not None and dtype == INT64:
            return self.wide
        return self.b.op("Cast", self, shape=self.shape, dtype=np.dtype(dtype))

    def apply(self, op: str, **attributes: Any) -> Value:
        """Applies a node that keeps the shape and the type."""
        return self.b.op(op, self, shape=self.shape, **attributes)

    def eq(self, other: Operand) -> Value:
        return self.b.elementwise("Equal", self, other)

    def __index__(self) -> int:
        if self.scalar is None:
            raise NeedsSize
        return int(self.scalar)

    def __bool__(self) -> bool:
        return bool(self.__index__())

    def __add__(self, other: Operand) -> Value:
        return self if _is(other, 0) else self.b.elementwise("Add", self, other)

    def __sub__(self, other: Operand) -> Value:
        return self if _is(other, 0) else self.b.elementwise("Sub", self, other)

    def __mul__(self, other: Operand) -> Value:
        return self if _is(other, 1) else self.b.elementwise("Mul", self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> Value:
        return self.b.elementwise("Sub", other, self)

    def __truediv__(self, other: Operand) -> Value:
        """Divides, and truncates a quotient of integers as C does."""
        return self if _is(other, 1) else self.b.elementwise("Div", self, other)

    def __rtruediv__(self, other: float) -> Value:
        return self.b.elementwise("Div", other, self)

    def __mod__(self, other: Operand) -> Value:
        """Returns the remainder of integers, which has the divisor's sign."""
        return self.b.elementwise("Mod", self, other)

    def __rmod__(self, other: int) -> Value:
        return self.b.elementwise("Mod", other, self)

    def __floordiv__(self, other: Operand) -> Value:
        return self if _is(other, 1) else (self - self % other) / other

    def __rfloordiv__(self, other: int) -> Value:
        return (other - other % self) / self

    def __neg__(self) -> Value:
        return self.apply("Neg")

    def __abs__(self) -> Value:
        return self.apply("Abs")

    def __invert__(self) -> Value:
        return self.apply("Not")

    def __and__(self, other: Value) -> Value:
        return self.b.elementwise("And", self, other)

    def __or__(self, other: Value) -> Value:
        return self.b.elementwise("Or", self, other)

    def __xor__(self, other: Value) -> Value:
        return self.b.elementwise("Xor", self, other)

    def __lt__(self, other: Operand) -> Value:
        return self.b.elementwise("Less", self, other)

    def __le__(self, other: Operand) -> Value:
        return self.b.elementwise("LessOrEqual", self, other)

    def __gt__(self, other: Operand) -> Value:
        return self.b.elementwise("Greater", self, other)

    def __ge__(self, other: Operand) -> Value:
        return self.b.elementwise("GreaterOrEqual", self, other)


# A size is a number, or an int64 scalar that the program computes. Both do arithmetic, so one
# lowering serves fixed and dynamic shapes. Sizes that are equal under `==` are equal in every run.
Size = int | Value
Sizes = tuple[Size, ...]
Operand = Value | float


def _is(operand: Operand, number: int) -> bool:
    return not isinstance(operand, Value) and operand == number


def differ(first: Size, second: Size) -> bool:
    """Tells whether two sizes are known to be unequal."""
    return isinstance(first, int) and isinstance(second, int) and first != second


def shown(shape: Iterable[Size | None]) -> str:
    return "[" + ",".join(str(size) if isinstance(size, int) else "?" for size in shape) + "]"
