"""Fails a run in which an index is out of range, on the devices whose kernels pass over that.

Only ONNX Runtime's CPU kernels look at their indices. The others give zeros, clamp the index, or
read whatever lies there. Indices that are an input of the model, as tokens are, get checked on the
host before the run. Computed ones are counted on the device, which sends the count back.
"""

from typing import Any, NamedTuple

import numpy as np
import onnx

from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir.faults import UnsupportedOps
from lite.ir.graph import Graph, operands
from lite.ir.protos import CONTRIB, Node, Opaque
from lite.ir.rewriter import MOVES, Context, Rewriter
from lite.ir.value import FLOAT, INT64, Size, Value

_OUTSIDE = "an index is out of range"
_SAME_ELEMENTS = ("Cast", "Identity", "Reshape", "Transpose", "Unsqueeze")


class IndexOperand(NamedTuple):
    """Says how one operand of a node indexes another. Both are given by their places."""

    indices: int = 1
    table: int = 0
    axis: str = "axis"  # the attribute that names the first indexed axis, which is 0 without it
    in_tuples: bool = False  # Each row of the index has one number for each of several axes.
    wraps: bool = True  # A negative index counts from the back.
    is_harmless: bool = False  # No kernel leaves the table's memory for a bad index.


_INDEX_OPERANDS = {
    **{
        op: [IndexOperand(is_harmless=True)]
        for op in ("Gather", "GatherElements", "Scatter", "ScatterElements")
    },
    "GatherND": [IndexOperand(axis="batch_dims", in_tuples=True)],
    "ScatterND": [IndexOperand(in_tuples=True)],
    "RoiAlign": [IndexOperand(2, wraps=False)],
    f"{CONTRIB}:GatherBlockQuantized": [IndexOperand(axis="gather_axis")],
    f"{CONTRIB}:EmbedLayerNormalization": [
        IndexOperand(*places, wraps=False) for places in ((0, 2), (1, 4), (8, 3))
    ],
}


class IndexChecks(Rewriter):
    visits_opaque = True

    @classmethod
    def apply(cls, graph: Graph, context: Context) -> Graph:
        cls(graph, context).run()
        graph.apply_replacements()  # for the new checks, also if nothing was replaced
        return graph

    def visit(self, node: Node) -> None:
        if node.outputs[0].name in self.b.in_range:
            return
        written, inputs = node.as_onnx, list(node.inputs)
        for item in written.attributes.values():
            if isinstance(item, onnx.AttributeProto) and _has_indices(item.g):
                reason = f"{self.settings.device} cannot check the indices inside its subgraph"
                raise UnsupportedOps([(node.origin, reason)])
        for how in _INDEX_OPERANDS.get(written.op, ()):
            index, table = ([*node.inputs, *[None] * 9][at] for at in (how.indices, how.table))
            if index is not None and table is not None:
                inputs[how.indices] = self._checked(
                    index, self._sizes(node, how, index, table), how
                )
        if any(new is not old for new, old in zip(inputs, node.inputs, strict=True)):
            self.replace_node(node, self.b.repeat(node, inputs))

    def _sizes(self, node: Node, how: IndexOperand, index: Value, table: Value) -> list[Size]:
        """Returns the sizes of the indexed axes."""
        first: Any = node.as_onnx.attributes.get(how.axis, 0)
        first, count = getattr(first, "i", first), index.shape[-1:] if how.in_tuples else (1,)
        if not count or isinstance(count[0], Value):
            reason = f"{self.settings.device} cannot check indices whose shape only a run tells"
            raise UnsupportedOps([(node.origin, reason)])
        axes = range(first, first + count[0])
        if table.is_ranked:
            return [table.shape[axis] for axis in axes]
        (shape,) = self.b.opaque(
            Opaque("Shape", {}, may_be_random=False), [table], [(INT64, [None])]
        )
        return [a.take(shape, 0, axis) for axis in axes]

    def _checked(self, index: Value, sizes: list[Size], how: IndexOperand) -> Value:
        """Adds the check, and returns the index that the node is then to read."""
        b, source = self.b, self._unmoved(index)
        if len(sizes) == 1:
            (size,), (reach, is_exact) = sizes, self._reach(source, how.wraps)
            numbers = isinstance(reach, int) and isinstance(size, int)
            if reach in (0, size) or (numbers and reach is not None and reach <= size):
                return index
            is_input = not b.scope and any(source.name == x.name for x in self.graph.inputs)
            if is_input and isinstance(size, int):
                message = f"the index {{}} is outside an axis of size {size}"
                b.check_input(source, -size * how.wraps, size - 1, message)
                return index
            if is_exact and reach is not None and not numbers:
                return self._unless((b.size(reach) > size).cast(FLOAT), index, how)
        wide = index if index.is_ranked else self._flat(index)
        wide, limits = wide.cast(INT64), b.vector(sizes)
        outside = (wide >= limits) | (wide < (-limits if how.wraps else 0))
        return self._unless(m.total(outside.cast(FLOAT), *range(outside.rank)), index, how)

    def _unless(self, faults: Value, index: Value, how: IndexOperand) -> Value:
        """Fails a run in which the scalar `faults` is not 0."""
        b = self.b
        if b.scope:  # A subgraph cannot give a verdict, so a reshape has to fail there.
            count = m.minimum(faults, 1).cast(INT64) + 1
            one = a.reshape(
                b.op("Reshape", np.ones(1, index.dtype), [count], allowzero=1, shape=(1,)), ()
            )
        else:
            b.check(faults, 0, _OUTSIDE)
            if how.is_harmless:
                return index
            one = faults.eq(0).cast(index.dtype)
        kind = index.dtype, index.shape if index.is_ranked else None
        return b.opaque(Opaque("Mul", {}, may_be_random=False), [index, one], [kind])[0]

    def _flat(self, x: Value) -> Value:
        reshape = Opaque("Reshape", {}, may_be_random=False)
        return self.b.opaque(reshape, [x, self.b.vector([-1])], [(x.dtype, [None])])[0]

    def _unmoved(self, x: Value) -> Value:
        """Returns the earliest value that has just the numbers of `x`."""
        while node := self.source(x, *_SAME_ELEMENTS):
            if not np.can_cast((inner := operands(node)[0]).dtype, x.dtype):
                break
            x = inner
        return x

    def _reach(self, index: Value, wraps: bool) -> tuple[Size | None, bool]:
        """Returns the size of an axis that these indices suit, and whether no shorter one would."""
        if index.const is not None:
            least, most = int(index.const.min(initial=0)), int(index.const.max(initial=-1))
            return (max(most + 1, -least), True) if wraps or least == 0 else (None, False)
        node = self.source(index, "Range", "ArgMax", "ArgMin", "TopK", *MOVES - {"Concat"})
        if node is None or (node.op == "TopK" and index.name != node.outputs[1].name):
            return None, False
        first, *others = operands(node)
        if node.op == "Range":
            counts = first.scalar == 0 and others[1].scalar == 1
            return (a.as_size(others[0]), True) if counts else (None, False)
        if node.op in MOVES:
            return self._reach(self._unmoved(first), wraps)[0], False
        return first.shape[node.attributes.get("axis", -1)], False


def _has_indices(graph: onnx.GraphProto) -> bool:
    """Tells whether a subgraph that is still as its file has it reads or writes at any indices."""
    return any(
        f"{node.domain}:{node.op_type}".removeprefix(":") in _INDEX_OPERANDS
        or any(_has_indices(item.g) for item in node.attribute)
        for node in graph.node
    )
