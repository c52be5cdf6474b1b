"""Describes images in the blocked layout, and the layers that read and make them.

A blocked tensor is declared as (N, slots, H, W), and lies as (N, slots / block, H, W, block). With
blocks of 8, an image of 20 channels has 24 slots, and its last 4 are padding. Joining two such
images copies nothing: the result has two parts, and its channels are in slots 0-19 and 24-43.
"""

import dataclasses
import functools
from typing import ClassVar, NamedTuple

import numpy as np

from lite.compiler.layers import Layer, is_image
from lite.ir import activations
from lite.ir import arrays as a
from lite.ir.dtypes import Array
from lite.ir.rewriter import Context
from lite.ir.value import FLOAT, Sizes, Value
from lite.kernels import operands
from lite.kernels.operands import Span
from lite.program import Target

FEW_CHANNELS = 7  # lite's kernels read up to so many from planes.
# These nodes leave the numbers in padding finite.
PADDING_SAFE = {activations.LOGISTIC, activations.SILU} | set(
    """Abs Add Clip Erf Gelu HardSigmoid HardSwish LeakyRelu Max Min Mul Neg Relu Sigmoid Softplus
    Sub Tanh""".split()
)
ELEMENTWISE = PADDING_SAFE | {"Div", "Exp", "Log", "Pow", "Reciprocal", "Sqrt"}


def are_used(context: Context) -> bool:
    """Tells whether images get the blocked layout, which costs a copy of each filter."""
    settings, target = context
    is_unwanted = "plain_layout" in settings.variants or "blocking" in settings.skip_passes
    return target.channel_block > 0 and not (settings.low_memory or is_unwanted)


def fills_blocks(shape: Sizes, target: Target) -> bool:
    """Tells whether an image has more channels than half a block, so most slots hold data."""
    return int(shape[1]) * 2 > target.channel_block


def has_narrow_groups(layer: Layer, block: int) -> bool:
    """Tells whether several groups of a convolution share a block of outputs on lite's kernels."""
    outputs, inputs = map(int, layer.weight.shape[:2])
    return layer.groups > 1 and 2 * outputs // layer.groups <= block and inputs <= block


def pads_groups(layer: Layer, block: int) -> bool:
    """Tells whether a convolution's result has padding between its groups."""
    is_wide = layer.groups > 1 and not has_narrow_groups(layer, block)
    return is_wide and len(layer.weight) // layer.groups % block > 0


