"""Speeds up the integer products of a model that picks its scales during each run.

    Cast(MatMulInteger(x, w)) * (x_scale * w_scale) + bias  ->  MatMulIntegerToFloat(x, w, ...)
    ConvInteger(x, w, zero)  ->  QuantizedConv(Pad(x, zero), w) - zero * (the sums of w)

It also keeps those products exact. Without VNNI, ONNX Runtime's x86 kernels saturate when they
multiply uint8 with int8, so there they get both sides as uint8.
"""

import numpy as np

from lite.compiler.quantize import kernels
from lite.ir import arrays as a
from lite.ir import quantization as q
from lite.ir.dtypes import DType
from lite.ir.graph import Graph, operands
from lite.ir.protos import CONTRIB, Node
from lite.ir.quantized_layers import QuantizedConv
from lite.ir.rewriter import Context, Rewriter
from lite.ir.value import FLOAT, INT8, INT32, UINT8, Value
from lite.ir.windows import Geometry

_MOST_TERMS = 2**15  # of one sum, so that it fits 31 bits
_SAFE = 64  # Two products of such weights with bytes fit 16 bits. Many files keep to this range.


class UnsignedProducts(Rewriter):
    needs = ("ConvInteger", "MatMulInteger")

    def visit(self, node: Node) -> None:
        if node.op not in self.needs:
            return
        x, weight, *_ = inputs = operands(node)
        known = weight.const if weight.dtype == INT8 and x.dtype == UINT8 else None
        is_safe = known is not None and -_SAFE <= known.min() <= known.max() <= _SAFE
        if INT8 in (x.dtype, weight.dtype) and not is_safe:
            self.replace_node(node, self.b.repeat(node, list(map(q.unsigned, inputs))))


class DynamicConvolutions(Rewriter):
    """Gives integer convolutions to lite's kernels, which must know their zero point ahead."""

    needs = ("ConvInteger",)

    def visit(self, node: Node) -> None:
        if node.op != "ConvInteger":
            return
        (y,), (x, weight, zero, weight_zero), how = node.outputs, operands(node), node.attributes
        if weight.const is None or weight_zero.scalar is None or x.rank != 4 or zero.rank > 1:
            return
        centred = weight.const.astype(np.int32) - weight_zero.scalar
        zero, own = a.reshape(q.unsigned(zero), ()), q.unsigned(weight_zero).scalar
        padded, pads = q.unsigned(x), [0, 0, *how["pads"][:2], 0, 0, *how["pads"][2:]]
        if any(pads):
            shape = [n + (pads[i] + pads[4 + i]) for i, n in enumerate(x.shape)]
            padded = self.b.op("Pad", padded, pads, zero, shape=shape)
        layer = QuantizedConv(
            padded.with_logical_dtype(DType("quint8")),
            q.unsigned(weight).with_logical_dtype(DType("quint8", 1.0, own)),
            geometry=Geometry(how["strides"], (0, 0), how["dilations"]),
            groups=how["group"],
        )
        if kernels.takes(layer) and centred[0].size <= _MOST_TERMS:
            totals = self.b.const(centred.sum((1, 2, 3)).reshape(-1, 1, 1), INT32)
            self.replace(y, lambda: layer.add() - zero.cast(INT32) * totals)


class DynamicProducts(Rewriter):
    needs = ("MatMulInteger",)

    def __init__(self, graph: Graph, context: Context) -> None:
        super().__init__(graph, context)
        self._operands: dict[str, list[Value]] = {}  # of each fused product that has no bias yet

    def visit(self, node: Node) -> None:
        y, pair = node.outputs[0], operands(node)
        if node.op not in ("Add", "Mul") or y.dtype != FLOAT or self.has_data_dependent_shape(y):
            return
        for x, other in (pair, pair[::-1]):
            if x.shape != y.shape or self.uses[x.name] > 1:
                continue
            if node.op == "Mul" and (inputs := self._scaled(x, other)):
                self._operands[y.name] = inputs
            elif node.op == "Add" and x.name in self._operands and other.shape == y.shape[-1:]:
                inputs = [*self._operands[x.name], other]
            else:
                continue
            op = f"{CONTRIB}:MatMulIntegerToFloat"
            return self.replace_node(node, [self.b.op(op, *inputs, shape=y.shape, dtype=FLOAT)])

    def _scaled(self, sums: Value, scale: Value) -> list[Value]:
        """Returns the operands of the fused product for `sums * scale`, or none if it has none."""
        cast = self.source(sums, "Cast")
        product = cast and self.source(operands(cast)[0], "MatMulInteger")
        if not product or self.uses[product.outputs[0].name] > 1:
            return []
        x, weight, x_zero, zero = operands(product)
        by_column = ((), (1,), weight.shape[-1:])
        fits = x.dtype == UINT8 and weight.rank == 2 and x_zero.shape in ((), (1,))
        if not (fits and scale.shape in by_column and zero.shape in by_column):
            return []
        self.b.origin = product.origin
        return [x, weight, self.b.const(1, FLOAT), scale, x_zero, zero]
