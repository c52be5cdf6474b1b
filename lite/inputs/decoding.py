"""Decodes a picture file to its pixels: upright, and with the values that it stores."""

import contextlib
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image, JpegImagePlugin, UnidentifiedImageError
from PIL.ExifTags import Base as Tag

from lite.errors import InvalidInput, quoted
from lite.inputs import PICTURE_KINDS, PICTURE_START, netpbm
from lite.inputs.room import Room, TooLarge
from lite.ir.dtypes import Array
from lite.pictures.options import MOST_PIXELS

_FORMATS = ["PNG", "BMP", "WEBP", "TIFF", "PPM"]
_TIFF_KINDS = (
    "it is damaged, or a TIFF of a kind that lite cannot read exactly, such as colour in floats, "
    "bands in separate planes, several bands of grey, 16 bits in which 0 is white, or floats of "
    "16 or 64 bits. Save it as PNG, PFM or .npy"
)
# libtiff gives values in the machine's byte order, and Pillow would swap these once more.
_NATIVE = {"F;32BF": "F;32NF", "I;16BS": "I;16NS", "I;32BS": "I;32NS"}
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_AS_STORED = {"La": "LA", "RGBX": "RGBA", "RGBa": "RGBA", "RGBaX": "RGBAX", "RGBaXX": "RGBAXX"}
# What turns a picture upright, by its EXIF orientation.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_PREVIEW_OR_MASK = 0b101  # bits of a TIFF page's NewSubfileType
_filters = threading.Lock()  # the warning filters belong to the whole process


class Decoded(NamedTuple):
    pixels: Image.Image | Array  # an array, by row, column and channel, if bytes cannot hold them
    white: int | None = None  # of an array of 9 to 16 bits without a sign
    is_netpbm: bool = False  # a PPM or PGM file
    has_unread_bands: bool = False  # a TIFF of colour, and of more bands than `pixels` has


class _Jpeg(JpegImagePlugin.JpegImageFile):
    """Reads JPEG as Pillow does, but does not look for a camera's previews or its resolution."""

    def _read_dpi_from_exif(self) -> None:
        """Does nothing, since some cameras give the resolution a type that fails the file."""


def as_image(values: Array) -> Image.Image:
    """Makes a picture of bytes that are by row, column and channel."""
    return Image.fromarray(values[..., 0] if values.shape[2] == 1 else values)


def decode(file: IO[bytes], what: str, room: Room | None) -> Decoded:
    """Decodes a picture. One that does not fit the `room` is refused by its header alone."""
    try:
        if not (header := netpbm.read_header(file)):
            return _with_pillow(file, what, room)
        _require_size(*header.shape[:2], np.dtype(header.dtype).itemsize > 1, what, room)
        values = netpbm.read_values(file, header)
        if values.itemsize == 1:
            return Decoded(as_image(values), is_netpbm=True)
        return Decoded(values, header.white, is_netpbm=bool(header.white))
    except InvalidInput:
        raise
    except Image.DecompressionBombError:  # Pillow does not tell the size
        if room is not None and room.pixels < MOST_PIXELS:
            raise TooLarge(f"{what} has more than {room.pixels:,} pixels (`max_pixels`)") from None
        raise TooLarge(f"{what} has more than {MOST_PIXELS:,} pixels, which is the limit") from None
    except UnidentifiedImageError:
        file.seek(0)
        known = PICTURE_START.match(start := file.read(32))
        reason = "its header is damaged" if known else f"it is no {PICTURE_KINDS}"
        reason = _TIFF_KINDS if known and start.startswith((b"II", b"MM")) else reason
    except Exception as error:  # the decoders raise many kinds
        reason = quoted(error)
    raise InvalidInput(f"{what} is no readable picture: {reason}")


def _require_size(height: int, width: int, is_deep: bool, what: str, room: Room | None) -> None:
    if room is not None:
        room.require_picture(height, width, is_deep, what)
    if height * width > MOST_PIXELS:
        raise TooLarge(f"{what} has {width} x {height} pixels, and the limit is {MOST_PIXELS:,}")


@contextlib.contextmanager
def _without_warnings() -> Iterator[None]:
    with _filters, warnings.catch_warnings(action="ignore"):
        yield


def _opened(file: IO[bytes]) -> Any:
    """Opens a picture with Pillow, which reads only its header."""
    file.seek(0)
    is_jpeg = file.read(2) == b"\xff\xd8"
    file.seek(0)
    with _without_warnings():
        return _Jpeg(file) if is_jpeg else Image.open(file, formats=_FORMATS)


