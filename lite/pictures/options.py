"""Defines `Pictures`, the options with which a picture becomes an input."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

from lite.arguments import require_type
from lite.errors import InvalidInput, quoted, require_known
from lite.ir.dtypes import DType
from lite.ir.origin import Origin
from lite.program import Shape

MOST_PIXELS = 89_478_485  # Pillow's own: 256 MiB of RGB

_ORDERS = ("rgb", "bgr")
_DEPTHS = ("8", "16", "float", "any")
_FILTERS = ("bilinear", "bicubic", "opencv")
_CHANNEL_COUNTS = (1, 3, 4)
_STRETCHED = {"crop": False, "crop_ratio": None, "letterbox": None}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pictures:
    """Says how a picture becomes an array. The fields are the flags of `lite-run`.

    `size` is (width, height), or () to keep each picture's own; by default it is the input's.
    `resample` names the filter: Pillow's "bilinear" or "bicubic", or "opencv".
    `crop_ratio` is the share of the shorter side that a crop of the centre keeps.
    `letterbox` keeps the whole picture in the top left corner, and fills the rest with this value.
    `channels` is the order in which the model takes colours: "rgb" or "bgr".
    `depth` is the kind of values that it takes: 8 or 16 bits, "float", or "any".
    """

    size: Sequence[int] | None = None
    resample: str = "bilinear"
    crop: bool = False
    crop_ratio: float | None = None
    letterbox: int | None = None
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
        if self.size is not None:
            object.__setattr__(self, "size", tuple(size))
        if self.layout not in (None, "nchw", "nhwc") or self.channels not in (None, *_ORDERS):
            raise InvalidInput('layout is "nchw" or "nhwc", and channels is "rgb" or "bgr"')
        if self.depth is not None:
            object.__setattr__(self, "depth", str(self.depth))
        if self.depth not in (None, *_DEPTHS):
            raise InvalidInput('`depth` is 8, 16, "float" or "any"')
        if 0 in self.scale:
            raise InvalidInput("`scale` divides, and cannot be 0")
        self._check_framing()

    def _check_framing(self) -> None:
        if self.resample not in _FILTERS:
            raise InvalidInput(f"`resample` is one of {', '.join(map(quoted, _FILTERS))}")
        if self.crop_ratio is not None:
            if not isinstance(self.crop_ratio, Real) or not 0.01 <= float(self.crop_ratio) <= 1:
                raise InvalidInput("`crop_ratio` is a number from 0.01 to 1, such as 0.875")
            object.__setattr__(self, "crop_ratio", float(self.crop_ratio))
        if self.letterbox is None:
            return
        if type(self.letterbox) is not int or not 0 <= self.letterbox <= 255:
            raise InvalidInput("`letterbox` is the value of the padding, from 0 to 255")
        if self.crop or self.crop_ratio:
            raise InvalidInput("`letterbox` keeps the whole picture, and cannot go with a crop")


def changed(pictures: Pictures, fields: Mapping[str, Any]) -> Pictures:
    """Replaces some options by name. A crop or a letterbox replaces any earlier one."""
    require_known("picture option", fields, [field.name for field in dataclasses.fields(Pictures)])
    require_type("crop", fields.get("crop", False), bool, "true or false")
    undone: dict[str, Any] = {"crop_ratio": None} if "crop" in fields else {}
    if fields.get("crop") or any(
        fields.get(name) is not None for name in ("crop_ratio", "letterbox")
    ):
        undone = _STRETCHED
    return dataclasses.replace(pictures, **{**undone, **fields})


def stated(pictures: Pictures) -> dict[str, Any]:
    """Returns the options that do not have their default."""
    values = ((field, getattr(pictures, field.name)) for field in dataclasses.fields(Pictures))
    return {field.name: value for field, value in values if value != field.default}


def checked_order(order: object) -> str | None:
    """Checks a `picture_input`, which names the order of a decoded picture's colours."""
    if order not in (None, *_ORDERS):
        raise InvalidInput('`picture_input` is "rgb" or "bgr"')
    return None if order is None else str(order)


def swapped_colours(channels: int) -> list[int]:
    """Lists the channels in the order that turns RGB into BGR, or back. Grey and alpha stay."""
    return [2, 1, 0, 3][:channels] if channels > 1 else [0]


class Canvas(NamedTuple):
    """Describes an input as a place for a picture. A size of 0 is open."""

    channels: int
    height: int
    width: int
    is_planar: bool


def canvas_of(shape: Shape, what: str, options: Pictures) -> Canvas:
    """Reads the shape of the input `what`, or raises unless it takes pictures with the options."""
    if len(shape) not in (3, 4):
        raise InvalidInput(f"input {what} takes no picture: that has 3 or 4 axes")
    given = options.layout
    fitting = [name for name, at in (("nchw", -3), ("nhwc", -1)) if shape[at] in _CHANNEL_COUNTS]
    if given is None and fitting[1:]:
        raise InvalidInput(f"input {what} could have either layout: give `layout`")
    if not fitting or given not in (None, *fitting):
        raise InvalidInput(f"input {what} has no 1, 3 or 4 channels in {given or 'any layout'}")
    first, second, third = (size or 0 for size in shape[-3:])
    is_planar = (given or fitting[0]) == "nchw"
    made = Canvas(first, second, third, True) if is_planar else Canvas(third, first, second, False)
    for field, numbers in (("mean", options.mean), ("scale", options.scale)):
        if len(numbers) not in (0, 1, made.channels):
            raise InvalidInput(
                f"`{field}` has {len(numbers)} numbers, for {made.channels} channels"
            )
    if options.crop_ratio or options.letterbox is not None:
        size = (made.width, made.height) if options.size is None else options.size
        if not (size and all(size)):
            raise InvalidInput(f"`crop_ratio` and `letterbox` need a `size` for input {what}")
    return made


class PictureInput(NamedTuple):
    """Says how a graph makes a model's own input of a decoded picture."""

    options: Pictures  # with the size, or () if there is no resizing, and the layout
    order: str  # of the colours in the picture
    dtype: DType  # of the model's own input
    channels: int
    origin: Origin  # It stands for an operator, in messages and in profiles.
