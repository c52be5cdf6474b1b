"""Limits what an untrusted file may become. Each limit is checked before the memory is taken."""

import math
import zipfile
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lite.errors import InvalidInput

_MOST_MEMBERS = 1024
_LEAST_SIDE = 64  # each row and column has a cost of its own, so a thin picture is not cheap
_DEEP = 4  # values of more than 8 bits are worked on as floats


class TooLarge(InvalidInput):
    """A file or a request holds more than its reader was allowed to take."""


def value_count(shape: Sequence[int | None]) -> int:
    """Counts an array's values. An empty or unknown axis counts as 1: the others still cost."""
    return math.prod(filter(None, shape))


def weight(shape: Sequence[int | None], dtype: np.dtype[Any]) -> int:
    """Gives an array's bytes, as `value_count` counts its values."""
    return value_count(shape) * dtype.itemsize


def require_within(amount: int, limit: int, keyword: str, statement: str) -> None:
    """Raises `TooLarge` if `amount` is over `limit`.

    `statement` has `{}` for the amount, and `keyword` names the argument that sets the limit.
    """
    if amount > limit:
        start, _, end = statement.rpartition("{}")  # a name before it may hold braces
        raise TooLarge(f"{start}{amount:,}{end}, and `{keyword}` is {limit:,}")


class Room(NamedTuple):
    unpacked: int  # bytes that a compressed file may hold
    pixels: int  # of one picture
    inputs: int  # bytes of all inputs, in the model's types

    def require_unpacked(self, size: int, what: str) -> None:
        require_within(size, self.unpacked, "max_request_bytes", what + " unpacks to {} bytes")

    def require_archive(self, members: Sequence[zipfile.ZipInfo], what: str) -> None:
        if len(members) > _MOST_MEMBERS:
            raise TooLarge(f"{what} holds more than {_MOST_MEMBERS:,} files")
        # Python unpacks the other methods with no regard for a member's stated size.
        if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
            raise ValueError("it is not compressed with deflate, as numpy's files are")
        self.require_unpacked(sum(member.file_size for member in members), what)

    def require_picture(self, height: int, width: int, is_deep: bool, what: str) -> None:
        count = max(height * width, max(height, width) * min(_LEAST_SIDE, max(height, width)))
        count *= _DEEP if is_deep else 1
        verb = "has" if count == height * width else "counts as"
        statement = f"{what}, of {width} x {height}, {verb} {{}} pixels"
        require_within(count, self.pixels, "max_pixels", statement)

    def require_inputs(self, size: int) -> None:
        statement = "in the model's types, the inputs count as {} bytes"
        require_within(size, self.inputs, "max_input_bytes", statement)
