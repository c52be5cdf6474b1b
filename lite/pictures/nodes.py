"""Builds the nodes that make a model's input of a batch of decoded pictures, of any size.

They follow the fixed-point arithmetic of Pillow and OpenCV, in which every sum is exact. So each
device and each runtime gives the same pixels. Pillow's filters resize the rows first, as all its
releases before 13 do for any usual picture.
"""

import numpy as np

from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir.builder import Builder
from lite.ir.faults import Mismatch
from lite.ir.value import DOUBLE, FLOAT, INT32, INT64, UINT8, Operand, Value, differ, shown
from lite.pictures.framing import Span, framed
from lite.pictures.options import PictureInput, Pictures

MOST_SIDE = 65_535  # It is JPEG's limit too. A thin picture costs more than its pixels tell.

_PILLOW_ONE, _OPENCV_ONE = 2**22, 2**11  # the weights that stand for 1
_LOW = 2**7  # Pillow's weights are split here, so that sums of both parts are exact in float32.


def _double(b: Builder, number: Operand) -> Value:
    return number.cast(DOUBLE) if isinstance(number, Value) else b.const(number, DOUBLE)


def _centres(b: Builder, span: Span, count: int) -> Value:
    """Returns the centres of the input's pixels along one axis, among the resized ones."""
    return b.const(np.arange(count) + 0.5) + _double(b, span.first)


def _filter(distance: Value, name: str) -> Value:
    if name == "bilinear":
        return m.maximum(1 - distance, 0)
    near = (distance * 1.5 - 2.5) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * -0.5
    return near * (distance < 1).cast(DOUBLE) + far * ((distance >= 1) & (distance < 2)).cast(
        DOUBLE
    )


def _pillow_taps(b: Builder, span: Span, count: int, own: Value, name: str) -> tuple[Value, Value]:
    """Returns the pixels that each of `count` results is blended from, and their weights."""
    start, stop = (_double(b, end).cast(FLOAT) for end in (span.start, span.stop))
    step = (stop - start).cast(DOUBLE) / _double(b, span.size)
    widening = m.maximum(step, 1)
    reach = widening * (1 if name == "bilinear" else 2)
    centres = a.unsqueeze(start.cast(DOUBLE) + _centres(b, span, count) * step, 1)
    last = own - 1
    first = m.clip((centres - reach + 0.5).cast(INT64), 0, last)
    places = first + a.arange(b, a.as_size((reach * 2).cast(INT64) + 1), 1, 2)
    weights = _filter(abs((places.cast(DOUBLE) - centres + 0.5) * (1 / widening)), name)
    weights = weights * (places.cast(DOUBLE) <= last.cast(DOUBLE)).cast(DOUBLE)
    # The places of a letterbox's padding have no weight at all.
    weights = weights / m.maximum(m.total(weights, 1, keep=True), 1e-9) * _PILLOW_ONE
    rounded = weights + (weights >= 0).cast(DOUBLE) - 0.5
    return m.minimum(places, last), rounded.cast(INT32)


def _pillow_pass(x: Value, span: Span, count: int, name: str) -> Value:
    """Resizes axis 2 of the bytes `x`, and exchanges it with axis 1."""
    batch, other, own, channels = x.shape
    places, weights = _pillow_taps(x.b, span, count, x.b.size(own), name)
    high = weights / _LOW
    parts = a.stack([high, weights - high * _LOW], 1).cast(FLOAT)
    lines = a.reshape(a.transpose(x, 0, 2, 1, 3), (batch, own, other * channels))
    sums = m.matmul(parts, a.pick(lines, 1, places).cast(FLOAT)).cast(INT32)
    whole = a.take(sums, 2, 0) * _LOW + a.take(sums, 2, 1) + _PILLOW_ONE // 2
    pixels = m.clip(whole / _PILLOW_ONE, 0, 255).cast(UINT8)
    return a.reshape(pixels, (batch, count, other, channels))


def _opencv_taps(x: Value, axis: int, span: Span, count: int) -> list[tuple[Value, Value]]:
    """Returns the two neighbours of each result along an axis, each with its weights."""
    b, own = x.b, x.b.size(x.shape[axis])
    step = 1 / (_double(b, span.size) / own.cast(DOUBLE))
    at = (_centres(b, span, count) * step - 0.5).cast(FLOAT)
    if axis == 2:  # OpenCV clamps the places along a row, but only the indices down a column.
        at = m.clip(at, 0, (own - 1).cast(FLOAT))
    before = m.floor(at)
    places = [m.clip(before.cast(INT64) + n, 0, own - 1) for n in (0, 1)]
    shares = [1 - (at - before), at - before]
    weights = [(share * _OPENCV_ONE).apply("Round").cast(INT32) for share in shares]
    return [(place, a.along(w, axis, 4)) for place, w in zip(places, weights, strict=True)]


def _opencv(x: Value, across: Span, down: Span, width: int, height: int) -> Value:
    columns, terms = _opencv_taps(x, 2, across, width), []
    for places, weights in _opencv_taps(x, 1, down, height):
        rows = a.pick(x, 1, places)
        blended = m.added(a.pick(rows, 2, at).cast(INT32) * share for at, share in columns)
        terms.append(blended / 2**4 * weights / 2**16)
    return (m.added(terms) + 2) / 4


def _resized(x: Value, options: Pictures) -> Value:
    """Brings the pictures to the size of the options, as floats."""
    if not options.size:
        return x.cast(FLOAT)
    b, (width, height) = x.b, options.size
    across, down = framed((x.shape[2], x.shape[1]), options.size, options)
    if options.resample == "opencv":
        y = _opencv(x, across, down, width, height).cast(FLOAT)
    else:
        y = _pillow_pass(x, across, width, options.resample)
        y = _pillow_pass(y, down, height, options.resample).cast(FLOAT)
    if options.letterbox is None:
        return y
    rows, columns = (
        a.along(_centres(b, span, count) < _double(b, span.size), axis, 4).cast(FLOAT)
        for span, count, axis in ((down, height, 1), (across, width, 2))
    )
    return (y - options.letterbox) * (rows * columns) + options.letterbox


def prepared(x: Value, picture: PictureInput) -> Value:
    """Returns the model's own input for the bytes `x`, whose axes are N, H, W and C."""
    b, options, channels = x.b, picture.options, picture.channels
    if x.rank != 4 or differ(x.shape[3], channels):
        raise Mismatch(f"pictures have the shape [N,H,W,{channels}], and not {shown(x.shape)}")
    if not isinstance(x.shape[3], int):
        b.require(x.shape[3].eq(channels), f"pictures have {channels} channels")
        x = a.reshape(x, (*x.shape[:3], channels))
    for side in map(b.size, x.shape[1:3]):
        b.require((side >= 1) & (side <= MOST_SIDE), f"a side has 1 to {MOST_SIDE:,} pixels")
    y, axis = _resized(x, options), 3
    if options.layout == "nchw":
        y, axis = a.transpose(y, 0, 3, 1, 2), 1
    if channels > 1 and picture.order != options.channels:
        y = a.pick(y, axis, b.const([2, 1, 0, 3][:channels], INT64))
    if options.mean:
        y = y - a.along(b.const(options.mean, FLOAT), axis, 4)
    if options.scale:
        y = y / a.along(b.const(options.scale, FLOAT), axis, 4)
    return y.cast(picture.dtype.numpy)
