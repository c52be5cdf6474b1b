"""Reads and writes the JSON of tensors without holding up the server.

No other thread runs while Python's `json` works. So a long text is converted and written in
short pieces. While it is read, a call into Python for each number lets the other threads in, and
a count of its brackets refuses one that is mostly lists.
"""

import contextlib
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from lite.inputs.room import Room, require_within, value_count
from lite.ir.dtypes import Array

_VALUES = 2**9  # in a piece. The event loop may wait for a piece after each of its system calls
_LIST_BYTES = 64  # of an empty list in Python
_LONG = 2**22  # bytes of text that take a tenth of a second to read
_YIELDING: dict[str, Any] = {"parse_int": lambda t: int(t), "parse_float": lambda t: float(t)}


def loads(text: bytes, room: Room) -> Any:
    """Parses JSON. NaN and the infinities come as strings, whether or not they stand in quotes."""
    size = (text.count(b"[") + text.count(b"{")) * _LIST_BYTES
    statement = "send flat or binary data: the JSON's lists count as {} bytes"
    require_within(size, room.inputs, "max_input_bytes", statement)
    return json.loads(text, parse_constant=str, **_YIELDING if len(text) + size > _LONG else {})


def flattened(nested: list[Any], shape: Sequence[int]) -> list[Any] | None:
    """Gives the values of nested lists, or None if the lists do not have this shape."""
    rows = [nested]
    for size in shape:
        if not all(isinstance(row, list) and len(row) == size for row in rows):
            return None
        rows = rows[0] if len(rows) == 1 else [item for row in rows for item in row]
    return rows


def as_numbers(values: list[Any], check: Callable[[list[Any]], object]) -> Array:
    """Converts a flat list piece by piece. `check` sees each piece first, and may raise.

    The result is float64, unless that would round a list of integers that 64 bits hold.
    """
    array = np.empty(len(values))
    for start in range(0, len(values), _VALUES):
        check(piece := values[start : start + _VALUES])
        array[start : start + _VALUES] = piece
    if max(array.max(initial=0), -array.min(initial=0)) >= 2**53 and set(map(type, values)) == {
        int
    }:
        with contextlib.suppress(OverflowError):
            return np.array(values, np.int64 if array.min() < 0 else np.uint64)
    return array


def to_json(values: Array) -> Any:
    """Converts an array to lists. NaN and infinities become the words that `float` and JS read."""
    if np.isfinite(values).all():
        return values.tolist()
    mixed = values.astype(object)
    mixed[~np.isfinite(values)] = list(map(json.dumps, values[~np.isfinite(values)].tolist()))
    return mixed.tolist()


dumps = json.JSONEncoder(default=to_json).encode


def _count(value: object) -> int:
    """Counts the values in a part of a document. An empty axis counts as 1."""
    if isinstance(value, np.ndarray):
        return value_count(value.shape)
    if isinstance(value, dict | list):
        return 1 + sum(map(_count, value.values() if isinstance(value, dict) else value))
    return 1


def pieces(value: Any) -> Iterator[str]:
    """Writes dicts, lists and arrays as `json.dumps` would."""
    if (count := _count(value)) <= _VALUES or not len(value):
        yield dumps(value)
    elif isinstance(value, dict):
        for at, (key, item) in enumerate(value.items()):
            yield f"{', ' if at else '{'}{dumps(key)}: "
            yield from pieces(item)
        yield "}"
    else:
        step = max(_VALUES * len(value) // count, 1)
        has_arrays = isinstance(value, list) and len(value) <= _VALUES  # which may be uneven
        for at in range(0, len(value), step := 1 if has_arrays else step):
            yield ", " if at else "["
            yield from pieces(value[at]) if step == 1 else [dumps(value[at : at + step])[1:-1]]
        yield "]"
