"""Lowers patch extraction and local, restricted and deformable convolutions, with gradients."""

from collections.abc import Callable
from typing import Any

from lite.frontends.megengine import params
from lite.frontends.megengine.lowering.ops.convolution import geometry_of, onnx_filter
from lite.frontends.megengine.lowering.registry import lowers
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir import sampling
from lite.ir.builder import Builder
from lite.ir.value import FLOAT, INT32, Sizes, Value
from lite.ir.windows import patches


def _patches(p: Any, x: Value) -> Value:
    return a.sliding(x, (p.window_h, p.window_w), *geometry_of(p))


@lowers("Images2Neibs", operands="stored")
def to_patches(b: Builder, p: params.Images2Neibs, x: Value) -> Value:
    a.dims(x, 4)
    return patches(x, (p.window_h, p.window_w), geometry_of(p))


@lowers("Images2NeibsBackward")
def to_patches_backward(b: Builder, p: params.Images2Neibs, dy: Value, x: Value) -> Value:
    return a.adjoint(lambda places: _patches(p, places), a.dims(x, 4), dy)


@lowers("SlidingWindowTranspose")
def from_patches(b: Builder, p: params.SlidingWindowTranspose, x: Value) -> Value:
    shape = (*a.dims(x, 6)[:2], p.out_h, p.out_w)
    return a.adjoint(lambda places: _patches(p, places), shape, x)


@lowers("SlidingWindowTransposeBackward")
def from_patches_backward(
    b: Builder, p: params.SlidingWindowTranspose, dy: Value, _: Value
) -> Value:
    return _patches(p, dy)


def _grouped_windows(p: Any, kernel: Sizes, groups: Any) -> Callable[[Value], Value]:
    """Returns a function that gathers the windows of an image, by group.

    It turns (n, c, h, w) into (n, groups, c, rows, columns, kernel h, kernel w).
    """

    def windows(x: Value) -> Value:
        split = a.rearrange(x, "n gc h w -> n g c h w", g=groups)
        found = a.sliding(split, kernel, *geometry_of(p))
        return a.flip(found, -2, -1) if p.mode == "CONVOLUTION" else found

    return windows


def _local_parts(b: Builder, p: Any, weight: Value) -> tuple[Value, Callable[[Value], Value]]:
    """Returns a local convolution's filter, and the function that gathers its windows.

    The filter has the shape (groups, rows, columns, c, kernel h, kernel w, outputs).
    """
    if b.origin.type.startswith("Group"):
        p = p._replace(mode="CROSS_CORRELATION")  # the only order that MegEngine has for it
    else:
        weight = a.unsqueeze(weight, 0)
    return weight, _grouped_windows(p, a.dims(weight, 7)[4:6], weight.shape[0])


def _by_group(dy: Value, groups: Any) -> Value:
    return a.rearrange(dy, "n go h w -> n g o h w", g=groups)


@lowers("Local", "GroupLocal")
def local(b: Builder, p: params.Convolution, x: Value, weight: Value) -> Value:
    weight, windows = _local_parts(b, p, weight)
    y = m.einsum("ngchwij,ghwcijo->ngohw", windows(x), weight)
    return a.rearrange(y, "n g o h w -> n go h w")


@lowers("LocalBackwardData", "GroupLocalBackwardData")
def local_data_gradient(
    b: Builder, p: params.Convolution, weight: Value, dy: Value, x: Value
) -> Value:
    weight, windows = _local_parts(b, p, weight)
    shares = m.einsum("ngohw,ghwcijo->ngchwij", _by_group(dy, weight.shape[0]), weight)
    return a.adjoint(windows, x.shape, shares)


@lowers("LocalBackwardFilter", "GroupLocalBackwardFilter")
def local_filter_gradient(
    b: Builder, p: params.Convolution, x: Value, dy: Value, like: Value
) -> Value:
    weight, windows = _local_parts(b, p, like)
    gradient = m.einsum("ngchwij,ngohw->ghwcijo", windows(x), _by_group(dy, weight.shape[0]))
    return a.reshape(gradient, like.shape)


def _grouped_filter(p: params.Convolution, weight: Value) -> Value:
    weight = weight if p.sparse == "GROUP" else a.unsqueeze(weight, 0)
    a.dims(weight, 5)
    return weight


def _region_parts(
    p: params.Convolution, weight: Value, inner: Value, outer: Value
) -> tuple[Value, Callable[[Value], Value], Value]:
    """Returns the grouped filter, the function that gathers its windows, and a mask.

    The mask says which pixels of a window lie in the same region as the window's result.
    """
    weight = _grouped_filter(p, weight)
    regions = _grouped_windows(p, weight.shape[3:], 1)(a.unsqueeze(inner.cast(INT32), 1))
    same = regions.eq(a.unsqueeze(outer.cast(INT32), 1, 2, 5, 6))
    return weight, _grouped_windows(p, weight.shape[3:], weight.shape[0]), same


