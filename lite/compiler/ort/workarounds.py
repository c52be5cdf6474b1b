"""Works around faults of ONNX Runtime, in passes that run after all the optimising."""

from lite.compiler.cpu import nchwc
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir.builder import NONEMPTY_FROM
from lite.ir.graph import Graph, operands
from lite.ir.protos import Node
from lite.ir.rewriter import Context, Rewriter
from lite.ir.value import DOUBLE, Size, Value

# These kernels stand for nodes that take no empty operand, or lead into them.
_FIRST_AXES = NONEMPTY_FROM | dict.fromkeys(
    "Block Depthwise FusedConv NhwcMaxPool ReorderInput Upsample".split(),
    1,
)


class TanhBounds(Rewriter):
    """Clips the results of ONNX Runtime's tanh, which can exceed 1 by a rounding error.

    Without that, `sqrt(1 - y * y)` could be NaN.
    """

    needs = ("Tanh", f"{nchwc.DOMAIN}:Conv")

    def visit(self, node: Node) -> None:
        y, is_tanh = node.outputs[0], "Tanh" in (node.op, node.attributes.get("activation"))
        if is_tanh and y.dtype != DOUBLE:
            self.replace(y, lambda: m.clip(self.b.repeat(node, node.inputs)[0], -1, 1))


class TransposedBiases(Rewriter):
    """Adds the bias of a transposed convolution in a node of its own.

    In float16, CUDA's provider is asked to fuse biases, and it then fails on such a convolution.
    """

    needs = ("ConvTranspose",)

    def visit(self, node: Node) -> None:
        if node.op == "ConvTranspose" and len(inputs := operands(node)) == 3:
            (y,), (bare,) = node.outputs, self.b.repeat(node, inputs[:2])
            self.replace(y, lambda: bare + a.along(inputs[2], 1, y.rank))


class EmptyOperands(Rewriter):
    """Fails a run before an empty operand reaches a kernel that would crash or hang on it.

    The operand passes through a reshape to its own sizes, with 1 in the place of a 0.
    """

    visits_opaque = True

    def __init__(self, graph: Graph, context: Context) -> None:
        super().__init__(graph, context)
        self._tested: dict[str, frozenset[Size]] = {}  # the sizes that are tested before a value

    @classmethod
    def apply(cls, graph: Graph, context: Context) -> Graph:
        return super().apply(graph, context) if graph.b.may_be_zero else graph

    def visit(self, node: Node) -> None:
        first = _FIRST_AXES.get(node.as_onnx.op.rpartition(":")[2])
        tested = frozenset().union(*(self._tested.get(x.name, ()) for x in operands(node)))
        if first is not None:
            sizes = {size for x in operands(node) for size in x.shape[first:]}
            if doubtful := (sizes & self.b.may_be_zero) - tested:
                inputs = [x if x is None else self._guarded(x, first) for x in node.inputs]
                self.replace_node(node, self.b.repeat(node, inputs))
                tested |= doubtful
        if tested:
            self._tested |= dict.fromkeys((y.name for y in node.outputs), tested)

    def _guarded(self, x: Value, first: int) -> Value:
        if self.b.may_be_zero.isdisjoint(x.shape[first:]):
            return x
        least = [a.greatest(self.b, size, 1) for size in x.shape[first:]]
        return self.b.op("Reshape", x, [*x.shape[:first], *least], allowzero=1, shape=x.shape)
