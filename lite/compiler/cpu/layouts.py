"""Moves images into, out of and within the blocked layout, for each set of kernels."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lite.compiler.cpu import blocks, native, nchwc
from lite.compiler.cpu.blocks import BlockedLayer, Image, rounded
from lite.compiler.layers import Layer, Role
from lite.ir import arrays as a
from lite.ir.dtypes import Array
from lite.ir.graph import operands
from lite.ir.protos import Node
from lite.ir.value import FLOAT, Size, Sizes, Value
from lite.kernels.operands import slots_by_span
from lite.program import Target

_LARGEST_SQUARE = 5  # A larger window is pooled along its rows, and then along its columns.


class RuntimeLayout:
    """Handles blocked images for ONNX Runtime's kernels.

    Those read one tensor with rising slots, and include its padding in their arithmetic.
    """

    most_parts = 4
    cuts_batches = False

    def __init__(self, target: Target) -> None:
        self.target, self.block = target, target.channel_block

    def to_blocked(self, parts: Sequence[Value], channels_last: bool = False) -> Image:
        """Blocks the planar image that the parts make when they are joined along their channels."""
        b, axis = parts[0].b, 3 if channels_last else 1
        channels = sum(int(part.shape[axis]) for part in parts)
        if extra := -channels % 4:  # The kernel takes four at a time.
            shape = [extra if i == axis else size for i, size in enumerate(parts[0].shape)]
            parts = [*parts, a.full(b, shape, 0, FLOAT)]
        x, shape = a.concat(parts, axis), self._blocked_shape(parts[0], axis, channels)
        y = nchwc.kernel("ReorderInput", x, shape=shape, channels_last=int(channels_last))
        return blocks.packed(y, channels, self.block)

    def from_blocked(self, image: Image, channels_last: bool = False) -> Value:
        x, count = image.whole(), int(image.slots[-1]) + 1
        shape, last = _planar_shape(x, count, channels_last), int(channels_last)
        y = nchwc.kernel("ReorderOutput", x, shape=shape, channels=count, channels_last=last)
        slots = x.b.const(image.slots, np.int64)
        return y if image.is_packed else a.take(y, 3 if channels_last else 1, slots)

    def _blocked_shape(self, x: Value, axis: int, channels: int) -> list[Size]:
        batch, *sizes = (size for i, size in enumerate(x.shape) if i != axis)
        return [batch, rounded(channels, self.block), *sizes]

    def merged(self, image: Image) -> Image:
        """Returns the image in one tensor."""
        return image.holding(image.whole())

    def packed(self, image: Image) -> Image:
        """Returns the image in one tensor, with no padding between its channels."""
        image = self.merged(image)
        return image if image.is_packed else self.to_blocked([self.from_blocked(image)])

    def by_channel(self, image: Image) -> Image:
        """Prepares the input of a depthwise kernel."""
        return image

    def by_group(self, image: Image) -> Image:
        """Prepares the input of a grouped convolution."""
        return self.packed(image)

    def most_planes(self, is_blocked: bool) -> int:
        """Returns the most channels that a convolution reads from a planar input.

        `is_blocked` says that the input is at hand in the blocked layout anyway.
        """
        return self.block * 5 // 8 if is_blocked else self.block - 1

    def pays_to_join(self, slots: int, channels: int, are_blocked: bool) -> bool:
        """Tells whether images should be joined in the blocked layout, with their padding.

        Padding costs these kernels time, which is worth it only to avoid all reordering.
        """
        return slots <= rounded(channels, self.block) * (4 / 3 if are_blocked else 1)

    def tolerates_padding(self, node: Node) -> bool:
        """Tells whether an elementwise node may compute on an image's padding too."""
        numbers = [x.scalar for x in operands(node)]
        is_safe = node.op in blocks.PADDING_SAFE or (node.op == "Div" and bool(numbers[1]))
        return is_safe and all(math.isfinite(n) for n in numbers if n is not None)

    def picked(self, image: Image, channels: Array | slice) -> Image | None:
        """Picks channels, if that is cheap. Here only whole blocks in a row can be cut out."""
        slots = image.slots[channels]
        first, count = int(slots[0]), len(slots)
        if not isinstance(channels, slice) or first % self.block or count % self.block:
            return None
        is_run = slots[-1] - first < count
        return (
            blocks.packed(a.window(image.whole(), 1, first, count), count, self.block)
            if is_run
            else None
        )

    def plane_means(self, image: Image) -> Image:
        return self._applied("GlobalAveragePool", image, (1, 1))

    def spatial(
        self, op: str, image: Image, sizes: Sizes, settings: Mapping[str, Any]
    ) -> Image | None:
        """Pools or upsamples an image, if there is a kernel for that."""
        return self._applied(op, image, sizes, **settings)

    def _applied(self, op: str, image: Image, sizes: Sizes, **settings: Any) -> Image:
        (x,) = (image := self.merged(image)).parts
        return image.holding(nchwc.kernel(op, x, shape=(*x.shape[:2], *sizes), **settings))


