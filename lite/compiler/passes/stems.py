"""Reshapes the convolutions at a network's start, whose few channels suit no kernel.

Conv(Concat(x[..., i::2, j::2] for all i, j), w)  ->  Conv(x, w spread over twice the window)
QLinearConv(3 channels)                           ->  QLinearConv(4 or 12 channels)
"""

import functools
from typing import Any

import numpy as np

from lite.ir import arrays as a
from lite.ir.dtypes import Array
from lite.ir.graph import operands
from lite.ir.protos import Node
from lite.ir.rewriter import Rewriter, constants, sliced
from lite.ir.value import Value

_ANY_SIZE = [2**31 - 2, 2**31 - 3, 3, 2]  # Slices equal at these sizes are equal at any.
_CORNERS = [(0, 0), (0, 1), (1, 0), (1, 1)]


class Stems(Rewriter):
    needs = ("Conv", "QLinearConv")

    def visit(self, node: Node) -> None:
        if node.op not in self.needs or node.attributes.get("group") != 1:
            return
        (y,), (x, *rest) = node.outputs, operands(node)
        known = constants(rest)
        if known is None or y.rank != 4 or set(node.attributes["dilations"]) != {1}:
            return
        if node.op == "QLinearConv":
            made = self._widened(node, x, known)
        else:
            made = self._focus(node, x, *known)
        if made:
            self.replace(y, lambda: made[0])

    def _corner(self, x: Value) -> tuple[Value, tuple[int, int]] | None:
        """Reads `x` as every second row and column of an image, and says where it starts."""
        starts: dict[int, int] = {}
        while (node := self.source(x, "Slice")) and len(starts) < 2:
            axis, bounds = sliced(node) or (0, slice(None))
            x = operands(node)[0]
            size = x.shape[axis]
            if axis < 2 or axis in starts or (isinstance(size, int) and size % 2):
                return None
            # Slices that leave out an odd size's last row would join where this fails.
            sizes = [size] if isinstance(size, int) else _ANY_SIZE
            if any(range(n)[bounds] != range(bounds.start, n, 2) for n in sizes):
                return None
            starts[axis] = bounds.start
        return (x, (starts[2], starts[3])) if len(starts) == 2 else None

    def _focus(self, node: Node, x: Value, weight: Array, *bias: Array) -> list[Value]:
        join = self.source(x, "Concat")
        parts = [self._corner(p) for p in operands(join)] if join else []
        found = [part for part in parts if part]
        if not (join and join.attributes["axis"] == 1 and len(parts) == 4):
            return []
        if sorted(at for _, at in found) != _CORNERS or len({x.name for x, _ in found}) > 1:
            return []
        if not self.is_nonempty(found[0][0]) or self.uses[x.name] > 1:
            return []
        outputs, inputs, height, width = weight.shape
        spread = np.empty((outputs, inputs // 4, height * 2, width * 2), weight.dtype)
        for (_, (row, column)), part in zip(found, np.split(weight, 4, 1), strict=True):
            spread[:, :, row::2, column::2] = part
        doubled = {key: tuple(2 * n for n in node.attributes[key]) for key in ("strides", "pads")}
        settings = {**node.attributes, **doubled}
        whole, shape = found[0][0], node.outputs[0].shape
        halves = [size // 2 for size in whole.shape[2:]]
        for old, half in zip(x.shape[2:], halves, strict=True):
            if isinstance(old, Value):  # Reading this size would keep the slices alive.
                self.replace(old, functools.partial(self.b.size, half))
        # An odd size fails here, as it did in the join.
        whole = a.reshape(whole, (*whole.shape[:2], *(half * 2 for half in halves)))
        return [self.b.op("Conv", whole, spread, *bias, shape=shape, **settings)]

    def _widened(self, node: Node, x: Value, known: list[Array]) -> list[Value]:
        """Rewrites a QLinearConv for a multiple of four channels, which the fast kernel needs.

        The added channels get weights of zero. The list is empty if the rewrite does not apply.
        """
        x_scale, x_zero, weight, scale, zero, *rest = known
        extra, settings = -weight.shape[1] % 4, dict(node.attributes)
        if not extra or x.shape[1] != weight.shape[1] or weight.dtype != np.int8 or zero.any():
            return []
        even = all(isinstance(size, int) and size % 2 == 0 for size in x.shape[2:])
        if even and settings["strides"] == (2, 2) and weight.shape[1] < 4:
            x, weight = _in_squares(x, weight, settings, node.outputs[0])
        else:
            x = a.concat([x, a.full(self.b, (x.shape[0], extra, *x.shape[2:]), 0, x.dtype)], 1)
            weight = np.pad(weight, [(0, 0), (0, extra), (0, 0), (0, 0)])
        known = [x_scale, x_zero, weight, scale, zero, *rest]
        return [self.b.op(node.op, x, *known, shape=node.outputs[0].shape, **settings)]


def _in_squares(x: Value, weight: Array, settings: dict[str, Any], y: Value) -> tuple[Value, Array]:
    """Makes one pixel of each 2x2 square, for a stride of 2. Amends the filter and `settings`.

    The kernel wants the channels last, where neighbours in a row join with no copy.
    """
    starts = [pad % 2 for pad in settings["pads"][:2]]
    margins = [(n, (n + size) % 2) for n, size in zip(starts, weight.shape[2:], strict=True)]
    padded = x.b.const(np.pad(weight, [(0, 0), (0, 0), *margins]))
    squares = a.rearrange(padded, "o c hi wj -> o jci h w", i=2, j=2).const
    assert squares is not None
    rows = a.transpose(a.rearrange(x, "n c hi w -> n ci h w", i=2), 0, 2, 3, 1)
    x = a.transpose(a.rearrange(rows, "n h wj c -> n h w jc", j=2), 0, 3, 1, 2)
    before = [(pad + 1) // 2 for pad in settings["pads"][:2]]
    sides = zip(y.shape[2:], squares.shape[2:], x.shape[2:], before, strict=True)
    after = [int(count + window - 1 - size - pad) for count, window, size, pad in sides]
    settings.update(strides=(1, 1), pads=(*before, *after))
    return x, squares
