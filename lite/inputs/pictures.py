"""Turns a picture file into an input.

What the two leave open must be stated, and is not guessed.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import IO, Any

import numpy as np
from PIL import Image

from lite.errors import InvalidInput
from lite.inputs.decoding import Decoded, as_image, decode
from lite.inputs.resampling import resized
from lite.inputs.room import Room, weight
from lite.ir.dtypes import Array
from lite.model import TensorInfo
from lite.pictures.options import Pictures, canvas_of, stated, swapped_colours

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_GREY_MODES = ("1", "L", "LA")
_LUMA = (0.299, 0.587, 0.114)  # as Pillow and OpenCV make grey of colour
_RECORDED_IF_STATED = {"resample", "crop_ratio", "letterbox"}

Pixels = Image.Image | Array
Resize = Callable[[Image.Image], Array]


def effects(options: Pictures, inputs: Sequence[TensorInfo]) -> dict[str, Any]:
    """Gives the options as far as they can change a value, for the record of a batch job.

    With no order stated, whatever is read at all comes as RGB. A depth mostly decides only which
    pictures are refused, so it is left out unless it changes which are brought to 8 bits.
    """
    fields = dataclasses.asdict(options) | {"channels": options.channels or "rgb"}
    if all(_takes_8_bits(info, options.depth) == _takes_8_bits(info, None) for info in inputs):
        del fields["depth"]
    unstated = _RECORDED_IF_STATED - stated(options).keys()
    return {name: value for name, value in fields.items() if name not in unstated}


def _takes_8_bits(info: TensorInfo, depth: int | str | None) -> bool:
    """Tells whether the values of a 16-bit picture are brought to the range from 0 to 255."""
    return depth == "8" or (info.dtype.itemsize == 1 and depth != "16")


def _at_depth(picture: Decoded, what: str, info: TensorInfo, options: Pictures) -> Pixels:
    """Gives the pixels, if the stated depth or the input's type says what their values mean."""
    pixels, depth = picture.pixels, options.depth
    dtype = np.dtype(np.uint8) if isinstance(pixels, Image.Image) else pixels.dtype
    if picture.white and _takes_8_bits(info, depth):
        return as_image(np.rint(np.asarray(pixels) * (255 / picture.white)).astype(np.uint8))
    # Like floats, 32-bit integers have no usual range.
    own = {1: "8", 2: "16"}.get(dtype.itemsize, "float")
    is_settled = "f" not in (dtype.kind, info.dtype.kind) and dtype.itemsize == info.dtype.itemsize
    if depth in (own, "any") or (depth is None and (own == "8" or is_settled)):
        return pixels
    kind = "floats" if dtype.kind == "f" else f"{8 * dtype.itemsize}-bit values"
    if depth is not None:
        raise InvalidInput(f"{what} has {kind}, and `depth` is {depth}")
    other = ", or `depth` 8 to bring them to 0 to 255" if picture.white else ""
    raise InvalidInput(
        f"{what} has {kind}, and most models expect 0 to 255: "
        f"give `depth` {own} to keep them as they are{other}"
    )


def _is_colour(pixels: Pixels) -> bool:
    if not isinstance(pixels, Image.Image):
        return bool(pixels.shape[2] > 2)
    if pixels.mode not in ("P", "PA"):
        return pixels.mode not in _GREY_MODES
    palette = np.reshape(pixels.getpalette() or [], (-1, 3))
    used = np.array(pixels.histogram()[: len(palette)]) > 0
    return bool(np.ptp(palette[used], axis=1).any())


def _require_channels(picture: Decoded, what: str, channels: int, order: str | None) -> None:
    """Raises an error unless it is clear what each of the input's channels gets."""
    pixels = picture.pixels
    if channels == 4 and picture.has_unread_bands:
        raise InvalidInput(f"{what} has bands that lite cannot read as 4 channels: save it as .npy")
    if channels == 4 and not _has_fourth_channel(pixels):
        raise InvalidInput(
            f"{what} has no alpha or other band beside its colours, and the input has 4 channels"
        )
    if order is not None or not _is_colour(pixels):
        return
    if channels == 3 and not picture.is_netpbm:
        raise InvalidInput(
            f"{what} is in colour, and a model does not tell in which order it takes colours: "
            "give `channels` bgr or rgb. MegEngine's zoos use BGR, and PyTorch's use RGB"
        )
    if channels == 1 and isinstance(pixels, Image.Image) and pixels.mode in ("P", "PA"):
        raise InvalidInput(
            f"{what} has a palette of colours, so one channel could be its brightness or its "
            "indices: give `channels` rgb for the brightness, or save the indices as a grey picture"
        )


