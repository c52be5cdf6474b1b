"""Finds the part of a picture that an input shows, for known and unknown sizes alike."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from lite.ir.value import DOUBLE, INT64, Operand, Size, Value
from lite.pictures.options import Pictures


class Stretch(NamedTuple):
    """Describes one axis of a picture.

    The part from `start` to `stop` is resized to `size` pixels. The input begins at the pixel
    `first` of those. If it reaches past their end, the rest is padding.
    """

    start: Operand
    stop: Operand
    size: Size
    first: Size = 0


def _real(size: Size) -> Operand:
    return size.cast(DOUBLE) if isinstance(size, Value) else size


def _whole(number: Operand) -> Size:
    return number.cast(INT64) if isinstance(number, Value) else int(number)


def _extreme(op: str, *operands: Operand) -> Any:
    if values := [x for x in operands if isinstance(x, Value)]:
        return values[0].b.elementwise(op, *operands)
    return (max if op == "Max" else min)(operands)


def _letterboxed(own: Sequence[Size], size: Sequence[int]) -> list[Stretch]:
    """Scales as YOLOX does, whose product of floats may fall a pixel short of the input."""
    reals = list(map(_real, own))
    factor = _extreme("Min", size[0] / reals[0], size[1] / reals[1])
    return [Stretch(0, n, _extreme("Max", _whole(n * factor), 1)) for n in reals]


def _resized_and_cropped(own: Sequence[Size], size: Sequence[int], ratio: float) -> list[Stretch]:
    """Does what `Resize` and `CenterCrop` do, in MegEngine and in torchvision."""
    least = [math.floor(n / ratio + 1e-9) for n in size]
    spans = []
    for axis, other in ((0, 1), (1, 0)):
        resized = _extreme("Max", own[axis] * least[other] // own[other], least[axis])
        spare = resized - size[axis]
        first = (spare + spare // 2 % 2) // 2  # A half goes to the even side, as with `round`.
        spans.append(Stretch(0, _real(own[axis]), resized, first))
    return spans


def _cropped(own: Sequence[Size], size: Sequence[int]) -> list[Stretch]:
    """Takes the largest centre of the input's proportions, as Pillow's `ImageOps.fit` does."""
    (width, height), ratio = map(_real, own), size[0] / size[1]
    kept = _extreme("Min", width, height * ratio), _extreme("Min", height, width / ratio)
    starts = [(whole - part) * 0.5 for whole, part in zip((width, height), kept, strict=True)]
    return [Stretch(at, at + part, n) for at, part, n in zip(starts, kept, size, strict=True)]


def framed(own: Sequence[Size], size: Sequence[int], options: Pictures) -> list[Stretch]:
    """Returns the stretches across and down a picture. Each pair of sizes is (width, height)."""
    if options.letterbox is not None:
        return _letterboxed(own, size)
    # OpenCV cannot resize a part that ends inside a pixel.
    if options.crop_ratio or (options.crop and options.resample == "opencv"):
        return _resized_and_cropped(own, size, options.crop_ratio or 1)
    if options.crop:
        return _cropped(own, size)
    return [Stretch(0, _real(n), wanted) for n, wanted in zip(own, size, strict=True)]
