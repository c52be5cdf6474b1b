"""Moves the scales and shifts that follow a planar convolution into its weights."""

import numpy as np

from lite.compiler.cpu import epilogue
from lite.ir.dtypes import Array
from lite.ir.protos import Node
from lite.ir.rewriter import Draft, Rewriter, constants, operands
from lite.ir.value import FLOAT, Value


class Affine(Rewriter):
    needs = ("Conv",)

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        # For each value: its convolution, and the scale and bias of that for each channel.
        self._folded: dict[str, tuple[Node, Array, Array]] = {}

    def visit(self, node: Node) -> None:
        y, inputs = node.outputs[0], operands(node)
        if y.rank != 4 or y.dtype != FLOAT or self.has_data_dependent_shape(y):
            return
        if node.op == "Conv" and (known := constants(inputs[1:])):
            ones = np.ones(len(known[0]), FLOAT)
            self._folded[y.name] = node, ones, known[1] if known[1:] else ones * 0
        for place, x in enumerate(inputs[:2] if node.op != "Conv" else ()):
            if x.name in self._folded and self.uses[x.name] == 1 and x.shape == y.shape:
                self._fold(node, place)

    def _fold(self, node: Node, place: int) -> None:
        others = operands(node)
        y, (conv, scale, bias) = node.outputs[0], self._folded[others.pop(place).name]
        if not (found := epilogue.affine(node, place, others, len(scale))):
            return
        factor, shift = found
        if factor is not None:
            scale, bias = scale * factor, bias * factor
        bias = bias if shift is None else bias + shift
        self._folded[y.name] = conv, scale, bias
        x, weight = operands(conv)[:2]
        self.b.operator = self.draft.origins[conv.position]

        def make() -> Value:
            scaled = (
                weight if (scale == 1).all() else weight * self.b.const(scale[:, None, None, None])
            )
            return self.b.op("Conv", x, scaled, bias, shape=y.shape, **conv.attributes)

        self.replace(y, make)
