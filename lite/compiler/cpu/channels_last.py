"""Keeps 8-bit images with their channels last, as the integer kernels compute them.

The pass visits the nodes in order, and records how each image would be made with its channels last.
An integer kernel starts such a form, and elementwise nodes, poolings, joins and cuts pass it on.
Nothing is built until a reader asks. For example, `QLinearConv(MaxPool(QLinearConv(x)))` becomes

    x -> Transpose -> QLinearConv -> NhwcMaxPool -> QLinearConv -> Transpose

A reader that needs a planar 8-bit image gets a transpose of the new form. A planar image of a wider
type keeps its own nodes, so that only bytes are transposed back.
"""

from collections.abc import Callable
from typing import Any

from lite.ir import activations
from lite.ir import arrays as a
from lite.ir.graph import Graph, operands
from lite.ir.protos import CONTRIB, Node
from lite.ir.rewriter import Context, Lazy, Rewriter
from lite.ir.value import UINT8, Value

TO_LAST, TO_PLANAR = (0, 2, 3, 1), (0, 3, 1, 2)
_KERNELS = ("QLinearConv", "MatMulInteger")
_ELEMENTWISE = {
    *"Abs Add Cast Clip DequantizeLinear Div Exp Floor Gelu HardSigmoid HardSwish LeakyRelu Max "
    "Min Mul Neg QuantizeLinear Reciprocal Relu Sigmoid Sign Sub Tanh".split(),
    *(f"{CONTRIB}:QLinear{name}" for name in ("Add", "Mul", "Sigmoid")),
    activations.LOGISTIC,
    activations.SILU,
}


class ChannelsLast(Rewriter):
    @classmethod
    def apply(cls, graph: Graph, context: Context) -> Graph:
        kernels = (*_KERNELS, f"{context.target.int8_kernels}:Int8")
        has_any = any(node.op.startswith(kernels) for node in graph.nodes)
        return super().apply(graph, context) if has_any else graph

    def __init__(self, graph: Graph, context: Context) -> None:
        super().__init__(graph, context)
        self._forms: dict[str, Callable[[], Value]] = {}

    def visit(self, node: Node) -> None:
        y, inputs = node.outputs[0], operands(node)
        if y.rank != 4 or any(map(self.has_data_dependent_shape, node.outputs)):
            return
        x, *rest = inputs
        if node.op == "QLinearConv":
            self._kernel(node, f"{CONTRIB}:QLinearConv", channels_last=1)
        elif node.op == "Transpose":
            self._transpose(y, x, tuple(node.attributes["perm"]))
        elif not any(value.name in self._forms for value in inputs):
            return
        elif node.op in _ELEMENTWISE and all(map(self._is_cheap, inputs)):
            self._define(y, lambda: self._node(node, node.op, list(map(self._last, inputs))))
        elif node.op == "Concat":
            self._define(y, lambda: self._along(node, list(map(self._last, inputs))))
        elif node.op == "DynamicQuantizeLinear":
            self._quantize(node, self._last(x))
        elif x.name not in self._forms or x.dtype != UINT8:
            return
        elif node.op == "MaxPool":
            self._kernel(node, f"{CONTRIB}:NhwcMaxPool")
        elif node.op == f"{CONTRIB}:QLinearGlobalAveragePool":
            self._kernel(node, node.op, channels_last=1)
        elif node.op == "Resize":
            sizes = [y.shape[axis] for axis in TO_LAST]
            self._define(y, lambda: self._node(node, node.op, [self._last(x), None, None, sizes]))
        elif node.op == "Pad" and rest[0].const is not None and len(rest) == 2:
            pads = rest[0].const.reshape(2, 4)[:, TO_LAST].ravel()
            self._define(y, lambda: self._node(node, node.op, [self._last(x), pads, rest[1]]))
        elif node.op == "Slice" and rest[2].const is not None:
            bounds = [*rest[:2], [TO_PLANAR[axis] for axis in rest[2].const], *rest[3:]]
            self._define(y, lambda: self._node(node, node.op, [self._last(x), *bounds]))
        elif node.op == "Split":
            self._split(node, x, rest)

    def _define(self, y: Value, make: Callable[[], Value]) -> None:
        form = self._forms[y.name] = Lazy(self.b, make)
        if y.dtype.itemsize == 1:
            self.replace(y, lambda: a.transpose(form(), *TO_PLANAR))

    def _is_cheap(self, x: Value) -> bool:
        return x.name in self._forms or x.const is not None or set(x.shape[-2:]) <= {1}

    def _last(self, x: Value) -> Value:
        if x.name in self._forms:
            return self._forms[x.name]()
        if x.scalar is not None or not x.rank:
            return x
        return a.transpose(a.reshape(x, (1,) * (4 - x.rank) + x.shape), *TO_LAST)

    def _node(self, node: Node, op: str, inputs: list[Any], **changes: Any) -> Value:
        y = node.outputs[0]
        shape, attributes = [y.shape[axis] for axis in TO_LAST], {**node.attributes, **changes}
        if op == "Cast":
            return self.b.op(op, *inputs, shape=shape, dtype=y.dtype)
        return self.b.op(op, *inputs, shape=shape, dtype=y.dtype, **attributes)

    def _along(self, node: Node, inputs: list[Value]) -> Value:
        return self._node(node, node.op, inputs, axis=TO_PLANAR[node.attributes["axis"]])

    def _kernel(self, node: Node, op: str, **changes: Any) -> None:
        x, *rest = operands(node)
        self._define(
            node.outputs[0], lambda: self._node(node, op, [self._last(x), *rest], **changes)
        )

    def _transpose(self, y: Value, x: Value, order: tuple[int, ...]) -> None:
        if x.name in self._forms and (order == TO_LAST or x.dtype.itemsize == 1):
            self.replace(y, lambda: a.transpose(self._last(x), *(TO_PLANAR[i] for i in order)))
        elif order == TO_PLANAR:
            self._forms[y.name] = lambda: x

    def _quantize(self, node: Node, x: Value) -> None:
        y, *grid = node.outputs
        made = self.b.ops(node.op, [(y.dtype, x.shape), *((v.dtype, ()) for v in grid)], x)
        self.replace_node(node, made)
        self._define(y, lambda: made[0])

    def _split(self, node: Node, x: Value, rest: list[Value]) -> None:
        types = [(y.dtype, [y.shape[axis] for axis in TO_LAST]) for y in node.outputs]
        axis = TO_PLANAR[node.attributes["axis"]]
        parts = self.b.ops("Split", types, self._last(x), *rest, axis=axis)
        for y, part in zip(node.outputs, parts, strict=True):
            self._define(y, lambda part=part: part)  # type: ignore[misc]
