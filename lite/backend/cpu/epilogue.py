"""The nodes after a convolution that its kernel can take in."""

import numpy as np

from lite.backend.cpu.blocks import Convolution
from lite.backend.rewriter import Rewriter, constants, operands
from lite.ir.dtypes import Array
from lite.kernels.operands import Activation
from lite.lower.protos import Node
from lite.lower.value import Value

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


def silu(reader: Rewriter, node: Node) -> tuple[Value, Activation] | None:
    """The node as `x * sigmoid(k x)`, which reads x twice: x, and that activation."""
    pair = operands(node) if node.op == "Mul" else []
    for x, gate in zip(pair, pair[::-1], strict=True):
        sigmoid = reader.source(gate, "Sigmoid")
        if not sigmoid or reader.uses[gate.name] > 1:
            continue
        (inner,) = operands(sigmoid)
        if inner.name == x.name:
            return x, ("Silu", [1])
        if (product := reader.source(inner, "Mul")) and reader.uses[inner.name] == 1:
            scaled, factor = operands(product)
            if scaled.name == x.name and factor.rank == 0 and (factor.scalar or 0) > 0:
                return x, ("Silu", [factor.scalar])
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
