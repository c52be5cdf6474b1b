"""Reads an image between its pixels, and spreads gradients back onto them.

Images are (N, H, W, C). A sample is a weighted sum of taps, whose axes come first.

Along each axis, a coordinate gives the taps: the pixels around it, and a weight for each. The
border rule maps a tap outside the image to a pixel within, or to the fill value. `Sampler` pairs
each tap of y with each tap of x, gathers those pixels and sums them. For a gradient it adds the
same shares back to the same places.

For example, a linear sample at x = 2.25 has the taps 2 and 3, with the weights 0.75 and 0.25. In a
row of three pixels, tap 3 reads pixel 2 with REPLICATE, pixel 0 with WRAP, and the fill value with
CONSTANT.
"""

import math
from typing import NamedTuple

from lite.ir import arrays as a
from lite.ir import composites
from lite.ir import maths as m
from lite.ir import quantization as q
from lite.ir.faults import Unsupported
from lite.ir.kernel_choices import Border
from lite.ir.value import DOUBLE, FLOAT, INT32, INT64, UINT8, Size, Sizes, Value

REMAP = "lite:Remap"
TAPS = {"NEAREST": 1, "LINEAR": 2, "CUBIC": 4, "LANCZOS4": 8}
_FEW = 4  # Up to so many channels are read plane by plane.


class Taps(NamedTuple):
    """Holds the pixels and weights along one axis. Both have the shape (taps, *samples)."""

    place: Value
    weight: Value


def each(taps: Taps) -> list[tuple[Value, Value]]:
    return list(zip(a.unstack(taps.place, 0), a.unstack(taps.weight, 0), strict=True))


def _leading(values: list[float], like: Value, dtype: object) -> Value:
    return a.along(like.b.const(values, dtype), 0, like.rank + 1)


def weights(interpolation: str, part: Value) -> Value:
    """Returns the taps' weights for a sample that lies `part` of a pixel past a pixel."""
    if interpolation == "NEAREST":
        return a.full(part.b, (1, *part.shape), 1, FLOAT)
    if interpolation == "LINEAR":
        return a.stack([1 - part, part], 0)
    if interpolation == "CUBIC":  # Keys's kernel with a = -0.75
        far = ((-0.75 * (part + 1) + 3.75) * (part + 1) - 6) * (part + 1) + 3
        near, other = ((1.25 * t - 2.25) * t * t + 1 for t in (part, 1 - part))
        return a.stack([far, near, other, 1 - far - near - other], 0)
    angle = (part.cast(DOUBLE) + _leading([3, 2, 1, 0, -1, -2, -3, -4], part, DOUBLE)) * math.pi / 4
    # sinc(t) * sinc(t / 4), less the factors that all taps share
    raw = (angle.apply("Sin") / (angle * angle)).cast(FLOAT) * _leading([1, -1] * 4, part, FLOAT)
    centre = _leading([0, 0, 0, 1, 0, 0, 0, 0], part, FLOAT)
    return a.where(part < 2**-23, centre, raw / m.total(raw, 0, keep=True))


