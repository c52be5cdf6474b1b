"""Gives blocked layers to lite's own kernels. `lite/kernels/src` describes each operator.

A dense layer gets `Conv`, and so does one with wide groups. Narrow groups, norms and resizes have
kernels of their own. A layer that slides over each channel gets `Depthwise`, which can also
compute a convolution before it and a pointwise one after it, a band of rows at a time. So the
three layers of an inverted residual become one node, and their wide images stay in the cache.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lite.compiler.cpu import blocks, winograd
from lite.compiler.cpu.blocks import BlockedLayer, Image
from lite.compiler.layers import Role
from lite.ir.builder import Argument, Shape
from lite.ir.dtypes import Array
from lite.ir.kernel_choices import ConvAlgorithm, DepthwiseMode, Interpolation, ResidualPlace
from lite.ir.rewriter import Context
from lite.ir.value import FLOAT, Value
from lite.kernels import operands
from lite.program import Target

_POINT = operands.window((1, 1), {})
_USUAL_BATCH = 4  # The algorithms for a batch of unknown size are chosen for so many items.
POOLS = {
    Role.MAXIMUM: DepthwiseMode.MAXIMUM,
    Role.MEAN: DepthwiseMode.MEAN,
    Role.MEAN_WITHOUT_PADDING: DepthwiseMode.MEAN_WITHOUT_PADDING,
}


def kernel(
    target: Target,
    op: str,
    before: Sequence[Argument],
    x: Image | Value,
    shape: Shape,
    split: int = 1,
    **attributes: Any,
) -> Value:
    """Adds a kernel's node. The image comes last, with its spans `split` into so many groups."""
    parts = x.parts if isinstance(x, Image) else (x,)
    if isinstance(x, Image):
        attributes["spans"] = [number for span in x.spans(split) for number in span]
    op = f"{target.kernels}:{op}"
    return parts[0].b.op(op, *before, *parts, shape=shape, dtype=FLOAT, **attributes)


def is_expansion(c: BlockedLayer) -> bool:
    """Tells whether a layer can run in bands of rows before a depthwise layer or a pooling.

    A layer with a window on a blocked input is left out, since it may gain more by Winograd.
    """
    return _is_dense(c) and c.residual is None and (not c.image or c.weight.shape[2:] == (1, 1))


def is_projection(c: BlockedLayer, before: BlockedLayer) -> bool:
    """Tells whether a layer can run in bands after the one `before` it."""
    slides = before.is_depthwise and before.role in (Role.FILTER, Role.IDENTITY)
    slides &= before.residual is None
    return slides and _is_dense(c) and _window(c) == _POINT


