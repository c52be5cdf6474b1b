"""Spells out the nodes that the runtime has no operator for, with nodes that it has.

That keeps the C code small. A rule here needs ranks and sizes, and folds what is constant. The
nodes whose names start with `runtime:` are operators of the runtime that ONNX lacks.
"""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from lite.aot.rules import Rules, require
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir.builder import Builder
from lite.ir.faults import Mismatch, Unsupported
from lite.ir.graph import operands
from lite.ir.protos import CONTRIB, Node
from lite.ir.rewriter import Rewriter
from lite.ir.value import FLOAT, INT32, INT64, UINT8, Value

simplifies = Rules()


class Simplification(Rewriter):
    visits_opaque = True

    def visit(self, node: Node) -> None:
        if node.as_onnx.op not in simplifies or not all(x.is_ranked for x in operands(node)):
            return
        with contextlib.suppress(Unsupported, Mismatch):  # The node stays, and is refused later.
            made = simplifies.apply(node, self.b, *node.inputs)
            if made is not None:
                results = enumerate([made] if isinstance(made, Value) else made)
                used = [y for place, y in results if place not in node.as_onnx.unused]
                require(len(used) >= len(node.outputs), "")
                pairs = zip(used, node.outputs, strict=False)
                self.replace_node(node, [new.cast(old.dtype) for new, old in pairs])


def _real(x: Value) -> Value:
    return x if x.dtype.itemsize > 2 and x.is_float else x.cast(FLOAT)


@simplifies("MatMul")
def _product_with_a_vector(b: Builder, x: Value, y: Value) -> Value | None:
    return m.vector_matmul(x, y) if min(x.rank, y.rank) == 1 else None


@simplifies("Gemm")
def _gemm(
    b: Builder,
    x: Value,
    y: Value,
    bias: Value | None = None,
    *,
    transA: int = 0,
    transB: int = 0,
    alpha: float = 1,
    beta: float = 1,
) -> Value:
    require(x.is_float or alpha == beta == 1, "")
    made = m.matmul(m.swapped(x) if transA else x, m.swapped(y) if transB else y) * alpha
    return made if bias is None or beta == 0 else made + bias * beta


@simplifies("Einsum")
def _einsum(b: Builder, x: Value, y: Value, *, equation: str) -> Value:
    """Makes one product of matrices, whose rows and columns each stand for several axes."""
    (left, right), result = equation.partition("->")[0].split(","), equation.partition("->")[2]
    require("->" in equation and all(c.isalpha() for c in left + right + result), "")
    require(all(len(set(term)) == len(term) for term in (left, right, result)), "")
    sizes = dict(zip(left + right, x.shape + y.shape, strict=True))
    shared = [c for c in left if c in right]
    for letter in shared:
        b.require(a.equal(b, x.shape[left.index(letter)], sizes[letter]), "its operands do not fit")
    batch, inner = ([c for c in shared if (c in result) == kept] for kept in (True, False))
    rows, columns = ([c for c in t if c in result and c not in shared] for t in (left, right))

    def matrices(value: Value, term: str, *groups: list[str]) -> Value:
        order = [c for group in groups for c in group]
        if alone := [term.index(c) for c in term if c not in order]:
            value = m.total(value, *alone)
        value = a.transpose(value, *map([c for c in term if c in order].index, order))
        return a.reshape(value, [a.product(sizes[c] for c in group) for group in groups])

    made = m.matmul(
        matrices(x, left, batch, rows, inner), matrices(y, right, batch, inner, columns)
    )
    order = batch + rows + columns
    return a.transpose(a.reshape(made, [sizes[c] for c in order]), *map(order.index, result))


@simplifies("Softmax")
def _softmax(b: Builder, x: Value, *, axis: int = -1) -> Value | None:
    if a.axis_of(axis, x.rank) == x.rank - 1:
        return None
    return a.move_axis(a.move_axis(x, axis, -1).apply("Softmax", axis=x.rank - 1), -1, axis)


