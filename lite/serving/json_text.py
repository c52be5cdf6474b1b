"""Reads and writes the JSON of tensors without holding up the server.

No other thread runs while Python's `json` works. So a long text is written in short pieces, and
one that would take long to read is refused by a count of its brackets.
"""

import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from lite.inputs.room import Room, require_within
from lite.ir.dtypes import Array

_VALUES = 2**13  # in one piece, which then takes a few milliseconds
_LIST_BYTES = 64  # of an empty list in Python


def require_few_lists(text: bytes, room: Room) -> None:
    size = (text.count(b"[") + text.count(b"{")) * _LIST_BYTES
    statement = "send flat or binary data: the JSON's lists count as {} bytes"
    require_within(size, room.inputs, "max_input_bytes", statement)


def to_json(values: Array) -> Any:
    """JSON has no NaN or infinity. They become the words that `float` and JavaScript read."""
    if np.isfinite(values).all():
        return values.tolist()
    mixed = values.astype(object)
    mixed[~np.isfinite(values)] = list(map(json.dumps, values[~np.isfinite(values)].tolist()))
    return mixed.tolist()


dumps = json.JSONEncoder(default=to_json).encode


def _count(value: object) -> int:
    """Counts the values in a part of a document. An empty axis counts as 1."""
    if isinstance(value, np.ndarray):
        return math.prod(filter(None, value.shape))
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