def neighbours(interpolation: str, whole: Value) -> Value:
    """Returns the taps' indices for samples that lie past the pixels `whole`."""
    count = TAPS[interpolation]
    first = -max(count // 2 - 1, 0)
    if whole.is_float:
        whole = m.clip(whole, -(2**31), 2**31).cast(INT64)
    return whole + _leading(list(range(first, first + count)), whole, whole.dtype)


def taps(interpolation: str, coordinate: Value) -> Taps:
    whole = coordinate.apply("Round") if interpolation == "NEAREST" else m.floor(coordinate)
    return Taps(neighbours(interpolation, whole), weights(interpolation, coordinate - whole))


def _folded(index: Value, size: Size, border: str) -> Value:
    """Finds the pixel that stands in for each index."""
    match border:
        case "REPLICATE" | "CONSTANT":
            return m.clip(index, 0, size - 1)
        case "WRAP":
            return index % size
        case "REFLECT":
            return m.minimum(index % (size * 2), (-1 - index) % (size * 2))
        case "REFLECT_101":
            period = a.greatest(index.b, size * 2 - 2, 1)
            return m.minimum(index % period, -index % period)
    raise Unsupported(f"the border {border} has no defined result")


class Sampler:
    """A sampler reads images of one shape: the image `item`, with the taps `y` and `x`."""

    def __init__(self, shape: Sizes, item: Value, y: Taps, x: Taps, border: str) -> None:
        self.shape, self.y, self.x, self._item = shape, y, x, item
        self._count = a.product(shape[:3])
        self._has_outside = border == "CONSTANT"
        self._rows = _folded(y.place, shape[1], border)
        self._columns = _folded(x.place, shape[2], border)
        row, column = a.unsqueeze(self._rows, 1), a.unsqueeze(self._columns, 0)
        self._places = a.flat_index((item, row, column), shape[:3])
        if self._has_outside:  # One more pixel, after the last, stands for all outside ones.
            inside = row.eq(a.unsqueeze(y.place, 1)) & column.eq(a.unsqueeze(x.place, 0))
            self._places = a.where(inside, self._places, self._count)
        self.weight = self._weight(y.weight, x.weight)

    @staticmethod
    def _weight(y: Value, x: Value) -> Value:
        return a.unsqueeze(a.unsqueeze(y, 1) * a.unsqueeze(x, 0), -1)

    def pixels(self, image: Value, fill: float = 0) -> Value:
        """Reads each tap's pixel, as floats of the shape (y taps, x taps, *samples, C)."""
        rows = a.reshape(image, (self._count, self.shape[3]))
        if self._has_outside:
            rows = a.pad(rows.cast(FLOAT), (0, 0), (1, 0), fill)
        return a.pick(rows, 0, self._places).cast(FLOAT)

    def read(self, image: Value, fill: float = 0) -> Value:
        """Returns the samples in the shape (*samples, C)."""
        return m.total(self.pixels(image, fill) * self.weight, 0, 1)

    def planes(self, image: Value, fill: float = 0) -> Value:
        """Returns the samples as (C, *samples). The `fill` of a uint8 image must be a byte."""
        channels, count = self.shape[3], self.y.place.shape[0]
        if isinstance(channels, int) and channels <= _FEW and count in (1, 2, 4):
            return self._read_planes(image, channels, fill)
        return a.move_axis(self.read(image, fill), -1, 0)

    def _read_planes(self, image: Value, channels: int, fill: float) -> Value:
        """Reads single elements, since kernels are slow on a last axis of a few channels."""
        b, total = image.b, self._count * channels
        planes = a.transpose(image, 3, 0, 1, 2)
        is_planar = planes.view is None or planes.view.in_order
        flat = a.flatten(planes if is_planar else image)
        step, stride = (1, self._count) if is_planar else (channels, 1)
        index = INT32 if isinstance(total, int) and total < 2**29 else INT64
        lines = self._rows.cast(index) + (self._item * self.shape[1]).cast(index)
        rows, columns = lines * (self.shape[2] * step), self._columns.cast(index) * step
        if self._has_outside:  # one more element, after the last
            flat = a.pad(flat, (0,), (1,), fill)
            rows = m.maximum(rows, (~self._rows.eq(self.y.place)).cast(index) * total)
            columns = columns + (~self._columns.eq(self.x.place)).cast(index) * total
        offsets = (a.arange(b, channels, 0, rows.rank) * stride).cast(index)
        terms = []
        for row, down in each(Taps(rows, self.y.weight)):
            for column, across in each(Taps(columns, self.x.weight)):
                at = offsets + row + column
                wanted = a.flatten(m.clip(at, 0, total) if self._has_outside else at)
                pixels = b.op("GatherElements", flat, wanted, shape=wanted.shape)
                b.in_range.add(pixels.name)
                terms.append(a.reshape(pixels.cast(FLOAT), at.shape) * (down * across))
        return m.added(terms)

    def slopes(self, image: Value, fill: float = 0) -> tuple[Value, Value]:
        """Returns how a linear sample changes along y and along x."""
        step = a.along(image.b.const([-1, 1], FLOAT), 0, self.y.weight.rank)
        pairs = ((step, self.x.weight), (self.y.weight, step))
        by_y, by_x = (m.total(self.pixels(image, fill) * self._weight(*p), 0, 1) for p in pairs)
        return by_y, by_x

    def spread(self, dy: Value) -> Value:
        """Computes the image's gradient from that of the samples."""
        b, channels = dy.b, self.shape[3]
        places = a.unsqueeze(self._places, -1) * channels + a.arange(b, channels)
        places, shares = a.broadcast(places, dy * self.weight)
        sums = a.scatter(a.full(b, (self._count + 1, channels), 0, FLOAT), places, shares, add=True)
        return a.reshape(a.window(sums, 0, 0, self._count), self.shape)


def unpaired(places: Value) -> list[Value]:
    """Splits coordinates of the shape (N, h, w, 2) into their x and their y."""
    return a.unstack(a.reshape(places, (*places.shape[:3], 2)), 3)


def remap(x: Value, *coordinates: Value, border: Border, fill: float) -> Value:
    """Samples float images (N, C, H, W) linearly, each at its own places.

    The x and y of those are in one tensor (N, h, w, 2), or in two of the shape (N, h, w).
    """
    shape, floats = (*x.shape[:2], *coordinates[0].shape[1:3]), (c.cast(FLOAT) for c in coordinates)
    return composites.add(REMAP, x, *floats, shape=shape, border=border, fill=fill)


@composites.expands(REMAP)
def _remap(x: Value, *coordinates: Value, border: Border, fill: float) -> Value:
    at_x, at_y = unpaired(coordinates[0]) if len(coordinates) == 1 else coordinates
    image, items = channels_last(x), a.arange(x.b, at_x.shape[0], 0, 3)
    sampler = Sampler(image.shape, items, taps("LINEAR", at_y), taps("LINEAR", at_x), border.name)
    return a.move_axis(sampler.planes(image, fill), 0, 1)


def numbers(x: Value) -> Value:
    """Returns the numbers that the model stores for an image, quantized or not, as floats."""
    return x.cast(FLOAT) - (q.shift(x.model_dtype) if x.quantized else 0)


def stored_like(y: Value, x: Value) -> Value:
    """Rounds what was interpolated from `numbers(x)` to the type of `x`. Only uint8 saturates."""
    if x.is_float:
        return y
    if x.model_dtype.numpy == UINT8:
        return m.round_away(m.clip(y, 0, 255)).cast(UINT8)
    shift = q.shift(x.model_dtype) if x.quantized else 0
    return (m.round_away(y) + shift).cast(INT32).cast(x.dtype)


def channels_last(x: Value) -> Value:
    return a.transpose(x, 0, 2, 3, 1)


def channels_first(x: Value) -> Value:
    return a.transpose(x, 0, 3, 1, 2)


def checked_items(items: Value, count: Size) -> Value:
    """Returns indices into a batch as int64. One that is out of range fails the run."""
    items = items.cast(INT64)
    items.b.require(~m.any_of((items < 0) | (items >= count)), "a batch index is out of range")
    return m.clip(items, 0, count - 1)
