"""ONNX Runtime's kernels for blocked images."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lite.compiler.cpu import blocks
from lite.compiler.cpu.blocks import Convolution, Image, rounded, spread, spread_outputs
from lite.ir import arrays as a
from lite.ir.builder import Argument, Builder, Shape
from lite.ir.built import Built
from lite.ir.dtypes import Array
from lite.ir.value import FLOAT, Size, Value
from lite.kernels.operands import aligned
from lite.program import PORTABLE
from lite.settings import DEFAULT

DOMAIN = "com.microsoft.nchwc"
ACTIVATIONS = {"Relu", "Clip", "Tanh", "HardSwish", "LeakyRelu", "HardSigmoid"}
MOST_PARTS = 4


def kernel(op: str, x: Value, *rest: Argument, shape: Shape, **attributes: Any) -> Value:
    return x.b.op(f"{DOMAIN}:{op}", x, *rest, shape=shape, **attributes)


def probe() -> Built:
    """A program that pads an image of the shape (1, 4, 1, 1) to one block."""
    b = Builder(DEFAULT, PORTABLE)
    x = b.input(FLOAT, (1, 4, 1, 1))
    return Built(b, [x], [kernel("ReorderInput", x, shape=(1, None, 1, 1))], {}, {})


def to_blocked(parts: Sequence[Value], channels_last: bool = False) -> Image:
    b, axis = parts[0].b, 3 if channels_last else 1
    channels = sum(int(part.shape[axis]) for part in parts)
    batch, *sizes = (size for i, size in enumerate(parts[0].shape) if i != axis)
    if extra := -channels % 4:  # the kernel takes four at a time
        shape = [extra if i == axis else size for i, size in enumerate(parts[0].shape)]
        parts = [*parts, a.full(b, shape, 0, FLOAT)]
    shape = [batch, rounded(channels, b.target.channel_block), *sizes]
    x = kernel("ReorderInput", a.concat(parts, axis), shape=shape, channels_last=int(channels_last))
    return blocks.packed(x, channels)


def from_blocked(image: Image, channels_last: bool = False) -> Value:
    x, count = image.whole(), int(image.slots[-1]) + 1
    shape: list[Size] = [x.shape[0], *x.shape[2:]]
    shape.insert(axis := 3 if channels_last else 1, count)
    y = kernel("ReorderOutput", x, shape=shape, channels=count, channels_last=int(channels_last))
    return y if image.is_packed else a.take(y, axis, x.b.const(image.slots, np.int64))


def merged(image: Image) -> Image:
    return image.holding(image.whole())


def _blocked_filter(weight: Array, block: int) -> Array:
    """In the order in which the kernels read it. Fewer inputs than a block are not blocked."""
    outputs, inputs, *window = weight.shape
    inner = block if inputs >= block else 1
    split = weight.reshape(outputs // block, block, inputs // inner, inner, *window)
    split = split.transpose(0, 2, 4, 5, 3, 1)
    result = aligned(*split.shape)
    result[...] = split
    return result.reshape(weight.shape)


def _filter(c: Convolution, x: Value, start: int) -> Value:
    """For `x`, which has the input's slots from `start` on. Layers may share their weights."""
    dense = c.x if isinstance(c.x, Image) and c.groups == 1 and not c.is_depthwise else None

    def make() -> Array:
        weight = c.scaled_weight()
        if dense:
            count = int(x.shape[1])
            first, stop = np.searchsorted(dense.slots, (start, start + count))
            weight = spread(weight[:, first:stop], 1, dense.slots[first:stop] - start, count)
        return _blocked_filter(spread_outputs(weight, c.slots, c.width), x.b.target.channel_block)

    arrays = (c.slots, c.scale, dense and dense.slots)
    how = (start, x.shape[1], *(None if array is None else array.tobytes() for array in arrays))
    return x.b.derived(c.weight, how, make)


def convolve(c: Convolution) -> Image:
    if c.transposed:
        return _interleaved(c)
    if isinstance(c.x, Value):
        parts: Sequence[Value] = [c.x]
    else:  # a sum over the parts saves joining them
        parts = [c.x.whole()] if c.groups > 1 else c.x.parts
    shape, start = (c.first.shape[0], c.width, *c.sizes), 0
    settings = {**c.geometry, "group": c.width if c.is_depthwise else c.groups}
    y, bias = None if c.residual is None else c.residual.whole(), None
    for count, x in enumerate(parts, 1):
        if count == len(parts):
            bias = None if c.bias is None else c.wide_bias()
            name, numbers = c.activation or ("", ())
            epilogue = {"activation": name, "activation_params": list(map(float, numbers))}
            settings |= {key: value for key, value in epilogue.items() if value}
        y = kernel("Conv", x, _filter(c, x, start), bias, y, shape=shape, **settings)
        start += int(x.shape[1])
    assert y is not None
    return Image((y,), c.slots)


def _interleaved(c: Convolution) -> Image:
    down, across = c.geometry["strides"]
    y = blocks.opened(convolve(c.by_phases()).whole())
    y = a.rearrange(y, "n cij h w k -> n c hi wj k", i=down, j=across)
    for axis, pad in enumerate(c.geometry["pads"][:2], 2):
        y = a.window(y, axis, pad, c.sizes[axis - 2]) if pad else y
    return blocks.packed(blocks.closed(y), len(c.weight))


def plane_means(image: Image) -> Image:
    return apply("GlobalAveragePool", merged(image), (1, 1))


def apply(op: str, image: Image, sizes: Sequence[Size], **attributes: Any) -> Image:
    """A pooling or an upsampling of an image in one tensor."""
    (x,) = image.parts
    return image.holding(kernel(op, x, shape=(*x.shape[:2], *sizes), **attributes))
