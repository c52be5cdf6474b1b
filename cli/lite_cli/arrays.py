"""Arrays in files and on the command line."""

import ast
import math
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

import lite
from lite.errors import quoted, quoted_path
from lite.files import whole_file
from lite_cli.loading import read_json

Array = NDArray[Any]

_JSON_TYPES = {"float": "float32", "int": "int32"}
_JSON_TYPES |= {name: name for name in "float32 float16 int32 int16 int8 uint16 uint8 bool".split()}


def converted(values: Array, dtype: DTypeLike, what: str) -> Array:
    """Floats may round; no other value may change."""
    wanted = np.dtype(dtype)
    if values.dtype.kind not in "biuf":
        raise lite.InvalidInput(
            f"{what} holds text, nulls or other values that are not real numbers"
        )
    with np.errstate(all="ignore"):
        result = np.ascontiguousarray(values, wanted)
        kept = (
            np.isfinite(result) == np.isfinite(values) if wanted.kind == "f" else result == values
        )
    if not kept.all():
        first = np.atleast_1d(values)[~kept][0]
        raise lite.InvalidInput(f"{what} must be {wanted}, which cannot hold its value {first}")
    return result


def read_numpy(path: str) -> Array | dict[str, Array]:
    """A .npy file, or the arrays of a .npz file by name."""
    with open(path, "rb") as file:
        try:
            if not file.peek(2).startswith(b"PK"):
                return np.lib.format.read_array(file, allow_pickle=False)
            with zipfile.ZipFile(file) as archive:
                return {
                    name.removesuffix(".npy"): np.lib.format.read_array(
                        archive.open(name), allow_pickle=False
                    )
                    for name in archive.namelist()
                }
        except Exception as error:  # the header parser and zlib raise many kinds
            pickled = "allow_pickle" in str(error) and "Object" in str(error)
            reason = "it holds Python objects" if pickled else quoted(error, 200)
            raise lite.InvalidInput(
                f"{quoted_path(path)} is no readable numpy file: {reason}"
            ) from None


def write_npz(path: str, arrays: Mapping[str, Array]) -> None:
    """Unlike `np.savez`, this refuses a name that would leave its folder on unzipping."""
    for name in arrays:
        if (
            "\0" in name
            or name.startswith(("/", "\\"))
            or ".." in name.replace("\\", "/").split("/")
        ):
            raise lite.InvalidInput(f"the output {quoted(name)} has no safe name for a .npz file")
    with whole_file(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_json_arrays(path: str) -> dict[str, Array]:
    """`{NAME: {"shape": [...], "type": T, "raw": [flat values]}}`"""
    document, arrays = read_json(path), {}
    try:
        for name, item in document.items():
            what, values = f"{quoted(name)} of {quoted_path(path)}", np.array(item["raw"])
            shape = converted(np.array(item["shape"]), np.int64, f"the shape of {what}").tolist()
            if values.size != math.prod(shape):
                raise lite.InvalidInput(f"{what} has {values.size} values, which is not its shape")
            arrays[name] = converted(values, _JSON_TYPES[item["type"]], what).reshape(shape)
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
        raise lite.InvalidInput(
            f'{quoted_path(path)} must map each name to its "shape", "raw" values and "type", '
            f"one of {', '.join(_JSON_TYPES)}"
        ) from None
    return arrays


def literal(text: str) -> Array:
    """`1,2` has the shape [2], and each level of brackets adds an axis."""
    try:
        return np.array(ast.literal_eval(f"[{text}]"))
    except (ValueError, SyntaxError, TypeError, RecursionError):
        raise lite.InvalidInput(f"{quoted(text)} is no list of numbers with equal rows") from None
