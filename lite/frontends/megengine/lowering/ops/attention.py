"""Lowers multi-head attention and its gradient."""

import math
from typing import NamedTuple

from lite.frontends.megengine import params
from lite.frontends.megengine.lowering.ops.generators import dropped, uniform
from lite.frontends.megengine.lowering.ops.reductions import softmax_gradient
from lite.frontends.megengine.lowering.registry import lowers
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir.builder import Builder
from lite.ir.faults import Mismatch, NeedsSize, Unsupported
from lite.ir.value import FLOAT, UINT8, Value, differ, shown


class Projection(NamedTuple):
    weight: Value | None  # (inputs, outputs); None where the operator has no such projection
    bias: Value | None

    def __call__(self, x: Value) -> Value:
        if self.weight is None:
            return x if self.bias is None else x + self.bias
        rows = a.reshape(x, (a.product(x.shape[:-1]), x.shape[-1]))
        y = m.gemm(rows, self.weight, self.bias, False, False)
        return a.reshape(y, (*x.shape[:-1], y.shape[1]))


def _projections(p: params.MultiHeadAttn, flat: Value) -> list[Projection]:
    """Cuts the projections of the queries, keys, values and result from the flat weights.

    There all weights come before all biases.
    """
    if p.tensor_combination_type in ("ONLY_BIASKV", "ALL") or p.add_zero_attn or p.reslink:
        raise Unsupported("MegEngine's CPU kernel has no bias_k, bias_v, add_zero_attn or reslink")
    if p.attn_mask_type == "CUDNN_STYLE_MASK":
        raise Unsupported("only cuDNN defines its kind of mask")
    widths = (p.embedding_size, p.k_size, p.v_size, p.vproj_size or p.v_size * p.num_heads)
    sizes = (p.qproj_size, p.kproj_size, p.vproj_size, p.oproj_size)
    shapes = [*zip(widths, sizes, strict=True)]
    shapes += [(has, n) for has, n in zip((p.qbias, p.kbias, p.vbias, p.obias), sizes, strict=True)]
    parts, at = [], 0
    for rows, columns in shapes:
        part = a.window(a.flatten(flat), 0, at, rows * columns)
        parts.append(a.reshape(part, (int(rows), columns)) if rows * columns else None)
        at += rows * columns
    return [Projection(weight, bias) for weight, bias in zip(parts[:4], parts[4:], strict=True)]


def _heads(p: params.MultiHeadAttn, projection: Projection, x: Value) -> Value:
    """Projects `x` to (batch, heads, tokens, width). Without weights each head sees all of it."""
    batch, *rest = a.dims(x, 3)
    if projection.weight is None:
        return a.expand(a.unsqueeze(x, 1), (batch, p.num_heads, *rest))
    return _split(p, projection(x))


def _split(p: params.MultiHeadAttn, x: Value) -> Value:
    return a.rearrange(x, "n t hd -> n h t d", h=p.num_heads)


def _merged(x: Value) -> Value:
    return a.rearrange(x, "n h t d -> n t hd")


def _with_dropout(p: params.MultiHeadAttn, x: Value, probability: float, stream: int) -> Value:
    if not (p.training and probability):
        return x
    return dropped(x, uniform(x.b, p.seed + stream, x.shape) > probability, probability)


