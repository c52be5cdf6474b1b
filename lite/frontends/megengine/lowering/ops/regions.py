"""Lowers pooling within regions of interest.

A region is a row of (batch index, x0, y0, x1, y1).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from lite.frontends.megengine import params
from lite.frontends.megengine.lowering.registry import lowers
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir import sampling
from lite.ir.builder import Builder
from lite.ir.faults import Mismatch, Unsupported
from lite.ir.sampling import Sampler, channels_first, channels_last
from lite.ir.value import DOUBLE, FLOAT, INT32, INT64, Size, Value, differ, shown

_FAR = 2**24  # coordinates are held within this: ONNX Runtime turns them into integers
_MANY = 2**26  # more than a bin's pixels


class Regions(NamedTuple):
    item: Value
    start: Value  # (regions, 2): x and y
    end: Value


def _regions(x: Value, rois: Value) -> Regions:
    count, width = a.dims(rois, 2)
    if differ(width, 5):
        raise Mismatch(f"{shown(rois.shape)} is no list of regions")
    rois = a.reshape(rois, (count, 5))
    x.b.require(~m.any_of(~(abs(rois) < math.inf)), "a region is not finite")
    rois = m.clip(a.where(m.is_nan(rois), 0, rois), -_FAR, _FAR)
    item = sampling.checked_items(a.take(rois, 1, 0), a.dims(x, 4)[0])
    return Regions(item, a.window(rois, 1, 1, 2), a.window(rois, 1, 3, 2))


def _aligned(p: params.ROIAlign, x: Value, rois: Value) -> Regions:
    if p.format != "NCHW":
        raise Unsupported(f"format {p.format} is not supported")
    item, start, end = _regions(x, rois)
    start, end = (corner * p.spatial_scale - p.offset for corner in (start, end))
    return Regions(item, start, m.maximum(start, end))


@lowers("ROIAlign")
def roi_align(b: Builder, p: params.ROIAlign, x: Value, rois: Value) -> tuple[Value, ...]:
    item, start, end = _aligned(p, x, rois)
    lead, bins = (item.shape[0], x.shape[1]), (p.pooled_height, p.pooled_width)

    def sampled(height: int, width: int, ratio: int) -> Value:
        # ONNX repeats the edge pixels, so those become zeros; and it shifts boxes by half a pixel.
        operands = (a.pad(x, (1, 1), (1, 1)), a.concat([start, end], 1) + 1.5, item)
        sizes: dict[str, Any] = {"output_height": height, "output_width": width}
        return b.op(
            "RoiAlign", *operands, shape=(*lead, height, width), sampling_ratio=ratio, **sizes
        )

    points = sampled(bins[0] * p.sample_height, bins[1] * p.sample_width, 1)
    points = a.rearrange(points, "r c hy wx -> r c h w yx", y=p.sample_height, x=p.sample_width)
    if p.mode == "MAX":
        best = b.op("ArgMax", points, axis=4, keepdims=0, shape=(*lead, *bins), dtype=INT64)
        return m.reduce("Max", points, [4], keep=False), best
    unused = a.full(b, (*lead, *bins), 0, INT32)
    if p.sample_height == p.sample_width > 0:
        return sampled(*bins, p.sample_height), unused
    return m.reduce("Mean", points, [4], keep=False), unused


def _grid(start: Value, step: Value, offsets: tuple[Value, Value]) -> tuple[Value, Value]:
    """Returns the coordinates that lie `offsets` steps from each region's start.

    y has the shape (regions, rows, 1), and x has (regions, 1, columns).
    """
    y, x = (
        a.unsqueeze(a.window(start, 1, side, 1) + a.window(step, 1, side, 1) * offset, 1 + side)
        for side, offset in ((1, offsets[0]), (0, offsets[1]))
    )
    return y, x


@lowers("ROIAlignBackward")
def roi_align_backward(
    b: Builder, p: params.ROIAlign, dy: Value, x: Value, rois: Value, best: Value
) -> Value:
    item, start, end = _aligned(p, x, rois)
    rows, columns = p.pooled_height * p.sample_height, p.pooled_width * p.sample_width
    step = (end - start) / b.const([columns, rows], FLOAT)
    at = _grid(
        start, step, (a.arange(b, rows).cast(FLOAT) + 0.5, a.arange(b, columns).cast(FLOAT) + 0.5)
    )
    samples = a.arange(b, p.sample_height * p.sample_width)
    if p.mode == "MAX":
        shares = a.where(a.unsqueeze(best, 4).eq(samples), a.unsqueeze(dy, 4), 0)
    else:
        shares = a.expand(a.unsqueeze(dy, 4), (*dy.shape, *samples.shape)) / b.real(
            samples.shape[0]
        )
    y_taps, x_taps = (sampling.taps("LINEAR", coordinate) for coordinate in at)
    sampler = Sampler(channels_last(x).shape, a.along(item, 0, 3), y_taps, x_taps, "CONSTANT")
    shares = a.rearrange(shares, "r c h w yx -> r hy wx c", y=p.sample_height)
    return channels_first(sampler.spread(shares))


class Bins(NamedTuple):
    """Holds the bins' edges along one axis of `size` pixels, in the shape (regions, bins)."""

    first: Value
    stop: Value
    size: Size

    def holds(self) -> Value:
        """Returns which pixels each bin holds, as a mask of the shape (regions, bins, pixels)."""
        pixel = a.arange(self.first.b, self.size)
        return (a.unsqueeze(self.first, 2) <= pixel) & (pixel < a.unsqueeze(self.stop, 2))


