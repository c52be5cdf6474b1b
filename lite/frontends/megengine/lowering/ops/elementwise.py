"""Lowers Elemwise and its kin, which give a result for each element of broadcast operands."""

import math
import operator
from collections.abc import Callable

import numpy as np

from lite.frontends.megengine import params
from lite.frontends.megengine.lowering import casts, requantization
from lite.frontends.megengine.lowering.registry import OperatorBuilder, lowers
from lite.ir import activations, integers, special
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir import quantization as q
from lite.ir.builder import Builder
from lite.ir.dtypes import DType
from lite.ir.faults import Mismatch, Unsupported
from lite.ir.value import BOOL, FLOAT, INT32, INT64, Size, Value

Formula = Callable[..., Value]


def _onnx(op: str) -> Formula:
    return lambda x: x.apply(op)


def _prelu(x: Value, slope: Value) -> Value:
    if x.is_float and slope.scalar is not None and slope.rank <= x.rank:
        return x.apply("LeakyRelu", alpha=slope.scalar)
    if x.is_float and slope.const is not None and np.isfinite(slope.const).all():
        return activations.prelu(x, slope)
    return a.where(x <= 0, x * slope, x)


def _clip(x: Value, low: Value, high: Value) -> Value:
    bounds = (low.scalar, high.scalar)
    if None not in bounds and bounds[0] <= bounds[1] and max(low.rank, high.rank) <= x.rank:
        return m.clip(x, *bounds)
    return a.where(x <= low, low, a.where(x <= high, x, high))


def _fused_multiply_add4(x: Value, y: Value, z: Value, w: Value) -> Value:
    return x * y + z * w


def _fast_tanh_grad(x: Value, dy: Value) -> Value:
    below = x * x + 3
    return (x * x * -48 / below + 27 + x * x) / (below * 9) * dy


def _gelu_grad(x: Value, dy: Value) -> Value:
    density = m.exp(x * x * -0.5) / math.sqrt(2 * math.pi)
    return dy * (((x / math.sqrt(2)).apply("Erf") + 1) * 0.5 + x * density)


def _silu_grad(x: Value, dy: Value) -> Value:
    s = activations.logistic(x)
    return dy * s * (x * (1 - s) + 1)


ANY_NUMBER: dict[str, Formula] = {
    "ABS": lambda x: abs(x),
    "ABS_GRAD": lambda x, dy: a.where(x > 0, dy, -dy),
    "ADD": lambda x, y: x + y,
    "CLIP": _clip,
    "COND_LEQ_MOV": lambda x, y, z: a.where(x <= y, z, 0),
    "COND_LT_MOV": lambda x, y, z: a.where(x < y, z, 0),
    "EQ": lambda x, y: x.eq(y),
    "FUSE_ADD_RELU": lambda x, y: m.relu(x + y),
    "FUSE_MUL_ADD3": lambda x, y, z: x * y + z,
    "FUSE_MUL_ADD4": _fused_multiply_add4,
    "LEQ": lambda x, y: x <= y,
    "LT": lambda x, y: x < y,
    "MAX": m.maximum,
    "MIN": m.minimum,
    "MUL": lambda x, y: x * y,
    "NEGATE": lambda x: -x,
    "NEQ": lambda x, y: ~x.eq(y),
    "PRELU": _prelu,
    "RELU": m.relu,
    "RELU6": lambda x: m.clip(x, 0, 6),
    "SIGMOID_GRAD": lambda y, dy: y * (1 - y) * dy,
    "SIGN": lambda x: (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype),
    "SQUARE": lambda x: x * x,
    "SUB": lambda x, y: x - y,
    "SWITCH_GT0": lambda x, y: a.where(x > 0, y, 0),
    "TANH_GRAD": lambda y, dy: (1 - y * y) * dy,
}

_SAME_IN_ONNX = "Acos Acosh Asin Asinh Atanh Ceil Cos Cosh Erf Exp Floor Gelu Log Sin Sinh Softplus"

