"""Reads inputs as they are stored, in chunks of a bounded size, and decodes them apart."""

import contextlib
import math
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from lite.batch.batching import Outcome, stated
from lite.batch.tables import UNREADABLE, Table
from lite.batch.worker_spec import WorkerSpec
from lite.errors import InvalidInput, quoted
from lite.inputs.feeds import Item
from lite.model import TensorInfo

Key = str | int
Chunk = list[tuple[Key, Item | InvalidInput]]
Results = list[tuple[Key, Outcome]]

_CHUNK_BYTES = 2**23
_CHUNK_INPUTS = 64


class Piece(NamedTuple):
    """Keys with their files' paths, or with their rows in one row group of `table`."""

    table: str | None
    group: int
    entries: Sequence[tuple[Key, Any]]


class Reader(NamedTuple):
    root: str
    inputs: Sequence[TensorInfo]
    key: str | None
    batch_size: int
    chunk_size: int

    def chunks(
        self, pieces: Iterable[Piece], enough: Callable[[], float] = lambda: math.inf
    ) -> Iterator[Chunk]:
        """Whole batches. `enough` tells, as it goes, how many inputs fill a chunk sooner."""
        chunk, size = Chunk(), 0
        for piece in pieces:
            for key, item in self._files(piece) if piece.table is None else self._rows(piece):
                chunk.append((key, item))
                size += _bytes_of(item)
                is_full = size >= _CHUNK_BYTES or len(chunk) >= min(self.chunk_size, enough())
                if is_full and len(chunk) % self.batch_size == 0:
                    yield chunk
                    chunk, size = [], 0
        if chunk:
            yield chunk

    def _files(self, piece: Piece) -> Iterator[tuple[Key, Item | InvalidInput]]:
        for key, path in piece.entries:
            yield key, _read(os.path.join(self.root, path))

    def _rows(self, piece: Piece) -> Iterator[tuple[Key, Item | InvalidInput]]:
        done, rows = 0, [row for _, row in piece.entries]
        try:
            path = os.path.join(self.root, piece.table or "")
            with contextlib.closing(Table(path, self.inputs, self.key)) as table:
                for item in table.items(piece.group, rows):
                    yield piece.entries[done][0], item
                    done += 1
        except (*UNREADABLE, InvalidInput) as error:
            reason = InvalidInput(f"its Parquet file cannot be read: {quoted(error, 200)}")
            yield from ((key, reason) for key, _ in piece.entries[done:])


def chunk_size(inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
    """How many inputs to take at a time. A small file may unpack or compute to large arrays."""
    size = sum(math.prod(n or 1 for n in i.shape) * i.dtype.itemsize for i in (*inputs, *outputs))
    return max(1, min(_CHUNK_BYTES // max(size, 1), _CHUNK_INPUTS))


def decoded(chunk: Chunk, spec: WorkerSpec) -> list[Outcome]:
    def feed(item: Item | InvalidInput) -> Outcome:
        try:
            return item if isinstance(item, InvalidInput) else spec.feed(item)
        except (InvalidInput, MemoryError) as error:
            return stated(error)

    return [feed(item) for _, item in chunk]


def _read(path: str) -> bytes | InvalidInput:
    try:
        mode = os.stat(path).st_mode
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):  # a pipe would never end
            return InvalidInput("it is no regular file")
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except (OSError, MemoryError) as error:
        return InvalidInput(f"it cannot be read: {getattr(error, 'strerror', 'it is too large')}")


def _bytes_of(item: Item | InvalidInput) -> int:
    if isinstance(item, InvalidInput):
        return 0
    values = [item] if isinstance(item, bytes) else item.values()
    return sum(len(value) if isinstance(value, bytes) else value.nbytes for value in values)
