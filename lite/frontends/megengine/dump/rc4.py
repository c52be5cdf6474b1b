"""Implements MegEngine's variant of RC4, and the hash that goes with it.

The loops here serve installations without a C compiler; `_rc4.c` is 100 times faster.
"""

import itertools
import struct
from collections.abc import Iterator

_MASK = 2**64 - 1


def _stream(key: int) -> Iterator[int]:
    s, j = list(range(256)), 0
    for i in range(256):
        j = (j + s[i] + (key >> i % 8 * 8)) & 255
        s[i], s[j] = s[j], s[i]
    i = j = 0
    while True:
        i = (i + 1) & 255
        j = (j + s[i]) & 255
        a, b = s[i], s[j]
        s[i], s[j] = b, a
        c = s[(i << 5 ^ j >> 3) & 255] + s[(j << 5 ^ i >> 3) & 255]
        yield (s[(a + b) & 255] + s[(c ^ 0xAA) & 255]) & 255 ^ s[(j + b) & 255]


def apply_stream_in_python(data: memoryview, key: int) -> None:
    """Xors `data`, in place, with the key's stream."""
    stream = itertools.islice(_stream(key), 768, None)
    stream = itertools.islice(stream, next(stream), None)
    data[:] = bytes(byte ^ mask for byte, mask in zip(data, stream, strict=False))


def digest_in_python(data: memoryview, state: int) -> int:
    """Hashes whole 64-bit words."""
    for (word,) in struct.iter_unpack("<Q", data):
        word = (word ^ word >> 23) * 0x2127599BF4325C37 & _MASK
        state = (state ^ word ^ word >> 47) * 0x880355F21E6D1965 & _MASK
    return state


try:
    from lite.frontends.megengine.dump._rc4 import apply_stream, digest
except ImportError:
    apply_stream, digest = apply_stream_in_python, digest_in_python

__all__ = ["apply_stream", "digest"]
