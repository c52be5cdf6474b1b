"""Gives blocked layers to lite's own kernels. `lite/kernels/src` describes each operator.

A dense layer gets `Conv`. A layer that slides over each channel gets `Depthwise`, which can also
compute a convolution before it and a pointwise one after it, a band of rows at a time. So the
three layers of an inverted residual become one node, and their wide images stay in the cache.
"""

from collections.abc import Sequence
from typing import Any

from lite.compiler.cpu import winograd
from lite.compiler.cpu.blocks import BlockedLayer, Image
from lite.compiler.layers import Role
from lite.ir.builder import Argument, Shape
from lite.ir.dtypes import Array
from lite.ir.kernel_choices import ConvAlgorithm, DepthwiseMode, ResidualPlace
from lite.ir.rewriter import Context
from lite.ir.value import FLOAT, Value
from lite.kernels import operands
from lite.program import Target

_POINT = operands.window((1, 1), {})


def kernel(
    target: Target,
    op: str,
    before: Sequence[Argument],
    x: Image | Value,
    shape: Shape,
    **attributes: Any,
) -> Value:
    """Adds a kernel's node. The image comes last among its operands."""
    parts = x.parts if isinstance(x, Image) else (x,)
    if isinstance(x, Image):
        attributes["spans"] = [number for span in x.spans() for number in span]
    op = f"{target.kernels}:{op}"
    return parts[0].b.op(op, *before, *parts, shape=shape, dtype=FLOAT, **attributes)


def is_expansion(c: BlockedLayer) -> bool:
    """Tells whether a layer can run in bands of rows before a depthwise layer or a pooling.

    A layer with a window on a blocked input is left out, since it may gain more by Winograd.
    """
    return _is_dense(c) and c.residual is None and (not c.image or c.weight.shape[2:] == (1, 1))


def is_projection(c: BlockedLayer, before: BlockedLayer) -> bool:
    """Tells whether a layer can run in bands after the one `before` it."""
    slides = before.is_depthwise and before.residual is None and before.role != Role.MAXIMUM
    return slides and _is_dense(c) and _window(c) == _POINT


def dense(c: BlockedLayer, context: Context) -> Value:
    residual, place = _residual(c)
    algorithm = winograd.float_algorithm(c, context.settings)
    attributes = {"window": _window(c), "residual": place, **operands.activations(c.activation)}
    if c.is_shuffled:
        attributes["interleaving"] = [*c.shuffle, *c.crop]
    if algorithm != ConvAlgorithm.DIRECT:
        attributes["gains"] = operands.channel_gains(c.weight)
    transformed = [_filter(c, transformed=True)] if algorithm == ConvAlgorithm.TRANSFORMED else []
    before, x = [*_weights(c), *residual, *transformed], c.image or c.x
    return kernel(context.target, "Conv", before, x, c.shape, algorithm=[algorithm], **attributes)


def sliding(
    expansion: BlockedLayer | None, c: BlockedLayer, projection: BlockedLayer | None, target: Target
) -> Value:
    first, last = expansion or c, projection or c
    stages = [stage for stage in (expansion, c, projection) if stage and stage.role != Role.MAXIMUM]
    attributes: dict[str, Any] = {"window": _window(c), "mode": [DepthwiseMode.MAXIMUM]}
    activations, (residual, place) = [expansion.activation if expansion else None], _residual(last)
    if c.role != Role.MAXIMUM:
        mode = DepthwiseMode.FILTER if c.gate is None else DepthwiseMode.GATE
        attributes |= {"mode": [mode], "residual": place, "projection": [int(bool(projection))]}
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


def _weights(c: BlockedLayer) -> list[Argument]:
    """Returns the filter and the bias."""
    return [_filter(c) if c.gate is None else c.gate, c.in_slots(c.bias)]


def _filter(c: BlockedLayer, transformed: bool = False) -> Value:
    """Packs the filter as the kernels read it. Layers that share a filter share the packed one."""
    counts = [1] * c.weight.shape[1]
    if c.image and not c.is_depthwise:
        counts = [span.channels for span in c.image.spans()]

    def make() -> Array:
        weight = c.in_slots(c.scaled_weight())
        if transformed:
            return operands.transform_filter(weight, c.block)
        return operands.pack_filter(weight, counts, c.block)

    scale = None if c.scale is None else c.scale.tobytes()
    return c.x.b.derived(c.weight, ("native", transformed, *counts, c.slots.tobytes(), scale), make)
