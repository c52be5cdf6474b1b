"""Defines activations as nodes, and as the names and numbers that a kernel's epilogue takes."""

import math
from collections.abc import Sequence

import numpy as np

from lite.ir import maths as m
from lite.ir.composites import expands
from lite.ir.graph import operands
from lite.ir.protos import Node
from lite.ir.value import DOUBLE, FLOAT, Value

SILU, LOGISTIC, PRELU = "lite:Silu", "lite:Logistic", "lite:PRelu"
TANH_SOFTPLUS, PRECISE_TANH = "lite:TanhSoftplus", "lite:PreciseTanh"

Activation = tuple[str, Sequence[float]]  # It has a name such as LeakyRelu, and numbers.

# Each name has its node, and the attributes that hold its numbers. Clip has operands instead.
_NODES = {
    **{name: (name, ()) for name in ("Relu", "Tanh", "HardSwish", "Gelu")},
    "Sigmoid": (LOGISTIC, ()),
    "Silu": (SILU, ("alpha",)),
    "LeakyRelu": ("LeakyRelu", ("alpha",)),
    "HardSigmoid": ("HardSigmoid", ("alpha", "beta")),
}
_NAMES = {op: name for name, (op, _) in _NODES.items()} | {"Sigmoid": "Sigmoid"}


def activation_of(node: Node) -> Activation | None:
    """Describes a node that is an activation with known numbers."""
    if node.op == "Clip":
        bounds = tuple(bound.scalar for bound in operands(node)[1:])
        return None if None in bounds else ("Clip", bounds)
    if node.op == PRELU:  # It is one if it has a slope for each channel of an image.
        x, slopes = operands(node)
        fits = x.rank == 4 and slopes.shape in ((x.shape[1], 1, 1), (1, x.shape[1], 1, 1))
        known = slopes.const if fits and x.dtype == FLOAT else None
        return None if known is None else ("PRelu", tuple(known.ravel().tolist()))
    if node.attributes.get("approximate") == "tanh":
        return "GeluTanh", ()
    name = _NAMES.get(node.op)
    return (name, tuple(node.attributes[key] for key in _NODES[name][1])) if name else None


def activated(x: Value, activation: Activation | None) -> Value:
    """Applies an activation to `x`. This is the inverse of `activation_of`."""
    match activation:
        case "Clip", (low, high):
            return m.clip(x, low, high)
        case "PRelu", slopes:
            return prelu(x, x.b.const(np.reshape(slopes, (-1, 1, 1)), FLOAT))
        case "GeluTanh", _:
            return x.apply("Gelu", approximate="tanh")
        case name, numbers:
            return x.apply(_NODES[name][0], **dict(zip(_NODES[name][1], numbers, strict=True)))
    return x


def silu(x: Value, alpha: float = 1.0) -> Value:
    """Computes `x * sigmoid(alpha * x)`."""
    return x.apply(SILU, alpha=alpha)


def logistic(x: Value) -> Value:
    """Computes the sigmoid, with a small relative error also where the result is small."""
    return x.apply(LOGISTIC)


def prelu(x: Value, slope: Value) -> Value:
    """Multiplies the negative elements by finite slopes, which broadcast."""
    return x.b.elementwise(PRELU, x, slope)


@expands(SILU)
def _silu(x: Value, alpha: float) -> Value:
    return x * m.sigmoid(x * alpha)


@expands(LOGISTIC)
def _logistic(x: Value) -> Value:
    """Computes the sigmoid from an exponential.

    A runtime's Sigmoid may be off by 1e-7, which ruins small results and their logarithms.
    """
    return (m.exp(-x) + 1).apply("Reciprocal")


@expands("HardSwish")
def _hard_swish(x: Value) -> Value:
    return x * x.apply("HardSigmoid", alpha=1 / 6, beta=0.5)


@expands(PRELU)
def _prelu(x: Value, slope: Value) -> Value:
    return m.relu(x) + m.minimum(x, 0) * slope  # Where and PRelu branch on every element.


@expands(TANH_SOFTPLUS)
def _tanh_softplus(x: Value) -> Value:
    """Computes Mish's gate with one exponential. From 20 on, the gate is 1."""
    power = m.exp(m.clip(x, -math.inf, 20))
    excess = power * (power + 2)
    return excess / (excess + 2)


@expands(PRECISE_TANH)
def _precise_tanh(x: Value) -> Value:
    """Computes tanh in float64. In float32 it is too far off for a result rounded to a byte."""
    return m.tanh(x.cast(DOUBLE)).cast(FLOAT)
