"""Finds the convolutions whose rounding errors would show, so that they avoid Winograd.

Winograd's algorithm gives each result a rounding error of its own. A direct sum is exact on whole
numbers, keeps its sign when its terms have one, and is equal for equal windows. A graph can rely on
that in two ways, and docs/internals/kernels.md states the rule:

- Its filter is designed and not learned, as a box of ones that counts the pixels of a mask.
- Its result reaches a step that can make much of a small error, such as a comparison or a root.

The second is found by walking back from those steps. In `sqrt(relu(conv(x)) * 2)` the root marks
the product, which marks the ReLU and then the convolution. In `y / sqrt(mean(y * y) + eps)` the
walk ends at the mean, so the layer that makes `y` keeps Winograd.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from lite.compiler.layers import Layer
from lite.ir import activations
from lite.ir.dtypes import Array
from lite.ir.graph import Graph, operands
from lite.ir.protos import Node
from lite.ir.rewriter import Context, Rewriter
from lite.ir.value import Value

# These pass a small error on as a small error.
_SMOOTH = set(
    """Abs Add Asinh Atan BatchNormalization Clip Concat Cos Cosh CumSum DepthToSpace Erf Exp Expand
    Gather GatherElements Gelu HardSigmoid HardSwish Identity LeakyRelu Max MaxPool MaxRoiPool Min
    Mul Neg Pad Patches ReduceMax ReduceMin ReduceProd Relu Remap Reshape Resize RoiAlign
    ScatterElements Sigmoid Sin Sinh Slice Softmax Softplus Split Sub Tanh Transpose Unsqueeze
    Logistic PRelu Silu Where""".split()
)
# Norms and sums of many terms round by themselves, so nothing after them can rely on exactness.
# The last two do not depend on rounding at all.
_BLURRING = set(
    """AveragePool ChannelDot DeformConv Einsum Gemm GlobalAveragePool InstanceNormalization LSTM
    LayerNormalization MatMul RNN ReduceMean ReduceSum ReduceSumSquare IsNaN Shape""".split()
)
_STEEP_AT_ZERO = {"Div": 1, "Log": 0, "Pow": 0, "Reciprocal": 0, "Sqrt": 0}  # in this operand
_FAR_FROM_ZERO = 0.1  # as the divisors of a sigmoid or of Mish are, and an epsilon is not
_DEAD = 1e-12  # training has switched off a filter with no larger weight


class Exactness(Rewriter):
    """Marks the convolutions whose results are exposed, before other steps move into them."""

    needs = ("Conv", "ConvTranspose")

    def __init__(self, graph: Graph, context: Context) -> None:
        super().__init__(graph, context)
        self._exposed = exposed_values(graph.nodes, self.settings.int8 is not None)

    def visit(self, node: Node) -> None:
        layer = Layer.of(node) if node.outputs[0].name in self._exposed else None
        if layer and layer.weight.shape[2:] != (1, 1):
            self.replace(node.outputs[0], layer.changed(is_exposed=True).add)


def is_designed(weight: Array) -> bool:
    """Tells whether the filter of any output looks designed, and not learned.

    Such a filter is whole in 256ths, has one sign, or leaves out a tap or most of its weights.
    `weight` is (outputs, inputs, height, width).
    """
    flat = weight.reshape(len(weight), -1)
    least, most = flat.min(1), flat.max(1)
    is_alive = ~(np.maximum(-least, most) <= _DEAD)
    if not np.isfinite([least, most]).all() or (is_alive & ((least >= 0) | (most <= 0))).any():
        return True
    # Testing the extremes first spares a learned filter another pass over its weights.
    whole = flat[is_alive & (least % 2**-8 == 0) & (most % 2**-8 == 0)]
    if (whole % 2**-8 == 0).all(1).any():
        return True
    zeros = weight[is_alive & ~flat.all(1)] == 0
    return bool(zeros.all(1).any() or (zeros.mean((1, 2, 3)) > 0.5).any())


def exposed_values(nodes: Sequence[Node], is_tuned: bool) -> set[str]:
    """Finds the names of the values in which a small error can become a large one.

    With `is_tuned`, the int8 nodes come from a tuning, and their rounding is no part of the model.
    """
    bounds, exposed = _lower_bounds(nodes), set[str]()
    for node in reversed(nodes):
        op, inputs = node.op.rpartition(":")[2], operands(node)
        if op in _BLURRING or (is_tuned and op.startswith("Int8")):
            continue
        exposed.update(x.name for x in _amplified(op, node, bounds))
        if not any(y.name in exposed for y in node.outputs):
            continue
        if op not in ("Conv", "ConvTranspose") or _has_designed_filter(node):
            exposed.update(x.name for x in inputs)
    return exposed


def _has_designed_filter(node: Node) -> bool:
    weight = operands(node)[1].const
    return weight is not None and weight.ndim == 4 and weight.size > 0 and is_designed(weight)


def _amplified(op: str, node: Node, bounds: Mapping[str, float]) -> list[Value]:
    """Lists the operands whose errors the node can magnify: all of them, for an unknown node."""
    inputs = operands(node)
    if op in _SMOOTH or op in ("Conv", "ConvTranspose"):
        return []
    if op == "Cast" and node.outputs[0].dtype.kind not in "iub":
        return []
    if op == "Pow" and (power := inputs[1].scalar) is not None and power >= 1 and power % 1 == 0:
        return []
    if op in _STEEP_AT_ZERO:
        x = inputs[_STEEP_AT_ZERO[op]]
        return [] if _lower_bound(x, bounds) >= _FAR_FROM_ZERO else [x]
    return inputs


def _lower_bound(x: Value, bounds: Mapping[str, float]) -> float:
    if x.const is not None and x.is_float:
        return float(x.const.min(initial=math.inf))
    return bounds.get(x.name, -math.inf)


def _lower_bounds(nodes: Sequence[Node]) -> dict[str, float]:
    """Finds a number that no element lies below, for each value that is known to have one."""
    bounds: dict[str, float] = {}
    for node in nodes:
        inputs, y = operands(node), node.outputs[0].name
        if node.op in ("Abs", "Exp", "Relu", "Sigmoid", "Softplus", "Sqrt", activations.LOGISTIC):
            bounds[y] = 0
        elif node.op == "Reshape":
            bounds[y] = _lower_bound(inputs[0], bounds)
        elif node.op == "Conv" and all(_lower_bound(x, bounds) >= 0 for x in inputs):
            bounds[y] = 0
        elif node.op in ("Add", "Max", "Mul"):
            first, second = (_lower_bound(x, bounds) for x in inputs)
            if node.op != "Mul":
                bounds[y] = first + second if node.op == "Add" else max(first, second)
            elif min(first, second) >= 0:
                bounds[y] = first * second
            elif inputs[0].name == inputs[1].name:
                bounds[y] = 0
    return bounds
