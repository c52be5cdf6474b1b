"""Imports the operators that work element by element: arithmetic, logic and activations."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from onnx import helper

from lite.frontends.onnx.registry import Site, imports, number, require, require_floats
from lite.ir import activations
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir.builder import broadcast_shape
from lite.ir.dtypes import is_plain
from lite.ir.protos import CONTRIB
from lite.ir.value import BOOL, FLOAT, Value


@imports(
    """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor Log Neg Not Reciprocal Relu
    Round Sigmoid Sign Sin Sinh Softplus Sqrt Tan Tanh"""
)
def unary(at: Site, x: Value) -> Value:
    return x.apply(at.op)


@imports("IsNaN")
def is_nan(at: Site, x: Value) -> Value:
    return m.is_nan(x)


@imports("Identity")
def identity(at: Site, x: Value) -> Value:
    return x


@imports("Dropout")
def dropout(
    at: Site,
    x: Value,
    ratio: Value | float | None = None,
    training_mode: Value | None = None,
    *,
    seed: int = 0,
) -> Sequence[Value]:
    require(not number(training_mode, 0))
    if at.node.version < 12:  # The runtime fills the mask of those opsets with zeros.
        return [x, a.full(at.b, x.shape, 0, BOOL if at.node.version >= 10 else x.dtype)]
    return [x, a.full(at.b, x.shape, 1, BOOL)]


@imports("Cast")
def cast(at: Site, x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    require(to in helper.get_all_tensor_dtypes())
    require(is_plain(dtype := np.dtype(helper.tensor_dtype_to_np_dtype(to))))
    return x.cast(dtype)


@imports("CastLike")
def cast_like(
    at: Site, x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up"
) -> Value:
    return x.cast(like.dtype)


def _paired(at: Site, op: str, x: Value, y: Value) -> Value:
    """Adds a node of two operands. A constant of one number becomes a scalar, as passes expect."""
    require(x.dtype == y.dtype)
    x, y = (
        a.reshape(v, ())
        if v.scalar is not None and v.rank <= other.rank and other.const is None
        else v
        for v, other in ((x, y), (y, x))
    )
    return at.b.elementwise(op, x, y)


@imports("Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Mul Or Sub Xor")
def binary(at: Site, x: Value, y: Value) -> Value:
    return _paired(at, at.op, x, y)


@imports("Max Min Sum")
def variadic(at: Site, *operands: Value) -> Value:
    op = "Add" if at.op == "Sum" else at.op
    return functools.reduce(functools.partial(_paired, at, op), operands)


@imports("Pow")
def power(at: Site, x: Value, y: Value) -> Value:
    require(x.is_float)
    is_small = y.scalar is not None and y.dtype.kind in "iu" and abs(y.scalar) < 2**10
    return _paired(at, "Pow", x, y.cast(x.dtype) if is_small else y)


@imports("Mod")
def remainder(at: Site, x: Value, y: Value, *, fmod: int = 0) -> Value:
    require(x.dtype == y.dtype and not x.is_float and not fmod)
    return x % y


@imports("Where")
def where(at: Site, condition: Value, x: Value, y: Value) -> Value:
    require(condition.dtype == BOOL and x.dtype == y.dtype)
    return at.b.elementwise("Where", condition, x, y)


@imports("Clip")
def clip(
    at: Site, x: Value, min: Value | float | None = None, max: Value | float | None = None
) -> Value:
    require_floats(x)
    limits = np.finfo(x.dtype)
    low, high = number(min, float(limits.min)), number(max, float(limits.max))
    require(low <= high)
    return m.clip(x, low, high)


@imports("LeakyRelu")
def leaky_relu(at: Site, x: Value, *, alpha: float = 0.01) -> Value:
    require(math.isfinite(alpha))
    return x.apply("LeakyRelu", alpha=alpha)


@imports("PRelu")
def prelu(at: Site, x: Value, slope: Value) -> Value:
    fits = slope.rank <= x.rank and x.dtype == slope.dtype == FLOAT
    is_known = fits and slope.const is not None and np.isfinite(slope.const).all()
    if is_known and slope.scalar is not None:
        return x.apply("LeakyRelu", alpha=slope.scalar)
    by_channel = (1, *x.shape[1:2], *[1] * (x.rank - 2))
    if is_known and x.rank in (3, 4) and (1,) * (x.rank - slope.rank) + slope.shape == by_channel:
        return activations.prelu(x, slope)
    return at.as_it_came(broadcast_shape([x.shape, slope.shape]))  # The runtime broadcasts both.


@imports("HardSigmoid")
def hard_sigmoid(at: Site, x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return x.apply("HardSigmoid", alpha=alpha, beta=beta)


@imports("HardSwish")
def hard_swish(at: Site, x: Value) -> Value:
    require_floats(x)
    return x.apply("HardSwish")


@imports("Gelu")
@imports("Gelu", CONTRIB)
def gelu(at: Site, x: Value, *, approximate: str = "none") -> Value:
    require_floats(x)
    require(approximate in ("none", "tanh"))
    return x.apply("Gelu", approximate=approximate)


@imports("BiasGelu FastGelu", CONTRIB)
def biased_gelu(at: Site, x: Value, bias: Value | None = None) -> Value:
    require_floats(x, bias)
    form = "tanh" if at.op == "FastGelu" else "none"
    return (x if bias is None else x + bias).apply("Gelu", approximate=form)


@imports("Swish")
@imports("QuickGelu", CONTRIB)
def swish(at: Site, x: Value, *, alpha: float | None = None) -> Value:
    require_floats(x)
    alpha = number(alpha, 1.0 if at.op == "Swish" else 1.702)
    require(0.5 <= alpha <= 2)
    return activations.silu(x, alpha)


@imports("ImageScaler")
def image_scaler(
    at: Site, x: Value, *, scale: float = 1.0, bias: Sequence[float] = (0.0,)
) -> Value:
    """Imports an operator of the first opsets, which old detectors start with."""
    require(at.node.version < 10 and x.rank == 4 and x.is_float)
    return x * scale + at.b.const(np.reshape(bias, (-1, 1, 1)), x.dtype)