def _bins(x: Value, regions: Regions, counts: tuple[Size, ...], scale: float) -> list[Bins]:
    found = []
    for side, count, size in zip((1, 0), counts, x.shape[2:], strict=True):
        start, end = (m.round_away(a.window(corner, 1, side, 1) * scale) for corner in regions[1:])
        step = m.maximum(end - start + 1, 1) / x.b.real(count)
        index = a.arange(x.b, count).cast(FLOAT)
        edges = m.floor(index * step), ((index + 1) * step).apply("Ceil")
        first, stop = (m.clip((edge + start).cast(INT64), 0, size) for edge in edges)
        found.append(Bins(first, stop, size))
    return found


def _areas(rows: Bins, columns: Bins) -> Value:
    heights, widths = (bins.stop - bins.first for bins in (rows, columns))
    return m.maximum(a.unsqueeze(heights, 1, 3) * a.unsqueeze(widths, 1, 2), 1).cast(FLOAT)


def _box_sums(x: Value, item: Value, rows: Bins, columns: Bins) -> Value:
    """Returns the sum over each bin, from the running sums at its four corners."""
    b, sums = x.b, a.pad(x.cast(DOUBLE), (1, 1), (0, 0))
    sums = channels_last(b.op("CumSum", b.op("CumSum", sums, b.size(2)), b.size(3)))
    pixels = a.reshape(sums, (a.product(sums.shape[:3]), sums.shape[3]))

    def upto(row: Value, column: Value) -> Value:
        place = (a.along(item, 0, 3), a.unsqueeze(row, 2), a.unsqueeze(column, 1))
        return a.take(pixels, 0, a.flat_index(place, sums.shape[:3]))

    low, high = (upto(y, columns.stop) - upto(y, columns.first) for y in rows[:2])
    return channels_first(high - low)


def _largest(images: Value, rows: Bins, columns: Bins) -> Value:
    """Returns each bin's maximum, or 0 for an empty bin.

    This stands in for ONNX's MaxRoiPool, which needs a fixed number of bins.
    """
    least = float(np.finfo(FLOAT).min)
    for bins in (columns, rows):  # each turn pools the last axis, and moves it before the other
        pixels = a.unsqueeze(images, 2)
        counts = a.unsqueeze(bins.holds(), 1, 3) & (pixels > least)
        images = m.reduce("Max", a.where(counts, pixels, least), [4], keep=False)
    high, wide = (bins.first < bins.stop for bins in (rows, columns))
    return a.where(a.unsqueeze(high, 1, 3) & a.unsqueeze(wide, 1, 2), images, 0)


