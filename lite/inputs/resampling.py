"""Resizes, crops and pads a picture's pixels, as Pillow or as OpenCV does."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from lite.inputs.room import Room, TooLarge
from lite.ir.dtypes import Array
from lite.pictures.framing import framed
from lite.pictures.options import MOST_PIXELS, Pictures

_FILTERS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}
_ONE = 2**11  # OpenCV weighs bytes in this unit.


def _neighbours(own: int, span: Any, count: int, is_row: bool) -> list[tuple[Array, Array]]:
    """Returns the two pixels that OpenCV blends for each result, each with its share."""
    centres = np.arange(span.first, min(span.first + count, span.size)) + 0.5
    at = (centres * (1 / (span.size / own)) - 0.5).astype(np.float32)
    if is_row:  # OpenCV clamps the places along a row, but only the indices down a column.
        at = at.clip(0, own - 1)
    before = np.floor(at)
    shares = 1 - (at - before), at - before
    return [((before.astype(int) + n).clip(0, own - 1), shares[n]) for n in (0, 1)]


def _as_opencv(pixels: Array, across: Any, down: Any, size: Sequence[int]) -> Array:
    """Does what `cv2.resize` does by default, which for bytes is arithmetic on integers."""
    is_fixed = pixels.dtype == np.uint8

    def weights(shares: Array) -> Array:
        return (np.rint(shares * _ONE).astype(np.int32) if is_fixed else shares)[:, None]

    columns, terms = _neighbours(pixels.shape[1], across, size[0], True), []
    for rows, row_shares in _neighbours(len(pixels), down, size[1], False):
        left, right = (pixels[rows[:, None], at] * weights(shares) for at, shares in columns)
        blended, weight = left + right, weights(row_shares)[:, None]
        terms.append((blended >> 4) * weight >> 16 if is_fixed else blended * weight)
    total: Array = terms[0] + terms[1]
    return ((total + 2) >> 2).astype(np.uint8) if is_fixed else total


def _as_pillow(
    picture: Image.Image, across: Any, down: Any, size: Sequence[int], name: str, room: Room | None
) -> Array:
    if (across.size, down.size) != tuple(size):  # A thin picture can grow far past its own size.
        what = "the picture, resized before its crop"
        if room is not None:
            room.require_picture(down.size, across.size, picture.mode == "F", what)
        if across.size * down.size > MOST_PIXELS:
            raise TooLarge(f"{what}, has more than {MOST_PIXELS:,} pixels, which is the limit")
    box = (across.start, down.start, across.stop, down.stop)
    whole = np.atleast_3d(np.asarray(picture.resize((across.size, down.size), _FILTERS[name], box)))
    return whole[down.first : down.first + size[1], across.first : across.first + size[0]]


def resized(
    picture: Image.Image, size: Sequence[int], options: Pictures, room: Room | None = None
) -> Array:
    """Brings a picture to `size`, unless that is (). The result's axes are H, W and C."""
    if not size:
        return np.atleast_3d(np.asarray(picture))
    across, down = framed(picture.size, size, options)
    if options.resample == "opencv":
        pixels = _as_opencv(np.atleast_3d(np.asarray(picture)), across, down, size)
    else:
        pixels = _as_pillow(picture, across, down, size, options.resample, room)
    if options.letterbox is None:
        return pixels
    padding = (0, size[1] - pixels.shape[0]), (0, size[0] - pixels.shape[1]), (0, 0)
    return np.pad(pixels, padding, constant_values=options.letterbox)
