"""Turns a picture file into an input.

What the two leave open must be stated, and is not guessed.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
from PIL import Image, ImageOps

from lite.errors import InvalidInput
from lite.inputs.decoding import MOST_PIXELS, Decoded, as_image, decode
from lite.inputs.room import Room, weight
from lite.ir.dtypes import Array
from lite.model import TensorInfo

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_GREY_MODES = ("1", "L", "LA")
_LUMA = (0.299, 0.587, 0.114)  # as Pillow and OpenCV make grey of colour
_DEPTHS = ("8", "16", "float", "any")

Pixels = Image.Image | Array


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pictures:
    """Says how a picture becomes an array. The fields are the flags of `lite-run`.

    `size` is (width, height), or () to keep each picture's own; by default it is the input's.
    `channels` is the order in which the model takes colours: "rgb" or "bgr".
    `depth` is the kind of values that it takes: 8 or 16 bits, "float", or "any".
    """

    size: Sequence[int] | None = None
    crop: bool = False
    layout: str | None = None
    channels: str | None = None
    depth: int | str | None = None
    mean: Sequence[float] = ()
    scale: Sequence[float] = ()

    def __post_init__(self) -> None:
        try:
            for name in ("mean", "scale"):
                if isinstance(numbers := getattr(self, name), str | bytes):
                    raise TypeError  # each digit would become a number
                object.__setattr__(self, name, tuple(map(float, numbers)))
            size = () if self.size is None else self.size
            sound = not isinstance(size, str | bytes) and len(size) in (0, 2)
            sound = sound and all(isinstance(n, int) and n > 0 for n in size)
        except (TypeError, ValueError):
            sound = False
        if not sound or not all(map(math.isfinite, (*self.mean, *self.scale))):
            raise InvalidInput("size is (width, height) or (), and mean and scale list numbers")
        if math.prod(size) > MOST_PIXELS:
            raise InvalidInput(f"`size` is over the limit of {MOST_PIXELS:,} pixels")
        if self.layout not in (None, "nchw", "nhwc") or self.channels not in (None, "rgb", "bgr"):
            raise InvalidInput('layout is "nchw" or "nhwc", and channels is "rgb" or "bgr"')
        if self.depth is not None:
            object.__setattr__(self, "depth", str(self.depth))
        if self.depth not in (None, *_DEPTHS):
            raise InvalidInput('`depth` is 8, 16, "float" or "any"')
        if 0 in self.scale:
            raise InvalidInput("`scale` divides, and cannot be 0")


def effects(options: Pictures, inputs: Sequence[TensorInfo]) -> dict[str, Any]:
    """Gives the options as far as they can change a value, for the record of a batch job.

    With no order stated, whatever is read at all comes as RGB. A depth mostly decides only which
    pictures are refused, so it is left out unless it changes which are brought to 8 bits.
    """
    fields = dataclasses.asdict(options) | {"channels": options.channels or "rgb"}
    if all(_takes_8_bits(info, options.depth) == _takes_8_bits(info, None) for info in inputs):
        del fields["depth"]
    return fields


def _layout(info: TensorInfo, given: str | None) -> str:
    if len(info.shape) not in (3, 4):
        raise InvalidInput(f"input {info} takes no picture: that has 3 or 4 axes")
    fitting = [name for name, at in (("nchw", -3), ("nhwc", -1)) if info.shape[at] in _MODES]
    if given in fitting or (given is None and len(fitting) == 1):
        return given or fitting[0]
    if given is None and fitting:
        raise InvalidInput(f"input {info} could have either layout: give `layout`")
    raise InvalidInput(f"input {info} has no 1, 3 or 4 channels in {given or 'any layout'}")


def _sizes(info: TensorInfo, layout: str | None) -> tuple[int, int, int]:
    """Gives the input's channels, height and width. An open size is 0."""
    is_planar = _layout(info, layout) == "nchw"
    first, second, third = (size or 0 for size in info.shape[-3:])
    return (first, second, third) if is_planar else (third, first, second)


def require_suitable(info: TensorInfo, options: Pictures) -> None:
    """Raises an error unless the input can take pictures with these options."""
    channels = _sizes(info, options.layout)[0]
    for field, numbers in (("mean", options.mean), ("scale", options.scale)):
        if len(numbers) not in (0, 1, channels):
            raise InvalidInput(f"`{field}` has {len(numbers)} numbers, for {channels} channels")