@simplifies("TopK")
def _top(
    b: Builder, x: Value, count: Value, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> list[Value]:
    rows = a.move_axis(x, axis, -1)
    shape = (*rows.shape[:-1], a.as_size(count))
    places = b.op("runtime:TopPlaces", rows, count, largest=largest, shape=shape, dtype=INT64)
    values = b.op("GatherElements", rows, places, axis=x.rank - 1, shape=shape)
    return [a.move_axis(each, -1, axis) for each in (values, places)]


@simplifies("DepthToSpace")
def _depth_to_space(b: Builder, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    channels = "cij" if mode == "CRD" else "ijc"
    return a.rearrange(x, f"n {channels} h w -> n c hi wj", i=blocksize, j=blocksize)


@simplifies("GlobalAveragePool")
def _global_mean(b: Builder, x: Value) -> Value:
    return m.mean(x, *range(2, x.rank))


@simplifies("GlobalMaxPool")
def _global_maximum(b: Builder, x: Value) -> Value:
    return m.reduce("Max", x, range(2, x.rank))


def _standardised(x: Value, axis: int, epsilon: float) -> Value:
    require(x.dtype.itemsize <= 4, "")
    return _real(x).apply("runtime:Standardise", axis=axis, epsilon=float(epsilon))


def _by_channel(vector: Value, x: Value) -> Value:
    return a.along(_real(vector), 1, x.rank)


@simplifies("InstanceNormalization")
def _instance_norm(
    b: Builder, x: Value, gain: Value, bias: Value, *, epsilon: float = 1e-5
) -> Value:
    return _standardised(x, 2, epsilon) * _by_channel(gain, x) + _by_channel(bias, x)


@simplifies("LayerNormalization")
def _layer_norm(
    b: Builder,
    x: Value,
    gain: Value,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Value]:
    y, wide = _standardised(x, axis, epsilon) * _real(gain), _real(x)
    axes = range(a.axis_of(axis, x.rank), x.rank)
    mean = m.mean(wide, *axes)
    spread = m.sqrt(m.mean((wide - mean) * (wide - mean), *axes) + epsilon)
    return [y if bias is None else y + _real(bias), mean, 1 / spread]


@simplifies("BatchNormalization")
def _batch_norm(
    b: Builder,
    x: Value,
    *vectors: Value,
    epsilon: float = 1e-5,
    momentum: float = 0,
    training_mode: int = 0,
) -> Value:
    require(not training_mode, "")
    gain, bias, mean, variance = (_by_channel(v, x).cast(_real(x).dtype) for v in vectors)
    return (_real(x) - mean) * (gain / m.sqrt(variance + epsilon)) + bias


def _grid_part(part: Value, x: Value, axis: int) -> Value:
    """Shapes a scale or a zero point for `x`. It has one number, or one for each index."""
    require(part.rank <= 1, "")
    return a.reshape(part, ()) if part.shape in ((), (1,)) else a.along(part, axis, x.rank)


@simplifies("DequantizeLinear")
def _dequantize(
    b: Builder, x: Value, scale: Value, zero: Value | None = None, *, axis: int = 1
) -> Value:
    require(x.dtype.kind in "iu", "")
    centred = x.cast(FLOAT)
    if zero is not None and zero.scalar != 0:
        centred = centred - _grid_part(zero, x, axis).cast(FLOAT)
    return centred * _grid_part(scale, x, axis).cast(FLOAT)


@simplifies("QuantizeLinear")
def _quantize(
    b: Builder,
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    saturate: int = 1,
) -> Value:
    zero = b.const(0, UINT8) if zero is None else zero
    require(zero.dtype.kind in "iu" and x.dtype == scale.dtype == FLOAT, "")
    scale, zero = _grid_part(scale, x, axis), _grid_part(zero, x, axis)
    if zero.dtype.itemsize == 1 and not scale.rank and not zero.rank:
        return b.op("runtime:Quantize", x, scale, zero, shape=x.shape, dtype=zero.dtype)
    ends = np.iinfo(zero.dtype)
    return m.clip((x / scale).apply("Round") + zero.cast(FLOAT), ends.min, ends.max).cast(
        zero.dtype
    )


@simplifies("DynamicQuantizeLinear")
def _quantize_dynamically(b: Builder, x: Value) -> list[Value]:
    least, most = (m.reduce(end, a.flatten(x), [0], keep=False) for end in ("Min", "Max"))
    least, most = m.minimum(least, 0), m.maximum(most, 0)
    scale = a.where(most.eq(least), 1, (most - least) / 255)
    zero = m.clip(-least / scale, 0, 255).apply("Round").cast(UINT8)
    return [_quantize(b, x, scale, zero), scale, zero]


@simplifies("MatMulInteger")
def _integer_product(
    b: Builder, x: Value, y: Value, x_zero: Value | None = None, y_zero: Value | None = None
) -> Value:
    require(min(x.rank, y.rank) >= 2 and (x_zero is None or x_zero.shape in ((), (1,))), "")
    sides = ((x, x_zero), (y, y_zero))
    return m.matmul(*(v.cast(INT32) - (0 if z is None else z.cast(INT32)) for v, z in sides))


@simplifies(f"{CONTRIB}:MatMulIntegerToFloat")
def _scaled_product(
    b: Builder, x: Value, y: Value, x_scale: Value, y_scale: Value, *others: Any
) -> Value:
    made = _integer_product(b, x, y, *others[:2]).cast(FLOAT) * (x_scale * y_scale)
    return m.added([made, *others[2:]])


def _on_reals(b: Builder, parts: Sequence[Value]) -> list[Value]:
    """Dequantizes the operands of a QLinear node. Each comes with its scale and its zero point."""
    return [_dequantize(b, *parts[at : at + 3]) for at in range(0, len(parts) - 2, 3)]


@simplifies(f"{CONTRIB}:QLinearAdd")
def _quantized_sum(b: Builder, *parts: Value) -> Value:
    return _quantize(b, m.added(_on_reals(b, parts)), *parts[-2:])


@simplifies(f"{CONTRIB}:QLinearMul")
def _quantized_product(b: Builder, *parts: Value) -> Value:
    x, y = _on_reals(b, parts)
    return _quantize(b, x * y, *parts[-2:])


@simplifies(f"{CONTRIB}:QLinearSigmoid")
def _quantized_sigmoid(b: Builder, *parts: Value) -> Value:
    return _quantize(b, m.sigmoid(*_on_reals(b, parts)), *parts[-2:])


@simplifies(f"{CONTRIB}:QLinearGlobalAveragePool")
def _quantized_mean(b: Builder, *parts: Value, channels_last: int = 0) -> Value:
    (x,) = _on_reals(b, parts)
    return _quantize(b, m.mean(x, *range(2 - channels_last, x.rank - channels_last)), *parts[-2:])
