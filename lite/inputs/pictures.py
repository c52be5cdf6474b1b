"""A picture file as an input."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import IO

import numpy as np
from PIL import Image, ImageOps

from lite.errors import InvalidInput
from lite.inputs.decoding import MOST_PIXELS, decode
from lite.ir.dtypes import Array
from lite.model import TensorInfo

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_LUMA = (0.299, 0.587, 0.114)  # as Pillow makes grey of 8-bit colour
_TRANSPARENT = "has transparent parts, which become white"

Note = Callable[[str], None]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pictures:
    """How a picture becomes an array. The fields are the flags of `lite-run`.

    `size` is (width, height), or () to keep each picture's own; by default it is the input's.
    """

    size: Sequence[int] | None = None
    crop: bool = False
    layout: str | None = None
    channels: str = "rgb"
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
        if self.layout not in (None, "nchw", "nhwc") or self.channels not in ("rgb", "bgr"):
            raise InvalidInput('layout is "nchw" or "nhwc", and channels is "rgb" or "bgr"')
        if 0 in self.scale:
            raise InvalidInput("`scale` divides, and cannot be 0")


def _layout(info: TensorInfo, given: str | None) -> str:
    if len(info.shape) not in (3, 4):
        raise InvalidInput(f"input {info} takes no picture: that has 3 or 4 axes")
    fitting = [name for name, at in (("nchw", -3), ("nhwc", -1)) if info.shape[at] in _MODES]
    if given in fitting or (given is None and len(fitting) == 1):
        return given or fitting[0]
    if given is None and fitting:
        raise InvalidInput(f"input {info} could have either layout: give `layout`")
    raise InvalidInput(f"input {info} has no 1, 3 or 4 channels in {given or 'any layout'}")


def _per_channel(numbers: Sequence[float], channels: int, field: str) -> Array:
    if len(numbers) not in (1, channels):
        raise InvalidInput(f"`{field}` has {len(numbers)} numbers, for {channels} channels")
    return np.array(numbers)


def _resized(picture: Image.Image, size: Sequence[int], crop: bool) -> Array:
    if size:
        resize = ImageOps.fit if crop else Image.Image.resize
        picture = resize(picture, (size[0], size[1]), Image.Resampling.BILINEAR)
    return np.atleast_3d(np.asarray(picture))


def _with_channels(picture: Image.Image, channels: int, note: Note) -> Image.Image:
    if picture.has_transparency_data and channels < 4:
        picture = picture.convert("RGBA")
        if np.asarray(picture)[..., 3].min() < 255:
            note(_TRANSPARENT)
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    return picture.convert(_MODES[channels])


def _deep_with_channels(values: Array, white: int, channels: int, note: Note) -> Array:
    colour, alpha = np.split(values, [1 if values.shape[2] < 3 else 3], axis=2)
    if channels < 4 and alpha.size and alpha.min() < white:
        note(_TRANSPARENT)
        colour = white - (white - colour) * (alpha / white)
    if channels == 1:
        is_grey = (colour == colour[..., :1]).all() or colour.shape[2] == 1
        return colour[..., :1] if is_grey else (colour @ _LUMA)[..., None]
    colour = np.broadcast_to(colour, (*colour.shape[:2], 3))
    if channels == 3:
        return colour
    return np.dstack([colour, alpha if alpha.size else np.full_like(colour[..., :1], white)])


def _deep_resized(values: Array, size: Sequence[int], crop: bool) -> Array:
    if not size or tuple(size) == values.shape[1::-1]:
        return values
    planes = (Image.fromarray(plane.astype(np.float32)) for plane in values.transpose(2, 0, 1))
    return np.dstack([_resized(plane, size, crop) for plane in planes])


def read_picture(
    file: IO[bytes],
    what: str,
    info: TensorInfo,
    options: Pictures,
    *,
    note: Note | None = None,
    limit: int | None = None,
) -> Array:
    """`what` names the picture in messages, and `limit` bounds the bytes of its pixels."""

    def tell(text: str) -> None:
        if note:
            note(f"{what} {text}")

    pixels, white, is_netpbm, has_more_frames = decode(file, what, limit)
    planar = _layout(info, options.layout) == "nchw"
    sizes = [size or 0 for size in info.shape[-3:]]
    channels, height, width = sizes if planar else (sizes[2], *sizes[:2])
    # As in load_and_run, a PPM or PGM file keeps its size unless asked.
    default = () if is_netpbm and not options.crop else (width, height)
    size = default if options.size is None else options.size
    if has_more_frames:
        tell("has several frames, of which the first is taken")
    if white and info.dtype.itemsize == 1:
        tell(f"has values from 0 to {white}, which become 0 to 255 for the input's {info.dtype}")
        scaled = np.rint(np.asarray(pixels) * (255 / white)).astype(np.uint8)
        pixels = Image.fromarray(scaled[..., 0] if scaled.shape[2] == 1 else scaled)
    elif white:
        tell(f"has values from 0 to {white}, which are kept")
    if isinstance(pixels, Image.Image):
        values = _resized(_with_channels(pixels, channels, tell), size, options.crop)
    else:
        values = _deep_with_channels(pixels, white or 1, channels, tell)
        values = _deep_resized(values, size, options.crop)
        if "f" not in (pixels.dtype.kind, info.dtype.kind):  # as 8-bit pixels are, when blended
            values = np.rint(values.astype(np.float64))
    if options.channels == "bgr" and channels > 1:
        values = values[..., [2, 1, 0, 3][:channels]]
    if options.mean:
        values = values - _per_channel(options.mean, channels, "mean")
    if options.scale:
        values = values / _per_channel(options.scale, channels, "scale")
    values = values.transpose(2, 0, 1) if planar else values
    return values[None] if len(info.shape) == 4 else values
