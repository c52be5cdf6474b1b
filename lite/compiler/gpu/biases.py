"""Lets ONNX Runtime's operators for transformers add the bias of the linear layer before them.

    Gelu(x @ w + bias)                      ->  BiasGelu(x @ w, bias)
    LayerNormalization(x @ w + bias + y)    ->  SkipLayerNormalization(x @ w, y, bias)

The second also gives the sum, for its other readers. It may take a variance as a difference of two
means, which loses digits on rows that lie far from 0. So only the graph of a transformer gets it.
"""

from lite.compiler.gpu.linear_layers import linear_behind
from lite.ir.graph import operands
from lite.ir.protos import CONTRIB, Node, Opaque
from lite.ir.rewriter import Rewriter
from lite.ir.value import DOUBLE, Value


class Biases(Rewriter):
    needs = (f"{CONTRIB}:Attention", f"{CONTRIB}:MultiHeadAttention")

    def visit(self, node: Node) -> None:
        y = node.outputs[0]
        if y.dtype == DOUBLE or not self.is_nonempty(y):
            return
        if node.op == "Gelu" and node.attributes.get("approximate") != "tanh":
            self._gelu(y, *operands(node))
        elif node.op == "LayerNormalization" and node.attributes["axis"] == y.rank - 1:
            self._norm(node, *operands(node))

    def _gelu(self, y: Value, x: Value) -> None:
        layer = linear_behind(self, x)
        if layer and layer.bias.shape == x.shape[-1:] and not self.has_data_dependent_shape(x):
            op = f"{CONTRIB}:BiasGelu"
            self.replace(y, lambda: self.b.op(op, layer.without_bias(x), layer.bias, shape=y.shape))

    def _norm(self, node: Node, total: Value, scale: Value, shift: Value | None = None) -> None:
        addition, row = self.source(total, "Add"), total.shape[-1:]
        vectors = [scale] if shift is None else [scale, shift]
        if not addition or total.rank not in (2, 3) or any(v.shape != row for v in vectors):
            return
        for x, skip in (operands(addition), operands(addition)[::-1]):
            layer = linear_behind(self, x)
            fits = x.shape == skip.shape == total.shape and not self.has_data_dependent_shape(x)
            if layer and fits and layer.bias.shape == row:
                break
        else:
            return
        # Its second and third results are for training, and its fourth is the sum.
        results = (node.outputs[0], total)[: 1 + (self.uses[total.name] > 1)]
        fused = Opaque(
            f"{CONTRIB}:SkipLayerNormalization",
            {"epsilon": node.attributes["epsilon"]},
            may_be_random=False,
            unused=(1, 2) if results[1:] else (),
        )
        inputs = [layer.without_bias(x), skip, scale, shift, self.b.const(layer.bias)]
        made = self.b.opaque(fused, inputs, [(total.dtype, total.shape)] * len(results))
        self.replace_node(node._replace(outputs=results), made)
