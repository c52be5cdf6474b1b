"""Splits a transpose that ONNX Runtime would do number by number into two that it does quickly.

It has fast kernels for a transpose that moves one axis, and for one that keeps the last axis. Swin
cuts a planar image into windows with the order (0, 2, 4, 3, 5, 1), which is neither. That becomes
(0, 2, 3, 4, 5, 1), which moves the channels to the end, and then (0, 1, 3, 2, 4, 5).
"""

from lite.ir.graph import operands
from lite.ir.protos import Node
from lite.ir.rewriter import Rewriter
from lite.ir.value import FLOAT

_LEAST_RUN = 16  # The second transpose copies runs of the last axis, and short ones gain nothing.


class Transposes(Rewriter):
    needs = ("Transpose",)

    def visit(self, node: Node) -> None:
        if node.op != "Transpose":
            return
        (x,), (y,), (*order, last) = operands(node), node.outputs, node.attributes["perm"]
        run, rest = x.shape[last], sorted(order)
        is_long = isinstance(run, int) and run >= _LEAST_RUN
        if x.dtype == FLOAT and is_long and last != x.rank - 1 and order != rest:
            shape = [x.shape[axis] for axis in (*rest, last)]
            moved = self.b.op("Transpose", x, perm=(*rest, last), shape=shape)
            second = (*map(rest.index, order), len(rest))
            self.replace(y, lambda: self.b.op("Transpose", moved, perm=second, shape=y.shape))
