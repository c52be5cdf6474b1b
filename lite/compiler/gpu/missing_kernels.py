"""Spells in other nodes those that a GPU's provider would refuse, or leave to the CPU.

Pad(integers, a constant)         ->  Concat(the constant, integers, the constant)
Pad(integers), ArgMax(integers)   ->  the same on floats that hold them exactly
ArgMax(x), the last of equals     ->  size - 1 - ArgMax(flipped x)
ReduceSum(x), which may be empty  ->  Reshape(ReduceSum(x), with its axes kept)
"""

from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir.graph import operands
from lite.ir.protos import Node
from lite.ir.rewriter import Rewriter
from lite.ir.value import DOUBLE, FLOAT, INT64, Sizes, Value


def _as_floats(x: Value) -> Value | None:
    if x.is_float:
        return x
    return None if x.dtype.itemsize > 4 else x.cast(DOUBLE if x.dtype.itemsize == 4 else FLOAT)


def _joined(x: Value, pads: Sizes, fill: Value) -> Value:
    for axis in range(x.rank):
        before, after = (
            [a.expand(fill, (*x.shape[:axis], count, *x.shape[axis + 1 :]))] if count != 0 else []
            for count in pads[axis :: x.rank]
        )
        x = a.concat([*before, x, *after], axis)
    return x


class MissingKernels(Rewriter):
    def visit(self, node: Node) -> None:
        if node.op == "Pad":
            self._pad(node, *operands(node))
        elif node.op in ("ArgMax", "ArgMin"):
            self._arg_extreme(node, *operands(node))
        elif node.op.startswith("Reduce") and not node.attributes["keepdims"]:
            self._reduce(node, *operands(node))

    def _reduce(self, node: Node, x: Value, axes: Value) -> None:
        (y,), op, places = node.outputs, node.op.removeprefix("Reduce"), axes.const
        if places is not None and not self.is_nonempty(x):
            self.replace(y, lambda: a.squeeze(m.reduce(op, x, places.tolist()), *places.tolist()))

    def _pad(self, node: Node, x: Value, pads: Value, *fill: Value) -> None:
        (y,), b = node.outputs, self.b
        if x.dtype.kind not in "iu":
            return
        if node.attributes.get("mode", "constant") == "constant":
            number = a.reshape(fill[0], ()) if fill else b.const(0, x.dtype)
            self.replace(y, lambda: _joined(x, a.as_sizes(pads), number))
        elif (real := _as_floats(x)) is not None:
            self.replace(y, lambda: b.repeat(node, [real, pads], real.dtype)[0].cast(x.dtype))

    def _arg_extreme(self, node: Node, x: Value) -> None:
        (y,), settings = node.outputs, dict(node.attributes)
        axis, takes_last = settings["axis"], settings.pop("select_last_index", 0)
        if (real := _as_floats(x)) is not None and (takes_last or real is not x):
            given = a.flip(real, axis) if takes_last else real
            first = self.b.op(node.op, given, shape=y.shape, dtype=INT64, **settings)
            self.replace(y, lambda: (x.shape[axis] - 1) - first if takes_last else first)
