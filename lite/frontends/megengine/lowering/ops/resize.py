"""Lowers resizing. NHWC images of 1 or 3 channels follow OpenCV and its fixed-point numbers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lite.frontends.megengine import params
from lite.frontends.megengine.lowering.registry import lowers
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir import resizing
from lite.ir.builder import Builder
from lite.ir.faults import Unsupported
from lite.ir.resizing import axis_taps, clamped_taps, mix, onnx_resize
from lite.ir.sampling import Taps, channels_first, channels_last
from lite.ir.value import DOUBLE, FLOAT, INT32, INT64, UINT8, Size, Value

_ONE = 2**11  # of OpenCV's fixed-point weights


def _step(b: Builder, size: Size, wanted: Size, dtype: np.dtype[Any]) -> Value:
    """Returns the source pixels per result pixel, as the rounded inverse of the rounded growth.

    If this were written as `1 / growth`, the runtime of an export could fuse it into the next
    product, and samples at a pixel's edge would change sides.
    """
    return 2 / (b.real(wanted * 2, dtype) / b.real(size, dtype))


def _opencv_taps(b: Builder, interpolation: str, size: Size, wanted: Size) -> Taps:
    places, step = a.arange(b, wanted).cast(DOUBLE), _step(b, size, wanted, DOUBLE)
    if interpolation == "LINEAR":
        at = (places.cast(FLOAT) + 0.5) * _step(b, size, wanted, FLOAT) - 0.5
    elif interpolation in ("CUBIC", "LANCZOS4"):
        at = ((places + 0.5) * step - 0.5).cast(FLOAT)
    else:  # AREA, when it enlarges, is linear across the pixels' edges alone
        whole = m.floor(places * step)
        growth = b.real(wanted, DOUBLE) / b.real(size, DOUBLE)
        part = m.relu(((places + 1) - (whole + 1) * growth).cast(FLOAT))
        kind = "LINEAR" if interpolation == "AREA" else "NEAREST"
        return clamped_taps(kind, whole, part - m.floor(part), size)
    return clamped_taps(interpolation, m.floor(at), at - m.floor(at), size)


def _area_taps(b: Builder, size: int, wanted: int) -> Taps:
    """Returns how much of each source pixel lies in each result pixel, without slivers."""
    if size > 2**20:
        raise Unsupported(f"AREA of an image with a side of {size} pixels is not supported")
    step = 1 / (wanted / size)
    low = np.arange(wanted) * step
    pixel = np.floor(low) + np.arange(math.ceil(step) + 1)[:, None]
    high = np.minimum(low + step, size)
    overlap = np.minimum(high, pixel + 1) - np.maximum(low, pixel)
    weight = np.where(overlap > 1e-3, overlap, 0) / (high - low)
    return Taps(b.const(np.minimum(pixel, size - 1), INT64), b.const(weight, FLOAT))


def _shrink_by_area(x: Value, height: int, width: int) -> Value:
    """Shrinks an image by averaging areas.

    For uint8, OpenCV rounds the result of a halving, and truncates every other.
    """
    b, rows, columns = x.b, int(x.shape[1]), int(x.shape[2])
    if rows % height or columns % width:
        y = mix(x.cast(FLOAT), 2, _area_taps(b, columns, width))
        return mix(y, 1, _area_taps(b, rows, height)).cast(x.dtype)
    cells = a.rearrange(x.cast(FLOAT), "n hi wj c -> n h w c ij", h=height, w=width)
    y = m.total(cells, 4) * (1 / int(cells.shape[4]))
    halves = (rows, columns) == (2 * height, 2 * width)
    return (y + 0.5 if halves and not x.is_float else y).cast(x.dtype)


def _opencv(x: Value, interpolation: str, sizes: Sequence[Size]) -> Value:
    if interpolation == "AREA" and x.shape[1] >= int(sizes[0]) and x.shape[2] >= int(sizes[1]):
        return _shrink_by_area(x, *map(int, sizes))
    rows, columns = (
        _opencv_taps(x.b, interpolation, *n) for n in zip(x.shape[1:3], sizes, strict=True)
    )
    if interpolation == "NEAREST":
        return a.take(a.take(x, 1, a.flatten(rows.place)), 2, a.flatten(columns.place))
    if x.is_float:
        return mix(mix(x, 2, columns), 1, rows)

    def fixed(taps: Taps) -> Taps:
        if interpolation != "LINEAR":
            return Taps(taps.place, (taps.weight * _ONE).apply("Round").cast(INT32))
        second = (a.take(taps.weight, 0, 1) * _ONE).cast(INT32)
        return Taps(taps.place, a.stack([_ONE - second, second], 0))

    wide, rows = mix(x.cast(INT32), 2, fixed(columns)), fixed(rows)
    if interpolation == "AREA":
        parts = [
            Taps(a.window(rows.place, 0, i, 1), a.window(rows.weight, 0, i, 1)) for i in (0, 1)
        ]
        return ((m.added(mix(wide / 16, 1, part) / 2**16 for part in parts) + 2) / 4).cast(UINT8)
    half = 0 if interpolation == "LINEAR" else _ONE**2 // 2  # on x86 the linear kernel truncates
    return m.clip((mix(wide, 1, rows) + half) / _ONE**2, 0, 255).cast(UINT8)


def follows_opencv(x: Value, format: str, channels: tuple[int, ...]) -> bool:
    plain = format == "NHWC" and x.logical_dtype is None and x.dtype in (FLOAT, UINT8)
    return plain and int(a.dims(x, 4)[3]) in channels


@lowers("Resize", operands="stored")
def resize(b: Builder, p: params.Resize, x: Value, shape: Value) -> Value:
    height, width = a.as_sizes(shape, 2)
    a.dims(x, 4)
    if p.format == "NCHW":
        return resizing.resize(x, p.interpolation, (height, width))
    if p.format != "NHWC":
        raise Unsupported(f"format {p.format} is not supported")
    if follows_opencv(x, p.format, (1, 3)):
        return _opencv(x, p.interpolation, (height, width))
    interpolation = "NEAREST" if p.interpolation == "NEAREST" else "LINEAR"  # as MegEngine does
    planes = channels_first(x).with_logical_dtype(x.logical_dtype)
    return channels_last(resizing.resize(planes, interpolation, (height, width)))


@lowers("ResizeBackward")
def resize_backward(b: Builder, p: params.Resize, dy: Value, x: Value) -> Value:
    for axis in (2, 3) if p.format == "NCHW" else (1, 2):
        index, weight = axis_taps(b, p.interpolation, a.dims(x, 4)[axis], dy.shape[axis])
        hits = a.unsqueeze(index, -1).eq(a.arange(b, x.shape[axis]))
        matrix = m.total(a.where(hits, a.unsqueeze(weight, -1), 0), 0)
        dy = a.move_axis(m.matmul(a.move_axis(dy, axis, -1), matrix), -1, axis)
    return dy


@lowers("Resize3D")
def resize_3d(b: Builder, p: params.Resize3D, x: Value, shape: Value) -> Value:
    if (p.format, p.interpolation) != ("NCDHW", "LINEAR"):
        raise Unsupported("MegEngine defines only LINEAR in NCDHW")
    a.dims(x, 5)
    corners = "align_corners" if p.align_corners else "half_pixel"
    sizes = a.as_sizes(shape, 3)
    return onnx_resize(x, sizes, mode="linear", coordinate_transformation_mode=corners)
