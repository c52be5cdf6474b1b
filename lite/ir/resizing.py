"""Resizes planar images (N, C, H, W) of any type, with the pixels' centres at the halves."""

from collections.abc import Sequence
from typing import Any

from lite.ir import arrays as a
from lite.ir import composites, sampling
from lite.ir import maths as m
from lite.ir import quantization as q
from lite.ir.builder import Builder
from lite.ir.faults import Unsupported
from lite.ir.sampling import Taps, each
from lite.ir.value import FLOAT, UINT8, Size, Value

QUANTIZED_RESIZE = "lite:QuantizedResize"  # It interpolates bytes linearly.


def clamped_taps(interpolation: str, whole: Value, part: Value, size: Size) -> Taps:
    index = m.clip(sampling.neighbours(interpolation, whole), 0, size - 1)
    return Taps(index, sampling.weights(interpolation, part))


def axis_taps(b: Builder, interpolation: str, size: Size, wanted: Size) -> Taps:
    scale, places = b.real(wanted) / b.real(size), a.arange(b, wanted).cast(FLOAT)
    at = places / scale if interpolation == "NEAREST" else (places + 0.5) / scale - 0.5
    if interpolation == "LINEAR":
        at = m.clip(at, 0, b.real(size - 1))
    return clamped_taps(interpolation, m.floor(at), at - m.floor(at), size)


def mix(x: Value, axis: int, taps: Taps) -> Value:
    if taps.place.shape[0] > 16:  # too many for a node each
        weight = a.reshape(taps.weight, (*taps.weight.shape, *[1] * (x.rank - 1 - axis)))
        return m.total(a.pick(x, axis, taps.place) * weight, axis)
    return m.added(
        a.pick(x, axis, i) * a.along(w, axis, x.rank).cast(x.dtype) for i, w in each(taps)
    )


def onnx_resize(x: Value, sizes: Sequence[Size], **settings: Any) -> Value:
    shape = (*x.shape[:2], *sizes)
    return x.b.op("Resize", x, None, None, shape, shape=shape, **settings)


def _doubles(x: Value, sizes: Sequence[Size]) -> bool:
    """Tells whether each axis grows by a power of two. Then no formula has a rounding error."""
    pairs = zip(x.shape[2:], sizes, strict=True)
    return all(any(new == old * 2**n for n in range(6)) for old, new in pairs)


def _nearest(x: Value, sizes: Sequence[Size]) -> Value:
    if (x.is_float or x.dtype == UINT8) and _doubles(x, sizes):
        settings = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return onnx_resize(x, sizes, mode="nearest", **settings)
    for axis, size in enumerate(sizes, 2):
        x = a.pick(x, axis, a.flatten(axis_taps(x.b, "NEAREST", x.shape[axis], size).place))
    return x


def resize(x: Value, interpolation: str, sizes: Sequence[Size]) -> Value:
    if interpolation == "NEAREST":
        return _nearest(x, sizes)
    if interpolation not in ("LINEAR", "CUBIC"):
        raise Unsupported(f"{interpolation} has no defined result in this layout")
    if interpolation == "LINEAR" and q.is_small(x):
        return composites.add(QUANTIZED_RESIZE, x, x.b.vector(sizes), shape=(*x.shape[:2], *sizes))
    return _interpolated(x, interpolation, sizes)


@composites.expands(QUANTIZED_RESIZE)
def _resize_bytes(x: Value, sizes: Value) -> Value:
    return _interpolated(x, "LINEAR", a.as_sizes(sizes, 2))


def _interpolated(x: Value, interpolation: str, sizes: Sequence[Size]) -> Value:
    y = sampling.numbers(x)
    if interpolation == "LINEAR" and (x.is_float or _doubles(x, sizes)):
        return sampling.stored_like(onnx_resize(y, sizes, mode="linear"), x)
    rows, columns = (
        axis_taps(x.b, interpolation, *pair) for pair in zip(x.shape[2:], sizes, strict=True)
    )
    if x.is_float:
        return mix(mix(y, 2, rows), 3, columns)
    # Many results are near a half, so the terms are summed in the order of a plain loop.
    terms = (
        a.pick(a.pick(y, 2, row), 3, column) * a.unsqueeze(down, 1) * across
        for row, down in each(rows)
        for column, across in each(columns)
    )
    return sampling.stored_like(m.added(terms), x)
