"""Reads text that holds JSON or arrays."""

import ast
import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from lite.errors import InvalidInput, quoted, quoted_path
from lite.inputs.arrays import converted
from lite.ir.dtypes import PLAIN, Array

_JSON_TYPES = {"float": "float32", "int": "int32"}
_JSON_TYPES |= {name: name for name in PLAIN}


def read_text(path: str) -> str:
    data = Path(path).read_bytes()
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeError:
        raise InvalidInput(f"{quoted_path(path)} is no UTF-8 text") from None


def read_json(path: str) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{quoted_path(path)} is no JSON: {error}") from None


def read_json_arrays(path: str) -> dict[str, Array]:
    """Reads a file of the form `{NAME: {"shape": [...], "type": T, "raw": [flat values]}}`."""
    document, arrays = read_json(path), {}
    try:
        for name, item in document.items():
            what, values = f"{quoted(name)} of {quoted_path(path)}", np.array(item["raw"])
            shape = converted(np.array(item["shape"]), np.int64, f"the shape of {what}").tolist()
            if values.size != math.prod(shape):
                raise InvalidInput(f"{what} has {values.size} values, which is not its shape")
            arrays[name] = converted(values, _JSON_TYPES[item["type"]], what).reshape(shape)
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
        raise InvalidInput(
            f'{quoted_path(path)} must map each name to its "shape", "raw" values and "type", '
            f"one of {', '.join(_JSON_TYPES)}"
        ) from None
    return arrays


def literal(text: str) -> Array:
    """Parses a list of numbers.

    `1,2` has the shape [2], and each level of brackets adds an axis.
    """
    try:
        return np.array(ast.literal_eval(f"[{text}]"))
    except (ValueError, SyntaxError, TypeError, RecursionError):
        raise InvalidInput(f"{quoted(text)} is no list of numbers with equal rows") from None
