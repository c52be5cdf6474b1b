"""Computes a model's convolutions and matrix products in float16, on request.

A step that follows them stays in float16 if its other operands are too, or were rounded for a
product already. Steps that soon leave its range, such as squares, sums over axes and exponentials,
are in float32, as are inputs and outputs.
"""

import numpy as np

from lite.ir.graph import Graph, operands
from lite.ir.protos import CONTRIB, Node
from lite.ir.rewriter import MOVES, Context, Rewriter
from lite.ir.value import FLOAT, Value

_HALF = np.dtype("float16")
_PRODUCTS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
_PRODUCTS |= {f"{CONTRIB}:{op}" for op in ("Attention", "FusedMatMul", "MultiHeadAttention")}
_FOLLOWERS = MOVES | frozenset(
    "Add AveragePool Clip Gelu GlobalAveragePool HardSigmoid HardSwish LayerNormalization "
    "LeakyRelu Max Min Mul PRelu Pad Relu Resize Sigmoid Softmax Sub Tanh "
    f"{CONTRIB}:QuickGelu".split()
)


def _fits(x: Value) -> bool:
    """Tells whether a constant neither overflows nor vanishes."""
    assert x.const is not None
    largest = max(x.const.max(initial=0), -x.const.min(initial=0))
    return bool(largest == 0 or np.finfo(_HALF).tiny <= largest <= np.finfo(_HALF).max)


class Fp16(Rewriter):
    def __init__(self, graph: Graph, context: Context) -> None:
        super().__init__(graph, context)
        self._halves: dict[str, Value] = {}  # of values that are computed in float16
        self._rounded: dict[str, Value] = {}  # of the others

    def visit(self, node: Node) -> None:
        floats = [x for x in node.inputs if x is not None and x.dtype == FLOAT]
        weights = [self._unmoved(x) for x in floats]
        varying = [x.name for x, w in zip(floats, weights, strict=True) if w.const is None]
        others = [name for name in varying if name not in self._halves]
        follows = len(others) < len(varying) and all(name in self._rounded for name in others)
        is_square = node.op == "Mul" and len(set(varying)) < len(varying)
        starts = node.op in _PRODUCTS and node.origin.is_layer  # Coordinates need all their bits.
        if (
            (starts or (follows and node.op in _FOLLOWERS and not is_square))
            and all(result.dtype == FLOAT for result in node.outputs)
            and all(_fits(w) for w in weights if w.const is not None)
        ):
            inputs = [
                self._half(x) if x is not None and x.dtype == FLOAT else x for x in node.inputs
            ]
            for y, half in zip(node.outputs, self.b.repeat(node, inputs, _HALF), strict=True):
                self._define(y, half)

    def _unmoved(self, x: Value) -> Value:
        """Looks through the nodes that fit a weight to sizes which only a run tells."""
        while node := self.source(x, "Expand", "Reshape", "Slice"):
            x = operands(node)[0]
        return x

    def _define(self, y: Value, half: Value) -> None:
        self._halves[y.name] = half
        self.replace(y, lambda: half.cast(FLOAT), lambda: half)

    def _half(self, x: Value) -> Value:
        if x.name not in self._halves and x.name not in self._rounded:
            self._rounded[x.name] = self._round(x)
        return (self._halves if x.name in self._halves else self._rounded)[x.name]

    def _round(self, x: Value) -> Value:
        """Rounds a value before it is reshaped, so that a residual that reads it there follows."""
        if x.const is not None:
            return self.b.const(x.const, _HALF)
        if node := self.source(x, "Reshape"):
            whole, shape = operands(node)
            return self.b.repeat(node, [self._half(whole), shape], _HALF)[0]
        return x.cast(_HALF)
