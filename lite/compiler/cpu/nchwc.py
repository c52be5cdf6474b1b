"""Gives blocked layers to ONNX Runtime's kernels."""

from typing import Any

import numpy as np

from lite.compiler.cpu import blocks
from lite.compiler.cpu.blocks import BlockedLayer, spread
from lite.ir import arrays as a
from lite.ir.activations import Activation
from lite.ir.builder import Argument, Builder, Shape
from lite.ir.dtypes import Array
from lite.ir.graph import Graph
from lite.ir.value import FLOAT, Value
from lite.kernels.operands import aligned

DOMAIN = "com.microsoft.nchwc"
ACTIVATIONS = {"Relu", "Clip", "Tanh", "HardSwish", "LeakyRelu", "HardSigmoid"}


def kernel(op: str, x: Value, *rest: Argument, shape: Shape, **attributes: Any) -> Value:
    return x.b.op(f"{DOMAIN}:{op}", x, *rest, shape=shape, **attributes)


def probe() -> Graph:
    """Returns a graph that pads an image of the shape (1, 4, 1, 1) to one block."""
    b = Builder()
    x = b.input(FLOAT, (1, 4, 1, 1))
    return Graph(b, [x], [kernel("ReorderInput", x, shape=(1, None, 1, 1))])


def activation_attributes(activation: Activation | None) -> dict[str, Any]:
    """Spells an activation as ONNX Runtime's fused convolutions take it."""
    name, numbers = activation or ("", ())
    settings = {"activation": name, "activation_params": list(map(float, numbers))}
    return {key: value for key, value in settings.items() if value}


def _blocked_filter(weight: Array, block: int) -> Array:
    """Orders a filter as the kernels read it. Fewer inputs than a block are not blocked."""
    outputs, inputs, *window = weight.shape
    inner = block if inputs >= block else 1
    split = weight.reshape(outputs // block, block, inputs // inner, inner, *window)
    split = split.transpose(0, 2, 4, 5, 3, 1)
    result = aligned(*split.shape)
    result[...] = split
    return result.reshape(weight.shape)


def _filter(c: BlockedLayer, x: Value, start: int) -> Value:
    """Packs the filter for the part `x`, which has the input's slots from `start` on."""
    dense = c.image if c.groups == 1 and not c.is_depthwise else None

    def make() -> Array:
        weight = c.scaled_weight()
        if dense:
            count = int(x.shape[1])
            first, stop = np.searchsorted(dense.slots, (start, start + count))
            weight = spread(weight[:, first:stop], 1, dense.slots[first:stop] - start, count)
        return _blocked_filter(c.in_slots(weight), c.block)

    arrays = (c.slots, c.scale, dense and dense.slots)
    how = (start, x.shape[1], *(None if array is None else array.tobytes() for array in arrays))
    return x.b.derived(c.weight, how, make)


def convolve(c: BlockedLayer) -> Value:
    parts = [a.concat(c.parts, 1)] if c.groups > 1 else c.parts  # A sum over them saves a join.
    sizes = c.unshuffled().shape[2:] if c.is_shuffled else c.shape[2:]
    shape, start = (c.shape[0], c.width * c.phases, *sizes), 0
    settings = {**c.geometry, "group": c.width if c.is_depthwise else c.groups}
    y, bias = c.residual, None
    for count, x in enumerate(parts, 1):
        if count == len(parts):
            bias = None if c.bias is None else c.in_slots(c.bias)
            settings |= activation_attributes(c.activation)
        y = kernel("Conv", x, _filter(c, x, start), bias, y, shape=shape, **settings)
        start += int(x.shape[1])
    assert y is not None
    if not c.is_shuffled:
        return y
    down, across = c.shuffle
    y = a.rearrange(blocks.opened(y, c.block), "n cij h w k -> n c hi wj k", i=down, j=across)
    return blocks.closed(c.cropped(y))
