"""Reads and writes the tensors of the Open Inference Protocol, in JSON or little-endian bytes."""

import json
import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from lite.errors import InvalidInput, printable
from lite.inputs.arrays import converted
from lite.inputs.room import value_count
from lite.ir.dtypes import Array
from lite.program import MAX_RANK
from lite.serving import json_text

_KINDS = {"f": "FP", "i": "INT", "u": "UINT"}
_INFINITIES = ("Infinity", "-Infinity")


def datatype(dtype: np.dtype[Any]) -> str:
    return "BOOL" if dtype.kind == "b" else f"{_KINDS[dtype.kind]}{8 * dtype.itemsize}"


def shown(value: object) -> str:
    """Shows a part of a request briefly, for an error message."""
    if isinstance(value, dict) or (isinstance(value, list) and {list, dict} & {*map(type, value)}):
        return "an object" if isinstance(value, dict) else "a nested list"
    return printable(json.dumps(value[:20] if isinstance(value, list) else value), 60)


def checked_shape(shape: Any, what: str) -> tuple[int, ...]:
    if not isinstance(shape, list) or not all(type(n) is int and 0 <= n < 2**31 for n in shape):
        raise InvalidInput(f'the "shape" of {what} must list sizes from 0 up, not {shown(shape)}')
    if len(shape) > MAX_RANK:
        raise InvalidInput(f"{what} has more than {MAX_RANK} axes")
    if value_count(shape) >= 2**31:  # an empty tensor needs no data to claim that
        raise InvalidInput(f"the shape {shape} of {what} is too large")
    return tuple(shape)


def from_bytes(data: memoryview, dtype: np.dtype[Any], shape: Sequence[int], what: str) -> Array:
    if len(data) != (size := math.prod(shape) * dtype.itemsize):
        raise InvalidInput(
            f"{what} has {len(data):,} bytes, and its shape {list(shape)} needs {size:,}"
        )
    if dtype.kind == "b":  # kernels rely on bytes of 0 and 1
        return np.frombuffer(data, np.uint8).astype(bool).reshape(shape or 1)
    values = np.frombuffer(data, dtype.newbyteorder("<"))
    return values.astype(dtype, copy=not values.flags.aligned).reshape(shape or 1)


def from_json(data: list[Any], dtype: np.dtype[Any], shape: Sequence[int], what: str) -> Array:
    """Reads a tensor from `data`, flat or nested by its shape. NaN and infinities are strings."""
    if data and isinstance(data[0], list):
        if (flat := json_text.flattened(data, shape)) is None:
            raise InvalidInput(f"the lists of {what} do not have its shape {list(shape)}")
        data = flat
    if len(data) != (size := math.prod(shape)):
        raise InvalidInput(
            f"{what} has {len(data):,} values, and its shape {list(shape)} needs {size:,}"
        )
    kinds, infinite = {int, bool if dtype.kind == "b" else float}, 0

    def check(piece: list[Any]) -> None:
        nonlocal infinite
        if not kinds.issuperset(map(type, piece)):
            for odd in (value for value in piece if type(value) not in kinds):
                if odd not in ("NaN", *_INFINITIES):
                    raise InvalidInput(f"{what} must be {datatype(dtype)}, and holds {shown(odd)}")
                infinite += odd in _INFINITIES

    try:
        values = json_text.as_numbers(data, check)
        if np.count_nonzero(np.isinf(values)) != infinite:  # as from 1e999
            raise OverflowError
    except OverflowError:
        raise InvalidInput(f"{what} holds a number that is too large for {dtype}") from None
    return converted(values, dtype, what).reshape(shape or 1)


def to_bytes(values: Array) -> bytes:
    return values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes()


def texts_to_bytes(texts: Sequence[str]) -> bytes:
    """Encodes texts as a tensor of the type BYTES, in which each element follows its length."""
    elements = (text.encode(errors="backslashreplace") for text in texts)
    return b"".join(struct.pack("<I", len(element)) + element for element in elements)
