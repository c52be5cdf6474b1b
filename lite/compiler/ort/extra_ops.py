"""Uses the fused operators that ONNX Runtime has beyond the standard.

x * Sigmoid(k x)                    ->  QuickGelu(x)
MatMul(x, Transpose(y)) * k         ->  FusedMatMul(x, y)
Relu(Gemm(x, w))                    ->  FusedGemm(x, w)
activation(Conv(x, w))              ->  FusedConv(x, w)
"""

from typing import Any

from lite.compiler.cpu import epilogue
from lite.compiler.formulas import Matcher, Product, number
from lite.ir.protos import CONTRIB, Node
from lite.ir.rewriter import operands
from lite.ir.value import FLOAT, Value

_CONV_ACTIVATIONS = ("Relu", "Clip", "LeakyRelu", "HardSigmoid")


class ExtraOps(Matcher):
    needs = ("Sigmoid", "MatMul", "Gemm", "Conv")

    def visit(self, node: Node) -> None:
        y, inputs = node.outputs[0], operands(node)
        if y.dtype != FLOAT or self.has_data_dependent_shape(y):
            return
        if node.op == "MatMul":
            self._product(y, node, 1)
        elif node.op == "Mul":
            for x, other in (inputs, inputs[::-1]):
                self._gated(y, x, other)
                factor, product = number(other), self._inner(x, y, "MatMul")
                if product and factor:
                    self._product(y, product, factor)
        elif node.op == "Relu" and (gemm := self._inner(inputs[0], y, "Gemm")):
            self._fuse(y, "FusedGemm", operands(gemm), **gemm.attributes, activation="Relu")
        elif node.op in _CONV_ACTIVATIONS and (conv := self._inner(inputs[0], y, "Conv")):
            name, numbers = epilogue.activation(node, inputs[1:]) or ("", [])
            more = {"activation_params": list(map(float, numbers))} if numbers else {}
            self._fuse(y, "FusedConv", operands(conv), **conv.attributes, activation=name, **more)

    def _inner(self, x: Value, y: Value, op: str) -> Node | None:
        """The node that makes `x`, if `y` alone reads that."""
        alone = (
            self.uses[x.name] == 1 and x.shape == y.shape and not self.has_data_dependent_shape(x)
        )
        return self.source(x, op) if alone and self.is_nonempty(x) else None

    def _fuse(self, y: Value, op: str, inputs: list[Value], **attributes: Any) -> None:
        if op in self.b.target.extra_ops:
            name = f"{CONTRIB}:{op}"
            self.replace(y, lambda: self.b.op(name, *inputs, shape=y.shape, **attributes))

    def _gated(self, y: Value, x: Value, gate: Value) -> None:
        if not (sigmoid := self._inner(gate, y, "Sigmoid")):
            return
        (inner,) = operands(sigmoid)
        match Product(1, [(x, 1)]) if inner.name == x.name else self.product(inner):
            case Product(slope, [(same, 1)]) if same.name == x.name and x.shape == y.shape:
                self._fuse(y, "QuickGelu", [x], alpha=float(slope))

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
            self.b.operator = self.draft.origins[node.position]
            self._fuse(y, "FusedMatMul", inputs, alpha=float(factor), **attributes)
