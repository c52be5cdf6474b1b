"""The nodes after a convolution that its kernel can take in."""

from typing import NamedTuple

import numpy as np

from lite.compiler.cpu.blocks import Convolution
from lite.compiler.formulas import number
from lite.ir.dtypes import Array
from lite.ir.protos import Node
from lite.ir.rewriter import Rewriter, constants, operands
from lite.ir.value import Value
from lite.kernels.operands import Activation

# The attributes that the kernels take as an activation's numbers. Clip has operands instead.
_NUMBERS = {
    **dict.fromkeys(("Relu", "Tanh", "HardSwish", "Sigmoid"), ()),
    "LeakyRelu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
}


def activation(node: Node, others: list[Value]) -> Activation | None:
    if node.op == "Clip":
        bounds = [bound.scalar for bound in others]
        return ("Clip", bounds) if len(bounds) == 2 and None not in bounds else None
    if node.op == "Gelu":
        return "GeluTanh" if node.attributes.get("approximate") == "tanh" else "Gelu", ()
    if node.op in _NUMBERS:
        return node.op, [node.attributes[name] for name in _NUMBERS[node.op]]
    return None


def is_idle(node: Node, others: list[Value], c: Convolution) -> bool:
    """Whether it is the Clip that holds ONNX Runtime's tanh within bounds, after lite's own."""
    is_tanh = c.activation == ("Tanh", []) and not c.adds_last
    return is_tanh and activation(node, others) == ("Clip", [-1, 1])


class Formula(NamedTuple):
    """An activation that takes several nodes."""

    x: Value
    activation: Activation
    reads: int  # of x


def formula(reader: Rewriter, node: Node) -> Formula | None:
    """The node as the end of `x * Sigmoid(k x)` or of `1 / (Exp(-x) + 1)`."""

    def inner(x: Value, op: str) -> list[Value]:
        """The operands of the node that makes `x`, which has no other reader."""
        source = reader.source(x, op) if reader.uses[x.name] == 1 else None
        return operands(source) if source else []

    inputs = operands(node)
    if node.op == "Reciprocal" and (terms := inner(inputs[0], "Add")) and number(terms[1]) == 1:
        found = [x for power in inner(terms[0], "Exp") for x in inner(power, "Neg")]
        return Formula(found[0], ("Sigmoid", []), 1) if found else None
    for x, gate in (inputs, inputs[::-1]) if node.op == "Mul" else ():
        for gated in inner(gate, "Sigmoid"):
            scaled, slope = gated, 1.0
            if gated.name != x.name and (factors := inner(gated, "Mul")):
                scaled, slope = factors[0], number(factors[1]) or 0
            if scaled.name == x.name and slope > 0:
                return Formula(x, ("Silu", [slope]), 2)
    return None


def affine(
    node: Node, place: int, others: list[Value], channels: int
) -> tuple[Array | None, Array | None] | None:
    """The finite scale and shift for each channel, if that is what the node does to an operand."""
    known = constants(others)
    if not known:
        return None
    scale = shift = None
    with np.errstate(all="ignore"):
        if node.op == "BatchNormalization":
            weight, bias, mean, variance = known
            scale = weight / np.sqrt(variance + np.float32(node.attributes["epsilon"]))
            shift = bias - mean * scale
        elif known[0].size == 1 or known[0].shape in ((channels, 1, 1), (1, channels, 1, 1)):
            vector = np.broadcast_to(known[0].ravel(), channels)
            match node.op, place:
                case "Add", _:
                    shift = vector
                case "Mul", _:
                    scale = vector
                case "Sub", 0:
                    shift = -vector
                case "Div", 0:
                    scale = 1 / vector
    found = [part for part in (scale, shift) if part is not None]
    return (scale, shift) if found and np.isfinite(found).all() else None


def rescaled(c: Convolution, scale: Array | None, shift: Array | None) -> Convolution:
    if scale is not None:
        c = c._replace(scale=scale if c.scale is None else c.scale * scale)
        c = c._replace(bias=None if c.bias is None else c.bias * scale)
    return c if shift is None else c._replace(bias=shift if c.bias is None else c.bias + shift)
