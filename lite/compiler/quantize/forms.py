"""Chooses among the five forms in which quantized nodes are computed.

    PAIRS    float nodes between DequantizeLinear and QuantizeLinear     pairs.py
    NATIVE   lite's own int8 kernels                                     kernels.py
    QLINEAR  ONNX's QLinearConv and its kin, which round their own way   qlinear.py
    SUMS     exact integer sums, which are then rounded in float32       sums.py
    FLOATS   the same, with whole numbers in float32 for the integers    floats.py

A program has one preferred form. The nodes that this form does not take, such as a convolution
whose filter is no constant, fall back on QLINEAR if their rounding is free, and else on SUMS.
"""

import enum

from lite.compiler.quantize import qlinear, sums
from lite.compiler.quantize.steps import rounding_of, step_of
from lite.ir import composites
from lite.ir import maths as m
from lite.ir import quantization as q
from lite.ir.activations import PRECISE_TANH
from lite.ir.pooling import QUANTIZED_POOL
from lite.ir.protos import Node
from lite.ir.quantized_layers import CONV, MATMUL, TRANSPOSED, QuantizedConv
from lite.ir.resizing import QUANTIZED_RESIZE
from lite.ir.rewriter import Context, Rewriter
from lite.ir.value import Value


class Int8Form(enum.Enum):
    PAIRS, NATIVE, QLINEAR, SUMS, FLOATS = range(5)


def preferred_form(context: Context) -> Int8Form:
    settings, target = context
    if settings.qdq:
        return Int8Form.PAIRS
    if target.on_gpu:
        return Int8Form.FLOATS
    if target.int8_kernels:
        return Int8Form.NATIVE
    return Int8Form.SUMS if target.own_runtime and settings.int8 is None else Int8Form.QLINEAR


def takes_tuning(context: Context) -> bool:
    """Tells whether a tuning's int8 layers apply. In floats they would only be slower."""
    return context.settings.int8 is not None and preferred_form(context) is not Int8Form.FLOATS


class Fallback(Rewriter):
    """Replaces the quantized nodes that are left with those of the forms QLINEAR and SUMS."""

    needs = (q.QUANTIZE, CONV, TRANSPOSED, MATMUL, QUANTIZED_POOL, QUANTIZED_RESIZE, PRECISE_TANH)

    def visit(self, node: Node) -> None:
        if node.op in self.needs:
            self.replace(node.outputs[0], lambda: self._computed(node))
        rounding, step = rounding_of(node), node.op == q.QUANTIZE and step_of(self, node)
        if step and rounding and rounding.suits_onnx:
            # A reader of the step's shape takes that of the bytes, so the floats need not be made.
            self.graph.size_sources[step.node.outputs[0].name] = lambda: node.outputs[0]

    def _computed(self, node: Node) -> Value:
        (x, *others), signed = composites.typed_operands(node), self.target.signed_weights
        is_exported = not self.target.own_runtime
        if node.op == CONV:
            c = QuantizedConv.of(node)
            if (then := c.requantization) and then.rounding.suits_onnx:
                return qlinear.tuned_convolution(c, then, signed)
            if then and is_exported:  # Other runtimes are fast only with QLinearConv.
                return qlinear.convolution(c, then, signed)
            return c.requantized(sums.of_convolution(c, signed))
        if node.op == MATMUL:
            y, *tuned = others
            return qlinear.linear(x, y, tuned, signed) if tuned else sums.of_matrices(x, y, signed)
        if (rounding := rounding_of(node)) and rounding.to_even:
            step = step_of(self, node)
            return qlinear.quantize(
                x, step if step and step.op in qlinear.STEPS else None, rounding
            )
        if rounding and not rounding.is_exact:
            return qlinear.quantize(x, step_of(self, node), rounding)
        if node.op == PRECISE_TANH and is_exported:  # Other runtimes may lack float64.
            return m.tanh(x)
        return composites.expanded(node)
