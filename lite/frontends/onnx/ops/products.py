"""Imports the matrix products and the reductions."""

import re

from lite.frontends.onnx.registry import Ints, Site, imports, numbers, require, require_floats
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir.faults import Mismatch
from lite.ir.protos import CONTRIB
from lite.ir.value import INT64, Value, differ, shown


@imports("MatMul")
def matmul(at: Site, x: Value, y: Value) -> Value:
    require(x.dtype == y.dtype and x.rank and y.rank and 0 not in x.shape + y.shape)
    return m.vector_matmul(x, y)


@imports("FusedMatMul", CONTRIB)
def fused_matmul(
    at: Site,
    x: Value,
    y: Value,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Value:
    require_floats(x, y)
    require(min(x.rank, y.rank) > 1 and not (transBatchA or transBatchB))
    return matmul(at, m.swapped(x) if transA else x, m.swapped(y) if transB else y) * alpha


@imports("Gemm")
def gemm(
    at: Site,
    x: Value,
    y: Value,
    bias: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    require_floats(x, y, bias)
    require(0 not in x.shape + y.shape and alpha != 0)
    product = m.gemm(x, y, None, bool(transA), bool(transB))
    if bias is None or beta == 0:
        return product * alpha
    pairs = list(zip(bias.shape[::-1], product.shape[::-1], strict=False))
    if bias.rank > 2 or any(have != 1 and differ(have, want) for have, want in pairs):
        raise Mismatch(f"its bias {shown(bias.shape)} does not fit {shown(product.shape)}")
    if alpha == 1:
        return m.gemm(x, y, bias * beta, bool(transA), bool(transB))
    require(all(have in (1, want) for have, want in pairs))
    return product * alpha + bias * beta


@imports("Einsum")
def einsum(at: Site, x: Value, y: Value, *, equation: str) -> Value:
    equation = equation.replace(" ", "")
    require(re.fullmatch("[a-z]+,[a-z]+->[a-z]*", equation) and 0 not in x.shape + y.shape)
    first, second, result = re.split(",|->", equation)
    require(all(len(set(term)) == len(term) for term in (first, second, result)))
    sizes = dict(zip(first, a.dims(x, len(first)), strict=True))
    # An axis of size 1 may broadcast, and then the sizes of the result are not those of `x`.
    require(all(sizes.get(c, n) == n for c, n in zip(second, a.dims(y, len(second)), strict=True)))
    require(x.dtype == y.dtype and set(result) <= {*first, *second})
    return m.einsum(equation, x, y)


@imports("ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare")
def reduce(
    at: Site, x: Value, axes: Ints = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Value:
    require(x.rank and 0 not in x.shape and (numbers(axes) or not noop_with_empty_axes))
    chosen, kind = {a.axis_of(n, x.rank) for n in numbers(axes) or range(x.rank)}, at.op[6:]
    if kind == "L1":
        require_floats(x)
        return m.reduce("Sum", abs(x), chosen, bool(keepdims))
    if kind == "L2":
        require_floats(x)
        return m.sqrt(m.reduce("SumSquare", x, chosen, bool(keepdims)))
    return m.reduce(kind, x, chosen, bool(keepdims))


@imports("ArgMax ArgMin")
def place_of_extreme(
    at: Site, x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Value:
    require(0 not in x.shape)
    axis = a.axis_of(axis, x.rank)
    shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    y = at.b.op(at.op, x, axis=axis, select_last_index=select_last_index, shape=shape, dtype=INT64)
    return y if keepdims else a.squeeze(y, axis)
