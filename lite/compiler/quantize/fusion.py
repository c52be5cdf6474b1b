"""Moves what follows a tuned int8 convolution into that node, which then rounds only once.

    Add(Conv(x), z)            ->  Conv(x) with the residual z
    SiLU or LeakyRelu(Conv(x)) ->  Conv(x) with that activation

The nodes of a quantized model stay apart, since each of their roundings is part of the model.
"""

from lite.compiler.quantize import kernels
from lite.compiler.quantize.steps import step_of
from lite.ir import quantization as q
from lite.ir.graph import operands
from lite.ir.protos import Node
from lite.ir.quantized_layers import CONV, QuantizedConv
from lite.ir.rewriter import Rewriter


class Int8Fusion(Rewriter):
    needs = (CONV,)

    def visit(self, node: Node) -> None:
        step = step_of(self, node) if node.op == q.QUANTIZE else None
        if step is None or (rounding := node.attributes["rounding"]).is_exact:
            return
        if not (step.activation or (step.op == "Add" and step.is_sum)):
            return
        for place, (x, real) in enumerate(zip(step.inputs, operands(step.node), strict=True)):
            source = self.source(x, CONV)
            is_alone = self.uses[x.name] == self.uses[real.name] == 1
            c = QuantizedConv.of(source) if source and is_alone else None
            if c is None or c.requantization is None or c.requantization.rounding.is_exact:
                continue
            if self.settings.qdq or kernels.takes(c):
                clamp, activation = c.requantization.rounding, step.activation
                then = c.requantization._replace(
                    rounding=rounding, clamp=clamp, activation=activation
                )
                residual = None if activation else step.inputs[1 - place]
                return self.replace(
                    node.outputs[0], c._replace(residual=residual, requantization=then).add
                )