class NativeLayout(RuntimeLayout):
    """Handles blocked images for lite's kernels.

    Those take channels from any slots of many tensors, and keep padding out of their results.
    """

    most_parts = 24  # An operator takes 32 inputs in all.
    cuts_batches = True

    def to_blocked(self, parts: Sequence[Value], channels_last: bool = False) -> Image:
        axis = 3 if channels_last else 1
        counts = [int(x.shape[axis]) for x in parts]
        if 1 < len(parts) <= self.most_parts and min(counts) >= self.block:
            return functools.reduce(
                Image.joined, (self.to_blocked([x], channels_last) for x in parts)
            )
        x, shape = a.concat(parts, axis), self._blocked_shape(parts[0], axis, sum(counts))
        y = native.kernel(self.target, "Block", [], x, shape, channels_last=[int(channels_last)])
        return blocks.packed(y, sum(counts), self.block)

    def from_blocked(self, image: Image, channels_last: bool = False) -> Value:
        shape = _planar_shape(image.parts[0], len(image.slots), channels_last)
        last = int(channels_last)
        return native.kernel(self.target, "Unblock", [], image, shape, channels_last=[last])

    def merged(self, image: Image) -> Image:
        if len(image.parts) == 1 and image.is_packed:
            return image
        shape = self._blocked_shape(image.parts[0], 1, count := len(image.slots))
        return blocks.packed(
            native.kernel(self.target, "Select", [], image, shape), count, self.block
        )

    def by_channel(self, image: Image) -> Image:
        """Prepares the input of a depthwise kernel.

        That kernel spends a whole block on each span, so many short spans are merged first.
        """
        needed = rounded(len(image.slots), self.block) // self.block
        return image if len(image.spans()) <= 1.5 * needed else self.merged(image)

    def by_group(self, image: Image) -> Image:
        return self.by_channel(image)

    def most_planes(self, is_blocked: bool) -> int:
        return 0 if is_blocked else blocks.FEW_CHANNELS

    def pays_to_join(self, slots: int, channels: int, are_blocked: bool) -> bool:
        return are_blocked or slots <= max(rounded(channels, self.block), 2 * channels)

    def tolerates_padding(self, node: Node) -> bool:
        return True

    def picked(self, image: Image, channels: Array | slice) -> Image | None:
        made = image.picked(channels)
        has_long_spans = isinstance(channels, slice) or len(made.spans()) * 4 <= len(made.slots)
        return made if has_long_spans else None

    def plane_means(self, image: Image) -> Image:
        spans = image.spans()
        shape = (image.parts[0].shape[0], len(spans) * self.block, 1, 1)
        y = native.kernel(self.target, "Mean", [], image, shape)
        return Image((y,), slots_by_span(spans, self.block), self.block)

    def spatial(
        self, op: str, image: Image, sizes: Sizes, settings: Mapping[str, Any]
    ) -> Image | None:
        if op == "Upsample":  # The pass `resizes` makes layers of those that pay.
            return None
        image, (height, width) = self.by_channel(image), settings["kernel_shape"]
        (down, across), pads = settings["strides"], settings.get("pads", (0,) * 4)
        means = Role.MEAN if settings.get("count_include_pad") else Role.MEAN_WITHOUT_PADDING
        role, (top, left, bottom, right) = Role.MAXIMUM if op == "MaxPool" else means, pads
        if role == Role.MAXIMUM and min(height, width) > _LARGEST_SQUARE:
            across_only = (1, width), (1, across), (0, left, 0, right)
            image = self._pooled(image, role, *across_only, (image.parts[0].shape[2], sizes[1]))
            width, across, left, right = 1, 1, 0, 0
        pads = (top, left, bottom, right)
        return self._pooled(image, role, (height, width), (down, across), pads, sizes)

    def _pooled(
        self, x: Image, role: Role, window: Sizes, strides: Sizes, pads: Sizes, sizes: Sizes
    ) -> Image:
        count, geometry = len(x.slots), {"strides": strides, "pads": pads}
        size, weight = int(a.product(window)), 1.0
        is_even = role == Role.MEAN or (role != Role.MAXIMUM and not any(pads))
        if is_even and size.bit_count() == 1:  # The weight has no rounding error.
            role, weight = Role.FILTER, 1 / size
        weights = np.broadcast_to(np.float32(weight), (count, 1, *map(int, window)))
        shape = (x.parts[0].shape[0], count, *sizes)
        layer = Layer((), shape, weights, geometry=geometry, groups=count, role=role)
        return BlockedLayer.reading(x, layer, self.block).result()


def _planar_shape(x: Value, channels: int, channels_last: bool) -> Sizes:
    batch, _, *sizes = x.shape
    return (batch, *sizes, channels) if channels_last else (batch, channels, *sizes)
