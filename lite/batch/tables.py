"""Reads Parquet files as inputs: a row is one input, with a column for each of the model's."""

import hashlib
import json
import math
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lite.errors import InvalidInput, listed, quoted, quoted_path
from lite.inputs.feeds import Item
from lite.ir.dtypes import Array
from lite.model import TensorInfo

UNREADABLE = (pa.ArrowException, OSError, UnicodeError)

_LISTS = (
    pa.ListType,
    pa.LargeListType,
    pa.FixedSizeListType,
    pa.ListViewType,
    pa.LargeListViewType,
)
_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())
_PERMUTATION = re.compile(r'permutation"?\s*[=:]\s*\[([\d,\s]*)\]')
_RAY_TENSORS = ("ray.data.arrow_tensor", "ray.data.arrow_tensor_v2")


class ParquetTable:
    def __init__(self, path: str, inputs: Sequence[TensorInfo], key: str | None) -> None:
        self._path, self._key = path, key
        if not os.path.isfile(path):
            raise OSError("it is no regular file")
        # pyarrow takes only names that are UTF-8. Without a buffer it reads a row group at once.
        source = pa.OSFile(os.fsencode(path))
        self._file = pq.ParquetFile(source, buffer_size=2**20, pre_buffer=False)
        self._schema = self._file.schema_arrow
        self._columns = self._columns_for(inputs)

    def close(self) -> None:
        self._file.close(force=True)

    def _error(self, reason: str) -> InvalidInput:
        return InvalidInput(f"{quoted_path(self._path)} {reason}")

    def _columns_for(self, inputs: Sequence[TensorInfo]) -> dict[TensorInfo, str]:
        """Finds each input's column by name.

        A model's only input also takes the only column that can hold arrays.
        """
        names = self._schema.names
        columns = {info: info.name for info in inputs if info.name in names}
        if not columns and len(inputs) == 1:
            reserved = {self._key, *(f"{name}_shape" for name in names)}
            able = [
                f.name for f in self._schema if f.name not in reserved and _holds_arrays(f.type)
            ]
            columns = {inputs[0]: able[0]} if len(able) == 1 else {}
        for name in (self._key, *(columns.values() or (info.name for info in inputs))):
            if name is not None and names.count(name) != 1:
                raise self._error(f"needs one column {quoted(name)}; it has {listed(names)}")
        return columns

    def fingerprint(self) -> str:
        """Hashes the file's footer, which has the size and the range of values of each part."""
        with open(self._path, "rb") as file:
            file.seek(-self._file.metadata.serialized_size - 8, os.SEEK_END)
            return hashlib.sha256(file.read()).hexdigest()[:16]

    def key_type(self) -> str:
        kind = pa.string() if self._key is None else self._schema.field(self._key).type
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        if pa.types.is_integer(kind):
            return "int64"
        if kind in (pa.string(), pa.large_string(), pa.string_view()):
            return "string"
        raise self._error(f"has keys of the type {kind}, which is neither text nor integers")

    def keys(self, label: str) -> Iterator[tuple[str | int, int, int]]:
        """Yields each row's key, its row group, and its index in that group."""
        first = 0
        for group in range(self._file.num_row_groups):
            count = self._file.metadata.row_group(group).num_rows
            numbered = (f"{label}#{first + row}" for row in range(count))
            for row, key in enumerate(numbered if self._key is None else self._keys(group)):
                if key is None or (isinstance(key, int) and key >= 2**63):
                    raise self._error(f"has the key {key} in row {first + row}")
                yield key, group, row
            first += count

    def _keys(self, group: int) -> Iterator[str | int | None]:
        for batch in self._file.iter_batches(4096, [group], [self._key], use_threads=False):
            yield from batch.column(self._key).to_pylist()

    def items(self, group: int, rows: Sequence[int]) -> Iterator[Item | InvalidInput]:
        """Yields the input or the error for each of a row group's `rows`, given in order."""
        names = {name for column in self._columns.values() for name in (column, f"{column}_shape")}
        about = self._file.metadata.row_group(group)
        size = min(max(2**20 * about.num_rows // max(about.total_byte_size, 1), 1), 256)
        wanted = sorted(names.intersection(self._schema.names))
        batches = self._file.iter_batches(size, [group], wanted, use_threads=False)
        start = stop = 0
        for row in rows:
            while row >= stop:
                if (batch := next(batches, None)) is None:
                    raise OSError("it has fewer rows than it had")
                start, stop = stop, stop + len(batch)
            try:
                yield {
                    info.name: self._cell(batch, name, row - start, info)
                    for info, name in self._columns.items()
                }
            except InvalidInput as error:
                yield InvalidInput(str(error))

    def _cell(self, batch: Any, name: str, row: int, info: TensorInfo) -> Array | bytes:
        column, what = batch.column(name), f"the column {quoted(name)}"
        _require_plain_order(self._schema.field(name), what)
        shape = _declared(self._schema.field(name), what)
        cell = (column.storage if isinstance(column, pa.ExtensionArray) else column)[row]
        if f"{name}_shape" in batch.schema.names:
            shape = batch.column(f"{name}_shape")[row].as_py()
        if isinstance(cell, pa.StructScalar) and cell.is_valid:
            if {"data", "shape"} <= set(cell):  # Arrow's and Ray's tensors of varying shape
                cell, shape = cell["data"], cell["shape"].as_py()
            elif "bytes" in set(cell):  # Hugging Face's pictures
                cell = cell["bytes"]
        values = _values(cell, what)
        if isinstance(values, bytes):
            return values
        if shape is None:
            return _unflattened(values, info)
        try:
            return values.reshape(shape)
        except (TypeError, ValueError):
            raise InvalidInput(f"{what} has {values.size} values for the shape {shape}") from None


def _holds_arrays(kind: Any) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    others = (pa.StructType, pa.BaseExtensionType, pa.FixedSizeBinaryType)
    return isinstance(kind, _LISTS + others) or kind in _BYTES


def _require_plain_order(field: Any, what: str) -> None:
    """Refuses a tensor column whose type permutes the axes of its cells.

    pyarrow shows the permutation of a tensor of varying shape only in the text of its type, or in
    the field's notes if its release does not know that type.
    """
    notes = (field.metadata or {}).get(b"ARROW:extension:metadata", b"").decode(errors="replace")
    for found in _PERMUTATION.findall(f"{field.type} {notes}"):
        if (axes := list(map(int, re.findall(r"\d+", found)))) != sorted(axes):
            raise InvalidInput(f"{what} has permuted axes: write it from a contiguous array")


def _declared(field: Any, what: str) -> Any:
    """Returns the shape that a tensor column's type gives each cell, or None for other columns."""
    kind, notes = field.type, field.metadata or {}
    if isinstance(kind, pa.FixedShapeTensorType):
        return kind.shape
    if getattr(kind, "extension_name", None) in _RAY_TENSORS:
        return kind.shape
    if notes.get(b"ARROW:extension:name", b"").decode(errors="replace") in _RAY_TENSORS:
        try:
            return json.loads(notes[b"ARROW:extension:metadata"])
        except (KeyError, ValueError):
            raise InvalidInput(f"{what} has its shape in a pickle, which is not read") from None
    return None


def _values(cell: Any, what: str) -> Array | bytes:
    if not cell.is_valid:
        raise InvalidInput(f"{what} is null")
    if not isinstance(cell.type, _LISTS):
        value = cell.as_py()
        return value if isinstance(value, bytes) else np.array([value])
    values, shape = cell.values, [len(cell.values)]
    while not values.null_count and isinstance(values.type, _LISTS):
        lengths = set(values.value_lengths().to_pylist()) or {0}
        if len(lengths) > 1:
            raise InvalidInput(f"{what} has lists of unequal lengths")
        values, shape = values.flatten(), [*shape, *lengths]
    if values.null_count:
        raise InvalidInput(f"{what} holds nulls")
    array: Array = values.to_numpy(zero_copy_only=False)
    return array.reshape(shape)


def _unflattened(values: Array, info: TensorInfo) -> Array:
    """Gives a flat list the input's shape, if that has three or more axes and the size matches.

    Other values stay as they are, so a flat list becomes one row of a matrix.
    """
    sizes = [size or 0 for size in info.shape]
    for shape in (sizes, sizes[1:]) if values.ndim == 1 and len(sizes) > 2 else ():
        if values.size == math.prod(shape):
            return values.reshape(shape)
    return values
