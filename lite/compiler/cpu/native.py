"""lite's own kernels for blocked images, as nodes. `lite/kernels/src` describes each operator."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lite.compiler.cpu import blocks, exactness
from lite.compiler.cpu.blocks import Convolution, Image, rounded, spread_outputs
from lite.ir import arrays as a
from lite.ir.builder import Argument, Shape
from lite.ir.dtypes import Array
from lite.ir.kernel_choices import (
    ActivationKind,
    ConvAlgorithm,
    DepthwiseMode,
    ResidualPlace,
)
from lite.ir.value import FLOAT, Size, Value
from lite.kernels import operands

ACTIVATIONS = {"Relu", *(kind.name.title().replace("_", "") for kind in ActivationKind)}
MOST_PARTS = 24  # an operator takes 32 inputs in all
_POINT = operands.window((1, 1), {})
_MOST_TRANSFORMED = 256 * 256  # inputs times outputs: such a filter grows by 7 MB
_LARGEST_SQUARE = 5  # a larger maximum is taken across, and then down


def _kernel(
    op: str, before: Sequence[Argument], x: Image | Value, shape: Shape, **attributes: Any
) -> Value:
    """The image comes last among the inputs."""
    parts = x.parts if isinstance(x, Image) else (x,)
    if isinstance(x, Image):
        attributes["spans"] = [number for span in x.spans() for number in span]
    b = parts[0].b
    return b.op(f"{b.target.kernels}:{op}", *before, *parts, shape=shape, dtype=FLOAT, **attributes)


def to_blocked(parts: Sequence[Value], channels_last: bool = False) -> Image:
    block, axis = parts[0].b.target.channel_block, 3 if channels_last else 1
    if 1 < len(parts) <= MOST_PARTS and all(int(x.shape[axis]) >= block for x in parts):
        return blocks.joined([to_blocked([x], channels_last) for x in parts])
    x = a.concat(parts, axis)
    batch, *sizes = (size for i, size in enumerate(x.shape) if i != axis)
    shape = [batch, rounded(int(x.shape[axis]), block), *sizes]
    y = _kernel("Block", [], x, shape, channels_last=[int(channels_last)])
    return blocks.packed(y, int(x.shape[axis]))


def from_blocked(image: Image, channels_last: bool = False) -> Value:
    batch, _, *sizes = image.parts[0].shape
    shape = [batch, *sizes]
    shape.insert(3 if channels_last else 1, len(image.slots))
    return _kernel("Unblock", [], image, shape, channels_last=[int(channels_last)])


def merged(image: Image) -> Image:
    """Packed in one tensor."""
    if len(image.parts) == 1 and image.is_packed:
        return image
    (batch, _, *sizes), count = image.parts[0].shape, len(image.slots)
    y = _kernel("Select", [], image, (batch, rounded(count, image.block), *sizes))
    return blocks.packed(y, count)


def compacted(image: Image) -> Image:
    """For a depthwise kernel, which spends a whole block on each span."""
    needed = rounded(len(image.slots), image.block) // image.block
    return image if len(image.spans()) <= 1.5 * needed else merged(image)


def _weights(c: Convolution) -> list[Argument]:
    """The filter and the bias."""
    return [_filter(c) if c.gate is None else c.gate, c.wide_bias()]


def _filter(c: Convolution, transformed: bool = False) -> Value:
    """The filter as the kernels read it. Layers may share their weights."""
    b, slots, width = c.first.b, c.slots, c.width
    counts = [1] * c.weight.shape[1]
    if isinstance(c.x, Image) and not c.is_depthwise:
        counts = [span.channels for span in c.x.spans()]

    def make() -> Array:
        weight = spread_outputs(c.scaled_weight(), slots, width)
        if transformed:
            return operands.transform_filter(weight, b.target.channel_block)
        return operands.pack_filter(weight, counts, b.target.channel_block)

    how = (
        "native",
        transformed,
        *counts,
        slots.tobytes(),
        None if c.scale is None else c.scale.tobytes(),
    )
    return b.derived(c.weight, how, make)


def _window(c: Convolution) -> list[int]:
    return operands.window(c.weight.shape[2:], c.geometry)


def _residual(c: Convolution) -> tuple[list[Value], list[int]]:
    if c.residual is None:
        return [], [ResidualPlace.NONE]
    place = ResidualPlace.AFTER_ACTIVATION if c.adds_last else ResidualPlace.BEFORE_ACTIVATION
    return [c.residual.whole()], [place]


def _is_dense(c: Convolution) -> bool:
    return c.groups == 1 and not (c.transposed or c.is_depthwise)


def expansion_of(c: Convolution | None) -> Convolution | None:
    """`c`, if it can run in bands before a sliding window. Others may gain more by Winograd."""
    if c is None or not _is_dense(c) or c.residual is not None:
        return None
    return c if isinstance(c.x, Value) or c.weight.shape[2:] == (1, 1) else None


def _sliding(
    x: Image,
    expansion: Convolution | None,
    rest: Sequence[Argument],
    shape: Shape,
    activations: Sequence[operands.Activation | None] = (),
    **attributes: Any,
) -> Value:
    attributes |= operands.activations(expansion and expansion.activation, *activations)
    if expansion is None:
        return _kernel("Depthwise", rest, x, shape, **attributes)
    attributes |= {"expansion": [len(expansion.weight)], "expansion_window": _window(expansion)}
    return _kernel("Depthwise", [*_weights(expansion), *rest], expansion.x, shape, **attributes)


def _depthwise(c: Convolution, projection: Convolution | None = None) -> Image:
    assert isinstance(c.x, Image)
    last, stages = projection or c, [c, projection] if projection else [c]
    residual, place = _residual(last)
    y = _sliding(
        c.x,
        expansion_of(c.source),
        [*(array for stage in stages for array in _weights(stage)), *residual],
        (c.first.shape[0], last.width, *last.sizes),
        [stage.activation for stage in stages],
        window=_window(c),
        residual=place,
        mode=[DepthwiseMode.FILTER if c.gate is None else DepthwiseMode.GATE],
        projection=[len(stages) - 1],
    )
    return Image((y,), last.slots)


def _algorithm(c: Convolution) -> int:
    """Where Winograd's algorithm is allowed, the kernel chooses for itself, unless the filter is
    better transformed ahead of time."""
    if c.transposed or not isinstance(c.x, Image) or _window(c)[:4] != [3, 3, 1, 1]:
        return ConvAlgorithm.DIRECT
    is_asked_for = "direct_convolutions" in c.first.b.settings.variants
    if is_asked_for or c.is_exposed or exactness.is_designed(c.weight):
        return ConvAlgorithm.DIRECT
    outputs, inputs = c.weight.shape[:2]
    sides = zip(c.sizes, _window(c)[4:6], strict=True)
    has_tiles = all(n > 8 * gap if isinstance(n, int) else gap <= 2 for n, gap in sides)
    blocks_out = c.width // c.x.block
    pays = inputs * blocks_out >= 4 * (len(c.x.spans()) + blocks_out)
    fits = outputs * inputs <= _MOST_TRANSFORMED
    return ConvAlgorithm.TRANSFORMED if has_tiles and pays and fits else ConvAlgorithm.FASTEST


def convolve(c: Convolution) -> Image:
    if c.is_depthwise and not c.transposed:
        return _depthwise(c)
    before = c.source
    projects = _is_dense(c) and _window(c) == _POINT
    if projects and before and before.is_depthwise and not (before.transposed or before.residual):
        return _depthwise(before, c)
    plain, (residual, place) = c.by_phases() if c.transposed else c, _residual(c)
    attributes = {"window": _window(plain), "residual": place, **operands.activations(c.activation)}
    if c.transposed:
        attributes["interleaving"] = [*c.geometry["strides"], *c.geometry["pads"]]
    attributes["algorithm"] = [algorithm := _algorithm(c)]
    if algorithm != ConvAlgorithm.DIRECT:
        attributes["gains"] = operands.channel_gains(c.weight)
    transformed = [_filter(c, transformed=True)] if algorithm == ConvAlgorithm.TRANSFORMED else []
    shape = (c.first.shape[0], c.width, *c.sizes)
    y = _kernel("Conv", [*_weights(plain), *residual, *transformed], c.x, shape, **attributes)
    return Image((y,), c.slots)


def transposed_to_planes(c: Convolution) -> Value:
    """With few outputs, the positions within a stride share blocks, and are sorted in planes."""
    plain, outputs, step = c.by_phases(), len(c.weight), c.geometry["strides"][0]
    assert plain.bias is not None
    order = (np.arange(outputs)[:, None] + c.width * np.arange(step**2)).ravel()
    deep = from_blocked(
        convolve(plain._replace(weight=plain.weight[order], bias=plain.bias[order]))
    )
    shape = (deep.shape[0], outputs, *(size * step for size in plain.sizes))
    y = deep.b.op("DepthToSpace", deep, blocksize=step, mode="CRD", shape=shape)
    for axis, pad in enumerate(c.geometry["pads"][:2], 2):
        y = a.window(y, axis, pad, c.sizes[axis - 2]) if pad else y
    return y


def _by_span(x: Image) -> tuple[Array, int]:
    """The slots and the width of a result in which each span of `x` has a block."""
    spans = x.spans()
    return operands.slots_by_span(spans, x.block), len(spans) * x.block


def plane_means(image: Image) -> Image:
    slots, width = _by_span(image)
    return Image((_kernel("Mean", [], image, (image.parts[0].shape[0], width, 1, 1)),), slots)


def max_pool(
    x: Image, source: Convolution | None, sizes: Sequence[Size], geometry: Mapping[str, Any]
) -> Image:
    """`source` makes `x` for this reader alone."""
    window = operands.window(geometry["kernel_shape"], geometry)
    steps = [(window, sizes)]
    if min(window[:2]) > _LARGEST_SQUARE:
        across, down = (
            [n if i % 2 == axis else _POINT[i] for i, n in enumerate(window)] for axis in (1, 0)
        )
        steps = [(across, (x.parts[0].shape[2], sizes[1])), (down, sizes)]
    for window, sizes in steps:
        slots, width = _by_span(x)
        shape = (x.parts[0].shape[0], width, *sizes)
        y = _sliding(
            x, expansion_of(source), [], shape, window=window, mode=[DepthwiseMode.MAXIMUM]
        )
        x, source = Image((y,), slots), None
    return x
