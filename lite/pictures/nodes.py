"""Builds the nodes that make a model's input of a batch of decoded pictures, of any size.

They follow the fixed-point arithmetic of Pillow and OpenCV, so that the order of a sum does not
change a pixel. They work on whole rows of bytes where they can, since kernels are slow on a last
axis of three channels.
"""

from collections.abc import Sequence

from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir.builder import Builder, known
from lite.ir.faults import Mismatch
from lite.ir.value import DOUBLE, FLOAT, INT32, INT64, UINT8, Operand, Size, Value, differ, shown
from lite.pictures.framing import Stretch, framed
from lite.pictures.options import PictureInput, Pictures, swapped_colours

MOST_SIDE = 65_535  # It is JPEG's limit too. A thin picture costs more than its pixels tell.

_PILLOW_ONE, _OPENCV_ONE = 2**22, 2**11  # the weights that stand for 1
_LOW = 2**7  # Pillow's weights are split here, so that sums of both parts are exact in float32.


def _double(b: Builder, number: Operand) -> Value:
    return number.cast(DOUBLE) if isinstance(number, Value) else b.const(number, DOUBLE)


def _centres(b: Builder, span: Stretch, count: Size) -> Value:
    """Returns the centres of the input's pixels along one axis, among the resized ones."""
    return a.arange(b, count).cast(DOUBLE) + 0.5 + _double(b, span.first)


def _for_each_channel(x: Value, channels: int) -> Value:
    """Repeats each of a row's numbers, so that they suit its bytes."""
    return a.flatten(a.expand(a.unsqueeze(x, 1), (x.shape[0], channels)))


def _filter(distance: Value, name: str) -> Value:
    if name == "bilinear":
        return m.maximum(1 - distance, 0)
    near = (distance * 1.5 - 2.5) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * -0.5
    return near * (distance < 1).cast(DOUBLE) + far * ((distance >= 1) & (distance < 2)).cast(
        DOUBLE
    )


def _pillow_taps(
    b: Builder, span: Stretch, count: Size, own: Value, name: str
) -> tuple[Value, Value]:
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


def _pillow_pass(lines: Value, span: Stretch, count: Size, name: str) -> Value:
    """Resizes axis 1 of bytes that have three axes."""
    places, weights = _pillow_taps(lines.b, span, count, lines.b.size(lines.shape[1]), name)
    high = weights / _LOW
    parts = a.stack([high, weights - high * _LOW], 1).cast(FLOAT)
    sums = m.matmul(parts, a.pick(lines, 1, places).cast(FLOAT)).cast(INT32)
    whole = a.take(sums, 2, 0) * _LOW + a.take(sums, 2, 1) + _PILLOW_ONE // 2
    return m.clip(whole / _PILLOW_ONE, 0, 255).cast(UINT8)


def _pillow(x: Value, across: Stretch, down: Stretch, size: Sequence[int], name: str) -> Value:
    """Resizes one axis and then the other. The order changes how the pixels are rounded.

    Pillow 13 begins with the columns if they shrink far more than the rows. Earlier ones do not.
    """
    b, (batch, height, width, channels) = x.b, x.shape
    is_tall = b.size(height - down.size) > m.maximum(b.size(2 * (width - across.size)), 0)
    tall = known(is_tall.cast(INT64))

    def whole(usual: Size, otherwise: Size) -> Size:
        return usual + (otherwise - usual) * tall

    def span(usual: Stretch, otherwise: Stretch) -> Stretch:
        share = _double(b, tall)
        pairs = zip(usual[:2], otherwise[:2], strict=True)
        start, stop = ((1 - share) * one + share * another for one, another in pairs)
        return Stretch(start, stop, *map(whole, usual[2:], otherwise[2:]))

    def chosen(usual: Value, otherwise: Value) -> Value:
        if isinstance(tall, int):
            return otherwise if tall else usual
        flat = (batch, a.product(usual.shape[1:]))
        return a.pick(a.stack([a.reshape(y, flat) for y in (usual, otherwise)], 1), 1, tall)

    rows = a.reshape(x, (batch, height, width * channels))
    own, other = whole(width, height), whole(height, width)
    first, second = whole(*size), whole(*size[::-1])
    y = a.reshape(chosen(m.swapped(rows), rows), (batch, own, other * channels))
    y = _pillow_pass(y, span(across, down), first, name)
    y = a.reshape(y, (batch, first * whole(channels, 1), other * whole(1, channels)))
    y = a.reshape(m.swapped(y), (batch, other, first * channels))
    y = _pillow_pass(y, span(down, across), second, name)
    turned = m.swapped(a.reshape(y, (batch, size[0] * channels, size[1])))
    return a.reshape(chosen(y, turned), (batch, size[1], size[0] * channels))


def _opencv_taps(x: Value, axis: int, span: Stretch, count: int) -> list[tuple[Value, Value]]:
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
    return list(zip(places, weights, strict=True))


def _opencv(x: Value, across: Stretch, down: Stretch, size: Sequence[int]) -> Value:
    channels, terms = int(x.shape[3]), []
    columns, shape = _opencv_taps(x, 2, across, size[0]), (x.shape[0], size[1], size[0] * channels)
    for places, weights in _opencv_taps(x, 1, down, size[1]):
        rows = a.pick(x, 1, places)
        blended = m.added(
            a.reshape(a.pick(rows, 2, at), shape).cast(INT32) * _for_each_channel(shares, channels)
            for at, shares in columns
        )
        terms.append(blended / 2**4 * a.unsqueeze(weights, 1) / 2**16)
    return (m.added(terms) + 2) / 4


def _resized(x: Value, options: Pictures) -> Value:
    """Brings the pictures to the size of the options, as floats."""
    if not (size := options.size):
        return x.cast(FLOAT)
    b, channels = x.b, int(x.shape[3])
    across, down = framed((x.shape[2], x.shape[1]), size, options)
    if options.resample == "opencv":
        y = _opencv(x, across, down, size).cast(FLOAT)
    else:
        y = _pillow(x, across, down, size, options.resample).cast(FLOAT)
    if options.letterbox is not None:
        columns, rows = (
            (_centres(b, span, count) < _double(b, span.size)).cast(FLOAT)
            for span, count in zip((across, down), size, strict=True)
        )
        is_inside = a.unsqueeze(rows, 1) * _for_each_channel(columns, channels)
        y = (y - options.letterbox) * is_inside + options.letterbox
    return a.reshape(y, (x.shape[0], size[1], size[0], channels))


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
        y = a.pick(y, axis, b.const(swapped_colours(channels), INT64))
    if options.mean:
        y = y - a.along(b.const(options.mean, FLOAT), axis, 4)
    if options.scale:
        y = y / a.along(b.const(options.scale, FLOAT), axis, 4)
    return y.cast(picture.dtype.numpy)
