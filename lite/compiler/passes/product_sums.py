"""Computes the sum of an elementwise product without storing that product.

    Sum(x[..., :, None] * y[..., None, :])       ->  MatMul(x, y)
    Sum(crop(x) * crop(y)) over the channels     ->  ChannelDot(x, y), a native kernel

Means go likewise. Cost volumes and linear attention are written so.
"""

from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir.graph import operands
from lite.ir.protos import Node
from lite.ir.rewriter import Rewriter, constants, sliced
from lite.ir.value import FLOAT, Size, Value

_LEAST_SIDE = 4  # of a matrix product that is worth its transposes
_MOST_TERMS = 2**14  # a matrix product adds in blocks, and stays accurate for more than a plain sum


class ProductSums(Rewriter):
    needs = ("ReduceSum", "ReduceMean")

    def visit(self, node: Node) -> None:
        (x, *rest), y = operands(node), node.outputs[0]
        if node.op not in self.needs or y.dtype != FLOAT or self.uses[x.name] > 1:
            return
        product, known = self.source(x, "Mul"), constants(rest)
        if not (product and known and self.is_nonempty(x)) or self.has_data_dependent_shape(x):
            return
        axes = known[0].tolist()
        count = a.product(x.shape[axis] for axis in axes)
        if not isinstance(count, int) or count > _MOST_TERMS:
            return
        divisor = count if node.op == "ReduceMean" else 1
        first, second = operands(product)
        if made := self._matrices(first, second, x, axes):
            self.replace(y, lambda: a.reshape(made[0] / divisor, y.shape))
        elif self.target.kernels and axes == [1] and x.rank == 4 and count <= m.LONG_SUM:
            self._channel_dot(first, second, x, y, divisor)

    def _matrices(self, first: Value, second: Value, x: Value, summed: list[int]) -> list[Value]:
        """Computes the sum of `x` as a matrix product, with the other axes in their order.

        The list holds that one result, or is empty if the operands do not suit.
        """
        first, second = (a.reshape(v, (1,) * (x.rank - v.rank) + v.shape) for v in (first, second))
        batch, rows, columns = list[int](), list[int](), list[int]()
        for axis, pair in enumerate(zip(first.shape, second.shape, strict=True)):
            if pair[0] != pair[1] and (axis in summed or 1 not in pair):
                return []
            if axis not in summed:
                (batch if pair[0] == pair[1] else rows if pair[1] == 1 else columns).append(axis)

        def size(axes: list[int]) -> Size:
            return a.product(x.shape[axis] for axis in axes)

        def matrices(v: Value, down: list[int], across: list[int], unit: list[int]) -> Value:
            turned = a.transpose(v, *unit, *batch, *down, *across)
            return a.reshape(turned, (size(batch), size(down), size(across)))

        if any(isinstance(n, int) and n < _LEAST_SIDE for n in (size(rows), size(columns))):
            return []
        left = matrices(first, rows, summed, columns)
        right = matrices(second, summed, columns, rows)
        made = self.b.op("MatMul", left, right, shape=(size(batch), size(rows), size(columns)))
        order = [*batch, *rows, *columns]
        made = a.reshape(made, [x.shape[axis] for axis in order])
        return [a.transpose(made, *map(order.index, sorted(order)))]

    def _channel_dot(self, first: Value, second: Value, x: Value, y: Value, divisor: int) -> None:
        if first.shape == second.shape == x.shape:
            (first, margins), (second, others) = self._uncropped(first), self._uncropped(second)
            op, shape = f"{self.target.kernels}:ChannelDot", (x.shape[0], 1, *x.shape[2:])
            numbers = {"margins": margins + others, "divisor": [float(divisor)]}
            made = self.b.op(op, first, second, shape=shape, dtype=FLOAT, **numbers)
            self.replace(y, lambda: a.reshape(made, y.shape))

    def _uncropped(self, x: Value) -> tuple[Value, list[int]]:
        """Returns the image that `x` was cut from, and the margins: top, left, bottom and right."""
        margins = [0] * 4
        while (node := self.source(x, "Slice")) and (found := sliced(node)):
            (axis, bounds), whole = found, operands(node)[0]
            size = whole.shape[axis]
            if axis < 2 or bounds.step != 1 or not isinstance(size, int):
                break
            start, stop, _ = bounds.indices(size)
            margins[axis - 2] += start
            margins[axis] += size - stop
            x = whole
        return x, margins
