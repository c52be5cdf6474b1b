"""Images in the blocked layout, and convolutions of them that wait to be given to a kernel.

A blocked tensor is declared as (N, slots, H, W), and lies as (N, slots / block, H, W, block).
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from lite.ir import arrays as a
from lite.ir.dtypes import Array
from lite.ir.value import FLOAT, Size, Value
from lite.kernels import operands
from lite.kernels.operands import Activation, Span


class Image(NamedTuple):
    """The slots that hold no channel are padding.

    For ONNX Runtime's kernels the slots rise, and padding holds finite numbers that get no weight.
    lite's own take channels from any slots, and never mix padding in.
    """

    parts: tuple[Value, ...]  # their slots are numbered in a row
    slots: Array  # of each channel

    @property
    def block(self) -> int:
        return self.parts[0].b.target.channel_block

    @property
    def width(self) -> int:
        return sum(int(part.shape[1]) for part in self.parts)

    @property
    def is_packed(self) -> bool:
        """Whether only the last block has padding, after the last channel."""
        count = len(self.slots)
        return self.width == rounded(count, self.block) and (self.slots == np.arange(count)).all()

    def spans(self) -> list[Span]:
        return operands.spans(self.slots, [int(part.shape[1]) for part in self.parts], self.block)

    def whole(self) -> Value:
        return a.concat(self.parts, 1)

    def holding(self, x: Value) -> "Image":
        return Image((x,), self.slots)

    def picked(self, channels: Array | slice) -> "Image":
        """Some of the channels, where they lie. Parts that hold none of them are left out."""
        slots, widths = self.slots[channels], np.array([part.shape[1] for part in self.parts])
        owners = np.searchsorted(np.cumsum(widths), slots, "right")
        used = np.isin(np.arange(len(widths)), owners)
        parts = tuple(part for part, is_used in zip(self.parts, used, strict=True) if is_used)
        return Image(parts, slots - np.cumsum(widths * ~used)[owners])


def packed(x: Value, channels: int) -> Image:
    return Image((x,), np.arange(channels))


def joined(images: Sequence[Image]) -> Image:
    starts = np.cumsum([0, *(image.width for image in images)])
    return Image(
        tuple(part for image in images for part in image.parts),
        np.concatenate([image.slots + at for image, at in zip(images, starts, strict=False)]),
    )


def rounded(count: int, block: int) -> int:
    return -(-count // block) * block


def opened(x: Value) -> Value:
    """A blocked tensor with the five axes that it has in memory."""
    block = x.b.target.channel_block
    return a.reshape(x, (x.shape[0], int(x.shape[1]) // block, *x.shape[2:], block))


def closed(x: Value) -> Value:
    return a.reshape(x, (x.shape[0], x.shape[1] * x.shape[4], *x.shape[2:4]))


def spread(array: Array, axis: int, slots: Array, width: int) -> Array:
    """With the entries along an axis moved to their rising slots, and zeros between them."""
    if len(slots) == width:
        return array
    result = np.zeros((*array.shape[:axis], width, *array.shape[axis + 1 :]), array.dtype)
    result.swapaxes(0, axis)[slots] = array.swapaxes(0, axis)
    return result


def spread_outputs(array: Array, slots: Array, width: int) -> Array:
    """Moves a layer's filters or biases to their rising slots. Padding repeats the one before.

    A filter of zeros would make NaN of an infinity, and ONNX Runtime's kernels mix padding into the
    next layer. A repeated channel is finite wherever the real one is.
    """
    if len(slots) == width:
        return array
    return array[np.maximum(np.searchsorted(slots, np.arange(width), "right") - 1, 0)]


class Convolution(NamedTuple):
    """`activation(convolve(x, weight) * scale + bias + residual)`, which one kernel computes."""

    x: Image | Value  # planar if it has few channels
    weight: Array
    geometry: Mapping[str, Any]  # ONNX's strides, pads and dilations
    sizes: Sequence[Size]  # of the result
    groups: int = 1
    transposed: bool = False
    bias: Array | None = None
    scale: Array | None = None
    residual: Image | None = None
    activation: Activation | None = None
    adds_last: bool = False  # the residual comes after the activation
    gate: Value | None = None  # a blocked image of one pixel, in place of a depthwise weight of 1
    source: "Convolution | None" = None  # which makes `x` for this reader alone
    phase_bias: Array | None = None  # if transposed: (channel, down, across), before the scale
    is_exposed: bool = False  # a later step can make much of a small error in its result

    @property
    def first(self) -> Value:
        """A tensor with the input's batch, height and width."""
        return self.x.parts[0] if isinstance(self.x, Image) else self.x

    @property
    def is_depthwise(self) -> bool:
        return isinstance(self.x, Image) and self.weight.shape[:2] == (self.groups, 1)

    @property
    def slots(self) -> Array:
        """Of the result."""
        if isinstance(self.x, Image) and self.is_depthwise:
            return operands.slots_by_span(self.x.spans(), self.x.block)
        return np.arange(len(self.weight))

    @property
    def width(self) -> int:
        return rounded(int(self.slots[-1]) + 1, self.first.b.target.channel_block)

    def scaled_weight(self) -> Array:
        return self.weight if self.scale is None else self.weight * self.scale[:, None, None, None]

    def wide_bias(self) -> Array:
        bias = np.zeros(len(self.weight), FLOAT) if self.bias is None else self.bias
        return spread_outputs(bias, self.slots, self.width)

    def by_phases(self) -> "Convolution":
        """A transposed convolution whose strides divide its window is a plain one in which each
        position within a stride has blocks of its own: (block, down, across)."""
        first, (_, inputs, *window) = self.first, self.weight.shape
        block, (down, across) = first.b.target.channel_block, self.geometry["strides"]
        rows, columns = window[0] // down, window[1] // across
        weight = spread_outputs(self.scaled_weight(), self.slots, self.width)
        weight = weight.reshape(-1, block, inputs, rows, down, columns, across)
        weight = weight[:, :, :, ::-1, :, ::-1].transpose(0, 4, 6, 1, 2, 3, 5)
        bias = self.wide_bias()[:, None].repeat(down * across, 1)
        if self.phase_bias is not None:
            scale = 1 if self.scale is None else self.scale[:, None]
            bias[self.slots] += self.phase_bias.reshape(len(self.slots), -1) * scale
        return Convolution(
            self.x,
            weight.reshape(-1, inputs, rows, columns),
            {"pads": (rows - 1, columns - 1) * 2},
            (first.shape[2] + (rows - 1), first.shape[3] + (columns - 1)),
            bias=bias.reshape(-1, block, down * across).swapaxes(1, 2).ravel(),
            activation=self.activation,
        )

    def shuffled(self, x: Image, step: int, sizes: Sequence[Size]) -> "Convolution | None":
        """With a pixel shuffle after it, as one transposed convolution of its input `x`."""
        outputs, inputs, *window = self.weight.shape
        pads = self.geometry.get("pads", (0,) * 4)
        margins = [(size - 1 - pad) * step for size, pad in zip(window * 2, pads, strict=True)]
        steps = {n for name in ("strides", "dilations") for n in self.geometry.get(name, ())}
        if self.transposed or self.residual or self.groups > 1 or steps - {1} or min(margins) < 0:
            return None
        split = self.scaled_weight().reshape(-1, step, step, inputs, *window)[..., ::-1, ::-1]
        shape = (outputs // step**2, inputs, window[0] * step, window[1] * step)
        return Convolution(
            x,
            split.transpose(0, 3, 4, 1, 5, 2).reshape(shape),
            {"strides": (step, step), "pads": margins},
            sizes,
            transposed=True,
            activation=self.activation,
            phase_bias=None if self.bias is None else self.bias.reshape(-1, step, step),
        )


class Kernels(Protocol):
    """What both `native.py` and `nchwc.py` offer."""

    MOST_PARTS: int

    def to_blocked(self, parts: Sequence[Value], channels_last: bool = False) -> Image:
        """The planar image that the parts make when joined along their channels."""

    def from_blocked(self, image: Image, channels_last: bool = False) -> Value: ...

    def merged(self, image: Image) -> Image:
        """In one tensor."""

    def convolve(self, c: Convolution) -> Image: ...

    def plane_means(self, image: Image) -> Image: ...


def identity(x: Image) -> Convolution:
    """One that changes nothing, until it is given a scale, a residual or an activation."""
    ones = np.ones((len(x.slots), 1, 1, 1), FLOAT)
    return Convolution(x, ones, {}, x.parts[0].shape[2:], groups=len(ones))


def broadcast(op: str, *pair: Value) -> Value:
    """An operator on two blocked tensors. One that has a single pixel is first repeated along a
    row, or else the kernel would take one pixel at a time."""
    x, y = map(opened, pair)

    def in_rows(own: Value, other: Value) -> Value:
        shape = (*own.shape[:3], *other.shape[3:])
        return a.expand(own, shape) if own.shape[2:4] == (1, 1) else own

    return closed(x.b.elementwise(op, in_rows(x, y), in_rows(y, x)))
