"""Lowers geometric warps and their gradients.

NHWC images of up to 3 channels follow OpenCV, which snaps coordinates to 1/32 of a pixel.
"""

import functools
import math
from typing import Any

import numpy as np

from lite.frontends.megengine import params
from lite.frontends.megengine.lowering.ops.layouts import packed
from lite.frontends.megengine.lowering.ops.resize import follows_opencv
from lite.frontends.megengine.lowering.registry import OperatorBuilder, lowers
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir import quantization as q
from lite.ir import sampling
from lite.ir.builder import Builder
from lite.ir.dtypes import Array
from lite.ir.faults import Mismatch, Unsupported
from lite.ir.kernel_choices import Border
from lite.ir.resizing import onnx_resize
from lite.ir.sampling import Sampler, Taps, channels_first, channels_last
from lite.ir.value import DOUBLE, FLOAT, INT32, UINT8, Sizes, Value, differ, shown

_STEPS = 32  # OpenCV's positions within a pixel
_ONE = 2**15  # of its fixed-point weights


def _image(x: Value, format: str) -> Value:
    a.dims(x, 4)
    if not format.startswith(("NHWC", "NCHW")) or format in ("NHWCD4", "NCHW4"):
        raise Unsupported(f"format {format} is not supported")
    return x if format.startswith("NHWC") else channels_last(x).with_logical_dtype(x.logical_dtype)


def _items(image: Value, count: Any, chosen: Value | None = None) -> Value:
    if chosen is not None:
        return a.reshape(sampling.checked_items(chosen, image.shape[0]), (count, 1, 1))
    matches = a.equal(image.b, image.shape[0], count)
    image.b.require(matches, "it needs one transform for each image")
    return a.arange(image.b, count, 0, 3)


def _terms(matrix: Value, sizes: Sizes, dtype: Any) -> list[tuple[Value, Value, Value]]:
    """Returns three terms for each row of the matrices: its entries times x, y and 1.

    x and y are the column and the row of each pixel of the result.
    """
    shape = (a.dims(matrix, 3)[0], 2 if matrix.b.origin.type == "WarpAffine" else 3, 3)
    if any(map(differ, matrix.shape, shape)):
        raise Mismatch(f"{shown(matrix.shape)} is no batch of {shape[1]}x3 transforms")
    row, column = (
        a.arange(matrix.b, size, axis, 3).cast(dtype) for axis, size in enumerate(sizes, 1)
    )
    terms = []
    for line in a.unstack(a.reshape(matrix.cast(dtype), shape), 1):
        by_x, by_y, alone = (a.unsqueeze(entry, 1, 2) for entry in a.unstack(line, 1))
        terms.append((by_x * column, by_y * row, alone))
    return terms


def _projected(matrix: Value, sizes: Sizes) -> tuple[Value, Value, Value | int]:
    """Returns the source's x and y for each result pixel, and what they were divided by."""
    x, y, *depth = (m.added(terms) for terms in _terms(matrix, sizes, FLOAT))
    return (x / depth[0], y / depth[0], depth[0]) if depth else (x, y, 1)


def _linear_sampler(image: Value, items: Value, x: Value, y: Value, border: str) -> Sampler:
    return Sampler(
        image.shape, items, sampling.taps("LINEAR", y), sampling.taps("LINEAR", x), border
    )


def _is_remap(p: Any, x: Value) -> bool:
    """Tells whether the node of `sampling.remap` can sample these images."""
    fits = x.dtype == FLOAT and (p.interpolation, p.format) == ("LINEAR", "NCHW")
    return fits and p.border in Border.__members__ and 0 not in x.shape


def _finite(x: Value, otherwise: float) -> Value:
    return a.where(abs(x) < math.inf, x, otherwise)