@lowers("RegionRestrictedConvolution")
def restricted(
    b: Builder, p: params.Convolution, x: Value, weight: Value, *regions: Value
) -> Value:
    weight, windows, same = _region_parts(p, weight, *regions)
    y = m.einsum("ngchwij,gocij->ngohw", a.where(same, windows(x), 0), weight)
    return a.rearrange(y, "n g o h w -> n go h w")


@lowers("RegionRestrictedConvolutionBackwardData")
def restricted_data_gradient(
    b: Builder, p: params.Convolution, weight: Value, dy: Value, inner: Value, *rest: Value
) -> Value:
    weight, windows, same = _region_parts(p, weight, inner, rest[0])
    shares = m.einsum("ngohw,gocij->ngchwij", _by_group(dy, weight.shape[0]), weight)
    shape = (dy.shape[0], weight.shape[0] * weight.shape[2], *inner.shape[1:])
    return a.adjoint(windows, shape, a.where(same, shares, 0))


@lowers("RegionRestrictedConvolutionBackwardFilter")
def restricted_filter_gradient(
    b: Builder, p: params.Convolution, x: Value, dy: Value, inner: Value, outer: Value, like: Value
) -> Value:
    weight, windows, same = _region_parts(p, like, inner, outer)
    operands = a.where(same, windows(x), 0), _by_group(dy, weight.shape[0])
    return a.reshape(m.einsum("ngchwij,ngohw->gocij", *operands), like.shape)


@lowers("DeformableConvForward")
def deformable(
    b: Builder, p: params.Convolution, x: Value, weight: Value, offsets: Value, mask: Value
) -> Value:
    weight, groups = onnx_filter(p._replace(mode="CROSS_CORRELATION"), weight)
    geometry, kernel = geometry_of(p), weight.shape[2:]
    settings: dict[str, Any] = {
        "group": groups,
        "offset_group": int(a.dims(mask, 4)[1] // a.product(kernel)),
    }
    shape = (x.shape[0], weight.shape[0], *geometry.output(x, kernel))
    operands = (x, weight, offsets, None, mask)
    return b.op("DeformConv", *operands, shape=shape, **geometry.attributes, **settings)


def _deformed(
    p: params.Convolution, x: Value, kernel: Sizes, offsets: Value, mask: Value
) -> tuple[Value, sampling.Sampler, Value]:
    """Returns the image, the sampler and the mask of a deformable convolution.

    The samples have the axes (item and offset group, kernel h, kernel w, row, column).
    """
    b, (strides, padding, dilations) = x.b, geometry_of(p)
    sizes = {"i": kernel[0], "j": kernel[1]}
    mask = a.rearrange(mask, "n dij h w -> nd i j h w 1", **sizes)
    image = a.rearrange(x, "n dc h w -> nd h w c", d=offsets.shape[1] // (a.product(kernel) * 2))
    moves = a.rearrange(offsets, "n dijs h w -> s nd i j h w", s=2, **sizes)
    taps = []
    for side in (0, 1):
        origin = a.arange(b, mask.shape[3 + side], 3 + side, 5) * strides[side] - padding[side]
        at = origin + a.arange(b, kernel[side], 1 + side, 5) * dilations[side]
        at = at.cast(FLOAT) + a.take(moves, 0, side)
        taps.append(sampling.taps("LINEAR", a.where(at <= -1, -2, at)))
    items = a.arange(b, image.shape[0], 0, 5)
    return image, sampling.Sampler(image.shape, items, taps[0], taps[1], "CONSTANT"), mask


@lowers("DeformableConvBackwardData")
def deformable_data_gradient(
    b: Builder,
    p: params.Convolution,
    x: Value,
    weight: Value,
    offsets: Value,
    mask: Value,
    dy: Value,
) -> tuple[Value, ...]:
    weight = _grouped_filter(p, weight)
    image, sampler, gain = _deformed(p, x, weight.shape[3:], offsets, mask)
    shares = m.einsum("ngohw,gocij->ngcijhw", _by_group(dy, weight.shape[0]), weight)
    shares = a.reshape(shares, (image.shape[0], image.shape[3], *shares.shape[3:]))
    shares = a.move_axis(shares, 1, -1)
    dx = a.reshape(sampling.channels_first(sampler.spread(shares * gain)), x.shape)
    moves = a.stack([m.total(slope * shares * gain, -1) for slope in sampler.slopes(image)], 3)
    gains = m.total(sampler.read(image) * shares, -1)
    return dx, a.reshape(moves, offsets.shape), a.reshape(gains, mask.shape)


@lowers("DeformableConvBackwardFilter")
def deformable_filter_gradient(
    b: Builder, p: params.Convolution, x: Value, like: Value, offsets: Value, mask: Value, dy: Value
) -> Value:
    groups, _, channels, *kernel = _grouped_filter(p, like).shape
    image, sampler, gain = _deformed(p, x, tuple(kernel), offsets, mask)
    samples = a.move_axis(sampler.read(image) * gain, -1, 1)
    samples = a.reshape(samples, (x.shape[0], groups, channels, *samples.shape[2:]))
    return a.reshape(m.einsum("ngcijhw,ngohw->gocij", samples, _by_group(dy, groups)), like.shape)
