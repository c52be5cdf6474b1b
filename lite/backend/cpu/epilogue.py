"""The nodes after a convolution that its kernel can take in."""

import numpy as np

from lite.backend.cpu.blocks import Convolution
from lite.backend.rewriter import constants
from lite.ir.dtypes import Array
from lite.lower.protos import Node
from lite.lower.value import Value

# The attributes that the kernels take as an activation's numbers. Clip has operands instead.
ACTIVATIONS = {
    "Relu": (),
    "Tanh": (),
    "HardSwish": (),
    "LeakyRelu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
}


def activation(node: Node, others: list[Value]) -> tuple[str, list[float]] | None:
    if node.op == "Clip":
        return "Clip", [bound.scalar for bound in others]
    if node.op in ACTIVATIONS:
        return node.op, [node.attributes[name] for name in ACTIVATIONS[node.op]]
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