@lowers("ROIPooling")
def roi_pooling(
    b: Builder, p: params.ROIPooling, x: Value, rois: Value, shape: Value
) -> tuple[Value, ...]:
    regions, counts = _regions(x, rois), a.as_sizes(shape, 2)
    # Holding such a region within _FAR would move its bins.
    cut = (abs(regions.start) >= _FAR) | (abs(regions.end) >= _FAR)
    b.require(~m.any_of(cut & (regions.start < regions.end)), "a region is too large")
    b.require(b.size(a.least(b, *counts)) > 0, "it has no bins")
    rows, columns = _bins(x, regions, counts, p.scale)
    result = (rois.shape[0], x.shape[1], *counts)
    if p.mode == "AVERAGE":
        # In running sums, a pixel that is not finite would spoil other bins. So those are counted.
        up, down = ~(x < math.inf), ~(x > -math.inf)
        parts = a.where(up | down, 0, x), up.cast(DOUBLE) + down.cast(DOUBLE) * _MANY
        sums, odd = (_box_sums(part, regions.item, rows, columns) for part in parts)
        ups, downs = odd > m.floor(odd / _MANY) * _MANY, odd >= _MANY
        means = sums.cast(FLOAT) / _areas(rows, columns)
        means = a.where(ups, means + math.inf, means)
        return a.where(downs, means - math.inf, means), a.full(b, result, 0, INT32)
    if all(isinstance(count, int) for count in counts):
        boxes = a.concat([a.unsqueeze(regions.item.cast(FLOAT), 1), *regions[1:]], 1)
        y = b.op("MaxRoiPool", x, boxes, shape=result, pooled_shape=counts, spatial_scale=p.scale)
    else:
        y = _largest(a.take(x, 0, regions.item), rows, columns)
    # Only a gradient reads the places of the maxima.
    inside = a.unsqueeze(rows.holds(), 1, 3, 5) & a.unsqueeze(columns.holds(), 1, 2, 4)
    hits = inside & a.unsqueeze(a.take(x, 0, regions.item), 2, 3).eq(a.unsqueeze(y, 4, 5))
    flags = a.pad(a.reshape(hits.cast(INT32), (*result, a.product(x.shape[2:]))), [1], [0])
    return y, b.op("ArgMax", flags, axis=4, keepdims=0, shape=result, dtype=INT64) - 1


@lowers("ROIPoolingBackward")
def roi_pooling_backward(
    b: Builder, p: params.ROIPooling, dy: Value, x: Value, rois: Value, best: Value
) -> Value:
    regions = _regions(x, rois)
    rows, columns = _bins(x, regions, a.dims(dy, 4)[2:], p.scale)
    if p.mode == "AVERAGE":
        masks = [bins.holds().cast(FLOAT) for bins in (rows, columns)]
        shares = m.einsum("rcpq,rph,rqw->rchw", dy / _areas(rows, columns), *masks)
    else:
        hits = a.unsqueeze(best, 4).eq(a.arange(b, a.product(x.shape[2:])))
        shares = m.total(a.where(hits, a.unsqueeze(dy, 4), 0), 2, 3)
        shares = a.reshape(shares, (*dy.shape[:2], *x.shape[2:]))
    for side, axis in ((1, 2), (0, 3)):  # a bin may reach past its region; those pixels get nothing
        end = a.along(m.round_away(a.take(regions.end, 1, side) * p.scale), 0, 4)
        shares = a.where(a.arange(b, x.shape[axis], axis, 4).cast(FLOAT) <= end, shares, 0)
    owners = a.unsqueeze(regions.item, 1).eq(a.arange(b, x.shape[0])).cast(FLOAT)
    return m.einsum("rn,rchw->nchw", owners, shares)


