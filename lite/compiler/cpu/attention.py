"""Gives `MatMul(Softmax(MatMul(q, k) * scale + masks), v)` to the kernel `Attention`.

Models cut their heads out of a projection with reshapes, transposes and slices, and reshape the
batch between the steps. The kernel needs none of those copies. It gets each operand as a tensor,
the steps between its rows and its columns, and a table of where each matrix starts. The reshapes
and broadcasts of the batch are applied to these small tables, in place of the scores.

For example, queries (2, 5, 3, 8) that are transposed to three heads (2, 3, 5, 8) have rows 24
apart, and start at 0, 8, 16, 120, 128 and 136. A mask (2, 1, 1, 5) starts at 0, 0, 0, 5, 5 and 5.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from lite.compiler.cpu.blocks import rounded
from lite.compiler.formulas import Matcher, Product
from lite.ir import arrays as a
from lite.ir.builder import known
from lite.ir.graph import Graph, operands
from lite.ir.origin import Origin
from lite.ir.protos import Node
from lite.ir.rewriter import Context, sliced
from lite.ir.value import FLOAT, Size, Sizes, Value

_LEAST_FILL = 0.6  # The kernel has a query in each lane, and loses to ONNX Runtime with fewer.
_MOST_MASKS = 7


class Matrices(NamedTuple):
    """Describes a batch of matrices that lie in a tensor, each times a number."""

    tensor: Value
    starts: Value  # It has the batch's shape.
    sizes: Sizes  # the rows and the columns
    steps: Sizes
    scale: float = 1

    @property
    def shape(self) -> Sizes:
        return (*self.starts.shape, *self.sizes)

    def swapped(self) -> "Matrices":
        return self._replace(sizes=self.sizes[::-1], steps=self.steps[::-1])


class Scores(NamedTuple):
    """Describes a value on the way from the first product to the second."""

    operands: tuple[Matrices, ...]  # the queries, the keys and the masks
    shape: Sizes
    scale: float
    # These sizes were read off values that will be gone, and each comes with its replacement.
    measured: tuple[tuple[Value, Size], ...] = ()
    has_softmax: bool = False

    def with_starts(self, change: Callable[[Value], Value]) -> "Scores":
        changed = (m._replace(starts=change(m.starts)) for m in self.operands)
        return self._replace(operands=tuple(changed))


class Attention(Matcher):
    needs = ("Softmax",)

    def __init__(self, graph: Graph, context: Context) -> None:
        super().__init__(graph, context)
        self._results: dict[str, tuple[Scores, Origin]] = {}

    def visit(self, node: Node) -> None:
        y, inputs = node.outputs[0], operands(node)
        if node.op == "MatMul" and y.dtype == FLOAT and 0 not in y.shape:
            self._mix(node, *inputs)
        elif node.op == "Transpose" and tuple(node.attributes["perm"]) == (0, 2, 1, 3):
            self._join_heads(y, inputs[0])

    def _mix(self, node: Node, shares: Value, values: Value) -> None:
        (y,), scores = node.outputs, self._scores(shares)
        if not (scores and scores.has_softmax):
            return
        queries, last = scores.shape[-2], self._matrices(values, may_scale=False)
        lanes = self.target.channel_block
        if isinstance(queries, int) and queries < _LEAST_FILL * rounded(queries, lanes):
            return
        whole = self._joined(scores, last, y, (queries, last.sizes[1]))
        for old, new in whole.measured:
            self.replace(old, functools.partial(self.b.size, new))
        self._results[y.name] = whole, node.origin
        self.replace(y, lambda: a.reshape(self._kernel(whole, 1), whole.shape))

    def _join_heads(self, y: Value, x: Value) -> None:
        """Lets the kernel write its heads side by side, if only this transpose reads them."""
        reshape = self.source(x, "Reshape")
        product = operands(reshape)[0] if reshape else x
        if product.name not in self._results or not isinstance(heads := x.shape[1], int):
            return
        whole, origin = self._results[product.name]
        is_alone = self.uses[x.name] == self.uses[product.name] == 1
        if is_alone and self._keeps_matrices(x, product, whole.shape):
            self.b.origin = origin
            self.replace(y, lambda: a.reshape(self._kernel(whole, heads), y.shape))

    def _kernel(self, whole: Scores, heads: int) -> Value:
        queries, keys, *masks, values = whole.operands
        inputs = [
            part
            for m in (queries, keys, values, *masks)
            for part in (m.tensor, a.flatten(m.starts), self.b.vector((*m.sizes, *m.steps)))
        ]
        *batch, rows, columns = whole.shape
        shape = (a.product(batch) // heads, rows, heads, columns)
        op, scale = f"{self.target.kernels}:Attention", [float(whole.scale)]
        return self.b.op(op, *inputs, shape=shape, scale=scale, heads=[heads])

    def _scores(self, y: Value, depth: int = 16) -> Scores | None:
        """Reads `y` as a product of queries and keys, and the steps after it."""
        node = self.source(y, "MatMul", "Reshape", "Softmax", "Add", "Mul", "Div")
        if node is None or self.uses[y.name] > 1 or y.rank < 2 or 0 in y.shape or not depth:
            return None
        inputs = operands(node)
        if node.op == "MatMul":
            queries, keys = self._matrices(inputs[0]), self._matrices(inputs[1]).swapped()
            first = Scores((queries,), queries.shape, queries.scale * keys.scale)
            return self._joined(first, keys, y, (queries.sizes[0], keys.sizes[0]))
        if node.op == "Add":
            x, other = inputs
            return self._masked(y, x, other, depth) or self._masked(y, other, x, depth)
        x, number = self._unscaled(y)
        x = inputs[0] if node.op in ("Reshape", "Softmax") else x
        if x.name == y.name or not (scores := self._scores(x, depth - 1)):
            return None
        if node.op == "Reshape":
            if not self._keeps_matrices(y, x, scores.shape):
                return None
            moved = scores.with_starts(lambda starts: a.reshape(starts, y.shape[:-2]))
            return moved._replace(shape=y.shape)
        if node.op == "Softmax":
            fits = node.attributes["axis"] == y.rank - 1 and not scores.has_softmax
            return scores._replace(has_softmax=True) if fits else None
        is_bare = len(scores.operands) == 2 and not scores.has_softmax
        return scores._replace(scale=scores.scale * number) if is_bare else None

    def _masked(self, y: Value, x: Value, mask: Value, depth: int) -> Scores | None:
        scores = self._scores(x, depth - 1)
        if not scores or scores.has_softmax or len(scores.operands) == 2 + _MOST_MASKS:
            return None
        mask = a.reshape(mask, (1,) * (2 - mask.rank) + mask.shape)
        return self._joined(scores, self._matrices(mask, may_scale=False), y, None)

    def _joined(self, scores: Scores, other: Matrices, y: Value, sizes: Sizes | None) -> Scores:
        """Adds an operand of the node that makes `y`, and broadcasts the batches as that node does.

        A product gives the `sizes` of its matrices. Without those, the matrices broadcast too.
        """
        first, second = ((1,) * (y.rank - len(s)) + s for s in (scores.shape, other.shape))
        shape, measured = list(y.shape), list(scores.measured)
        for axis, size in enumerate(y.shape):
            if isinstance(size, Value) and self.is_measured_from(size, y):
                is_given = sizes and axis >= y.rank - 2
                pair = first[axis], second[axis]
                shape[axis] = sizes[axis - y.rank] if sizes and is_given else self._broadcast(*pair)
                measured.append((size, shape[axis]))
        both = Scores((*scores.operands, other), tuple(shape), scores.scale, tuple(measured))
        return both.with_starts(lambda starts: a.expand(starts, shape[:-2]))

    def _broadcast(self, first: Size, second: Size) -> Size:
        if first == second or 1 in (first, second):
            return second if first == 1 else first
        return known(a.where(self.b.size(first).eq(1), self.b.size(second), first))

    def _keeps_matrices(self, y: Value, x: Value, shape: Sizes) -> bool:
        """Tells whether reshaping `x` to `y` changes only the batch. `shape` is that of `x` too."""
        pairs = zip(y.shape[-2:], x.shape[-2:], shape[-2:], strict=False)
        is_same = min(x.rank, y.rank) >= 2 and all(size in known for size, *known in pairs)
        return is_same and (y.name == x.name or not self.has_data_dependent_shape(y))

    def _unscaled(self, y: Value) -> tuple[Value, float]:
        match self.product(y):
            case Product(number, [(x, 1)]) if x.shape == y.shape:
                return x, number
        return y, 1

    def _matrices(self, x: Value, may_scale: bool = True) -> Matrices:
        """Finds where the matrices of `x` lie before the copies that made `x`."""
        inner, number = self._unscaled(x) if may_scale else (x, 1)
        if inner.name != x.name:
            found = self._matrices(inner)
            return found._replace(scale=found.scale * number)
        node = self.source(x, "Reshape", "Transpose")
        inner = operands(node)[0] if node else x
        if node and node.op == "Reshape" and self._keeps_matrices(x, inner, inner.shape):
            found = self._matrices(inner, may_scale)
            return found._replace(starts=a.reshape(found.starts, x.shape[:-2]))
        swap = (*range(x.rank - 2), x.rank - 1, x.rank - 2)
        if node and tuple(node.attributes.get("perm", ())) == swap:
            return self._matrices(inner, may_scale).swapped()
        tensor, start, steps = self._strided(x)
        if 1 not in steps[-2:]:
            tensor, start, steps = _as_it_lies(x)
        starts = self.b.size(start)
        for axis, (size, step) in enumerate(zip(x.shape[:-2], steps, strict=False)):
            starts = a.arange(self.b, size, axis, x.rank - 2) * step + starts
        return Matrices(tensor, starts, x.shape[-2:], steps[-2:])

    def _strided(self, x: Value) -> tuple[Value, Size, Sizes]:
        """Reads `x` as a part of a tensor, with its start there and the step along each axis."""
        if not (node := self.source(x, "Transpose", "Gather", "Slice")):
            return _as_it_lies(x)
        whole, *rest = operands(node)
        tensor, start, steps = self._strided(whole)
        if node.op == "Transpose":
            return tensor, start, tuple(steps[axis] for axis in node.attributes["perm"])
        if node.op == "Gather":
            axis, index = node.attributes["axis"], rest[0].scalar
            if rest[0].rank == 0 and index is not None and isinstance(whole.shape[axis], int):
                start += steps[axis] * (index % whole.shape[axis])
                return tensor, start, steps[:axis] + steps[axis + 1 :]
        elif (cut := sliced(node)) and isinstance(size := whole.shape[cut[0]], int):
            first, _, step = cut[1].indices(size)
            if step == 1:
                return tensor, start + steps[cut[0]] * first, steps
        return _as_it_lies(x)


def _as_it_lies(x: Value) -> tuple[Value, Size, Sizes]:
    return x, 0, tuple(a.product(x.shape[axis + 1 :]) for axis in range(x.rank))
