"""Reads `Quantize(step(Dequantize(x), ...))` as one step on bytes, which a kernel may compute."""

from typing import NamedTuple

from lite.ir import activations, composites
from lite.ir import quantization as q
from lite.ir.activations import Activation
from lite.ir.graph import operands
from lite.ir.protos import Node
from lite.ir.rewriter import Rewriter
from lite.ir.value import Value

_STEPS = ("Add", "Sub", "Mul", "GlobalAveragePool", "LeakyRelu", "Sigmoid", activations.SILU)


class Step(NamedTuple):
    node: Node  # It computes on the real numbers.
    inputs: list[Value]  # These are the bytes that those come from.

    @property
    def op(self) -> str:
        return self.node.op

    @property
    def activation(self) -> Activation | None:
        """Describes the step, if it is an activation that a convolution's epilogue computes."""
        is_taken = self.op in ("LeakyRelu", activations.SILU)
        return activations.activation_of(self.node) if is_taken else None

    @property
    def is_sum(self) -> bool:
        """Tells whether the step adds or subtracts values of one shape."""
        return self.op in ("Add", "Sub") and self.inputs[0].shape == self.inputs[1].shape


def rounding_of(node: Node) -> q.Rounding | None:
    """Returns how a node rounds its result to bytes, if it does."""
    then = node.attributes.get("requantization")
    return then.rounding if then else node.attributes.get("rounding")


def step_of(rewriter: Rewriter, quantize: Node) -> Step | None:
    """Finds the step whose result a `Quantize` node rounds."""
    node = rewriter.source(operands(quantize)[0], *_STEPS)
    sources = [rewriter.source(x, q.DEQUANTIZE) for x in operands(node)] if node else []
    inputs = [composites.typed_operands(source)[0] for source in sources if source]
    if node is None or len(inputs) < len(sources) or not all(map(q.is_small, inputs)):
        return None
    return Step(node, inputs)
