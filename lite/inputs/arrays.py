"""Reads and writes numpy's files, and converts arrays to the dtype that a model wants."""

import contextlib
import functools
import io
import zipfile
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike

from lite.errors import InvalidInput, quoted, quoted_path
from lite.inputs import NUMPY_START
from lite.inputs.room import Room, TooLarge
from lite.ir.dtypes import Array


def converted(values: Array, dtype: DTypeLike, what: str) -> Array:
    """Converts values to `dtype`. Floats may round, and any other change of a value is an error."""
    wanted = np.dtype(dtype)
    if values.dtype.kind not in "biuf":
        raise InvalidInput(f"{what} holds text, nulls or other values that are not real numbers")
    if values.dtype == wanted:
        return np.ascontiguousarray(values)
    with np.errstate(all="ignore"):
        result = np.ascontiguousarray(values, wanted)
        kept = (
            np.isfinite(result) == np.isfinite(values) if wanted.kind == "f" else result == values
        )
    may_be_rounded = values.dtype == np.float64 and wanted.kind in "iu" and wanted.itemsize == 8
    if may_be_rounded and (kept & (abs(values) >= 2**53)).any():
        raise InvalidInput(f"{what} has a number past 2**53: give all of them as integers")
    if not kept.all():
        first = np.atleast_1d(values)[~kept][0]
        raise InvalidInput(f"{what} must be {wanted}, which cannot hold its value {first}")
    return result


def read_numpy(path: str) -> Array | dict[str, Array]:
    """Reads a .npy file, or the arrays of a .npz file by name."""
    with open(path, "rb") as file:
        return parse_numpy(file, file.peek(6), quoted_path(path))


def parse_numpy(
    file: IO[bytes], start: bytes, what: str, room: Room | None = None
) -> Array | dict[str, Array]:
    """Reads a .npy or .npz file. `start` is how it begins, since a pipe cannot be read twice."""
    if not any(mark.startswith(start[: len(mark)]) for mark in NUMPY_START) or not start:
        raise InvalidInput(f"{what} is {'no .npy or .npz file' if start else 'empty'}")
    names: list[str] = []
    try:
        if not start.startswith(b"PK"):
            return np.lib.format.read_array(file, allow_pickle=False)
        with zipfile.ZipFile(file) as archive:
            names = archive.namelist()
            if room is not None:
                room.require_archive(archive.infolist(), what)
            return {name.removesuffix(".npy"): _member(archive, name) for name in names}
    except TooLarge:
        raise
    except Exception as error:  # the header parser and zlib raise many kinds
        if names and not any(name.endswith(".npy") for name in names):
            raise InvalidInput(f"{what} is a zip archive with no .npy file in it") from None
        pickled = "allow_pickle" in str(error) and "Object" in str(error)
        reason = "it holds Python objects" if pickled else quoted(error, 200)
        raise InvalidInput(f"{what} is no readable numpy file: {reason}") from None


def _member(archive: zipfile.ZipFile, name: str) -> Array:
    # In Python 3.11.7, a header's `literal_eval` can fail when another thread is in its own.
    with contextlib.suppress(SystemError):
        return np.lib.format.read_array(archive.open(name), allow_pickle=False)
    return np.lib.format.read_array(archive.open(name), allow_pickle=False)


def numpy_from(data: bytes, what: str, room: Room | None = None) -> Array | dict[str, Array]:
    """Reads bytes as `parse_numpy` does, but gives an ordinary .npy file as a read-only view."""
    start = 10 + int.from_bytes(data[8:10], "little")
    if data.startswith(b"\x93NUMPY\1\0"):
        with contextlib.suppress(Exception):  # the general reader tells what is wrong
            shape, is_fortran, dtype = _header(data[8:start])
            if dtype.kind in "biuf" and start % 16 == 0 and min(shape, default=0) >= 0:
                return np.ndarray(shape, dtype, data, start, order="F" if is_fortran else "C")
    return parse_numpy(io.BytesIO(data), data[:6], what, room)


@functools.lru_cache(64)
def _header(text: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    return np.lib.format.read_array_header_1_0(io.BytesIO(text))


def write_arrays(file: IO[bytes], arrays: Mapping[str, Array]) -> None:
    """Writes a .npz file.

    Unlike `np.savez`, it refuses a name that would unzip out of its folder.
    """
    for name in arrays:
        parts = name.replace("\\", "/").split("/")
        if "\0" in name or name.startswith(("/", "\\")) or ".." in parts:
            raise InvalidInput(f"the output {quoted(name)} has no safe name for a .npz file")
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
