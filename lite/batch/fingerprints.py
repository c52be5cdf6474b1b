"""Tells whether an input is still the one that its row of results was made from."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import xxhash

from lite.errors import InvalidInput, quoted_path
from lite.inputs.feeds import Item

_VERSION = 1
# A file that was written this recently could change again and keep its times.
_SETTLING_NANOSECONDS = 2 * 10**9


class Fingerprint(NamedTuple):
    """Identifies an input's content. The digest decides; an equal stamp only spares a read."""

    stamp: bytes | None  # of the file's size, times and inode, taken before it was read
    digest: bytes  # of the input's content


def stamp_of(path: str) -> bytes | None:
    """Hashes a file's size, times and inode, or gives None if they cannot vouch for its content."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    if time.time_ns() - max(found.st_mtime_ns, found.st_ctime_ns) < _SETTLING_NANOSECONDS:
        return None
    facts = (found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino)
    return xxhash.xxh3_64_digest(repr(facts).encode())


def digest_of(item: Item) -> bytes:
    """Returns a hash of a file's bytes, or of the cells of a Parquet row."""
    if isinstance(item, bytes):
        return xxhash.xxh3_64_digest(item)
    digest = xxhash.xxh3_64()
    for _, cell in sorted(item.items()):
        form = len(cell) if isinstance(cell, bytes) else (cell.dtype.str, cell.shape)
        digest.update(repr(form).encode())
        digest.update(cell if isinstance(cell, bytes) else cell.tobytes())
    return digest.digest()


class Ledger:
    """Stores a job's fingerprints by key in an SQLite file. Those with no result are ignored."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._errors():
            self._file = sqlite3.connect(path)

    def prepare(self) -> None:
        """Checks the file's version, and gives a new file its table."""
        with self._errors():
            ((version,),) = self._file.execute("PRAGMA user_version")
            if version == 0:
                self._file.executescript(
                    "BEGIN; CREATE TABLE inputs (key PRIMARY KEY, stamp, digest) WITHOUT ROWID;"
                    f"PRAGMA user_version = {_VERSION}; COMMIT"
                )
            elif version != _VERSION:
                raise InvalidInput(
                    f"{quoted_path(self._path)} has version {version} of its format, "
                    f"and this lite knows only {_VERSION}"
                )

    def get(self, key: str | int) -> Fingerprint | None:
        with self._errors():
            query = "SELECT stamp, digest FROM inputs WHERE key = ?"
            found = self._file.execute(query, (key,)).fetchone()
        return found and Fingerprint(*found)

    def put(self, entries: Iterable[tuple[str | int, Fingerprint]]) -> None:
        with self._errors():
            rows = ((key, *fingerprint) for key, fingerprint in entries)
            self._file.executemany("INSERT OR REPLACE INTO inputs VALUES (?, ?, ?)", rows)

    def commit(self) -> None:
        with self._errors():
            self._file.commit()

    def close(self) -> None:
        self._file.close()

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise InvalidInput(f"cannot use {quoted_path(self._path)}: {error}") from None
        except sqlite3.DatabaseError:
            raise InvalidInput(
                f"{quoted_path(self._path)} is damaged. Delete it, and the rows that are there "
                "count as those of the present inputs"
            ) from None