def has_few_outputs(c: BlockedLayer) -> bool:
    """Tells whether a layer gains by the kernel that has its inputs in the lanes."""
    (outputs, inputs), spans = c.weight.shape[:2], len(c.image.spans()) if c.image else 0
    is_few = outputs <= min(4, c.block // 2) and 2 * outputs * spans <= inputs
    return bool(spans) and is_few and _is_dense(c) and c.residual is None


def few_outputs(c: BlockedLayer, shape: Shape, target: Target) -> Value:
    assert c.image
    weight = operands.pack_few_outputs(c.scaled_weight(), c.image.spans(), c.block)
    vectors = [np.zeros(len(c.weight), FLOAT) if c.bias is None else c.bias, *_slopes(c)]
    bias = np.concatenate([operands.in_pixel_lanes(vector, c.block) for vector in vectors])
    attributes = {"window": _window(c), **operands.activations(c.activation)}
    return kernel(target, "FewOutputs", [weight, bias], c.image, shape, **attributes)


def dense(c: BlockedLayer, context: Context) -> Value:
    residual, place = _residual(c)
    algorithm = winograd.float_algorithm(c, context.settings)
    attributes = {"window": _window(c), "residual": place, **operands.activations(c.activation)}
    if c.is_shuffled:
        attributes["interleaving"] = [*c.shuffle, *c.crop]
    if c.groups > 1:
        attributes["groups"] = [c.groups]
    if algorithm != ConvAlgorithm.DIRECT:
        attributes["gains"] = operands.channel_gains(c.weight, c.groups)
    if algorithm == ConvAlgorithm.FASTEST:
        attributes["items"] = [c.shape[0] if isinstance(c.shape[0], int) else _USUAL_BATCH]
    transformed = [_filter(c, transformed=True)] if algorithm == ConvAlgorithm.TRANSFORMED else []
    before, x = [*_weights(c), *residual, *transformed], c.image or c.x
    attributes["algorithm"] = [algorithm]
    return kernel(context.target, "Conv", before, x, c.shape, c.groups, **attributes)


def narrow_groups(c: BlockedLayer, target: Target) -> Value:
    residual, place = _residual(c)
    sizes = {
        "window": _window(c),
        "groups": [c.groups],
        "output_count": [len(c.weight) // c.groups],
    }
    attributes = {"residual": place, **sizes, **operands.activations(c.activation)}
    before = [*_weights(c), *residual]
    return kernel(target, "NarrowGroups", before, c.image or c.x, c.shape, **attributes)


def by_channel(c: BlockedLayer, target: Target) -> Value:
    """Adds the kernel of a norm or of a resize."""
    (residual, place), how, x = _residual(c), c.geometry, c.image or c.x
    before = [*_weights(c), *residual]
    attributes = {"residual": place, **operands.activations(c.activation)}
    if c.role == Role.NORM:
        attributes |= {"groups": [how["groups"]], "epsilon": [float(how["epsilon"])]}
        return kernel(target, "Norm", before, x, c.shape, **attributes)
    name = how.get("coordinate_transformation_mode", "half_pixel")
    attributes["interpolation"] = [
        Interpolation[(name if how["mode"] == "linear" else "nearest").upper()]
    ]
    return kernel(target, "Resize", [c.shape[2:], *before], x, c.shape, **attributes)


def sliding(
    expansion: BlockedLayer | None, c: BlockedLayer, projection: BlockedLayer | None, target: Target
) -> Value:
    first, last = expansion or c, projection or c
    stages = [stage for stage in (expansion, c, projection) if stage and stage.role != Role.MAXIMUM]
    mode = POOLS.get(c.role, DepthwiseMode.FILTER if c.gate is None else DepthwiseMode.GATE)
    attributes: dict[str, Any] = {"window": _window(c), "mode": [mode]}
    activations, (residual, place) = [expansion.activation if expansion else None], _residual(last)
    if c.role != Role.MAXIMUM:
        attributes |= {"residual": place, "projection": [int(bool(projection))]}
        activations += [stage.activation for stage in (c, projection) if stage]
    if expansion:
        attributes |= {"expansion": [len(expansion.weight)], "expansion_window": _window(expansion)}
    attributes |= operands.activations(*activations)
    before = [*(array for stage in stages for array in _weights(stage)), *residual]
    return kernel(target, "Depthwise", before, first.image or first.x, last.shape, **attributes)


def _is_dense(c: BlockedLayer) -> bool:
    return c.groups == 1 and not (c.is_shuffled or c.is_depthwise)


def _window(c: BlockedLayer) -> list[int]:
    return operands.window(c.weight.shape[2:], c.geometry)


def _residual(c: BlockedLayer) -> tuple[list[Value], list[int]]:
    if c.residual is None:
        return [], [ResidualPlace.NONE]
    place = ResidualPlace.AFTER_ACTIVATION if c.adds_last else ResidualPlace.BEFORE_ACTIVATION
    return [c.residual], [place]


def _slopes(c: BlockedLayer) -> list[Array]:
    has_slopes = c.activation and c.activation[0] == "PRelu"
    return [np.array(c.activation[1], FLOAT)] if c.activation and has_slopes else []


def _weights(c: BlockedLayer) -> list[Argument]:
    """Returns the filter and the bias, which a PReLU's slopes follow."""
    bias = np.concatenate([c.in_slots(vector) for vector in (c.bias, *_slopes(c))])
    return [_filter(c) if c.gate is None else c.gate, bias]


def _filter(c: BlockedLayer, transformed: bool = False) -> Value:
    """Packs the filter as the kernels read it. Layers that share a filter share the packed one."""
    counts, is_narrow = [1] * c.weight.shape[1], blocks.has_narrow_groups(c, c.block)
    groups = 1 if is_narrow else c.groups
    if c.image and not (c.is_depthwise or is_narrow):
        counts = [span.channels for span in c.image.spans(groups)]

    def make() -> Array:
        weight = c.in_slots(c.scaled_weight())
        if transformed:
            return operands.transform_filter(weight, c.block)
        if is_narrow:
            return operands.pack_narrow_groups(weight, c.block)
        return operands.pack_filter(weight, counts, c.block)

    scale = None if c.scale is None else c.scale.tobytes()
    how = ("native", transformed, is_narrow, c.shuffle, *counts, c.slots.tobytes(), scale)
    return c.x.b.derived(c.weight, how, make)
