"""Reads stored inputs in chunks of a bounded size. Decoding them is a separate step."""

import contextlib
import math
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from lite.batch.fingerprints import Fingerprint, digest_of, stamp_of
from lite.batch.tables import UNREADABLE, ParquetTable
from lite.errors import InvalidInput, quoted
from lite.inputs.feeds import Item
from lite.inputs.room import weight
from lite.model import TensorInfo
from lite.workers.batching import Outcome, stated
from lite.workers.worker_spec import WorkerSpec

Key = str | int
Read = tuple[Key, Item | InvalidInput, Fingerprint | None]  # None if the file cannot be read
Chunk = list[Read]
Results = list[tuple[Key, Outcome, Fingerprint | None]]

_CHUNK_BYTES = 2**23
_OPEN_SIZE = 1024  # It stands for a size that the model leaves to each input.
_CHUNK_INPUTS = 64


class Piece(NamedTuple):
    """Names inputs to read: keys with their paths, or with their rows in a row group of `table`."""

    table: str | None
    group: int
    entries: Sequence[tuple[Key, Any]]


class Reader(NamedTuple):
    root: str
    inputs: Sequence[TensorInfo]
    key: str | None
    batch_size: int = 1
    chunk_size: int = _CHUNK_INPUTS

    def chunks(
        self, pieces: Iterable[Piece], enough: Callable[[], float] = lambda: math.inf
    ) -> Iterator[Chunk]:
        """Reads the pieces, and yields their inputs in chunks of whole batches.

        `enough` returns a count of inputs at which a chunk ends early, and may change as the job
        runs.
        """
        chunk, size = Chunk(), 0
        for piece in pieces:
            for read in self._files(piece) if piece.table is None else self._rows(piece):
                chunk.append(read)
                size += _bytes_of(read[1])
                is_full = size >= _CHUNK_BYTES or len(chunk) >= min(self.chunk_size, enough())
                if is_full and len(chunk) % self.batch_size == 0:
                    yield chunk
                    chunk, size = [], 0
        if chunk:
            yield chunk

    def _files(self, piece: Piece) -> Iterator[Read]:
        for key, name in piece.entries:
            path = os.path.join(self.root, name)
            stamp, data = stamp_of(path), _read(path)
            found = Fingerprint(stamp, digest_of(data)) if isinstance(data, bytes) else None
            yield key, data, found

    def _rows(self, piece: Piece) -> Iterator[Read]:
        done, rows = 0, [row for _, row in piece.entries]
        try:
            path = os.path.join(self.root, piece.table or "")
            stamp = stamp_of(path)
            with contextlib.closing(ParquetTable(path, self.inputs, self.key)) as table:
                for item in table.items(piece.group, rows):
                    content = b"" if isinstance(item, InvalidInput) else item
                    yield piece.entries[done][0], item, Fingerprint(stamp, digest_of(content))
                    done += 1
        except (*UNREADABLE, InvalidInput) as error:
            reason = InvalidInput(f"its Parquet file cannot be read: {quoted(error, 200)}")
            yield from ((key, reason, None) for key, _ in piece.entries[done:])


def chunk_size(inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
    """Returns how many inputs to take at a time. A small file may still lead to large arrays."""

    def assumed(info: TensorInfo) -> list[int | None]:
        return [*info.shape[:1], *(_OPEN_SIZE if n is None else n for n in info.shape[1:])]

    is_open = any(None in info.shape[1:] for info in inputs)
    size = sum(weight(assumed(i) if is_open else i.shape, i.dtype) for i in (*inputs, *outputs))
    return max(1, min(_CHUNK_BYTES // max(size, 1), _CHUNK_INPUTS))


def decoded(chunk: Chunk, spec: WorkerSpec) -> list[Outcome]:
    def feed(item: Item | InvalidInput) -> Outcome:
        try:
            return item if isinstance(item, InvalidInput) else spec.feed(item)
        except (InvalidInput, MemoryError) as error:
            return stated(error)

    return [feed(item) for _, item, _ in chunk]


def results_of(chunk: Chunk, outcomes: Sequence[Outcome]) -> Results:
    pairs = zip(chunk, outcomes, strict=True)
    return [(key, outcome, fingerprint) for (key, _, fingerprint), outcome in pairs]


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
