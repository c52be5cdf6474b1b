"""Keeps images in the blocked layout from one convolution to the next.

The pass visits the nodes in order, and records for each image how its blocked form would be made.
A layer starts such a form, and the nodes with a rule here pass it on. Nothing is built until a
reader asks. A reader with a rule asks for the blocked form, and any other gets the planar one.

For example, `Softmax(Layer(MaxPool(Layer(x))))` becomes

    x -> Block -> BlockedLayer -> a blocked pooling -> BlockedLayer -> Unblock -> Softmax

`layouts.py` has all that differs between lite's own kernels and those of ONNX Runtime.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lite.compiler.cpu import blocks
from lite.compiler.cpu.blocks import BlockedLayer, Image
from lite.compiler.cpu.layouts import NativeLayout, RuntimeLayout
from lite.compiler.formulas import Matcher
from lite.compiler.layers import Layer, Role, is_image
from lite.ir import arrays as a
from lite.ir.dtypes import Array
from lite.ir.graph import Graph, operands
from lite.ir.protos import Node
from lite.ir.rewriter import Context, Lazy, sliced
from lite.ir.value import Value


class Blocking(Matcher):
    needs = ("Conv", "ConvTranspose", Layer.OP)

    def __init__(self, graph: Graph, context: Context) -> None:
        super().__init__(graph, context)
        self._layout = (NativeLayout if self.target.kernels else RuntimeLayout)(self.target)
        self._block = self.target.channel_block
        self._images: dict[str, Callable[[], Image]] = {}  # of the values that are made blocked
        self._entered: dict[str, Image] = {}  # of the planar ones that were needed blocked

    def visit(self, node: Node) -> None:
        y, inputs = node.outputs[0], operands(node)
        if node.op == "Transpose":
            if inputs[0].name in self._images and node.attributes["perm"] == (0, 2, 3, 1):
                self.replace(y, lambda: self._layout.from_blocked(self._image(inputs[0]), True))
        elif self._average(node) or not is_image(y):
            return
        elif layer := Layer.of(node):
            follows_input = layer.role in (Role.IDENTITY, Role.RESIZE)
            is_planar = follows_input and layer.x.name not in self._images
            if blocks.takes(layer, self.target) and not is_planar:
                self._layer(y, layer)
        elif not any(x.name in self._images for x in inputs):
            return
        elif node.op == "Concat":
            self._concat(node, inputs)
        elif node.op in blocks.ELEMENTWISE:
            self._elementwise(node, inputs)
        elif inputs[0].name in self._images and (spatial := self._spatial_rule(node.op)):
            spatial(node, inputs[0])

    def _spatial_rule(self, op: str) -> Callable[[Node, Value], None] | None:
        return {
            "MaxPool": self._pool,
            "AveragePool": self._pool,
            "GlobalAveragePool": self._global_pool,
            "Reshape": self._reshape,
            "Resize": self._resize,
            "Gather": self._gather,
            "Slice": self._slice,
            "Split": self._split,
        }.get(op)

    def _define(self, y: Value, make: Callable[[], Image]) -> None:
        image = self._images[y.name] = Lazy(self.b, make)
        self.replace(y, lambda: self._layout.from_blocked(image()), lambda: image().parts[0])

    def _give(self, y: Value, image: Image | None) -> None:
        """Records `image` as the blocked form of `y`, unless it is None."""
        if image:
            self._define(y, lambda: image)

    def _merged(self, x: Value) -> Image:
        return self._layout.merged(self._image(x))

    def _image(self, x: Value) -> Image:
        if x.name in self._images:
            return self._images[x.name]()
        if x.name not in self._entered:
            self._entered[x.name] = self._to_blocked(x)
        return self._entered[x.name]

    def _to_blocked(self, x: Value) -> Image:
        reshape = self.source(x, "Reshape")
        before = operands(reshape)[0] if reshape else x
        if reshape and self._regroups(before, x):
            return _regrouped(self._merged(before), x)
        turn, join = self.source(x, "Transpose"), self.source(x, "Concat")
        if turn and turn.attributes["perm"] == (0, 3, 1, 2):
            return self._layout.to_blocked([operands(turn)[0]], channels_last=True)
        alone = join and join.attributes["axis"] == 1 and self.uses[x.name] == 1
        return self._layout.to_blocked(operands(join) if join and alone else [x])

    def _regroups(self, x: Value, y: Value) -> bool:
        """Tells whether reshaping `x` to `y` keeps the planes, and their whole blocks."""
        if not is_image(x) or self.has_data_dependent_shape(y):
            return False
        if x.shape[:2] != y.shape[:2] and x.shape[2:] != y.shape[2:]:
            return False
        whole = int(x.shape[1]) % self._block == int(y.shape[1]) % self._block == 0
        return whole and (x.name not in self._images or self._merged(x).is_packed)

    def _reshape(self, node: Node, x: Value) -> None:
        if self._regroups(x, y := node.outputs[0]):
            self._define(y, lambda: _regrouped(self._merged(x), y))

    def _layer(self, y: Value, layer: Layer) -> None:
        layout, x, (outputs, inputs) = self._layout, layer.x, layer.weight.shape[:2]
        source: Image | Value
        if layer.transposed or layer.is_shuffled:
            source = self._image(x)
        elif layer.groups == 1:
            source = x if inputs <= layout.most_planes(x.name in self._images) else self._image(x)
        elif layer.gate is not None:
            source = layout.packed(self._image(x))
        elif (outputs, inputs) == (layer.groups, 1):
            source = layout.by_channel(self._image(x))
        else:
            source = layout.by_group(self._image(x))
        layer = layer.untransposed() if layer.transposed else layer
        if layer.phases > 1 and not blocks.fills_blocks(y.shape, self.target):
            # With few channels, the pixels of the shuffle share blocks, and are sorted in planes.
            deep = BlockedLayer.reading(source, layer.unshuffled(), self._block).result()
            return self.replace(y, lambda: layer.shuffled(layout.from_blocked(deep)))
        made = BlockedLayer.reading(source, layer, self._block)
        if layer.gate is not None:
            made = made.changed(gate=self._merged(layer.gate).whole())
        if layer.residual is not None:
            residual = self._merged(layer.residual)
            if not np.array_equal(residual.slots, made.slots):
                if isinstance(source, Image) and made.is_depthwise:
                    made = BlockedLayer.reading(layout.packed(source), layer, self._block).changed(
                        gate=made.gate
                    )
                residual = layout.packed(residual)
            made = made.changed(residual=residual.whole())
        self._define(y, made.result)

    def _concat(self, node: Node, inputs: list[Value]) -> None:
        """Joins the blocked forms of a Concat's operands. Its planar result keeps its own node."""
        (y,) = node.outputs
        if not all(map(is_image, inputs)):
            return
        are_blocked = all(x.name in self._images for x in inputs)
        if node.attributes["axis"] == 0 and are_blocked and self._layout.cuts_batches:
            made = a.concat([self._merged(x).whole() for x in inputs], 0)
            self._images[y.name] = lambda: blocks.packed(made, int(y.shape[1]), self._block)
        if node.attributes["axis"] != 1:
            return
        slots = sum(blocks.rounded(int(x.shape[1]), self._block) for x in inputs)
        if not self._layout.pays_to_join(slots, int(y.shape[1]), are_blocked):
            return
        joined, *others = map(self._image, inputs)
        for image in others:
            if len(joined.parts) + len(image.parts) > self._layout.most_parts:
                joined, image = map(self._layout.merged, (joined, image))
            joined = joined.joined(image)
        self._images[y.name] = lambda: joined

    def _elementwise(self, node: Node, inputs: list[Value]) -> None:
        (y,), tensors = node.outputs, [x for x in inputs if x.scalar is None]
        if not blocks.fills_blocks(y.shape, self.target):
            return
        if not all(is_image(x) and x.shape[1] == y.shape[1] for x in tensors):
            return
        gates = [x for x in tensors if x.shape[2:] == (1, 1) != y.shape[2:]]
        if not all(
            x.name in self._images or x.name in self._entered or x in gates for x in tensors
        ):
            return
        images = {x.name: self._merged(x) for x in tensors}
        first, *others = images.values()
        if len(first.slots) < first.width and not self._layout.tolerates_padding(node):
            return
        if not all(np.array_equal(first.slots, other.slots) for other in others):
            return
        values = [images[x.name].whole() if x.name in images else a.reshape(x, ()) for x in inputs]
        if len({x.shape for x in tensors}) == 1:
            shape = (y.shape[0], first.width, *y.shape[2:])
            made = self.b.op(node.op, *values, shape=shape, **node.attributes)
        else:
            made = blocks.broadcast(node.op, self._block, *values)
        self._define(y, lambda: first.holding(made))

    def _average(self, node: Node) -> bool:
        """Rewrites a mean over the planes of a blocked image, and tells whether the node is one.

        A model may take such a mean axis by axis.
        """
        y = node.outputs[0]
        mean = self.mean(y) if node.op in ("ReduceMean", "Div") else None
        if (
            mean
            and mean.axes == {2}
            and (squeeze := self.source(x := operands(node)[0], "Reshape"))
        ):
            inner = self.mean(operands(squeeze)[0])  # the first mean's axis was dropped
            if inner and inner.axes in ({2}, {3}) and x.shape[:-1] == inner.x.shape[:2]:
                mean = inner._replace(axes=frozenset({2, 3}))
        if not (mean and mean.axes == {2, 3} and mean.x.name in self._images):
            return False
        made = self._layout.plane_means(self._image(mean.x))
        if y.rank == 4:
            self._define(y, lambda: made)
        else:
            self.replace(y, lambda: a.squeeze(self._layout.from_blocked(made), 3))
        return True

    def _global_pool(self, node: Node, x: Value) -> None:
        self._define(node.outputs[0], lambda: self._layout.plane_means(self._image(x)))

    def _pool(self, node: Node, x: Value) -> None:
        self._spatial(node, x, node.op, node.attributes)

    def _resize(self, node: Node, x: Value) -> None:
        settings = dict(node.attributes)
        settings.pop("nearest_mode", None)  # The schema allows only the kernel's.
        settings.setdefault("coordinate_transformation_mode", "half_pixel")
        scales = list(map(self.factor, x.shape[2:], node.outputs[0].shape[2:]))
        if all(scales):
            self._spatial(node, x, "Upsample", settings | {"scales": [1, 1, *scales]})

    def _spatial(self, node: Node, x: Value, op: str, settings: Mapping[str, Any]) -> None:
        (y,) = node.outputs
        self._give(y, self._layout.spatial(op, self._image(x), y.shape[2:], settings))

    def _gather(self, node: Node, x: Value) -> None:
        (y,), axis, index = node.outputs, node.attributes["axis"], operands(node)[1]
        if index.rank == 1 and axis != 1 and self.b.may_be_zero.isdisjoint(index.shape):
            image = self._merged(x)
            made = blocks.closed(a.take(blocks.opened(image.whole(), self._block), axis, index))
            self._give(y, image.holding(made))
        elif index.rank == 1 and axis == 1 and index.const is not None:
            self._channels(y, x, index.const)

    def _slice(self, node: Node, x: Value) -> None:
        (y,), bounds = node.outputs, sliced(node)
        if bounds and bounds[0] == 1 and bounds[1].step == 1:
            self._channels(y, x, bounds[1])
        elif bounds and bounds[0] == 0 and self._layout.cuts_batches:
            image = self._merged(x)
            rest = operands(node)[1:]
            batch = y.shape[0] if isinstance(y.shape[0], int) else None
            made = self.b.op(
                "Slice", image.whole(), *rest, shape=(batch, image.width, *y.shape[2:])
            )
            self._define(y, lambda: image.holding(made))

    def _split(self, node: Node, x: Value) -> None:
        if node.attributes["axis"] == 1 and all(map(is_image, node.outputs)):
            start = 0
            for y in node.outputs:
                self._channels(y, x, slice(start, start + int(y.shape[1])))
                start += int(y.shape[1])

    def _channels(self, y: Value, x: Value, channels: Array | slice) -> None:
        self._give(y, self._layout.picked(self._image(x), channels))


def _regrouped(image: Image, like: Value) -> Image:
    return blocks.packed(a.reshape(image.whole(), like.shape), int(like.shape[1]), image.block)
