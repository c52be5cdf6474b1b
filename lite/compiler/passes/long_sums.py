"""Keeps sums of many floats accurate.

ONNX Runtime's CPU kernels add in one running float32 sum, whose error grows with the count: over a
flat 4K picture it reaches 10%. Here a few terms at a time are added in float32, and those sums in
float64. This runs after the passes that choose such kernels.
"""

from collections.abc import Sequence

import numpy as np

from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir.graph import Graph, operands
from lite.ir.protos import Node
from lite.ir.rewriter import Context, Rewriter, constants
from lite.ir.value import DOUBLE, FLOAT, INT64, Size, Value

_FEW = 16
_BLOCKED_MEAN = "com.microsoft.nchwc:GlobalAveragePool"
# The most terms that each kernel may take. Some spread their sum over a vector's lanes.
_LIMITS = dict.fromkeys(("ReduceSum", "ReduceMean", "ReduceSumSquare"), m.LONG_SUM)
_LIMITS |= dict.fromkeys(("GlobalAveragePool", _BLOCKED_MEAN), m.LONG_SUM)
_LIMITS |= {"InstanceNormalization": m.LONG_SUM, "LayerNormalization": 8192, "Softmax": 4096}


def _axes(node: Node) -> list[int]:
    """Lists the axes that the node adds along."""
    x, *rest = operands(node)
    if node.op.startswith("Reduce"):
        return [int(axis) for known in constants(rest) or () for axis in known]
    first = node.attributes.get("axis", 2) % x.rank
    return [first] if node.op == "Softmax" else list(range(first, x.rank))


def is_long(node: Node) -> bool:
    if node.op not in _LIMITS or operands(node)[0].dtype != FLOAT:
        return False
    shape = operands(node)[0].shape
    sizes = [shape[axis] for axis in _axes(node)]
    numbers = [size for size in sizes if isinstance(size, int)]
    is_many = len(numbers) < len(sizes) or int(a.product(numbers)) > _LIMITS[node.op]
    return is_many and 0 not in shape


def _largest_divisor(count: Size) -> Size:
    """Returns the largest number up to `_FEW` that divides `count`."""
    if isinstance(count, int):
        return max(n for n in range(1, _FEW + 1) if count % n == 0)
    candidates = count.b.const(np.arange(1, _FEW + 1), INT64)
    return m.reduce("Max", a.where((count % candidates).eq(0), candidates, 1), [0], keep=False)


def _total(x: Value, axes: Sequence[int], op: str = "Sum") -> Value:
    """Sums in float64, and keeps the axes."""
    stop = start = max(axes) + 1
    while start - 1 in axes:
        start -= 1
    before, count, after = x.shape[:start], a.product(x.shape[start:stop]), x.shape[stop:]
    few = _largest_divisor(count)
    rest = count // few
    rows = a.reshape(x, (a.product(before), few, rest * a.product(after)))
    partial = a.reshape(m.reduce(op, rows, [1]).cast(DOUBLE), (*before, rest, *after))
    total = m.reduce("Sum", partial, [axis for axis in axes if axis <= start])
    return a.reshape(total, [1 if axis in axes else size for axis, size in enumerate(x.shape)])


def _mean(x: Value, axes: Sequence[int]) -> Value:
    return _total(x, axes) / x.b.real(a.product(x.shape[axis] for axis in axes), DOUBLE)


def _normalised(x: Value, axes: Sequence[int], epsilon: float, affine: Sequence[Value]) -> Value:
    """Normalises `x` over its last axes. `affine` has a scale and a bias for each row, or nothing.

    The second mean mends the first one's error, which a small deviation would magnify.
    """
    rows = a.reshape(x, (1, a.product(x.shape[: axes[0]]), a.product(x.shape[axes[0] :])))
    centred = rows - _mean(rows, [2]).cast(FLOAT)
    offset = _mean(centred, [2])
    variance = m.maximum(_mean(centred * centred, [2]) - offset * offset, 0)
    affine = affine or [a.full(x.b, rows.shape[1:2], fill, FLOAT) for fill in (1, 0)]
    moments = (a.flatten(moment.cast(FLOAT)) for moment in (offset, variance))
    operands = (centred, *affine, *moments)
    return a.reshape(
        x.b.op("BatchNormalization", *operands, epsilon=epsilon, shape=rows.shape), x.shape
    )


class LongSums(Rewriter):
    needs = tuple(_LIMITS)

    def __init__(self, graph: Graph, context: Context) -> None:
        super().__init__(graph, context)
        self._only_tested = {
            operands(node)[0].name
            for node in graph.nodes
            if node.op == "IsNaN" and self.uses[operands(node)[0].name] == 1
        }

    def visit(self, node: Node) -> None:
        y = node.outputs[0]
        if is_long(node) and y.name not in self._only_tested:
            self.replace(y, lambda: a.reshape(self._accurate(node).cast(FLOAT), y.shape))

    def _accurate(self, node: Node) -> Value:
        (x, *rest), axes = operands(node), _axes(node)
        if node.op == "Softmax":  # Only the divisor is inexact, so the result is normalised again.
            shares = x.apply("Softmax", **node.attributes)
            return shares * (1 / _total(shares, axes)).cast(FLOAT)
        if node.op == "InstanceNormalization":
            by_row = [a.flatten(a.expand(vector, x.shape[:2])) for vector in rest]
            return _normalised(x, axes, node.attributes["epsilon"], by_row)
        if node.op == "LayerNormalization":
            y = _normalised(x, axes, node.attributes["epsilon"], [])
            return m.added([y * rest[0], *rest[1:]])
        if node.op == _BLOCKED_MEAN:
            block = self.target.channel_block
            lead = x.shape[0] * (x.shape[1] // block)
            return _mean(a.reshape(x, (lead, a.product(x.shape[2:]), block)), [1])
        if node.op in ("ReduceMean", "GlobalAveragePool"):
            return _mean(x, axes)
        return _total(x, axes, node.op.removeprefix("Reduce"))
