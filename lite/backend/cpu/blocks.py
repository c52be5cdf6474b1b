"""Images in ONNX Runtime's blocked layout, and its convolution of them.

A blocked tensor is declared as (N, slots, H, W), and lies as (N, slots / block, H, W, block).
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lite.ir.dtypes import Array
from lite.ir.program import PORTABLE
from lite.lower import arrays as a
from lite.lower.builder import Argument, Builder, Shape
from lite.lower.convert import Built
from lite.lower.value import FLOAT, Size, Value
from lite.settings import DEFAULT

DOMAIN = "com.microsoft.nchwc"
_CACHE_LINE = 64  # the kernels are slower when each load of weights straddles two


class Image(NamedTuple):
    """The slots that hold no channel are spare: they hold finite numbers, and get no weight."""

    parts: tuple[Value, ...]  # their slots are numbered in a row
    slots: Array  # of each channel

    @property
    def width(self) -> int:
        return sum(int(part.shape[1]) for part in self.parts)

    @property
    def is_packed(self) -> bool:
        """Whether spare slots come only after the last channel."""
        return bool(self.slots[-1] == len(self.slots) - 1)

    def whole(self) -> Value:
        return a.concat(self.parts, 1)

    def holding(self, x: Value) -> "Image":
        return Image((x,), self.slots)


def packed(x: Value, channels: int) -> Image:
    return Image((x,), np.arange(channels))


def rounded(count: int, block: int) -> int:
    return -(-count // block) * block


def kernel(op: str, x: Value, *rest: Argument, shape: Shape, **attributes: Any) -> Value:
    return x.b.op(f"{DOMAIN}:{op}", x, *rest, shape=shape, **attributes)


def probe() -> Built:
    """A program that pads an image of the shape (1, 4, 1, 1) to one block."""
    b = Builder(DEFAULT, PORTABLE)
    x = b.input(FLOAT, (1, 4, 1, 1))
    return Built(b, [x], [kernel("ReorderInput", x, shape=(1, None, 1, 1))], {}, {})


def opened(x: Value) -> Value:
    """A blocked tensor with the five axes that it has in memory."""
    block = x.b.target.channel_block
    return a.reshape(x, (x.shape[0], int(x.shape[1]) // block, *x.shape[2:], block))


def closed(x: Value) -> Value:
    return a.reshape(x, (x.shape[0], x.shape[1] * x.shape[4], *x.shape[2:4]))


def enter(parts: Sequence[Value], channels_last: bool = False) -> Image:
    """The planar image that the parts make when joined along their channels."""
    b, axis = parts[0].b, 3 if channels_last else 1
    channels = sum(int(part.shape[axis]) for part in parts)
    batch, *sizes = (size for i, size in enumerate(parts[0].shape) if i != axis)
    if extra := -channels % 4:  # the kernel takes four at a time
        shape = [extra if i == axis else size for i, size in enumerate(parts[0].shape)]
        parts = [*parts, a.full(b, shape, 0, FLOAT)]
    shape = [batch, rounded(channels, b.target.channel_block), *sizes]
    x = kernel("ReorderInput", a.concat(parts, axis), shape=shape, channels_last=int(channels_last))
    return packed(x, channels)


def leave(image: Image, channels_last: bool = False) -> Value:
    x, count = image.whole(), int(image.slots[-1]) + 1
    shape: list[Size] = [x.shape[0], *x.shape[2:]]
    shape.insert(axis := 3 if channels_last else 1, count)
    y = kernel("ReorderOutput", x, shape=shape, channels=count, channels_last=int(channels_last))
    return y if image.is_packed else a.take(y, axis, x.b.const(image.slots, np.int64))


def spread(array: Array, axis: int, slots: Array, width: int) -> Array:
    """With the entries along an axis moved to their slots, and zeros in the spare ones."""
    if len(slots) == width:
        return array
    result = np.zeros((*array.shape[:axis], width, *array.shape[axis + 1 :]), array.dtype)
    result.swapaxes(0, axis)[slots] = array.swapaxes(0, axis)
    return result


def _blocked_filter(weight: Array, block: int) -> Array:
    """In the order in which the kernels read it. Fewer inputs than a block are not blocked."""
    outputs, inputs, *window = weight.shape
    inner = block if inputs >= block else 1
    split = weight.reshape(outputs // block, block, inputs // inner, inner, *window)
    split = split.transpose(0, 2, 4, 5, 3, 1)
    memory = np.empty(weight.nbytes + _CACHE_LINE, np.uint8)
    aligned = memory[-memory.ctypes.data % _CACHE_LINE :][: weight.nbytes].view(FLOAT)
    aligned.reshape(split.shape)[...] = split
    return aligned.reshape(weight.shape)


class Convolution(NamedTuple):
    """`activation(convolve(x, weight) * scale + bias + residual)`, which one kernel computes."""

    x: Image | Value  # planar if it has fewer channels than a block
    weight: Array
    geometry: Mapping[str, Any]  # ONNX's strides, pads and dilations
    sizes: Sequence[Size]  # of the result
    groups: int = 1
    transposed: bool = False
    bias: Array | None = None
    scale: Array | None = None
    residual: Image | None = None
    activation: tuple[str, Sequence[float]] | None = None

    @property
    def is_depthwise(self) -> bool:
        return isinstance(self.x, Image) and self.weight.shape[:2] == (self.groups, 1)

    @property
    def slots(self) -> Array:
        """Of the result."""
        if isinstance(self.x, Image) and self.is_depthwise:
            return self.x.slots
        return np.arange(len(self.weight))

    def scaled_weight(self) -> Array:
        return self.weight if self.scale is None else self.weight * self.scale[:, None, None, None]

    def _filter(self, x: Value, start: int, width: int) -> Value:
        """For `x`, which has the input's slots from `start` on. Layers may share their weights."""
        dense = (
            self.x
            if isinstance(self.x, Image) and self.groups == 1 and not self.is_depthwise
            else None
        )

        def make() -> Array:
            weight = self.scaled_weight()
            if dense:
                count = int(x.shape[1])
                first, stop = np.searchsorted(dense.slots, (start, start + count))
                weight = spread(weight[:, first:stop], 1, dense.slots[first:stop] - start, count)
            return _blocked_filter(spread(weight, 0, self.slots, width), x.b.target.channel_block)

        arrays = (self.slots, self.scale, dense and dense.slots)
        how = (start, x.shape[1], *(None if array is None else array.tobytes() for array in arrays))
        return x.b.derived(self.weight, how, make)

    def compute(self) -> Image:
        if self.transposed:
            return self._interleaved()
        if isinstance(self.x, Value):
            parts: Sequence[Value] = [self.x]
        else:  # a sum over the parts saves joining them
            parts = [self.x.whole()] if self.groups > 1 else self.x.parts
        slots, start = self.slots, 0
        width = rounded(int(slots[-1]) + 1, parts[0].b.target.channel_block)
        shape = (parts[0].shape[0], width, *self.sizes)
        settings = {**self.geometry, "group": width if self.is_depthwise else self.groups}
        y, bias = None if self.residual is None else self.residual.whole(), None
        for count, x in enumerate(parts, 1):
            if count == len(parts):
                bias = None if self.bias is None else spread(self.bias, 0, slots, width)
                settings |= self._activation_attributes()
            y = kernel("Conv", x, self._filter(x, start, width), bias, y, shape=shape, **settings)
            start += int(x.shape[1])
        assert y is not None
        return Image((y,), slots)

    def _activation_attributes(self) -> dict[str, Any]:
        name, numbers = self.activation or ("", ())
        attributes = {"activation": name, "activation_params": list(map(float, numbers))}
        return {key: value for key, value in attributes.items() if value}

    def _interleaved(self) -> Image:
        """A transposed convolution whose strides divide its window is a plain one in which each
        position within a stride has channels of its own."""
        assert isinstance(self.x, Image)
        first, (outputs, inputs, *window) = self.x.parts[0], self.weight.shape
        block, (down, across) = first.b.target.channel_block, self.geometry["strides"]
        width, rows, columns = rounded(outputs, block), window[0] // down, window[1] // across
        weight = spread(self.scaled_weight(), 0, self.slots, width)
        weight = weight.reshape(-1, block, inputs, rows, down, columns, across)
        weight = weight[:, :, :, ::-1, :, ::-1].transpose(0, 4, 6, 1, 2, 3, 5)
        bias = (
            np.zeros(width, FLOAT) if self.bias is None else spread(self.bias, 0, self.slots, width)
        )
        plain = Convolution(
            self.x,
            weight.reshape(-1, inputs, rows, columns),
            {"pads": (rows - 1, columns - 1) * 2},
            (first.shape[2] + (rows - 1), first.shape[3] + (columns - 1)),
            bias=bias.reshape(-1, block).repeat(down * across, 0).ravel(),
            activation=self.activation,
        )
        y = opened(plain.compute().whole())
        y = a.rearrange(y, "n cij h w k -> n c hi wj k", i=down, j=across)
        for axis, pad in enumerate(self.geometry["pads"][:2], 2):
            y = a.window(y, axis, pad, self.sizes[axis - 2]) if pad else y
        return packed(closed(y), outputs)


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
