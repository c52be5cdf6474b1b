"""The pixels of a picture file: upright, and with the values that it stores."""

import contextlib
import math
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.ExifTags import Base as Tag

from lite.errors import InvalidInput, quoted
from lite.inputs import PICTURE_KINDS, PICTURE_START, netpbm
from lite.inputs.arrays import TooLarge, require_room
from lite.ir.dtypes import Array

MOST_PIXELS = 89_478_485  # Pillow's own: 256 MiB of RGB

_FORMATS = ["PNG", "JPEG", "BMP", "WEBP", "TIFF", "PPM"]
_TIFF_KINDS = (
    "it is damaged, or a TIFF of a kind that lite cannot read exactly, such as colour in floats, "
    "16-bit colour in planes, or floats of 16 or 64 bits. Save it as PFM or .npy"
)
# libtiff gives values in the machine's byte order, and Pillow would swap these once more.
_NATIVE = {"F;32BF": "F;32NF", "I;16BS": "I;16NS", "I;32BS": "I;32NS"}
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_filters = threading.Lock()  # the warning filters belong to the whole process


class Decoded(NamedTuple):
    pixels: Image.Image | Array  # an array, by row, column and channel, if bytes cannot hold them
    white: int | None = None  # of an array of 9 to 16 bits without a sign
    is_netpbm: bool = False  # a PPM or PGM file
    has_more_frames: bool = False


def decode(file: IO[bytes], what: str, limit: int | None) -> Decoded:
    """`limit` bounds the bytes of its pixels."""
    try:
        if header := netpbm.deep_header(file):
            _require_size(header.shape, np.dtype(header.dtype).itemsize, what, limit)
            return Decoded(netpbm.read_values(file, header), header.white, bool(header.white))
        return _with_pillow(file, what, limit)
    except TooLarge:
        raise
    except Image.DecompressionBombError:
        raise TooLarge(f"{what} has more than {MOST_PIXELS:,} pixels, which is the limit") from None
    except UnidentifiedImageError:
        file.seek(0)
        known = PICTURE_START.match(start := file.read(32))
        reason = "its header is damaged" if known else f"it is no {PICTURE_KINDS}"
        reason = _TIFF_KINDS if known and start.startswith((b"II", b"MM")) else reason
    except Exception as error:  # the decoders raise many kinds
        reason = quoted(error)
    raise InvalidInput(f"{what} is no readable picture: {reason}")


def _require_size(shape: tuple[int, int, int], depth: int, what: str, limit: int | None) -> None:
    height, width, _ = shape
    if height * width > MOST_PIXELS:
        raise TooLarge(f"{what} has {width} x {height} pixels, and the limit is {MOST_PIXELS:,}")
    require_room(math.prod(shape) * depth, limit, what)


@contextlib.contextmanager
def _without_warnings() -> Iterator[None]:
    with _filters, warnings.catch_warnings(action="ignore"):
        yield


def _opened(file: IO[bytes]) -> Any:
    """Only the header is read."""
    with _without_warnings():
        return Image.open(file, formats=_FORMATS)


def _raw_mode(picture: Any) -> str:
    """How Pillow will unpack the file's bytes."""
    arguments = picture.tile[0][3] if picture.tile else ""
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _loaded(picture: Any, raw_mode: str | None = None) -> Image.Image:
    if raw_mode is not None:
        for number, tile in enumerate(picture.tile):
            parts = (*tile[:3], raw_mode if isinstance(tile[3], str) else (raw_mode, *tile[3][1:]))
            picture.tile[number] = tile._make(parts) if hasattr(tile, "_make") else parts
    picture.load()  # the slow part, which threads may do at once
    with _without_warnings():
        return ImageOps.exif_transpose(picture)


def _with_pillow(file: IO[bytes], what: str, limit: int | None) -> Decoded:
    picture = _opened(file)
    raw_mode, bands = _raw_mode(picture), len(picture.getbands())
    tags = picture.tag_v2 if picture.format == "TIFF" else {}
    is_png16 = picture.format == "PNG" and ";16" in raw_mode
    bits = max(tags.get(Tag.BitsPerSample, [16 if is_png16 else 8]))
    is_signed = 2 in tags.get(Tag.SampleFormat, ())
    _require_size((picture.height, picture.width, bands), -(-bits // 8), what, limit)
    more = picture.format != "MPO" and getattr(picture, "is_animated", False)  # a camera's preview
    if bits <= 8 and not is_signed:
        return Decoded(_loaded(picture), None, picture.format == "PPM", more)
    if tags.get(Tag.PlanarConfiguration) == 2 and (bands > 1 or picture.tile[0][0] == "raw"):
        raise UnidentifiedImageError
    if bands > 1:
        return Decoded(_colour(file, picture, raw_mode), 2**16 - 1, False, more)
    native = _NATIVE.get(raw_mode) if picture.tile[0][0] == "libtiff" else None
    values = np.asarray(_loaded(picture, native))[..., None]
    if picture.mode == "F":
        return Decoded(values, None, False, more)
    # Pillow has no types for signed bytes, nor for 32 bits without a sign.
    values = values.astype(f"{'i' if is_signed else 'u'}{-(-bits // 8)}")
    return Decoded(values, None if is_signed or bits > 16 else 2**bits - 1, False, more)


def _colour(file: IO[bytes], picture: Any, raw_mode: str) -> Array:
    """Pillow keeps the high byte of 16-bit colour. Told the other byte order, it keeps the low."""
    if raw_mode == "LA;16B":  # four bytes to a pixel, which RGBA holds as they are
        return np.asarray(_loaded(picture, "RGBA")).view(">u2")
    if raw_mode[:-1] not in ("RGB;16", "RGBA;16", "RGBX;16"):
        raise UnidentifiedImageError
    high = np.asarray(_loaded(picture), np.uint16)
    low = np.asarray(_loaded(_opened(file), raw_mode[:-1] + _OTHER_ORDER[raw_mode[-1]]))
    return np.asarray(high << 8 | low)[..., : 4 if raw_mode.startswith("RGBA") else 3]
