"""Writes results as Parquet files. Each file appears whole or not at all."""

import contextlib
import os
import time
from collections.abc import Callable, Container, Iterator, Sequence, Sized
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lite.batch.classes import Classes
from lite.batch.reading import Key
from lite.files import whole_file
from lite.inputs.feeds import Feed
from lite.ir.dtypes import Array
from lite.model import TensorInfo

KEY = "key"

_GROUP_BYTES = 2**22
_GROUP_ROWS = 2**12
_PART_BYTES = 2**28
_CLASS = {"item": pa.int64(), "index": pa.int64(), "value": pa.float64(), "label": pa.string()}


def column_names(outputs: Sequence[str]) -> dict[str, str]:
    """Returns each output's column: its name, with `output_` in front while that is taken."""
    taken, columns = {KEY}, {}
    for name in dict.fromkeys(outputs):
        column = name
        while not taken.isdisjoint((column, f"{column}_shape")):
            column = f"output_{column}"
        taken |= {column, f"{column}_shape"}
        columns[name] = column
    return columns


class PartWriter:
    """Writes rows of results into a series of Parquet files.

    A killed job loses the open file, so files are closed often at first, and later once a minute.
    `before_commit` is called before each file appears.
    """

    def __init__(
        self,
        next_path: Callable[[], Path],
        outputs: Sequence[TensorInfo],
        key_type: str,
        classes: Classes,
        before_commit: Callable[[], None],
    ) -> None:
        self._before_commit = before_commit
        self._next_path, self._dtypes = next_path, {info.name: info.dtype for info in outputs}
        fields = [(KEY, pa.type_for_alias(key_type))]
        self._classes, columns = classes, column_names(list(self._dtypes))
        for name, column in columns.items():
            fields.append((column, pa.large_list(pa.from_numpy_dtype(self._dtypes[name]))))
            fields.append((f"{column}_shape", pa.large_list(pa.int64())))
        for name in classes.outputs:
            column = f"{columns[name]}_top"
            while column in dict(fields):
                column += "_"
            fields.append((column, pa.large_list(pa.struct(_CLASS))))
        self._schema = pa.schema(fields)
        self._rows: list[tuple[Key, Feed]] = []
        self._held = self._written = 0  # bytes of those rows, and of the open file
        self._open = contextlib.ExitStack()
        self._writer: Any = None
        self._start = self._closed = time.monotonic()

    def add(self, rows: Sequence[tuple[Key, Feed]]) -> None:
        with self._dropped_on_error():
            self._rows += rows
            self._held += sum(values.nbytes for _, outputs in rows for values in outputs.values())
            if self._held >= _GROUP_BYTES or len(self._rows) >= _GROUP_ROWS:
                self._write()
            now = time.monotonic()
            is_due = now - self._closed > min(max((now - self._start) / 10, 1), 60)
            if is_due or self._written >= _PART_BYTES:
                self._commit()

    def close(self) -> None:
        """Saves the rows that were added, also when the job ends with an error."""
        with self._dropped_on_error():
            self._commit()

    @contextlib.contextmanager
    def _dropped_on_error(self) -> Iterator[None]:
        """Discards the open file if the block fails, as it is then unknown which rows it holds."""
        try:
            yield
        except BaseException:
            self._rows, self._writer = [], None
            with self._open:
                raise

    def _write(self) -> None:
        if not self._rows:
            return
        if self._writer is None:
            self._writer = self._open.enter_context(_new_part(self._next_path(), self._schema))
        columns = [_keys([key for key, _ in self._rows])]
        for name in self._dtypes:
            arrays = [outputs[name] for _, outputs in self._rows]
            columns.append(_lists([values.reshape(-1) for values in arrays]))
            columns.append(_lists([np.array(values.shape, np.int64) for values in arrays]))
        for name in self._classes.outputs:
            columns.append(_tops([self._classes.of(outputs[name]) for _, outputs in self._rows]))
        self._writer.write_table(pa.Table.from_arrays(columns, schema=self._schema))
        self._rows, self._held, self._written = [], 0, self._written + self._held

    def _commit(self) -> None:
        self._write()
        if self._writer is not None:
            with self._open:
                self._before_commit()
        self._writer, self._written, self._closed = None, 0, time.monotonic()


def rewrite_without(path: Path, keys: Container[Key]) -> None:
    """Replaces a file of results with one that lacks these rows, or removes it if none is left."""
    with contextlib.ExitStack() as outer, pa.OSFile(os.fsencode(path)) as source:
        old, writer = pq.ParquetFile(source), None
        for group in range(old.num_row_groups):
            table = old.read_row_group(group, use_threads=False)
            kept = np.array([key not in keys for key in table.column(KEY).to_pylist()], bool)
            if kept.any():
                writer = writer or outer.enter_context(_new_part(path, table.schema))
                writer.write_table(table.filter(_flat(kept)))
    if writer is None:
        path.unlink()


@contextlib.contextmanager
def _new_part(path: Path, schema: Any) -> Iterator[Any]:
    with whole_file(path) as file:
        with pq.ParquetWriter(file, schema, use_dictionary=False, write_statistics=[KEY]) as writer:
            yield writer
        file.flush()
        os.fsync(file.fileno())  # or a power cut could leave the name without data


# From buffers, since `pa.array` imports pandas where that is installed: 50 MiB and some time.


def _flat(values: Array) -> Any:
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(data)])


def _cut(values: Any, rows: Sequence[Sized]) -> Any:
    """Cuts flat values into one list for each of the rows, of that row's length."""
    offsets = np.cumsum([0, *map(len, rows)], dtype=np.int64)
    return pa.LargeListArray.from_arrays(_flat(offsets), values)


def _lists(rows: Sequence[Array]) -> Any:
    return _cut(_flat(np.concatenate(rows)), rows)


def _tops(rows: Sequence[Sequence[dict[str, Any]]]) -> Any:
    def field(name: str) -> Any:
        cells = [entry[name] for row in rows for entry in row]
        if name == "label":
            return _texts(cells)
        return _flat(np.array(cells, np.float64 if name == "value" else np.int64))

    return _cut(pa.StructArray.from_arrays(list(map(field, _CLASS)), list(_CLASS)), rows)


def _keys(keys: Sequence[Key]) -> Any:
    return _flat(np.array(keys, np.int64)) if isinstance(keys[0], int) else _texts(keys)


def _texts(cells: Sequence[object]) -> Any:
    texts = [str(cell).encode(errors="backslashreplace") for cell in cells]
    buffers = np.cumsum([0, *map(len, texts)], dtype=np.int32), b"".join(texts)
    return pa.StringArray.from_buffers(len(texts), *map(pa.py_buffer, buffers))
