"""Checks the ranges of input shapes that one program is to serve."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from lite.arguments import name_list
from lite.errors import InvalidInput, quoted, require_known
from lite.execution.storage import checked_shape
from lite.model import TensorInfo
from lite.settings import ShapeRange

ShapeRanges = Mapping[str, Sequence[Sequence[int]]]

_SHAPE = r":[0-9]{1,10}(?:x[0-9]{1,10})*"
_TEXT = re.compile(rf"(.*?)((?:{_SHAPE}){{2,3}})", re.DOTALL)


def _parsed(text: str) -> tuple[str, list[list[int]]]:
    if (match := _TEXT.fullmatch(text.strip())) is None:
        raise InvalidInput(
            f"{quoted(text)} is no range of shapes, such as data:1x3x224x224:8x3x448x448"
        )
    return match[1], [list(map(int, shape.split("x"))) for shape in match[2].split(":")[1:]]


def _range(info: TensorInfo, given: Any) -> ShapeRange:
    about = f"`shape_ranges` of input {quoted(info.name)}"
    if not isinstance(given, Sequence) or len(given) not in (2, 3):
        raise InvalidInput(f"{about} are two shapes, min and max, or three with opt between them")
    least, *middle, most = map(checked_shape, given)
    if any(len(shape) != len(info.shape) for shape in (least, *middle, most)):
        raise InvalidInput(f"{about} must each have {len(info.shape)} axes")
    axes = zip(least, info.shape, most, strict=True)
    usual = middle[0] if middle else tuple(min(max(a, n or a), b) for a, n, b in axes)
    if not all(1 <= a <= n <= b < 2**31 for a, n, b in zip(least, usual, most, strict=True)):
        raise InvalidInput(f"{about} must have 1 <= min <= opt <= max < 2**31 on every axis")
    return ShapeRange(info.name, least, usual, most)


def named_ranges(given: ShapeRanges | Collection[str] | None) -> dict[str, Any]:
    """Gives each range with its input's name, from a mapping or from texts."""
    if isinstance(given, Mapping):
        return dict(given)
    return dict(map(_parsed, name_list("shape_ranges", () if given is None else given)))


def checked_ranges(
    inputs: Sequence[TensorInfo], given: ShapeRanges | Collection[str] | None
) -> tuple[ShapeRange, ...]:
    """Returns a range for every input, or none if none is given.

    An input that is not named keeps its dumped shape.
    """
    given = named_ranges(given)
    require_known("input", given, [info.name for info in inputs])
    for info in inputs if given else ():
        if None in info.shape and info.name not in given:
            raise InvalidInput(f"input {info} has open sizes, and so needs `shape_ranges` too")
    return tuple(_range(i, given.get(i.name, [i.shape] * 2)) for i in inputs) if given else ()
