"""PFM files, and PPM and PGM files of more than 8 bits, which Pillow would rescale or refuse."""

import math
import re
from typing import IO, NamedTuple

import numpy as np

from lite.ir.dtypes import Array

_GAP = rb"(?:\s|#[^\r\n]*+)++"
_HEADER = re.compile(rb"P([2356fF])%b(\d{1,18})%b(\d{1,18})%b([-+.\deE]+)\s" % ((_GAP,) * 3))
_LONGEST_HEADER = 2**16


class Header(NamedTuple):
    shape: tuple[int, int, int]
    dtype: str
    white: int | None  # floats have none
    is_text: bool
    length: int


def deep_header(file: IO[bytes]) -> Header | None:
    """None for any other file."""
    if not (found := _HEADER.match(file.read(_LONGEST_HEADER))):
        return None
    kind, width, height, last = found.groups()
    shape = (int(height), int(width), 3 if kind in b"36F" else 1)
    if kind in b"fF":  # the sign of its scale is the byte order; the magnitude is only a unit
        if not float(last):
            raise ValueError("its scale is 0, which tells no byte order")
        return Header(shape, "<f4" if float(last) < 0 else ">f4", None, False, found.end())
    if not 255 < int(last) < 2**16:
        return None
    return Header(shape, ">u2", int(last), kind in b"23", found.end())


def read_values(file: IO[bytes], header: Header) -> Array:
    """By row from the top, column and channel."""
    file.seek(header.length)
    count = math.prod(header.shape)
    if header.is_text:
        values = np.array(list(map(int, re.sub(_GAP, b" ", file.read()).split())), header.dtype)
    else:
        size = count * np.dtype(header.dtype).itemsize
        # One byte more would shift every value, as after a header whose lines end in CR LF.
        if len(data := file.read(size + 1)) != size:
            raise ValueError(f"its header calls for exactly {size:,} bytes of pixels")
        values = np.frombuffer(data, header.dtype)
    if not count or len(values) != count:
        raise ValueError(f"it holds {len(values):,} values, and its header calls for {count:,}")
    if header.white and values.max() > header.white:
        raise ValueError(f"it holds a value over its maximum, {header.white}")
    return values.reshape(header.shape)[:: 1 if header.white else -1]