def _has_fourth_channel(pixels: Pixels) -> bool:
    if isinstance(pixels, Image.Image):
        return pixels.has_transparency_data
    return pixels.shape[2] in (2, 4)


def _fitted(picture: Image.Image, channels: int, resize: Resize) -> Array:
    """Brings an 8-bit picture to the input's channels and size."""
    if channels == 4:  # each alone, since Pillow would weigh the colours by the fourth
        return np.dstack([resize(band) for band in picture.convert("RGBA").split()])
    picture.info.pop("transparency", None)  # Pillow warns when it drops that of a palette
    if picture.mode not in (*_GREY_MODES, "RGB"):  # it cannot make grey of every mode at once
        picture = picture.convert("RGB")
    if picture.mode != _MODES[channels]:  # else `convert` would copy it
        picture = picture.convert(_MODES[channels])
    return resize(picture)


def _deep_fitted(values: Array, channels: int, resize: Resize | None) -> Array:
    """Brings a picture whose values do not fit in bytes to the input's channels and size."""
    colour, fourth = np.split(values, [1 if values.shape[2] < 3 else 3], axis=2)
    if channels == 1:
        is_grey = (colour == colour[..., :1]).all() or colour.shape[2] == 1
        values = colour[..., :1] if is_grey else (colour @ _LUMA)[..., None]
    else:
        colour = np.broadcast_to(colour, (*colour.shape[:2], 3))
        values = colour if channels == 3 else np.dstack([colour, fourth])
    if resize is None:
        return values
    planes = (Image.fromarray(plane.astype(np.float32)) for plane in values.transpose(2, 0, 1))
    return np.dstack([resize(plane) for plane in planes])


def _with_open_sizes(size: tuple[int, ...], own: Sequence[int]) -> tuple[int, ...]:
    """Fills in a width or a height that the model leaves open, so as to keep the proportions."""
    if all(size):
        return size
    factor = max(n / old for n, old in zip(size, own, strict=True)) or 1
    return tuple(n or max(round(old * factor), 1) for n, old in zip(size, own, strict=True))


def read_picture(
    file: IO[bytes], what: str, info: TensorInfo, options: Pictures, room: Room | None = None
) -> Array:
    """Reads a picture as the array for the input `info`. Every command uses this function.

    `what` names the picture in messages, and `room` bounds its pixels and the array.
    """
    return picture_values(decode(file, what, room), what, info, options, room)


def picture_values(
    picture: Decoded, what: str, info: TensorInfo, options: Pictures, room: Room | None = None
) -> Array:
    """Does all that `read_picture` does after decoding."""
    channels, height, width, is_planar = canvas_of(info.shape, str(info), options)
    _require_channels(picture, what, channels, options.channels)
    pixels = _at_depth(picture, what, info, options)
    # As in load_and_run, a PPM or PGM file keeps its size unless asked.
    is_asked = stated(options).keys() & {"crop", *_RECORDED_IF_STATED}
    default = () if picture.is_netpbm and not is_asked else (width, height)
    own = pixels.size if isinstance(pixels, Image.Image) else pixels.shape[1::-1]
    size = _with_open_sizes(default, own) if options.size is None else options.size
    if room is not None:
        room.require_inputs(weight((channels, *(size or own)), info.dtype))

    def resize(image: Image.Image) -> Array:
        return resized(image, size, options, room)

    if isinstance(pixels, Image.Image):
        values = _fitted(pixels, channels, resize)
    else:
        is_kept = tuple(size) in ((), own) and not options.crop_ratio
        values = _deep_fitted(pixels, channels, None if is_kept else resize)
        if "f" not in (pixels.dtype.kind, info.dtype.kind):  # as 8-bit pixels are, when blended
            limits = np.iinfo(pixels.dtype)  # A bicubic filter overshoots.
            values = np.rint(values.astype(np.float64)).clip(limits.min, limits.max)
    if options.channels == "bgr" and channels > 1:
        values = values[..., swapped_colours(channels)]
    if options.mean:
        values = values - np.array(options.mean)
    if options.scale:
        values = values / np.array(options.scale)
    values = values.transpose(2, 0, 1) if is_planar else values
    return values[None] if len(info.shape) == 4 else values