FLOATS: dict[str, Formula] = {
    **ANY_NUMBER,
    **{op.upper(): _onnx(op) for op in (*_SAME_IN_ONNX.split(), "Sqrt", "Tan")},
    "ACOSH_GRAD": lambda x, dy: dy / m.sqrt(x * x - 1),
    "ASINH_GRAD": lambda x, dy: dy / m.sqrt(x * x + 1),
    "ATAN2": special.atan2,
    "ATANH_GRAD": lambda x, dy: dy / (1 - x * x),
    "ERFC": special.erfc,
    "ERFCINV": special.erfcinv,
    "ERFINV": special.erfinv,
    "EXPM1": m.expm1,
    "FAST_TANH": lambda x: x * (x * x + 27) / (x * 9 * x + 27),
    "FAST_TANH_GRAD": _fast_tanh_grad,
    "FLOOR_DIV": lambda x, y: m.floor(x / y),
    "FUSE_ADD_H_SWISH": lambda x, y: (x + y).apply("HardSwish"),
    "FUSE_ADD_SIGMOID": lambda x, y: activations.logistic(x + y),
    "FUSE_ADD_TANH": lambda x, y: m.tanh(x + y),
    "GELU_GRAD": _gelu_grad,
    "H_SWISH": _onnx("HardSwish"),
    "H_SWISH_GRAD": lambda x, dy: a.where(x < -3, 0, a.where(x > 3, dy, (x * 2 + 3) / 6 * dy)),
    "HSIGMOID": lambda x: x.apply("HardSigmoid", alpha=1 / 6, beta=0.5),
    "HSIGMOID_GRAD": lambda x, dy: a.where(abs(x) >= 3, 0, dy / 6),
    "ISINF": lambda x: abs(x).eq(math.inf),
    "ISNAN": m.is_nan,
    "LOG1P": m.log1p,
    "LOG_SUM_EXP": special.log_sum_exp,
    "LOGSIGMOID": lambda x: -(-x).apply("Softplus"),
    "MOD": lambda x, y: x.b.elementwise("Mod", x, y, fmod=1),
    "POW": lambda x, y: m.power(x, y),
    "PRELU_GRAD": lambda x, dy, slope: a.where(x >= 0, dy, dy * slope),
    "RELU6_GRAD": lambda x, dy: a.where((x <= 0) | (x >= 6), 0, dy),
    "ROUND": m.round_away,
    "SIGMOID": activations.logistic,
    "TANH": m.tanh,
    "SILU": lambda x: activations.silu(x),
    "SILU_GRAD": _silu_grad,
    "SOFTPLUS_GRAD": lambda x, dy: dy * activations.logistic(x),
    "TANH_SOFTPLUS": _onnx(activations.TANH_SOFTPLUS),  # in no file: `passes.activations` makes it
    "TRUE_DIV": lambda x, y: x / y,
}

INTEGERS: dict[str, Formula] = {
    **ANY_NUMBER,
    "FLOOR_DIV": lambda x, y: x.cast(INT64) // y,
    "MOD": lambda x, y: x.cast(INT64) % y,
    "SHL": lambda x, y: x * integers.two_to(y),
    "SHR": lambda x, y: x.cast(INT64) // integers.two_to(y),
}

BOOLEANS: dict[str, Formula] = {
    "AND": lambda x, y: x & y,
    "EQ": lambda x, y: ~(x ^ y),
    "LEQ": lambda x, y: ~x | y,
    "LT": lambda x, y: ~x & y,
    "NEQ": lambda x, y: x ^ y,
    "NOT": lambda x: ~x,
    "OR": lambda x, y: x | y,
    "XOR": lambda x, y: x ^ y,
}

_ON_SIZES: dict[str, Callable[[Size, Size], Size]] = {
    "ADD": operator.add,
    "FLOOR_DIV": operator.floordiv,
    "MOD": operator.mod,
    "MUL": operator.mul,
    "SUB": operator.sub,
}


