"""A picture file as an input."""

import contextlib
import dataclasses
import math
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import IO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from lite.errors import InvalidInput, quoted
from lite.inputs.arrays import TooLarge, require_room
from lite.ir.dtypes import Array
from lite.model import TensorInfo

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_filters = threading.Lock()  # the warning filters belong to the whole process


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
        if self.layout not in (None, "nchw", "nhwc") or self.channels not in ("rgb", "bgr"):
            raise InvalidInput('layout is "nchw" or "nhwc", and channels is "rgb" or "bgr"')
        if 0 in self.scale:
            raise InvalidInput("`scale` divides, and cannot be 0")


@contextlib.contextmanager
def _without_warnings() -> Iterator[None]:
    with _filters, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.simplefilter("error", Image.DecompressionBombWarning)
        yield


def _opened(source: str | IO[bytes], what: str, limit: int | None) -> tuple[Image.Image, bool]:
    """Upright, with 8 bits to a value; and whether it is a PPM or PGM file."""
    try:
        with _without_warnings():
            file = Image.open(source, formats=["PNG", "JPEG", "PPM"])
        with file:
            require_room(file.width * file.height * len(file.getbands()), limit, what)
            file.load()  # the slow part, which threads may do at once
            with _without_warnings():
                picture, is_raw = ImageOps.exif_transpose(file), file.format == "PPM"
    except TooLarge:
        raise
    except UnidentifiedImageError:
        raise InvalidInput(f"{what} is no readable picture: it is no PNG, JPEG or PPM") from None
    except Exception as error:  # the decoders raise many kinds
        raise InvalidInput(f"{what} is no readable picture: {quoted(error)}") from None
    if picture.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
        picture = Image.fromarray(np.rint(np.asarray(picture) / 257).astype(np.uint8))
    return picture, is_raw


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


def read_picture(
    source: str | IO[bytes],
    what: str,
    info: TensorInfo,
    options: Pictures,
    *,
    note: Callable[[str], None] | None = None,
    limit: int | None = None,
) -> Array:
    """`what` names the picture in messages, and `limit` bounds the bytes of its pixels."""
    picture, is_raw = _opened(source, what, limit)
    planar = _layout(info, options.layout) == "nchw"
    sizes = [size or 0 for size in info.shape[-3:]]
    channels, height, width = sizes if planar else (sizes[2], *sizes[:2])
    if picture.has_transparency_data and channels < 4:
        picture = picture.convert("RGBA")
        if note and np.asarray(picture)[..., 3].min() < 255:
            note(f"{what} has transparent parts, which become white")
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    picture = picture.convert(_MODES[channels])
    # As in load_and_run, a PPM or PGM file keeps its size unless asked.
    default = () if is_raw and not options.crop else (width, height)
    if size := default if options.size is None else options.size:
        resize = ImageOps.fit if options.crop else Image.Image.resize
        picture = resize(picture, (size[0], size[1]), Image.Resampling.BILINEAR)
    values: Array = np.asarray(picture).reshape(picture.height, picture.width, channels)
    if options.channels == "bgr" and channels > 1:
        values = values[..., [2, 1, 0, 3][:channels]]
    if options.mean:
        values = values - _per_channel(options.mean, channels, "mean")
    if options.scale:
        values = values / _per_channel(options.scale, channels, "scale")
    values = values.transpose(2, 0, 1) if planar else values
    return values[None] if len(info.shape) == 4 else values
