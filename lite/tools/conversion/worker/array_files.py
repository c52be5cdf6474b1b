"""Reads weights from .safetensors and .npz files, which hold arrays by name and no code."""

from __future__ import annotations

import json
import os
import zipfile
from typing import Any

import numpy as np

from .failures import Refusal

_TYPES = {"BOOL": "?", "BF16": "<u2"}
_TYPES.update({f"{kind}{8 * n}": f"<{kind.lower()}{n}" for kind in "IU" for n in (1, 2, 4, 8)})
_TYPES.update({f"F{8 * n}": f"<f{n}" for n in (2, 4, 8)})


def _safetensors(path: str, header_size: int) -> dict[str, Any]:
    data = np.memmap(path, np.uint8, "r")
    entries, arrays = json.loads(bytes(data[8 : 8 + header_size])), {}
    entries.pop("__metadata__", None)
    for name, entry in entries.items():
        if entry["dtype"] not in _TYPES:
            raise Refusal(f'the weight "{name}" has the type {entry["dtype"]}, which lite lacks')
        start, stop = (8 + header_size + offset for offset in entry["data_offsets"])
        values = np.frombuffer(bytes(data[start:stop]), _TYPES[entry["dtype"]])
        if entry["dtype"] == "BF16":  # It is the upper half of a float32.
            values = (values.astype("<u4") << 16).view("<f4")
        arrays[name] = values.reshape(entry["shape"])
    return arrays


def _npz(path: str) -> dict[str, Any]:
    with np.load(path, allow_pickle=False) as held:
        return {name: array for name, array in held.items() if isinstance(array, np.ndarray)}


def read_arrays(path: str) -> dict[str, Any] | None:
    """Returns the weights of such a file, which its content tells, and None for any other."""
    with open(path, "rb") as file:
        head = file.read(9)
    header_size = int.from_bytes(head[:8], "little")
    is_npz = head.startswith(b"PK\3\4")
    if not is_npz and not (head[8:] == b"{" and header_size < 2**32):
        return None
    try:
        arrays = _npz(path) if is_npz else _safetensors(path, header_size)
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise Refusal(
            f'"{os.path.basename(path)}" is cut short, damaged, or holds more than arrays ({error})'
        ) from None
    # PyTorch's batch norms count their steps, which no result depends on.
    return {name: x for name, x in arrays.items() if not name.endswith("num_batches_tracked")}
