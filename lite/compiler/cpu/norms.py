"""Gives norms to lite's kernels.

    LayerNormalization(x)                           ->  the kernel LayerNorm
    Reshape(InstanceNormalization(Reshape(image)))  ->  a layer that is a group norm

The layer then takes in the scale, the shift and the activation after it, and stays blocked.
"""

from lite.compiler.cpu import blocks
from lite.compiler.layers import Layer, Role, is_image
from lite.compiler.passes.long_sums import is_long
from lite.ir import arrays as a
from lite.ir.graph import Graph, operands
from lite.ir.protos import Node
from lite.ir.rewriter import Context, Rewriter
from lite.ir.value import FLOAT, Value


class Norms(Rewriter):
    needs = ("InstanceNormalization", "LayerNormalization")

    def __init__(self, graph: Graph, context: Context) -> None:
        super().__init__(graph, context)
        self._blocks = blocks.are_used(context)

    def visit(self, node: Node) -> None:
        y = node.outputs[0]
        if node.op == "LayerNormalization" and y.dtype == FLOAT and not is_long(node):
            self._layer_norm(node, *operands(node))
        elif self._blocks and is_image(y) and node.op in ("Reshape", "InstanceNormalization"):
            self._group_norm(y)

    def _layer_norm(self, node: Node, x: Value, scale: Value, bias: Value | None = None) -> None:
        inner = x.shape[node.attributes["axis"] :]
        vectors = scale, a.full(self.b, inner, 0, FLOAT) if bias is None else bias
        if 0 not in x.shape and all(vector.shape == inner for vector in vectors):
            op, epsilon = f"{self.target.kernels}:LayerNorm", [float(node.attributes["epsilon"])]
            made = self.b.op(op, x, *map(a.flatten, vectors), epsilon=epsilon, shape=x.shape)
            self.replace_node(node, [made])

    def _group_norm(self, y: Value) -> None:
        """Replaces an image with a layer, if a plain norm's rows are groups of its channels."""
        normal = y
        while reshape := self.source(normal, "Reshape"):
            normal = operands(reshape)[0]
        norm = self.source(normal, "InstanceNormalization")
        if not (
            norm and blocks.fills_blocks(y.shape, self.target)
        ) or self.has_data_dependent_shape(y):
            return
        rows, scale, bias = operands(norm)
        if rows.shape[0] == y.shape[0] and isinstance(rows.shape[1], int):
            groups = rows.shape[1]
        else:
            groups = self.factor(y.shape[0], rows.shape[1]) if rows.shape[0] == 1 else 0
        is_plain = self._is_all(scale, 1) and self._is_all(bias, 0)
        has_pixels = self.b.may_be_zero.isdisjoint(y.shape[2:])  # The kernel needs some.
        if groups and int(y.shape[1]) % groups == 0 and is_plain and has_pixels:
            settings = {"groups": groups, "epsilon": norm.attributes["epsilon"]}
            self.b.origin = norm.origin
            self.replace(y, Layer.by_channel(a.reshape(rows, y.shape), Role.NORM, **settings).add)

    def _is_all(self, x: Value, number: float) -> bool:
        x = operands(copy)[0] if (copy := self.source(x, "Expand")) else x
        return x.const is not None and bool((x.const == number).all())