def _from_cudnn(
    old: params.CudnnAttention, query: Value, key: Value, value: Value, flat: Value
) -> tuple[params.MultiHeadAttn, tuple[Value, ...]]:
    """Translates the cuDNN attention of 1.12.3 to the later parameters and operands.

    cuDNN orders the weights as `_projections` does.
    """
    if not (old.enable_qproj and old.enable_kproj and old.enable_vproj and old.enable_oproj):
        raise Unsupported("only cuDNN defines the attention of 1.12.3 that lacks a projection")
    if old.reslink or old.input_order:
        raise Unsupported("only cuDNN defines reslink and input_order")
    width = a.dims(query, 3)[2]
    if not isinstance(width, int):
        raise NeedsSize
    if width % old.num_heads or differ(a.product(flat.shape), 4 * width * (width + old.bias)):
        raise Mismatch(f"its heads or weights {shown(flat.shape)} do not suit {width} features")
    p = params.MultiHeadAttn(old.num_heads, *(width,) * 7)._replace(
        qbias=old.bias, kbias=old.bias, vbias=old.bias, obias=old.bias
    )
    p = p._replace(sm_scaler=old.sm_scaler, training=old.training, seed=old.seed)
    p = p._replace(attn_prob=old.attn_prob, out_prob=old.out_prob)
    if not old.causal:
        return p, (query, key, value, flat)
    rows, columns = (a.arange(x.b, x.shape[1], axis, 2) for axis, x in enumerate((query, key)))
    mask = a.where(columns > rows, a.full(query.b, (1, 1), -math.inf, FLOAT), 0)
    return p._replace(attn_mask_type="DEFAULT_MASK"), (query, key, value, flat, mask)


@lowers("MultiHeadAttn")
def attention(
    b: Builder, p: params.MultiHeadAttn | params.CudnnAttention, *operands: Value
) -> tuple[Value, ...]:
    if isinstance(p, params.CudnnAttention):
        p, operands = _from_cudnn(p, *operands)
    *projections, final = _projections(p, operands[3])
    query, key, value = (_heads(p, *pair) for pair in zip(projections, operands, strict=False))
    scores = a.rearrange(m.matmul(query, m.swapped(key)), "n h q k -> nh q k") * p.sm_scaler
    if p.attn_mask_type != "NO_MASK":
        scores = scores + operands[4]
    shares = _with_dropout(p, scores.apply("Softmax", axis=scores.rank - 1), p.attn_prob, 0)
    mixed = m.matmul(a.reshape(shares, (*query.shape[:3], key.shape[2])), value)
    y = _with_dropout(p, final(_merged(mixed)), p.out_prob, 1)
    # The gradient computes again what MegEngine keeps in the last two outputs.
    return y, shares, a.full(b, (0,), 0, UINT8), a.full(b, (0,), 0, FLOAT)


@lowers("MultiHeadAttnBackward", note="without dropout, from 1.12.4 on")
def attention_backward(
    b: Builder, p: params.MultiHeadAttn | params.CudnnAttention, dy: Value, *operands: Value
) -> tuple[Value, ...]:
    if isinstance(p, params.CudnnAttention):
        raise Unsupported("in 1.12.3 it reads a buffer that only cuDNN defines")
    if p.training and (p.attn_prob or p.out_prob):
        raise Unsupported("its gradient with dropout is not supported")
    projections, inputs = _projections(p, operands[3]), operands[:3]
    query, key, value = (_heads(p, *pair) for pair in zip(projections, inputs, strict=False))
    shares = a.reshape(operands[-3], (*query.shape[:3], key.shape[2]))

    def back(projection: Projection, d: Value) -> Value:
        return d if projection.weight is None else m.matmul(d, m.swapped(projection.weight))

    d_mixed = _split(p, back(projections[3], dy))
    d_scores = softmax_gradient(shares, m.matmul(d_mixed, m.swapped(value)), -1) * p.sm_scaler
    pairs = ((d_scores, key), (m.swapped(d_scores), query), (m.swapped(shares), d_mixed))
    d_heads = [m.matmul(*pair) for pair in pairs]
    d_inputs = [
        m.total(d, 1) if projection.weight is None else back(projection, _merged(d))
        for projection, d in zip(projections, d_heads, strict=False)
    ]
    sources = (*inputs, _merged(m.matmul(shares, value)))
    rows = list(zip(projections, sources, (*map(_merged, d_heads), dy), strict=True))
    parts = [m.einsum("nti,nto->io", x, d) for own, x, d in rows if own.weight is not None]
    parts += [m.total(d, 0, 1) for own, _, d in rows if own.bias is not None]
    nothing = a.full(b, (0,), 0, FLOAT)
    d_flat = a.concat([a.flatten(part) for part in parts] or [nothing], 0)
    return (*d_inputs, a.reshape(d_flat, operands[3].shape) if parts else nothing, nothing, nothing)
