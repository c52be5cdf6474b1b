"""Removes channel shuffles by reordering the filters of the convolutions that read them.

The pass keeps a table for each value, which says from which image and channel each of its (H, W)
planes comes. Reshapes, transposes, cuts and joins only change the table. A convolution then reads
the planes straight from their sources, in the order that they have there, with its filter reordered
to match. So a channel that passes several units untouched is copied once, where it is read.

    Conv(Slice(shuffle(Concat(x, y))), w)  ->  Conv(Concat(Slice(x), Slice(y)), reordered w)

If x and y have four channels each, the first half of the shuffle is x0 y0 x1 y1. The new
convolution reads x0 x1 y0 y1, and its filter has the old input channels 0, 2, 1 and 3.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lite.ir import arrays as a
from lite.ir.dtypes import Array
from lite.ir.graph import Graph, operands
from lite.ir.protos import Node
from lite.ir.rewriter import Context, Rewriter, constants, sliced
from lite.ir.value import Size, Value

_MOST_SOURCES = 12
_MOST_PLANES = 2**16
_PLANE = np.dtype([("item", "i4"), ("source", "i4"), ("channel", "i4")])


class Planes(NamedTuple):
    """Says where the (H, W) planes on a tensor's leading axes come from.

    A batch of unknown size counts as one item, and must stay the first axis.
    """

    table: Array  # of _PLANE, with the shape of those axes
    like: Value  # one of the images
    shuffled: bool = False

    def is_image(self, x: Value) -> bool:
        """Tells whether `x`, which holds these planes, is like its sources but for channels."""
        if x.rank != 4 or (x.shape[0], *x.shape[2:]) != (self.like.shape[0], *self.like.shape[2:]):
            return False
        table = self.table.reshape(_items(x.shape[0]), -1)
        in_place = table["item"] == np.arange(len(table))[:, None]
        return bool(in_place.all() and all((table[f] == table[f][0]).all() for f in _KEY))

    def channels(self) -> Array:
        """Returns the source and the channel of each plane of one item.

        The planes form an image.
        """
        return self.table.ravel()[: self.table.size // _items(self.like.shape[0])]


_KEY = ("source", "channel")


def _items(batch: Size) -> int:
    return batch if isinstance(batch, int) else 1


class Shuffles(Rewriter):
    needs = ("Transpose",)

    def __init__(self, graph: Graph, context: Context) -> None:
        super().__init__(graph, context)
        self._planes: dict[str, Planes] = {}
        self._sources: list[Value] = []
        self._whole: dict[str, Planes] = {}

    def run(self) -> None:
        if any(node.op == "Conv" for node in self.graph.nodes):
            super().run()

    def visit(self, node: Node) -> None:
        x, *rest = operands(node)
        if node.op == "Conv":
            return self._convolution(node, x, rest)
        if node.op == "Concat":
            found = [self._joined(operands(node))] if node.attributes["axis"] == 1 else []
        elif node.op in ("Reshape", "Transpose", "Slice", "Gather", "Split"):
            planes = self._planes.get(x.name) or self._own(x)
            found = _moved(node, planes) if planes else []
        else:
            return None
        for y, planes in zip(node.outputs, found, strict=False):
            if planes is not None and planes.table.size:
                self._record(y, planes)
        return None

    def _own(self, x: Value) -> Planes | None:
        """Returns a table in which the image `x` is its own source, or None if `x` is unsuited."""
        if x.rank != 4 or not x.is_float or x.const is not None or not isinstance(x.shape[1], int):
            return None
        shape = (_items(x.shape[0]), x.shape[1])
        if x.name not in self._whole and 0 < math.prod(shape) <= _MOST_PLANES:
            table = np.empty(shape, _PLANE)
            table["item"], table["channel"] = np.indices(shape)
            table["source"] = len(self._sources)
            self._sources.append(x)
            self._whole[x.name] = Planes(table, x)
        return self._whole.get(x.name)

    def _image(self, x: Value) -> Planes | None:
        planes = self._planes.get(x.name)
        return planes if planes is not None and planes.is_image(x) else self._own(x)

    def _joined(self, xs: Sequence[Value]) -> Planes | None:
        parts = [planes for x in xs if (planes := self._image(x))]
        if len(parts) < len(xs) or len({(x.shape[0], *x.shape[2:]) for x in xs}) > 1:
            return None
        batch = _items(xs[0].shape[0])
        table = np.concatenate([part.table.reshape(batch, -1) for part in parts], 1)
        if table.size > _MOST_PLANES or len(set(table["source"][0].tolist())) > _MOST_SOURCES:
            return None
        return Planes(table, xs[0], any(part.shuffled for part in parts))

    def _record(self, y: Value, planes: Planes) -> None:
        self._planes[y.name] = planes
        if planes.shuffled and planes.is_image(y):

            def in_order() -> Value:
                x, order = self._gathered(planes)
                return _reordered(x, np.argsort(order))

            self.replace(y, in_order)

    def _gathered(self, planes: Planes) -> tuple[Value, Array]:
        """Joins an image's channels in the order of their sources.

        The second result says which channel of the image each of the joined ones is.
        """
        channels = planes.channels()
        order = np.lexsort((channels["channel"], channels["source"]))
        channels = channels[order]
        parts = [
            _reordered(self._sources[n], channels["channel"][channels["source"] == n])
            for n in dict.fromkeys(channels["source"].tolist())
        ]
        return a.concat(parts, 1), order

    def _convolution(self, node: Node, x: Value, rest: list[Value]) -> None:
        planes, known, (y,) = self._planes.get(x.name), constants(rest), node.outputs
        if planes is None or known is None or not (planes.shuffled and planes.is_image(x)):
            return
        weight, groups = known[0], node.attributes.get("group", 1)
        depthwise = groups == x.shape[1] == len(weight)
        if groups != 1 and not depthwise:
            return
        source, order = self._gathered(planes)
        known = [k[order] for k in known] if depthwise else [weight.take(order, 1), *known[1:]]
        made = self.b.op("Conv", source, *known, shape=y.shape, **node.attributes)
        if not depthwise:
            self.replace(y, lambda: made)
        elif own := self._own(made):
            self._record(y, Planes(own.table[:, np.argsort(order)], made, shuffled=True))


def _reordered(x: Value, channels: Array) -> Value:
    if (np.diff(channels) == 1).all():
        return a.slice_axis(x, 1, int(channels[0]), int(channels[-1]) + 1)
    return a.take(x, 1, x.b.const(channels, np.int64))


def _moved(node: Node, planes: Planes) -> list[Planes | None]:
    """Returns the table of each result of a node that only moves planes, or an empty list."""
    table, batch, (y, *_) = planes.table, planes.like.shape[0], node.outputs
    movable = range(isinstance(batch, Value), table.ndim)
    known, axis = constants(operands(node)[1:]), node.attributes.get("axis", -1)
    if node.op == "Reshape" and (isinstance(batch, int) or y.shape[:1] == (batch,)):
        lead: list[int] = []
        for size in y.shape if isinstance(batch, int) else (1, *y.shape[1:]):
            if not isinstance(size, int):
                break
            lead.append(size)
            if math.prod(lead) == table.size:
                return [planes._replace(table=table.reshape(lead))]
    elif node.op == "Transpose":
        order = node.attributes["perm"]
        if all(old == new or old in movable for new, old in enumerate(order)):
            return [Planes(table.transpose(order[: table.ndim]), planes.like, shuffled=True)]
    elif node.op == "Slice" and (bounds := sliced(node)) and bounds[0] in movable:
        return [planes._replace(table=table[(*[slice(None)] * bounds[0], bounds[1])])]
    elif node.op == "Gather" and known and axis in movable and known[0].size <= table.shape[axis]:
        return [planes._replace(table=np.asarray(table.take(known[0], axis)))]
    elif node.op == "Split" and known and axis in movable and known[0].all():
        parts = np.split(table, np.cumsum(known[0])[:-1], axis)
        return [planes._replace(table=part) for part in parts]
    return []
