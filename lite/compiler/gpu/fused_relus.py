"""Gives a float32 convolution, its bias, its residual and its ReLU to one kernel of cuDNN.

    Relu(Conv(x, w, bias) + z)  ->  FusedConv(x, w, bias, z)

That kernel turns a NaN into 0, and a bad input must show in the outputs. So it serves only where
all that follows ends in means over whole images, as in a classifier. Any NaN would have reached
those means, and they get it back as `0 * sum(x)` of each image that entered the fused layers.
"""

from lite.ir import activations
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir.graph import Graph, operands
from lite.ir.protos import CONTRIB, Node
from lite.ir.rewriter import MOVES, Context, Rewriter
from lite.ir.value import FLOAT, Value

_SUMS = ("AveragePool", "GlobalAveragePool", "ReduceMean", "ReduceSum")
_STEPS = MOVES | {*_SUMS, *"Add BatchNormalization Conv Div Gemm Mul Pad Sub".split()}

Images = dict[str, Value]  # by their names


def _is_whole_mean(node: Node) -> bool:
    if node.op not in _SUMS:
        return False
    x, y = operands(node)[0], node.outputs[0]
    return x.shape[:2] == y.shape[:2] and x.rank > 2 and a.product(y.shape[2:]) == 1


def _ending_in_means(graph: Graph) -> set[str]:
    """Finds the values that reach the outputs only by way of means over whole images."""
    found, seen = set[str](), {value.name for value in graph.results}
    for node in reversed(graph.nodes):
        is_hidden = seen.isdisjoint(y.name for y in node.outputs)
        is_step = node.op in _STEPS or activations.activation_of(node) is not None
        if is_hidden and is_step:
            found.update(y.name for y in node.outputs)
        elif node.op != "Shape" and not _is_whole_mean(node):
            seen.update(x.name for x in operands(node))
    return found


class FusedRelus(Rewriter):
    needs = ("Relu",)

    def __init__(self, graph: Graph, context: Context) -> None:
        super().__init__(graph, context)
        self._hidden = _ending_in_means(graph)
        self._lost: dict[str, Images] = {}  # the images whose NaNs a value may lack

    def visit(self, node: Node) -> None:
        y, inputs = node.outputs[0], operands(node)
        if y.name in self._hidden:
            fused = self._fuse(y, inputs[0]) if node.op == "Relu" else []
            if fused or any(x.name in self._lost for x in inputs):
                sides = [x for x in fused or inputs if x.const is None and x.is_float]
                lost = {k: v for x in sides for k, v in self._lost.get(x.name, {x.name: x}).items()}
                self._lost |= {result.name: lost for result in node.outputs}
        elif _is_whole_mean(node) and (images := self._lost.get(inputs[0].name)):
            marks = (_mark(x, y) for x in images.values())
            self.replace(y, lambda: m.added([*self.b.repeat(node, node.inputs), *marks]))

    def _fuse(self, y: Value, x: Value) -> list[Value]:
        """Fuses the layer that ends in the ReLU of `x`, and returns its operands, if it can."""
        addition = self._only_for(y, x, "Add")
        orders = (operands(addition), operands(addition)[::-1]) if addition else ([x],)
        for first, *residual in orders if y.dtype == FLOAT and y.rank == 4 else ():
            conv = self._only_for(y, first, "Conv")
            pads = conv.attributes.get("pads", ()) if conv else ()
            if conv and pads[:2] == pads[2:] and all(z.shape == y.shape for z in residual):
                image, weight, *bias = operands(conv)
                self.b.origin, op = conv.origin, f"{CONTRIB}:FusedConv"
                inputs = [
                    image,
                    weight,
                    *(bias or [a.full(self.b, y.shape[1:2], 0, FLOAT)]),
                    *residual,
                ]
                made = self.b.op(op, *inputs, shape=y.shape, activation="Relu", **conv.attributes)
                self.replace_node(conv._replace(outputs=(y,)), [made])
                return inputs
        return []

    def _only_for(self, y: Value, x: Value, op: str) -> Node | None:
        fits = self.uses[x.name] == 1 and x.shape == y.shape
        return self.source(x, op) if fits and not self.has_data_dependent_shape(x) else None


def _mark(x: Value, mean: Value) -> Value:
    """Returns 0 for each image of `x`, or NaN for one that is not finite."""
    by_image = x.rank > 1 and x.shape[0] == mean.shape[0]
    return a.along(m.total(x, *range(by_image, x.rank), keep=True) * 0, 0, mean.rank)
