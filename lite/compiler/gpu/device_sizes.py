"""Brings a size to CUDA's memory with a launch, in place of a copy that could stop the pass.

The provider computes sizes on the CPU, and uploads each that a kernel takes as a number, such as
the count that a mean divides by. But `Range` reads its bounds on the CPU, and writes on the GPU.
A whole table that comes from sizes is still uploaded, since that would take many launches.

    x / Cast(size)  ->  x / Cast(Range(size, size + 1))
"""

from lite.ir import arrays as a
from lite.ir.graph import Graph, operands
from lite.ir.protos import Node
from lite.ir.rewriter import Context, Rewriter
from lite.ir.value import INT32, INT64, Value

_ARITHMETIC = """Add Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mod Mul Pow Sub
    Where""".split()
_LEAVE_THE_CPU = ("Expand", "Range")  # Their operands are sizes, and their results are data.


class DeviceSizes(Rewriter):
    needs = ("Shape",)

    def __init__(self, graph: Graph, context: Context) -> None:
        super().__init__(graph, context)
        self._on_cpu: set[str] = set()
        self._copies: dict[str, Value] = {}

    def visit(self, node: Node) -> None:
        sizes = [x.name in self._on_cpu for x in operands(node) if x.const is None]
        if node.op == "Shape" or (sizes and all(sizes) and node.op not in _LEAVE_THE_CPU):
            self._on_cpu.update(y.name for y in node.outputs)
        elif node.op in _ARITHMETIC and any(sizes):
            self.replace_node(node, self.b.repeat(node, list(map(self._on_gpu, operands(node)))))

    def _on_gpu(self, x: Value) -> Value:
        """Computes a number again, from whole ones. A range could not carry an infinity."""
        if x.name not in self._on_cpu or a.product(x.shape) != 1:
            return x
        if x.name not in self._copies:
            self._copies[x.name] = self._whole(x) if x.dtype in (INT32, INT64) else self._again(x)
        return self._copies[x.name]

    def _whole(self, x: Value) -> Value:
        size = a.reshape(x.cast(INT64), ())
        made = self.b.op("Range", size, size + 1, 1, shape=(1,))
        return a.reshape(made, x.shape).cast(x.dtype)

    def _again(self, x: Value) -> Value:
        node = self.graph.producers[x.name]
        inputs = operands(node)
        if len(node.outputs) > 1 or len(inputs) < len(node.inputs):
            return x
        data = len(inputs) if node.op in _ARITHMETIC else 1  # The rest are shapes and the like.
        return self.b.repeat(node, [*map(self._on_gpu, inputs[:data]), *inputs[data:]])[0]
