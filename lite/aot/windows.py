"""Gives the convolutions and poolings that no kernel has taken to the runtime's plain operators."""

from collections.abc import Sequence

from lite.aot.rules import require
from lite.aot.simplifying import simplifies
from lite.ir import arrays as a
from lite.ir.builder import Builder
from lite.ir.kernel_choices import PoolMode
from lite.ir.protos import CONTRIB
from lite.ir.value import FLOAT, INT64, Size, Value

Numbers = Sequence[int]


def _window(
    sizes: Sequence[Size], strides: Numbers, dilations: Numbers, pads: Numbers, auto_pad: str
) -> list[int]:
    """Lists each axis's size, stride, dilation and two pads, as operators/volume.h reads them."""
    count = len(sizes)
    require(auto_pad in ("NOTSET", "VALID") and 1 <= count <= 3, "")
    pads = pads if pads and auto_pad == "NOTSET" else [0] * 2 * count
    columns = (sizes, strides or [1] * count, dilations or [1] * count, pads[:count], pads[count:])
    return [int(number) for axis in zip(*columns, strict=True) for number in axis]


def _sizes(x: Value, window: Numbers, is_transposed: bool = False) -> list[Size]:
    made = []
    for axis, size in enumerate(x.shape[2:]):
        taps, stride, dilation, before, after = window[5 * axis : 5 * axis + 5]
        lost = (taps - 1) * dilation + 1 - before - after
        made.append((size - 1) * stride + lost if is_transposed else (size - lost) // stride + 1)
    return made


def _convolved(
    x: Value,
    weight: Value,
    bias: Value | None,
    window: Numbers,
    groups: int,
    *deformation: Value,
    is_transposed: bool = False,
) -> Value:
    require(x.is_float and x.dtype.itemsize <= 4, "")
    y = x.b.op(
        "runtime:Convolution",
        *(each.cast(FLOAT) for each in (x, weight, *deformation)),
        window=window,
        groups=groups,
        transposed=int(is_transposed),
        shape=(x.shape[0], weight.shape[0], *_sizes(x, window, is_transposed)),
    )
    return y if bias is None else y + a.along(bias.cast(FLOAT), 1, y.rank)


@simplifies("Conv")
def _convolution(
    b: Builder,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    strides: Numbers = (),
    dilations: Numbers = (),
    pads: Numbers = (),
    group: int = 1,
    kernel_shape: Numbers = (),
    auto_pad: str = "NOTSET",
) -> Value:
    window = _window(weight.shape[2:], strides, dilations, pads, auto_pad)
    return _convolved(x, weight, bias, window, group)


@simplifies("ConvTranspose")
def _transposed_convolution(
    b: Builder,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    strides: Numbers = (),
    dilations: Numbers = (),
    pads: Numbers = (),
    group: int = 1,
    kernel_shape: Numbers = (),
    auto_pad: str = "NOTSET",
    output_padding: Numbers = (),
) -> Value:
    inputs, makes, *taps = weight.shape
    window = _window(taps, strides, dilations, pads, auto_pad)
    for axis, extra in enumerate(output_padding):
        window[5 * axis + 4] -= extra
    by_group = a.reshape(weight, (group, inputs // group, makes, a.product(taps)))
    turned = a.reshape(a.transpose(by_group, 0, 2, 1, 3), (group * makes, inputs // group, *taps))
    return _convolved(x, turned, bias, window, group, is_transposed=True)


@simplifies("DeformConv")
def _deformable_convolution(
    b: Builder,
    x: Value,
    weight: Value,
    offsets: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    *,
    strides: Numbers = (),
    dilations: Numbers = (),
    pads: Numbers = (),
    group: int = 1,
    kernel_shape: Numbers = (),
    offset_group: int = 1,
) -> Value:
    batch, pairs, *sizes = a.dims(offsets, 4)
    mask = a.full(b, (batch, pairs // 2, *sizes), 1, FLOAT) if mask is None else mask
    window = _window(weight.shape[2:], strides, dilations, pads, "NOTSET")
    return _convolved(x, weight, bias, window, group, offsets, mask)


def _pooled(x: Value, window: Numbers, mode: PoolMode) -> Value:
    require(x.dtype == FLOAT or x.dtype.itemsize <= 2, "")
    shape = (*x.shape[:2], *_sizes(x, window))
    return x.b.op("runtime:Pool", x.cast(FLOAT), window=window, mode=int(mode), shape=shape)


@simplifies("MaxPool")
def _maximum(
    b: Builder,
    x: Value,
    *,
    kernel_shape: Numbers,
    strides: Numbers = (),
    dilations: Numbers = (),
    pads: Numbers = (),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    storage_order: int = 0,
) -> Value:
    require(not ceil_mode, "")
    return _pooled(x, _window(kernel_shape, strides, dilations, pads, auto_pad), PoolMode.MAXIMUM)


@simplifies(f"{CONTRIB}:NhwcMaxPool")
def _maximum_with_channels_last(
    b: Builder, x: Value, *, kernel_shape: Numbers, strides: Numbers = (), pads: Numbers = ()
) -> Value:
    planar = _maximum(
        b, a.move_axis(x, -1, 1), kernel_shape=kernel_shape, strides=strides, pads=pads
    )
    return a.move_axis(planar.cast(x.dtype), 1, -1)


@simplifies("AveragePool")
def _mean(
    b: Builder,
    x: Value,
    *,
    kernel_shape: Numbers,
    strides: Numbers = (),
    dilations: Numbers = (),
    pads: Numbers = (),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
) -> Value:
    require(not ceil_mode, "")
    mode = PoolMode.MEAN if count_include_pad else PoolMode.MEAN_WITHOUT_PADDING
    return _pooled(x, _window(kernel_shape, strides, dilations, pads, auto_pad), mode)


@simplifies("RoiAlign")
def _aligned_regions(
    b: Builder,
    x: Value,
    boxes: Value,
    items: Value,
    *,
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1,
    mode: str = "avg",
    coordinate_transformation_mode: str = "half_pixel",
) -> Value:
    require((mode, coordinate_transformation_mode) == ("avg", "half_pixel"), "")
    require(x.dtype == FLOAT and sampling_ratio > 0, "")
    bins = [output_height, output_width]
    inputs, shape = (x, boxes * spatial_scale, items), (boxes.shape[0], x.shape[1], *bins)
    return b.op("runtime:RoiAlign", *inputs, bins=bins, samples=sampling_ratio, shape=shape)


@simplifies("MaxRoiPool")
def _pooled_regions(
    b: Builder, x: Value, regions: Value, *, pooled_shape: Numbers, spatial_scale: float = 1
) -> Value:
    require(x.dtype == FLOAT, "")
    inputs = x, a.window(regions, 1, 1, 4), a.take(regions, 1, 0).cast(INT64)
    shape = (regions.shape[0], x.shape[1], *pooled_shape)
    return b.op(
        "runtime:RoiPool", *inputs, bins=pooled_shape, scale=float(spatial_scale), shape=shape
    )
