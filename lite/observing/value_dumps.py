"""Reads and writes MegEngine's binary dump of a variable: a header, a description, the values."""

import math
import os
import re
import struct
from pathlib import Path

import numpy as np

from lite.arguments import as_path
from lite.errors import InvalidInput, quoted_path
from lite.files import whole_file
from lite.ir.dtypes import Array, DType
from lite.program import MAX_RANK

# What the format calls each type. The others are written as the numbers that hold them.
_CODES = {"float32": 0, "uint8": 1, "int8": 2, "int16": 3, "int32": 4, "float16": 9}
_CODES |= {"quint8": 100000, "qint32": 100001, "qint8": 100002}
_DTYPES = {code: DType(name).numpy for name, code in _CODES.items()}
_HEADER = struct.Struct(f"<{3 + MAX_RANK}I")
_NAME = re.compile(r"name=(.*?) owner_opr=|var=\{.*?, name:(.*?), slot:", re.S)


def _narrowed(value: Array) -> Array:
    """Converts a type that the format lacks to float32, or to int32 if that holds them."""
    with np.errstate(all="ignore"):
        fits = value.dtype.kind != "f" and np.array_equal(value.astype(np.int32), value)
        return value.astype(np.int32 if fits else np.float32)


def write(path: Path, description: str, dtype: DType, value: Array) -> None:
    code = _CODES.get(dtype.name)
    if code is None:
        if value.dtype.name not in _CODES:
            value = _narrowed(value)
        code = _CODES[value.dtype.name]
    text = description.encode("ascii", "backslashreplace")
    value = np.atleast_1d(value)
    sizes = (*value.shape, *[0] * (MAX_RANK - value.ndim))
    with whole_file(path) as file:
        file.write(_HEADER.pack(len(text), code, MAX_RANK, *sizes) + text + value.tobytes())


def _read(path: Path) -> tuple[str, Array]:
    data = path.read_bytes()
    length, code, rank, *sizes = _HEADER.unpack_from(data.ljust(_HEADER.size, b"\0"))
    start = _HEADER.size + length
    shape = [size for size in sizes if size] if len(data) > start else [0]
    name = _NAME.match(data[_HEADER.size : start].decode(errors="replace"))
    if (
        not name
        or rank != MAX_RANK
        or code not in _DTYPES
        or len(data) - start != math.prod(shape) * _DTYPES[code].itemsize
    ):
        raise InvalidInput(f"{quoted_path(path)} is no whole binary dump of a known type")
    return name[1] or name[2] or "", np.frombuffer(data[start:], _DTYPES[code]).reshape(shape)


def read_dumps(folder: str | os.PathLike[str]) -> dict[str, Array]:
    """Reads the values in a folder of binary I/O dumps, by variable name.

    A name that several variables have gets `#` and their number after it, as in a `Trace`.
    """
    folder, numbered = as_path("folder", folder), []
    for path in Path(folder).iterdir():
        if found := re.fullmatch(r"([0-9a-f]{6})|run0-var(\d+)", path.name):
            numbered.append((int(found[1], 16) if found[1] else int(found[2]), path))
    if not numbered:
        raise InvalidInput(f"{quoted_path(folder)} holds no binary dumps")
    values: dict[str, Array] = {}
    for number, path in sorted(numbered):
        name, value = _read(path)
        values[f"{name}#{number}" if name in values else name] = value
    return values