class _Deformed:
    """Places the samples of deformable pooling, as (regions, classes, bins y, bins x, points).

    A bin's points share one axis. With those of the taps and the channels, that makes as many axes
    as CUDA's kernels take.
    """

    def __init__(
        self, p: params.DeformablePSROIPooling, x: Value, rois: Value, shifts: Value
    ) -> None:
        b, (item, start, end) = x.b, _regions(x, rois)
        start = m.round_away(start) * p.spatial_scale - 0.5
        self.extent = m.maximum((m.round_away(end) + 1) * p.spatial_scale - 0.5 - start, 0.1)
        if not p.no_trans:
            for size, wanted in zip(
                a.dims(shifts, 4)[1:], (2, p.pooled_h, p.pooled_w), strict=True
            ):
                b.require(a.equal(b, size, wanted), "it needs two shifts for each bin")
            b.require(~m.any_of(m.is_nan(shifts)), "a shift is NaN")
        self.classes = 1 if p.no_trans else a.dims(shifts, 4)[1] // 2
        self.image = a.rearrange(x, "n kc h w -> nk h w c", k=self.classes)
        self._p, self._count = p, item.shape[0]
        taps, inside = [], []
        for side, bins, size in ((1, p.pooled_h, x.shape[2]), (0, p.pooled_w, x.shape[3])):
            first, extent = (a.along(a.take(v, 1, side), 0, 5) for v in (start, self.extent))
            at = a.arange(b, bins, 3 - side, 5).cast(FLOAT) * (extent / bins) + first
            if not p.no_trans:
                at = at + a.unsqueeze(self.shift(shifts, side), 4) * p.trans_std * extent
            line = a.arange(b, p.sample_per_part, 1 - side, 2).cast(FLOAT)
            points = a.along(a.flatten(a.expand(line, [p.sample_per_part] * 2)), 4, 5)
            at = at + points * (extent / bins / p.sample_per_part)
            inside.append((at >= -0.5) & (at <= b.real(size) - 0.5))
            at = m.clip(at, 0, b.real(size - 1))
            index = a.stack([m.floor(at), at.apply("Ceil")], 0).cast(INT64)
            taps.append(sampling.Taps(index, sampling.weights("LINEAR", at - m.floor(at))))
        planes = a.along(item, 0, 5) * self.classes + a.arange(b, self.classes, 1, 5)
        self.sampler = Sampler(self.image.shape, planes, taps[0], taps[1], "REPLICATE")
        self.inside = a.unsqueeze(inside[0] & inside[1], 5)
        self.counts = m.total(self.inside.cast(FLOAT), 4)

    def shift(self, shifts: Value, side: int) -> Value:
        """Returns each bin's offset along x (side 0) or y (side 1)."""
        p = self._p
        parts = a.window(a.flatten(shifts), 0, 0, self._count * self.classes * 2 * p.part_size**2)
        parts = a.take(
            a.reshape(parts, (self._count, self.classes, 2, *[p.part_size] * 2)), 2, side
        )
        for axis, bins in ((2, p.pooled_h), (3, p.pooled_w)):
            part = m.floor(a.arange(shifts.b, bins).cast(FLOAT) / bins * p.part_size)
            parts = a.take(parts, axis, part.cast(INT64))
        return parts


@lowers("DeformablePSROIPoolingForward")
def deformable_pooling(
    b: Builder, p: params.DeformablePSROIPooling, x: Value, rois: Value, shifts: Value
) -> tuple[Value, ...]:
    d = _Deformed(p, x, rois, shifts)
    means = m.total(a.where(d.inside, d.sampler.read(d.image), 0), 4) / m.maximum(d.counts, 1)
    both = (means, a.expand(d.counts, means.shape))
    return tuple(a.rearrange(value, "r k h w c -> r kc h w") for value in both)


@lowers("DeformablePSROIPoolingBackward")
def deformable_pooling_backward(
    b: Builder, p: params.DeformablePSROIPooling, x: Value, rois: Value, shifts: Value, *rest: Value
) -> tuple[Value, ...]:
    d = _Deformed(p, x, rois, shifts)
    dy = a.rearrange(rest[0], "r kc h w -> r k h w c", k=d.classes) / m.maximum(d.counts, 1)
    shares = a.where(d.inside, a.unsqueeze(dy, 4), 0)
    dx = a.rearrange(d.sampler.spread(shares), "nk h w c -> n kc h w", k=d.classes)
    if p.no_trans:
        return dx, a.full(b, shifts.shape, 0, FLOAT)
    sides = [m.total(slope * shares, 4, 5) for slope in d.sampler.slopes(d.image)[::-1]]
    moves = a.stack(sides, 0) * a.rearrange(d.extent, "r s -> s r 1 1 1") * p.trans_std
    return dx, a.adjoint(lambda t: a.stack([d.shift(t, 0), d.shift(t, 1)], 0), shifts.shape, moves)