def _snapped(matrix: Value, sizes: Sizes, steps: int) -> list[tuple[Value, Value]]:
    """Returns the source's y and x as OpenCV rounds them, each as a pixel and a fraction.

    The fraction is a whole number, in units of `1 / steps` of a pixel. Doubles hold these numbers
    exactly, and have faster kernels than int64.
    """

    def whole(x: Value, nan: float) -> Value:
        return m.clip(a.where(m.is_nan(x), nan, x), -(2**31), 2**31 - 1).apply("Round")

    def split(at: Value) -> tuple[Value, Value]:
        pixel = m.floor(at * (1 / steps))
        return m.clip(pixel.cast(INT32), -(2**15), 2**15 - 1), (at - pixel * steps).cast(INT32)

    rows = _terms(matrix, sizes, DOUBLE)
    if len(rows) == 2:  # affine: in 1024ths first
        unit = 1024 // steps
        pairs = [(x, y + c) for x, y, c in rows[::-1]]
        fine = [m.added(whole(t * 1024, -math.inf).cast(INT32) for t in pair) for pair in pairs]
        return [split(m.floor((at + unit // 2).cast(DOUBLE) * (1 / unit))) for at in fine]
    x, y, depth = (m.added(terms[::-1]) for terms in rows)
    factor = a.where(depth.eq(0), 0, steps / depth)
    return [split(whole(at * factor, math.inf)) for at in (y, x)]


@functools.cache
def _fixed_weights(interpolation: str, line: bytes) -> Array:
    """Returns OpenCV's integer weights by (y tap, x tap, position), each set summing to `_ONE`."""
    count = sampling.TAPS[interpolation]
    along = np.frombuffer(line, FLOAT).reshape(count, _STEPS).T
    products = along[:, None, :, None] * along[None, :, None, :] * np.float32(_ONE)
    table = np.minimum(np.rint(products), _ONE - 1).reshape(-1, count, count)
    for weights in table:
        middle = weights[count // 2 : count // 2 + 2, count // 2 : count // 2 + 2]
        excess = weights.sum() - _ONE
        middle.flat[middle.argmax() if excess < 0 else middle.argmin()] -= excess
    return table.transpose(1, 2, 0)


def _opencv_warp(p: Any, image: Value, items: Value, matrix: Value, sizes: Sizes) -> Value:
    b, interpolation = image.b, p.interpolation
    if interpolation not in sampling.TAPS:
        raise Unsupported(f"MegEngine defines no {interpolation} warp")
    steps = 1 if interpolation == "NEAREST" else _STEPS
    line = sampling.weights(interpolation, b.const(np.arange(_STEPS) / _STEPS, FLOAT))
    y, x = _snapped(matrix, sizes, steps)

    def taps(pixel: Value, part: Value) -> Taps:
        if interpolation in ("NEAREST", "LINEAR"):
            weight = sampling.weights(interpolation, part.cast(FLOAT) * (1 / steps))
        else:
            weight = a.take(line, 1, part)
        return Taps(sampling.neighbours(interpolation, pixel), weight)

    sampler = Sampler(image.shape, items, taps(*y), taps(*x), p.border)
    if image.is_float:
        return a.move_axis(sampler.planes(image, p.border_value), 0, -1)
    fill = b.const(p.border_value, FLOAT).cast(INT32).cast(UINT8).scalar
    if interpolation in ("NEAREST", "LINEAR"):  # these weights are exact, and a cast truncates
        return a.move_axis((sampler.planes(image, fill) + 0.5).cast(UINT8), 0, -1)
    assert line.const is not None
    table = b.const(_fixed_weights(interpolation, line.const.tobytes()))
    weight = a.unsqueeze(a.take(table, 2, y[1] * steps + x[1]), -1)
    sums = m.total(sampler.pixels(image, fill) * weight, 0, 1)
    return m.clip(m.floor(sums / _ONE + 0.5), 0, 255).cast(UINT8)


def _aligns_corners(image: Value, matrix: Value, sizes: Sizes) -> bool:
    """Tells whether the warp only stretches each image from corner to corner."""
    pairs = list(zip(image.shape[1:3], sizes, strict=True))
    known = [(old, new) for old, new in pairs if isinstance(old, int) and isinstance(new, int)]
    if matrix.const is None or matrix.shape != (image.shape[0], 3, 3) or len(known) < 2:
        return False
    if min(min(known[0]), min(known[1])) < 2:
        return False
    down, across = ((old - 1) / (new - 1) for old, new in known)
    return bool(np.allclose(matrix.const, np.diag([across, down, 1]), 2**-23, 0))


@lowers("WarpPerspective", "WarpAffine", operands="typed")
def warp(b: OperatorBuilder, p: Any, x: Value, matrix: Value, *rest: Value) -> Value:
    *chosen, shape = rest
    sizes = a.as_sizes(shape, 2)
    image = _image(q.unsigned(x) if x.quantized else x, p.format)
    items = _items(image, matrix.shape[0], *chosen)
    result = b.output_dtype or x.model_dtype
    if follows_opencv(x, p.format, (1, 2, 3)) and result == x.model_dtype:
        return _opencv_warp(p, image, items, matrix, sizes)
    if p.interpolation != "LINEAR":
        raise Unsupported(f"MegEngine defines no {p.interpolation} warp in this layout")
    plain = (p.format, p.border, result) == ("NCHW", "REPLICATE", x.model_dtype) and not chosen
    if plain and x.is_float and _aligns_corners(image, matrix, sizes):
        corners = {"coordinate_transformation_mode": "align_corners"}
        return onnx_resize(x, sizes, mode="linear", **corners).with_logical_dtype(x.logical_dtype)
    at_x, at_y, _ = _projected(matrix, sizes)
    if _is_remap(p, x) and not chosen:
        y = sampling.remap(x, at_x, at_y, border=Border[p.border], fill=p.border_value)
        y = a.move_axis(y, 1, 0)
    else:
        sampler = _linear_sampler(image, items, at_x, at_y, p.border)
        y = sampler.planes(sampling.numbers(image), p.border_value)
    y = a.move_axis(y, 0, -1 if p.format == "NHWC" else 1)
    y = _finite(y, p.border_value) if p.border == "CONSTANT" else y
    if result == x.model_dtype:
        return sampling.stored_like(y, image).with_logical_dtype(x.logical_dtype)
    # Fused preprocessing: the warp also converts an 8-bit image.
    y = y - (x.model_dtype.zero_point if x.quantized else 128 * result.quantized)
    if p.format.endswith("NCHW4_IC_SMALL"):
        if isinstance(y.shape[1], int) and y.shape[1] > 4:
            raise Mismatch(f"{p.format} packs at most 4 channels, and gets {y.shape[1]}")
        y = packed(a.pad(y, (0, 0, 0), (4 - y.shape[1], 0, 0)), "NCHW4")
    return q.from_steps(y, result) if result.quantized else y * x.model_dtype.scale


def _planar_gradient(p: Any) -> None:
    if p.format != "NCHW":
        raise Unsupported("MegEngine defines this gradient only in NCHW")


@lowers("WarpPerspectiveBackwardData")
def warp_data_gradient(b: Builder, p: params.WarpPerspective, matrix: Value, *rest: Value) -> Value:
    *chosen, dy, x = rest
    _planar_gradient(p)
    image = _image(x, p.format)
    items = _items(image, matrix.shape[0], *chosen)
    sampler = _linear_sampler(image, items, *_projected(matrix, dy.shape[2:])[:2], p.border)
    return channels_first(sampler.spread(channels_last(dy)))


@lowers("WarpPerspectiveBackwardMat")
def warp_matrix_gradient(
    b: Builder, p: params.WarpPerspective, x: Value, matrix: Value, *rest: Value
) -> Value:
    *chosen, dy = rest
    _planar_gradient(p)
    image, sizes = _image(x, p.format), dy.shape[2:]
    at_x, at_y, depth = _projected(matrix, sizes)
    sampler = _linear_sampler(image, _items(image, matrix.shape[0], *chosen), at_x, at_y, p.border)
    slopes = sampler.slopes(image, p.border_value)
    by_y, by_x = (m.total(slope * channels_last(dy), -1) / depth for slope in slopes)
    rows = _finite(a.stack([by_x, by_y, -(by_x * at_x + by_y * at_y)], 1), 0)
    row, column = (a.arange(b, size, axis, 2).cast(FLOAT) for axis, size in enumerate(sizes))
    return a.stack([m.total(rows * factor, 2, 3) for factor in (column, row, 1)], 2)


def _map_sampler(p: params.Remap, image: Value, places: Value) -> Sampler:
    if p.interpolation not in ("NEAREST", "LINEAR"):
        raise Unsupported(f"MegEngine defines no {p.interpolation} remap")
    items = _items(image, a.dims(places, 4)[0])
    x, y = (sampling.taps(p.interpolation, along) for along in sampling.unpaired(places))
    return Sampler(image.shape, items, y, x, p.border)


@lowers("Remap", operands="stored")
def remap(b: Builder, p: params.Remap, x: Value, places: Value) -> Value:
    image, fill = _image(x, p.format), b.const(p.border_value, FLOAT)
    fill = sampling.numbers(sampling.stored_like(fill, x).with_logical_dtype(x.logical_dtype))
    sampler = _map_sampler(p, image, places)
    if _is_remap(p, x):
        return sampling.remap(x, places, border=Border[p.border], fill=fill.scalar)
    y = sampler.planes(sampling.numbers(image), fill.scalar)
    return a.move_axis(sampling.stored_like(y, x), 0, -1 if p.format == "NHWC" else 1)


@lowers("RemapBackwardData")
def remap_data_gradient(b: Builder, p: params.Remap, places: Value, dy: Value, x: Value) -> Value:
    _planar_gradient(p)
    return channels_first(_map_sampler(p, _image(x, p.format), places).spread(channels_last(dy)))


@lowers("RemapBackwardMat")
def remap_map_gradient(b: Builder, p: params.Remap, x: Value, places: Value, dy: Value) -> Value:
    _planar_gradient(p)
    if p.interpolation == "NEAREST":
        return a.full(b, places.shape, 0, FLOAT)
    image = _image(x, p.format)
    slopes = _map_sampler(p, image, places).slopes(image, p.border_value)
    return a.stack([m.total(slope * channels_last(dy), -1) for slope in slopes[::-1]], -1)