def takes(layer: Layer, target: Target) -> bool:
    """Tells whether a blocked kernel can compute a layer, and gains by it."""
    outputs, inputs, *window = layer.weight.shape
    groups = layer.groups
    block = target.channel_block
    if not is_image(layer.x):
        return False
    if layer.transposed:
        strides, dilations = layer.geometry["strides"], layer.geometry["dilations"]
        fits = all(size % step == 0 for size, step in zip(window, strides, strict=True))
        if not fits or set(dilations) != {1} or any(layer.geometry.get("output_padding", ())):
            return False
        shares_blocks = bool(target.kernels) and strides[0] == strides[1] > 1
        fills = fills_blocks(layer.shape, target) or shares_blocks
        return fills and fills_blocks(layer.x.shape, target)
    if groups == 1:
        return True
    is_depthwise = (outputs, inputs) == (groups, 1)
    if is_depthwise or (
        target.kernels and (window != [1, 1] or not has_narrow_groups(layer, block))
    ):
        return fills_blocks(layer.shape, target) or fills_blocks(layer.x.shape, target)
    return bool(inputs % block == outputs // groups % block == 0)


class Image(NamedTuple):
    """Describes a blocked image, whose channels lie in the slots of one or more tensors.

    The other slots are padding. For ONNX Runtime's kernels the slots rise, and padding holds finite
    numbers that get no weight. lite's own take channels from any slots, and never mix padding in.
    """

    parts: tuple[Value, ...]  # Their slots are numbered in a row.
    slots: Array  # of each channel
    block: int

    @property
    def width(self) -> int:
        return sum(int(part.shape[1]) for part in self.parts)

    @property
    def is_packed(self) -> bool:
        """Tells whether only the last block has padding, after the last channel."""
        count = len(self.slots)
        return self.width == rounded(count, self.block) and (self.slots == np.arange(count)).all()

    def spans(self, groups: int = 1) -> list[Span]:
        widths = [int(part.shape[1]) for part in self.parts]
        return operands.spans(self.slots, widths, self.block, groups)

    def whole(self) -> Value:
        return a.concat(self.parts, 1)

    def holding(self, x: Value) -> "Image":
        return self._replace(parts=(x,))

    def picked(self, channels: Array | slice) -> "Image":
        """Picks channels where they lie. Parts that hold none of them are left out."""
        slots, widths = self.slots[channels], np.array([part.shape[1] for part in self.parts])
        owners = np.searchsorted(np.cumsum(widths), slots, "right")
        used = np.isin(np.arange(len(widths)), owners)
        parts = tuple(part for part, is_used in zip(self.parts, used, strict=True) if is_used)
        return Image(parts, slots - np.cumsum(widths * ~used)[owners], self.block)

    def joined(self, other: "Image") -> "Image":
        slots = np.concatenate([self.slots, other.slots + self.width])
        return Image((*self.parts, *other.parts), slots, self.block)


def packed(x: Value, channels: int, block: int) -> Image:
    return Image((x,), np.arange(channels), block)


def rounded(count: int, block: int) -> int:
    return -(-count // block) * block


def opened(x: Value, block: int) -> Value:
    """Gives a blocked tensor the five axes that it has in memory."""
    return a.reshape(x, (x.shape[0], int(x.shape[1]) // block, *x.shape[2:], block))


def closed(x: Value) -> Value:
    """Undoes `opened`: gives a blocked tensor its four declared axes again."""
    return a.reshape(x, (x.shape[0], x.shape[1] * x.shape[4], *x.shape[2:4]))


def spread(array: Array, axis: int, slots: Array, width: int) -> Array:
    """Moves the entries along an axis to their rising slots, with zeros between them."""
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


@dataclasses.dataclass(frozen=True)
class BlockedLayer(Layer):
    """Describes a layer whose result, residual and gate are blocked. It is never transposed.

    Its input is blocked too, unless that has few channels.
    """

    OP: ClassVar[str] = "lite:BlockedLayer"

    block: int = 0
    runs: tuple[range, ...] = ()  # the slots of the input's channels, if that is blocked

    @classmethod
    def reading(cls, x: Image | Value, layer: Layer, block: int) -> "BlockedLayer":
        """Returns a copy of a planar layer that reads `x` and makes a blocked result."""
        made = cls(**vars(layer), block=block)
        if isinstance(x, Image):
            runs = np.split(x.slots, np.flatnonzero(x.slots[1:] - x.slots[:-1] != 1) + 1)
            made = made.changed(parts=x.parts, runs=tuple(range(r[0], r[-1] + 1) for r in runs))
        width = rounded(int(made.slots[-1]) + 1, block)
        return made.changed(shape=(layer.shape[0], width, *layer.shape[2:]))

    @functools.cached_property
    def image(self) -> Image | None:
        """Returns the input, if it is blocked."""
        runs = [np.arange(run.start, run.stop) for run in self.runs]
        return Image(self.parts, np.concatenate(runs), self.block) if runs else None

    @property
    def is_depthwise(self) -> bool:
        return (
            bool(self.runs) and self.weight.shape[:2] == (self.groups, 1) and not self.is_shuffled
        )

    @functools.cached_property
    def slots(self) -> Array:
        """Returns the slot of each channel of the result."""
        if self.image and self.is_depthwise:
            return operands.slots_by_span(self.image.spans(), self.block)
        channels = np.arange(len(self.weight) // self.phases)
        if not pads_groups(self, self.block):
            return channels
        size = len(channels) // self.groups
        return channels // size * rounded(size, self.block) + channels % size

    @property
    def width(self) -> int:
        return int(self.shape[1])

    def result(self) -> Image:
        """Adds the layer's node, and returns its result."""
        return Image((self.add(),), self.slots, self.block)

    def in_slots(self, array: Array | None) -> Array:
        """Orders filters or biases as the result's slots are. None stands for biases of 0.

        With a shuffle, each pixel of its rectangle has a block of its own: (block, phase, lane).
        """
        array = np.zeros(len(self.weight), FLOAT) if array is None else array
        rest = array.shape[1:]
        wide = spread_outputs(array.reshape(-1, self.phases, *rest), self.slots, self.width)
        return wide.reshape(-1, self.block, self.phases, *rest).swapaxes(1, 2).reshape(-1, *rest)


def broadcast(op: str, block: int, *pair: Value) -> Value:
    """Applies an operator to two blocked tensors of different sizes.

    An operand with a single pixel is first repeated along a row. Otherwise the kernel would work on
    one pixel at a time.
    """
    x, y = (opened(value, block) for value in pair)

    def in_rows(own: Value, other: Value) -> Value:
        shape = (*own.shape[:3], *other.shape[3:])
        return a.expand(own, shape) if own.shape[2:4] == (1, 1) else own

    return closed(x.b.elementwise(op, in_rows(x, y), in_rows(y, x)))