def _raw_mode(picture: Any) -> str:
    """Returns Pillow's raw mode, which says how it will unpack the file's bytes."""
    arguments = picture.tile[0][3] if picture.tile else ""
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _loaded(picture: Any, raw_mode: str | None = None) -> Image.Image:
    if raw_mode is not None:
        for number, tile in enumerate(picture.tile):
            parts = (*tile[:3], raw_mode if isinstance(tile[3], str) else (raw_mode, *tile[3][1:]))
            picture.tile[number] = tile._make(parts) if hasattr(tile, "_make") else parts
    picture.load()  # the slow part, which threads may do at once
    turn = None
    # Only the orientation is read, so a fault elsewhere in the EXIF data does no harm.
    with _without_warnings(), contextlib.suppress(Exception):
        turn = _TURNS.get(picture.getexif().get(Tag.Orientation))
    upright: Image.Image = picture if turn is None else picture.transpose(turn)
    return upright


def _has_several_frames(file: IO[bytes], picture: Any) -> bool:
    """Tells whether a file holds several pictures. A TIFF's previews and masks do not count."""
    is_animated = getattr(picture, "is_animated", False)
    if picture.format != "TIFF" or not is_animated:
        return is_animated
    page, seen = _opened(file).tag_v2, {0}
    while page.next not in seen:
        seen.add(page.next)
        file.seek(page.next)
        with _without_warnings():
            page.load(file)
            if not page.get(Tag.NewSubfileType, 0) & _PREVIEW_OR_MASK:
                return True
    return False


def _keep_extra_band(picture: Any) -> str | None:
    """Prepares a TIFF to give the band after its colours, and to leave those as they are stored.

    Pillow would drop a fourth band that is not marked as alpha, and divide the colours by one that
    is marked as associated alpha. This gives the raw mode to load with, or None for Pillow's own.
    """
    bands, mark, layout = _raw_mode(picture).partition(";")
    if picture.format != "TIFF" or bands not in _AS_STORED:
        return None
    if picture.tag_v2.get(Tag.SamplesPerPixel) != len(bands):  # libtiff pads YCbCr to four bytes
        return None
    picture._mode = _AS_STORED[bands].rstrip("X")  # noqa: SLF001
    return _AS_STORED[bands] + mark + layout


def _with_pillow(file: IO[bytes], what: str, room: Room | None) -> Decoded:
    picture = _opened(file)
    raw_mode, bands = _keep_extra_band(picture), len(picture.getbands())
    tags = picture.tag_v2 if picture.format == "TIFF" else {}
    is_png16 = picture.format == "PNG" and ";16" in _raw_mode(picture)
    bits = max(tags.get(Tag.BitsPerSample, [16 if is_png16 else 8]))
    is_signed = 2 in tags.get(Tag.SampleFormat, ())
    _require_size(picture.height, picture.width, bits > 8 or is_signed, what, room)
    if _has_several_frames(file, picture):
        raise InvalidInput(f"{what} has several frames: save the one that you mean on its own")
    has_unread_bands = tags.get(Tag.SamplesPerPixel, bands) > bands
    is_planar = tags.get(Tag.PlanarConfiguration) == 2
    if has_unread_bands and bands < 3:  # nothing says that the first band is the picture
        raise UnidentifiedImageError
    if is_planar and (
        bands == 2 or (picture.mode == "RGBA" and tags.get(Tag.ExtraSamples) != (2,))
    ):
        raise UnidentifiedImageError  # Pillow would lose the last plane, or divide the others by it
    if bits <= 8 and not is_signed:
        return Decoded(_loaded(picture, raw_mode), None, picture.format == "PPM", has_unread_bands)
    if is_planar and (bands > 1 or picture.tile[0][0] == "raw"):
        raise UnidentifiedImageError
    if bands > 1:
        return Decoded(_colour(file, picture, raw_mode or _raw_mode(picture)), 2**16 - 1)
    native = _NATIVE.get(_raw_mode(picture)) if picture.tile[0][0] == "libtiff" else None
    values = np.asarray(_loaded(picture, native))[..., None]
    if picture.mode == "F":
        return Decoded(values)
    if tags.get(Tag.PhotometricInterpretation) == 0:  # some readers invert it, and some do not
        raise UnidentifiedImageError
    # Pillow has no types for signed bytes, nor for 32 bits without a sign.
    values = values.astype(f"{'i' if is_signed else 'u'}{-(-bits // 8)}")
    return Decoded(values, None if is_signed or bits > 16 else 2**bits - 1)


def _colour(file: IO[bytes], picture: Any, raw_mode: str) -> Array:
    """Reads 16-bit colour in two loads.

    Pillow keeps only the high byte of each value, and keeps the low byte when it is told the other
    byte order.
    """
    if raw_mode == "LA;16B":  # four bytes to a pixel, which RGBA holds as they are
        return np.asarray(_loaded(picture, "RGBA")).view(">u2")
    if raw_mode[:-1] not in ("RGB;16", "RGBA;16"):
        raise UnidentifiedImageError
    high = np.asarray(_loaded(picture, raw_mode), np.uint16)
    _keep_extra_band(again := _opened(file))
    low = np.asarray(_loaded(again, raw_mode[:-1] + _OTHER_ORDER[raw_mode[-1]]))
    return np.asarray(high << 8 | low)