def _takes_8_bits(info: TensorInfo, depth: int | str | None) -> bool:
    """Tells whether the values of a 16-bit picture are brought to the range from 0 to 255."""
    return depth == "8" or (info.dtype.itemsize == 1 and depth != "16")


def _at_depth(picture: Decoded, what: str, info: TensorInfo, options: Pictures) -> Pixels:
    """Gives the pixels, if the stated depth or the input's type says what their values mean."""
    pixels, stated = picture.pixels, options.depth
    dtype = np.dtype(np.uint8) if isinstance(pixels, Image.Image) else pixels.dtype
    if picture.white and _takes_8_bits(info, stated):
        return as_image(np.rint(np.asarray(pixels) * (255 / picture.white)).astype(np.uint8))
    # Like floats, 32-bit integers have no usual range.
    own = {1: "8", 2: "16"}.get(dtype.itemsize, "float")
    is_settled = "f" not in (dtype.kind, info.dtype.kind) and dtype.itemsize == info.dtype.itemsize
    if stated in (own, "any") or (stated is None and (own == "8" or is_settled)):
        return pixels
    kind = "floats" if dtype.kind == "f" else f"{8 * dtype.itemsize}-bit values"
    if stated is not None:
        raise InvalidInput(f"{what} has {kind}, and `depth` is {stated}")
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


def _resized(picture: Image.Image, size: Sequence[int], crop: bool) -> Array:
    if size:
        resize = ImageOps.fit if crop else Image.Image.resize
        picture = resize(picture, (size[0], size[1]), Image.Resampling.BILINEAR)
    return np.atleast_3d(np.asarray(picture))


def _fitted(picture: Image.Image, channels: int, size: Sequence[int], crop: bool) -> Array:
    """Brings an 8-bit picture to the input's channels and size."""
    if channels == 4:  # each alone, since Pillow would weigh the colours by the fourth
        return np.dstack([_resized(band, size, crop) for band in picture.convert("RGBA").split()])
    picture.info.pop("transparency", None)  # Pillow warns when it drops that of a palette
    if picture.mode not in (*_GREY_MODES, "RGB"):  # it cannot make grey of every mode at once
        picture = picture.convert("RGB")
    if picture.mode != _MODES[channels]:  # else `convert` would copy it
        picture = picture.convert(_MODES[channels])
    return _resized(picture, size, crop)


def _deep_fitted(values: Array, channels: int, size: Sequence[int], crop: bool) -> Array:
    """Brings a picture whose values do not fit in bytes to the input's channels and size."""
    colour, fourth = np.split(values, [1 if values.shape[2] < 3 else 3], axis=2)
    if channels == 1:
        is_grey = (colour == colour[..., :1]).all() or colour.shape[2] == 1
        values = colour[..., :1] if is_grey else (colour @ _LUMA)[..., None]
    else:
        colour = np.broadcast_to(colour, (*colour.shape[:2], 3))
        values = colour if channels == 3 else np.dstack([colour, fourth])
    if not size or tuple(size) == values.shape[1::-1]:
        return values
    planes = (Image.fromarray(plane.astype(np.float32)) for plane in values.transpose(2, 0, 1))
    return np.dstack([_resized(plane, size, crop) for plane in planes])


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
    picture = decode(file, what, room)
    require_suitable(info, options)
    channels, height, width = _sizes(info, options.layout)
    _require_channels(picture, what, channels, options.channels)
    pixels = _at_depth(picture, what, info, options)
    # As in load_and_run, a PPM or PGM file keeps its size unless asked.
    default = () if picture.is_netpbm and not options.crop else (width, height)
    own = pixels.size if isinstance(pixels, Image.Image) else pixels.shape[1::-1]
    size = _with_open_sizes(default, own) if options.size is None else options.size
    if room is not None:
        room.require_inputs(weight((channels, *(size or own)), info.dtype))
    if isinstance(pixels, Image.Image):
        values = _fitted(pixels, channels, size, options.crop)
    else:
        values = _deep_fitted(pixels, channels, size, options.crop)
        if "f" not in (pixels.dtype.kind, info.dtype.kind):  # as 8-bit pixels are, when blended
            values = np.rint(values.astype(np.float64))
    if options.channels == "bgr" and channels > 1:
        values = values[..., [2, 1, 0, 3][:channels]]
    if options.mean:
        values = values - np.array(options.mean)
    if options.scale:
        values = values / np.array(options.scale)
    values = values.transpose(2, 0, 1) if _layout(info, options.layout) == "nchw" else values
    return values[None] if len(info.shape) == 4 else values
