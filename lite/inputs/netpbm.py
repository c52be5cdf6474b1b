"""Reads PPM, PGM and PFM files. Pillow would stretch the values of some, and refuse others."""

import math
import re
from typing import IO, NamedTuple

import numpy as np

from lite.ir.dtypes import Array

_GAP = rb"(?:\s|#[^\r\n]*+)++"
_HEADER = re.compile(rb"P([2356fF])%b(\d{1,18})%b(\d{1,18})%b([-+.\deE]+)\s" % ((_GAP,) * 3))
_LONGEST_HEADER = 2**16


class NetpbmHeader(NamedTuple):
    shape: tuple[int, int, int]
    dtype: str
    white: int | None  # floats have none
    is_text: bool
    text: bytes


def read_header(file: IO[bytes]) -> NetpbmHeader | None:
    """Parses a file's header, or returns None if it is no PPM, PGM or PFM file."""
    start = file.read(_LONGEST_HEADER)
    if not (found := _HEADER.match(start)):
        if re.match(rb"P[2356fF]\s", start):
            raise ValueError("its header is damaged")
        return None
    kind, width, height, last = found.groups()
    shape = (int(height), int(width), 3 if kind in b"36F" else 1)
    if kind in b"fF":  # the sign of its scale is the byte order; the magnitude is only a unit
        if not float(last):
            raise ValueError("its scale is 0, which tells no byte order")
        return NetpbmHeader(shape, "<f4" if float(last) < 0 else ">f4", None, False, found[0])
    if not 0 < (white := int(last)) < 2**16:
        raise ValueError("its maximum is not from 1 to 65535")
    return NetpbmHeader(shape, ">u2" if white > 255 else "u1", white, kind in b"23", found[0])


def read_values(file: IO[bytes], header: NetpbmHeader) -> Array:
    """Gives the stored values by row from the top, column and channel."""
    file.seek(len(header.text))
    count, data = math.prod(header.shape), file.read()
    if header.is_text:
        values = np.array(list(map(int, re.sub(_GAP, b" ", data).split())), header.dtype)
    else:
        size = count * np.dtype(header.dtype).itemsize
        # More bytes are a second frame, or shift every value, as after a header that ends in CR LF.
        # Only a line break after a clean header's pixels is harmless.
        endings = (b"", b"\n", b"\r\n") if header.text.endswith(b"\n") else (b"",)
        if len(data) < size or data[size:] not in endings:
            raise ValueError(f"its header calls for exactly {size:,} bytes of pixels")
        values = np.frombuffer(data, header.dtype, count)
    if not count or len(values) != count:
        raise ValueError(f"it holds {len(values):,} values, and its header calls for {count:,}")
    if header.white and values.max() > header.white:
        raise ValueError(f"it holds a value over its maximum, {header.white}")
    return values.reshape(header.shape)[:: 1 if header.white else -1]
