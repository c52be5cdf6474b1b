"""Builds the nodes of arithmetic, also where ONNX differs from C or lacks a function."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from lite.ir import arrays as a
from lite.ir.builder import broadcast_shape
from lite.ir.faults import Mismatch
from lite.ir.value import FLOAT, INT64, Operand, Size, Value, differ, shown

LONG_SUM = 1024  # terms; a running float32 sum of more can be off by 1e-4


def maximum(x: Value, y: Operand) -> Value:
    return x.b.elementwise("Max", x, y)


def minimum(x: Value, y: Operand) -> Value:
    return x.b.elementwise("Min", x, y)


def clip(x: Value, low: Operand, high: Operand) -> Value:
    if isinstance(low, Value) or isinstance(high, Value) or x.dtype == INT64:
        return minimum(maximum(x, low), high)
    return x.b.op("Clip", x, low, high, shape=x.shape)


def relu(x: Value) -> Value:
    return x.apply("Relu") if x.is_float else maximum(x, 0)


def power(x: Operand, y: Operand) -> Value:
    b = x.b if isinstance(x, Value) else y.b  # type: ignore[union-attr]
    return b.elementwise("Pow", x, y)


def sqrt(x: Value) -> Value:
    return x.apply("Sqrt")


def exp(x: Value) -> Value:
    return x.apply("Exp")


def log(x: Value) -> Value:
    return x.apply("Log")


def floor(x: Value) -> Value:
    return x.apply("Floor")


def sigmoid(x: Value) -> Value:
    return x.apply("Sigmoid")


def tanh(x: Value) -> Value:
    return x.apply("Tanh")


def is_nan(x: Value) -> Value:
    return x.b.op("IsNaN", x, shape=x.shape, dtype=np.dtype(bool))


def round_away(x: Value) -> Value:
    """Rounds halves away from zero, as C does. ONNX's Round takes them to the even side."""
    return floor(abs(x) + float(np.nextafter(x.dtype.type(0.5), x.dtype.type(0)))) * x.apply("Sign")


def log1p(x: Value) -> Value:
    """Computes `log(1 + x)`, times a quotient that cancels the rounding of `1 + x`."""
    u = x + 1
    return a.where(u.eq(1) | x.eq(math.inf), x, log(u) * (x / (u - 1)))


def expm1(x: Value) -> Value:
    series = x * polynomial(x, [1 / math.factorial(n) for n in range(1, 9)])
    return a.where(abs(x) < 0.5, series, exp(x) - 1)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Evaluates a polynomial in `x`, whose constant term comes first."""
    result = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        result = (result + coefficient) * x
    return result + coefficients[0]


def reduce(op: str, x: Value, axes: Iterable[int], keep: bool = True) -> Value:
    """Reduces `x` along the axes. `op` is Sum, Mean, Max, Min, Prod or SumSquare."""
    axes = sorted(a.axis_of(axis, x.rank) for axis in axes)
    if not axes:
        return x * x if op == "SumSquare" else x
    kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    shape = [size for axis, size in enumerate(kept) if keep or axis not in axes]
    return x.b.op(f"Reduce{op}", x, axes, keepdims=int(keep), shape=shape)


def total(x: Value, *axes: int, keep: bool = False) -> Value:
    return reduce("Sum", x, axes, keep)


def mean(x: Value, *axes: int) -> Value:
    return reduce("Mean", x, axes)


def added(terms: Iterable[Value]) -> Value:
    first, *others = terms
    return sum(others, first)


def any_of(condition: Value) -> Value:
    """Returns a scalar that is true if any element is."""
    return total(a.flatten(condition).cast(FLOAT), 0) > 0


def swapped(x: Value) -> Value:
    """Exchanges the last two axes."""
    return a.move_axis(x, -1, -2)


def matmul(x: Value, y: Value) -> Value:
    if differ(x.shape[-1], y.shape[-2]):
        raise Mismatch(f"the matrices {shown(x.shape)} and {shown(y.shape)} do not multiply")
    batch = broadcast_shape([x.shape[:-2], y.shape[:-2]])
    return x.b.op("MatMul", x, y, shape=(*batch, x.shape[-2], y.shape[-1]))


def vector_matmul(x: Value, y: Value) -> Value:
    """Multiplies as numpy does, where a vector counts as one row or one column."""
    left, right = a.unsqueeze(x, 0) if x.rank == 1 else x, a.unsqueeze(y, 1) if y.rank == 1 else y
    return a.squeeze(matmul(left, right), *[-2] * (x.rank == 1), *[-1] * (y.rank == 1))


def linear(x: Value, weight: Value, bias: Value | None = None) -> Value:
    """Computes `x @ weight.T + bias`, over any leading axes."""
    rows = a.reshape(x, (a.product(x.shape[:-1]), x.shape[-1]))
    return a.reshape(gemm(rows, weight, bias, False, True), (*x.shape[:-1], weight.shape[0]))


def gemm(x: Value, y: Value, bias: Value | None, flip_x: bool, flip_y: bool) -> Value:
    rows, inner = a.dims(x, 2)[:: -1 if flip_x else 1]
    other, columns = a.dims(y, 2)[:: -1 if flip_y else 1]
    if differ(inner, other):
        raise Mismatch(f"it multiplies rows of {inner} values with columns of {other}")
    if x.dtype != y.dtype:
        raise Mismatch(f"it multiplies {x.dtype} with {y.dtype}")
    return x.b.op("Gemm", x, y, bias, transA=int(flip_x), transB=int(flip_y), shape=(rows, columns))


def einsum(equation: str, *operands: Value) -> Value:
    terms, result = equation.split("->")
    sizes: dict[str, Size] = {}
    for term, operand in zip(terms.split(","), operands, strict=True):
        for letter, size in zip(term, a.dims(operand, len(term)), strict=True):
            if differ(sizes.setdefault(letter, size), size):
                raise Mismatch(f"{' and '.join(shown(x.shape) for x in operands)} do not fit")
    shape = [sizes[letter] for letter in result]
    return operands[0].b.op("Einsum", *operands, equation=equation, shape=shape)
