"""Lowers matrix products and decompositions."""

import numpy as np

from lite.frontends.megengine import params
from lite.frontends.megengine.lowering import products
from lite.frontends.megengine.lowering.registry import OperatorBuilder, lowers
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir import quantized_layers
from lite.ir.builder import Builder
from lite.ir.dtypes import Array
from lite.ir.faults import Mismatch, Unsupported
from lite.ir.value import DOUBLE, FLOAT, INT32, Value, differ, shown

# How the blocked formats store A (not transposed), B and the result.
_BLOCKED = {
    "MK4": (4, "m k q p -> mp kq"),
    "MK8": (8, "m k q p -> mp kq"),
    "MK4_DOT": (4, "m k p q -> mp kq"),
}


@lowers("MatrixMul", "BatchedMatrixMul", operands="typed")
def matrix_mul(
    b: OperatorBuilder, p: params.MatrixMul, x: Value, y: Value, bias: Value | None = None
) -> Value:
    """Multiplies matrices. No file has the input `bias`, which `passes.biases` adds."""
    accumulated = products.accumulator(x, y)
    result = b.output_dtype or accumulated
    if p.format == "DEFAULT":
        for operand in (x, y):
            a.dims(operand, 2 if b.origin.type == "MatrixMul" else 3)
        sums = _product(x, y, bias, p.transpose_a, p.transpose_b)
    elif p.format in _BLOCKED:
        block, pattern = _BLOCKED[p.format]
        left = a.rearrange(a.transpose(x, 1, 0, 2, 3) if p.transpose_a else x, pattern)
        right = a.rearrange(y, "n k q -> kq n" if p.transpose_b else "k n q -> kq n")
        plain = _product(
            left.with_logical_dtype(x.logical_dtype),
            right.with_logical_dtype(y.logical_dtype),
            None,
            False,
            False,
        )
        sums = a.rearrange(plain, "mp n -> m n p", p=block)
    else:
        raise Unsupported(f"format {p.format} is not supported")
    return products.from_sums(sums, accumulated, result)


def _product(x: Value, y: Value, bias: Value | None, flip_x: bool, flip_y: bool) -> Value:
    if x.is_float and x.rank == 2:
        return m.gemm(x, y, bias, flip_x, flip_y)
    x, y = (
        m.swapped(v).with_logical_dtype(v.logical_dtype) if f else v
        for v, f in ((x, flip_x), (y, flip_y))
    )
    if differ(x.shape[-1], y.shape[-2]) or (x.rank == 3 and differ(x.shape[0], y.shape[0])):
        raise Mismatch(f"the matrices {shown(x.shape)} and {shown(y.shape)} do not multiply")
    if products.are_bytes(x, y):
        return quantized_layers.matmul(x, y)
    return m.matmul(x, y) if x.is_float else m.matmul(x.cast(INT32), y.cast(INT32))


@lowers("Dot")
def dot(b: Builder, p: None, x: Value, y: Value) -> Value:
    for operand in (x, y):
        a.dims(operand, 1)
    if x.is_float:
        return m.total(x * y, 0)
    return m.total((x.cast(INT32) * y.cast(INT32)).cast(np.int64), 0).cast(x.dtype)


@lowers("Cross")
def cross(b: Builder, p: params.Cross, x: Value, y: Value) -> Value:
    wide = FLOAT if x.is_float else INT32
    if int(x.shape[p.axisa]) != 3 or int(y.shape[p.axisb]) != 3:
        raise Mismatch("its vectors must have 3 elements")
    u, v = (a.unstack(t.cast(wide), axis) for t, axis in ((x, p.axisa), (y, p.axisb)))
    parts = [u[i - 2] * v[i - 1] - u[i - 1] * v[i - 2] for i in range(3)]
    return a.stack(parts, p.axisc).cast(x.dtype)


@lowers("MatrixInverse", note="a numpy stage above 32 rows; a singular matrix fails the run")
def inverse(b: Builder, p: None, x: Value) -> Value:
    """Inverts all the matrices at once, by Gauss-Jordan elimination with row pivoting."""
    size = int(x.shape[-1])
    b.require(a.equal(b, x.shape[-2], size), "the matrix is not square")
    if size > 32:
        return b.host(lambda matrix: (np.linalg.inv(matrix),), [x], [(FLOAT, x.shape)])[0]
    work = a.concat([x.cast(DOUBLE), a.expand(b.const(np.eye(size)), x.shape)], -1)
    rows = a.arange(b, size, 0, 2)
    for step in range(size):
        column = a.window(work, -1, step, 1)
        pivot = rows.eq(
            b.op("ArgMax", a.where(rows >= step, abs(column), -1), axis=column.rank - 2)
        )
        best = m.total(a.where(pivot, work, 0), -2, keep=True)
        work = a.where(pivot, a.window(work, -2, step, 1), work)
        best = best / a.window(best, -1, step, 1)
        work = a.where(rows.eq(step), best, work - a.window(work, -1, step, 1) * best)
    result = a.window(work, -1, size, size).cast(FLOAT)
    singular = m.any_of(~(abs(result) < np.inf)) & ~m.any_of(~(abs(x) < np.inf))
    b.require(~singular, "a matrix is singular")
    return result


@lowers("SVD", note="numpy stage; the vectors' signs may differ from MegEngine's")
def svd(b: Builder, p: params.SVD, x: Value) -> tuple[Value, ...]:
    *batch, rows, columns = x.shape
    count = a.least(b, rows, columns)

    def decompose(matrices: Array) -> tuple[Array, ...]:
        if not np.isfinite(matrices).all():  # LAPACK would never return
            raise ValueError("a matrix is not finite")
        if not p.compute_uv:
            return (np.linalg.svd(matrices, compute_uv=False),)
        return tuple(np.linalg.svd(matrices, full_matrices=p.full_matrices))

    left, right = (rows, columns) if p.full_matrices else (count, count)
    shapes = [(*batch, rows, left), (*batch, count), (*batch, right, columns)]
    return b.host(decompose, [x], [(FLOAT, s) for s in (shapes if p.compute_uv else shapes[1:2])])
