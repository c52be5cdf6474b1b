"""Lowers the operators that make a tensor from a shape: fills, ranges and random numbers."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np

from lite.frontends.megengine import params
from lite.frontends.megengine.enums import HELD_DTYPES
from lite.frontends.megengine.lowering import casts
from lite.frontends.megengine.lowering.registry import OperatorBuilder, lowers
from lite.ir import arrays as a
from lite.ir import dtypes
from lite.ir import maths as m
from lite.ir.builder import Builder
from lite.ir.dtypes import Array, DType
from lite.ir.faults import Mismatch, Unsupported
from lite.ir.value import DOUBLE, FLOAT, INT32, INT64, UINT8, Size, Sizes, Value

_RANDOM = "the distribution is MegEngine's, the numbers are not"
_NUMPY = f"numpy stage; {_RANDOM}"


def _typed(x: Value, name: str) -> Value:
    if name not in HELD_DTYPES or DType(name).quantized:
        raise Unsupported(f"it makes values of type {name}")
    return casts.as_result(x, DType(name))


@lowers("Alloc", operands="typed", note="zeros")
def alloc(b: OperatorBuilder, p: None, shape: Value) -> Value:
    return casts.convert(a.full(b, a.as_sizes(shape), 0, FLOAT), b.output_dtype or dtypes.FLOAT32)


@lowers("Linspace", operands="typed")
def linspace(b: Builder, p: params.Linspace, start: Value, stop: Value, count: Value) -> Value:
    size = a.as_size(count)
    first, last = (a.reshape(end.cast(DOUBLE), ()) for end in (start, stop))
    step = (last - first) / b.real(a.greatest(b, size - int(p.endpoint), 1), DOUBLE)
    return (first + a.arange(b, size).cast(DOUBLE) * step).cast(FLOAT)


@lowers("Eye", operands="typed")
def eye(b: Builder, p: params.Eye, shape: Value) -> Value:
    sizes = a.as_sizes(shape)
    if len(sizes) not in (1, 2):
        raise Mismatch(f"a matrix does not have {len(sizes)} axes")
    rows, columns = (sizes * 2)[:2]
    diagonal = (a.arange(b, rows, 0, 2) + p.k).eq(a.arange(b, columns, 1, 2))
    return _typed(diagonal.cast(FLOAT), p.dtype)


def _random(b: Builder, op: str, seed: int, shape: Sizes, dtype: Any, **settings: Any) -> Value:
    # The attribute is a float, and ONNX Runtime's generator starts badly from small seeds.
    mixed = int.from_bytes(hashlib.sha256(str(seed).encode()).digest()[:3], "little")
    like = a.full(b, shape, 0, dtype)
    return b.op(op, like, seed=float(mixed + 1), shape=shape, **settings)


def uniform(b: Builder, seed: int, shape: Sizes, dtype: Any = FLOAT) -> Value:
    """Draws uniform random numbers from (0, 1]."""
    return 1 - _random(b, "RandomUniformLike", seed, shape, dtype)


def _permutation(b: Builder, seed: int, count: Size) -> Value:
    keys = uniform(b, seed, (count,), DOUBLE)
    return b.ops("TopK", [(DOUBLE, (count,)), (INT64, (count,))], keys, [count])[1]


@lowers("UniformRNG", operands="typed", note=_RANDOM)
def uniform_rng(b: Builder, p: params.UniformRNG, shape: Value) -> Value:
    return _typed(uniform(b, p.seed, a.as_sizes(shape)), p.dtype)


@lowers("GaussianRNG", operands="typed", note=_RANDOM)
def gaussian_rng(b: Builder, p: params.GaussianRNG, shape: Value) -> Value:
    normal = _random(b, "RandomNormalLike", p.seed, a.as_sizes(shape), FLOAT)
    return _typed(normal * p.std + p.mean, p.dtype)


@lowers("ExponentialRNG", note=_RANDOM)
def exponential_rng(b: Builder, p: params.Seed, rate: Value) -> Value:
    return -m.log(uniform(b, p.seed, rate.shape)) / rate


@lowers("MultinomialRNG", note=_RANDOM)
def multinomial_rng(b: Builder, p: params.MultinomialRNG, odds: Value) -> Value:
    groups, choices = a.dims(odds, 2)
    if p.replacement:
        draws = uniform(b, p.seed, (groups, p.num_samples, 1))
        bounds = a.unsqueeze(b.op("CumSum", odds, b.size(1)), 1)
        passed = m.total((bounds < draws).cast(INT64), 2)
        return m.minimum(passed, choices - 1)
    keys = m.log(uniform(b, p.seed, odds.shape)) / odds
    return b.ops("TopK", 2, keys, [p.num_samples])[1]


@lowers("PermutationRNG", operands="typed", note=_RANDOM)
def permutation_rng(b: Builder, p: params.PermutationRNG, shape: Value) -> Value:
    order = _permutation(b, p.seed, a.as_size(shape)).cast(INT32)
    return _typed(order.cast(FLOAT) if "float" in p.dtype else order, p.dtype)


@lowers("ShuffleRNG", operands="stored", note=_RANDOM)
def shuffle_rng(b: Builder, p: params.Seed, x: Value) -> tuple[Value, ...]:
    order = _permutation(b, p.seed, x.shape[0])
    return a.take(x, 0, order), order


@lowers("ShuffleRNGBackward")
def shuffle_backward(b: Builder, p: None, dy: Value, order: Value, _: Value) -> Value:
    return a.adjoint(lambda places: a.take(places, 0, order), dy.shape, dy)


def dropped(x: Value, kept: Value, probability: float) -> Value:
    return a.where(kept, x * (1 / (1 - probability) if probability < 1 else 0), 0)


@lowers("Dropout", note=_RANDOM)
def dropout(b: Builder, p: params.Dropout, x: Value) -> tuple[Value, ...]:
    if p.drop_prob == 0:
        return x, a.full(b, (a.product(x.shape),), 1, UINT8)
    kept = uniform(b, p.seed, x.shape) > p.drop_prob
    return dropped(x, kept, p.drop_prob), a.flatten(kept).cast(UINT8)


@lowers("DropoutBackward")
def dropout_backward(b: Builder, p: params.Dropout, dy: Value, mask: Value) -> Value:
    return dropped(dy, a.reshape(mask, dy.shape).cast(bool), p.drop_prob)


def _drawn(b: Builder, seed: int, draw: Callable[..., Array], *settings: Value) -> Value:
    generator = np.random.default_rng(seed)

    def step(*arrays: Array) -> tuple[Array]:
        return (np.asarray(draw(generator, *arrays), FLOAT),)

    return b.host(step, settings, [(FLOAT, a.broadcast(*settings)[0].shape)])[0]


@lowers("GammaRNG", note=_NUMPY)
def gamma_rng(b: Builder, p: params.Seed, shape: Value, scale: Value) -> Value:
    return _drawn(b, p.seed, np.random.Generator.gamma, shape, scale)


@lowers("BetaRNG", note=_NUMPY)
def beta_rng(b: Builder, p: params.Seed, alpha: Value, beta: Value) -> Value:
    return _drawn(b, p.seed, np.random.Generator.beta, alpha, beta)


@lowers("PoissonRNG", note=_NUMPY)
def poisson_rng(b: Builder, p: params.Seed, rate: Value) -> Value:
    return _drawn(b, p.seed, np.random.Generator.poisson, rate)