def compute(mode: str, *operands: Value) -> Value:
    """Computes an Elemwise mode. Comparisons give bool, and integer modes may widen the type."""
    dtype = operands[0].dtype
    if any(x.dtype != dtype for x in operands):
        raise Mismatch(f"its operands mix {', '.join(x.dtype.name for x in operands)}")
    formula = {"f": FLOATS, "b": BOOLEANS}.get(dtype.kind, INTEGERS).get(mode)
    if mode == "RMULH" and dtype.kind in "iu":
        formula = integers.multiply_high
    elif dtype.kind in "iu":
        operands = tuple(x.cast(INT32) for x in operands)
    if formula is None:
        raise Unsupported(f"mode {mode} is not defined for {dtype}")
    if formula.__code__.co_argcount != len(operands):
        raise Mismatch(f"mode {mode} does not take {len(operands)} operands")
    return formula(*operands)


@lowers("Elemwise", operands="typed")
def elemwise(b: OperatorBuilder, p: params.Elemwise, *operands: Value) -> Value:
    kind = operands[0].logical_dtype and (b.output_dtype or operands[0].logical_dtype)
    if kind and kind.quantized:
        return requantization.stored_elementwise(p.mode, operands, kind, compute)
    y = _plain(b, p, *map(q.real, operands))
    return casts.as_result(y, kind) if kind and y.is_float else y


def _plain(b: Builder, p: params.Elemwise, *operands: Value) -> Value:
    if p.mode in _ON_SIZES and len(operands) == 2 and a.are_sizes(operands):
        x, y = map(a.as_sizes, operands)
        x, y = (sizes * max(len(x), len(y)) if len(sizes) == 1 else sizes for sizes in (x, y))
        return a.from_sizes(b, [_ON_SIZES[p.mode](*pair) for pair in zip(x, y, strict=True)])
    return compute(p.mode, *operands).cast(operands[0].dtype)


@lowers("PowC")
def constant_power(b: Builder, p: params.PowC, x: Value) -> Value:
    match p.exp:
        case 2:
            return x * x
        case 0.5:
            return m.sqrt(x)
        case -0.5:
            return m.sqrt(x).apply("Reciprocal")
        case -1:
            return x.apply("Reciprocal")
    return m.power(x, p.exp)


@lowers("TypeCvt", operands="typed")
def convert(b: Builder, dtype: DType, x: Value) -> Value:
    return casts.convert(x, dtype)


@lowers("MaskedFill")
def masked_fill(b: Builder, p: params.Fill, x: Value, mask: Value) -> Value:
    leading = a.reshape(mask.cast(BOOL), (*mask.shape, *[1] * (x.rank - mask.rank)))
    return a.where(leading, casts.convert(b.const(p.value, FLOAT), DType(x.dtype.name)), x)


@lowers("Where")
def select(b: Builder, p: None, mask: Value, chosen: Value, otherwise: Value) -> Value:
    return a.where(mask.cast(BOOL), chosen, otherwise)


@lowers("WhereBackward")
def select_backward(b: Builder, p: None, dy: Value, mask: Value) -> tuple[Value, ...]:
    return a.where(mask.cast(BOOL), dy, 0), a.where(mask.cast(BOOL), 0, dy)


@lowers("CheckHasInf")
def check_has_inf(b: Builder, p: None, x: Value) -> Value:
    """Gives 1 if any element is infinite, and else 0. A NaN does not count."""
    return m.any_of(abs(x) >= math.inf).cast(INT32)


@lowers("CheckNonFinite")
def check_non_finite(b: Builder, p: params.CheckNonFinite, *xs: Value) -> tuple[Value, ...]:
    flags = [m.any_of(~(abs(x) < math.inf)).cast(INT32) for x in xs]
    scaled = [a.where(abs(x) < math.inf, x * p.scale, x) for x in xs]
    return (*scaled, m.minimum(m.added(flags), 1))
