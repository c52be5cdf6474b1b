"""Keeps MegEngine's file of algorithm choices unchanged between `load` and `save`.

lite needs no such file, but older programs load and save one, and MegEngine may read it again.
"""

import io
import os
import struct
from pathlib import Path

from lite.arguments import as_path
from lite.errors import InvalidInput, quoted_path
from lite.files import whole_file

__all__ = ["load", "save"]

_EMPTY = bytes(4)
_held = _EMPTY


def _is_cache(data: bytes) -> bool:
    """Tells whether the bytes have the form of a kernel cache.

    That is a count of categories, each with a name, a count, and that many keys and values.
    """
    file = io.BytesIO(data)

    def number() -> int:
        return int(struct.unpack("<I", file.read(4))[0])

    try:
        for _ in range(number()):
            file.seek(number(), os.SEEK_CUR)
            for _ in range(2 * number()):
                file.seek(number(), os.SEEK_CUR)
    except struct.error:
        return False
    return file.tell() == len(data)


def load(path: str | os.PathLike[str]) -> None:
    """Reads the cache at `path`, which need not exist, and holds it for `save`."""
    global _held
    path = as_path("path", path)
    data = (Path(path).read_bytes() if Path(path).is_file() else b"") or _EMPTY
    if not _is_cache(data):
        raise InvalidInput(f"{quoted_path(path)} is no kernel cache, and is ignored")
    _held = data


def save(path: str | os.PathLike[str]) -> None:
    with whole_file(path) as file:
        file.write(_held)
