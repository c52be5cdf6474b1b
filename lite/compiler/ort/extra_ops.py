"""Uses the fused operators that ONNX Runtime has beyond the standard.

Silu(x)                             ->  QuickGelu(x)
MatMul(x, Transpose(y)) * k         ->  FusedMatMul(x, y)
Relu(Gemm(x, w))                    ->  FusedGemm(x, w)
activation(Conv(x, w))              ->  FusedConv(x, w)
"""

from typing import Any

from lite.compiler.cpu.nchwc import activation_attributes
from lite.compiler.formulas import Matcher, number
from lite.ir.activations import SILU, activation_of
from lite.ir.graph import operands
from lite.ir.protos import CONTRIB, Node
from lite.ir.value import FLOAT, Value

_CONV_ACTIVATIONS = ("Relu", "Clip", "LeakyRelu", "HardSigmoid")


class ExtraOps(Matcher):
    needs = (SILU, "MatMul", "Gemm", "Conv")

    def visit(self, node: Node) -> None:
        y, inputs = node.outputs[0], operands(node)
        if y.dtype != FLOAT or self.has_data_dependent_shape(y):
            return
        if node.op == SILU:
            self._fuse(y, "QuickGelu", inputs, alpha=float(node.attributes["alpha"]))
        elif node.op == "MatMul":
            self._product(y, node, 1)
        elif node.op == "Mul":
            for x, other in (inputs, inputs[::-1]):
                factor, product = number(other), self._inner(x, y, "MatMul")
                if product and factor:
                    self._product(y, product, factor)
        elif node.op == "Relu" and (gemm := self._inner(inputs[0], y, "Gemm")):
            self._fuse(y, "FusedGemm", operands(gemm), **gemm.attributes, activation="Relu")
        elif node.op in _CONV_ACTIVATIONS and (activation := activation_of(node)):
            conv, settings = self._inner(inputs[0], y, "Conv"), activation_attributes(activation)
            if conv:
                self._fuse(y, "FusedConv", operands(conv), **conv.attributes, **settings)

    def _inner(self, x: Value, y: Value, op: str) -> Node | None:
        """Finds the node that makes `x`, if `y` alone reads that."""
        alone = (
            self.uses[x.name] == 1 and x.shape == y.shape and not self.has_data_dependent_shape(x)
        )
        return self.source(x, op) if alone and self.is_nonempty(x) else None

    def _fuse(self, y: Value, op: str, inputs: list[Value], **attributes: Any) -> None:
        if op in self.target.extra_ops:
            name = f"{CONTRIB}:{op}"
            self.replace(y, lambda: self.b.op(name, *inputs, shape=y.shape, **attributes))

    def _product(self, y: Value, node: Node, factor: float) -> None:
        inputs, attributes = operands(node), dict[str, Any]()
        if min(x.rank for x in inputs) < 2 or not all(map(self.is_nonempty, inputs)):
            return
        for place, name in enumerate(("transA", "transB")):
            x = inputs[place]
            turn, swap = self.source(x, "Transpose"), (*range(x.rank - 2), x.rank - 1, x.rank - 2)
            if turn and tuple(turn.attributes["perm"]) == swap and self.uses[x.name] == 1:
                inputs[place], attributes[name] = operands(turn)[0], 1
        if attributes or factor != 1:
            self.b.origin = node.origin
            self._fuse(y, "FusedMatMul", inputs, alpha=float(factor), **attributes)
