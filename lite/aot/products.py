"""Gives integer products with known weights to the int8 kernels, as convolutions of one row.

The Python engine leaves these to ONNX Runtime. The C runtime's plain product is far slower.
"""

from lite.ir import arrays as a
from lite.ir.graph import operands
from lite.ir.protos import Node
from lite.ir.rewriter import Rewriter
from lite.ir.value import INT32, Value


class IntegerProducts(Rewriter):
    needs = ("MatMulInteger",)

    def visit(self, node: Node) -> None:
        if node.op != "MatMulInteger":
            return
        x, weight, zero, weight_zero = operands(node)
        is_known = weight.const is not None and weight.rank == 2 and weight_zero.const is not None
        fits = is_known and len(set(weight_zero.const.flat)) == 1 and zero.shape in ((), (1,))  # type: ignore[union-attr]
        if fits and self.is_nonempty(x) and 0 < weight.shape[0] <= 2**15 and weight.shape[1]:
            self.replace(node.outputs[0], lambda: self._convolved(x, weight, zero, weight_zero))

    def _convolved(self, x: Value, weight: Value, zero: Value, weight_zero: Value) -> Value:
        (depth, columns), rows = weight.shape, a.product(x.shape[:-1])
        image = self.b.op(
            "Transpose",
            a.reshape(x, (1, 1, rows, depth)),
            perm=(0, 3, 1, 2),
            shape=(1, depth, 1, rows),
        )
        kernel = a.reshape(a.transpose(weight, 1, 0), (columns, depth, 1, 1))
        sums = self.b.op(
            "ConvInteger",
            *(image, kernel, zero, a.take(a.flatten(weight_zero), 0, 0)),
            strides=(1, 1),
            pads=(0, 0, 0, 0),
            dilations=(1, 1),
            group=1,
            shape=(1, columns, 1, rows),
            dtype=INT32,
        )
        last = self.b.op("Transpose", sums, perm=(0, 2, 3, 1), shape=(1, 1, rows, columns))
        return a.reshape(last, (*x.shape[:-1], columns))
