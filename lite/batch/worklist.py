"""Lists the inputs that have no result yet. The list is on disk, so millions take no memory."""

import contextlib
import itertools
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence

from lite.batch.listing import InputFiles, key_of
from lite.batch.reading import Key, Piece
from lite.batch.tables import UNREADABLE, ParquetTable
from lite.errors import InvalidInput, quoted, quoted_path
from lite.inputs import PICTURE_SUFFIXES
from lite.model import TensorInfo

_FILES = (".npy", ".npz", *PICTURE_SUFFIXES)
_TABLES = (".parquet", ".pq")
_MOST_ROWS = 2**16  # of one piece; reading it starts at the top of its row group


class Worklist:
    def __init__(self) -> None:
        self.total = self.left = self.ignored = 0
        self.key_type = "string"
        self.broken: dict[str, str] = {}  # the Parquet files that cannot be read, and why
        self.fingerprints: dict[str, str] = {}  # of the Parquet files whose rows have no key
        self._kinds: set[str] = set()
        self._list = sqlite3.connect("")  # a temporary file, which not even a kill leaves behind
        self._list.execute("PRAGMA journal_mode = OFF")
        self._list.execute(
            "CREATE TABLE inputs (key PRIMARY KEY, path, part, row, is_doubted) WITHOUT ROWID"
        )

    def close(self) -> None:
        self._list.close()

    def fill(
        self, inputs: InputFiles, infos: Sequence[TensorInfo], key: str | None, but: str
    ) -> None:
        for path in inputs.files(but):
            if path.lower().endswith(_TABLES):
                self._add_table(inputs.root, path, infos, key)
            elif path.lower().endswith((*_FILES, "/")) or inputs.literal:
                self._kinds |= set() if path.endswith("/") else {"files"}
                self._add(key_of(path), path, None, None)
            else:
                self.ignored += 1
        where = quoted_path(os.path.join(inputs.root, *inputs.pattern).removesuffix("**/*"))
        if not (self.total or self.broken):
            raise InvalidInput(f"{where} has no inputs: no {', '.join(_FILES)} or Parquet rows")
        if len(self._kinds) > 1:
            both = "Parquet and other inputs" if "files" in self._kinds else "keys of two types"
            raise InvalidInput(f"{where} has {both}: choose with a glob")
        if key is not None and "files" in self._kinds:
            raise InvalidInput("`key` names a column of Parquet inputs; a file's key is its path")

    def _add_table(
        self, root: str, path: str, infos: Sequence[TensorInfo], key: str | None
    ) -> None:
        label = key_of(path)
        try:
            with contextlib.closing(ParquetTable(os.path.join(root, path), infos, key)) as table:
                self.key_type = table.key_type()
                self._kinds.add(self.key_type)
                if key is None:
                    self.fingerprints[label] = table.fingerprint()
                for name, group, row in table.keys(label):
                    self._add(name, path, group, row)
        except UNREADABLE as error:
            self.broken[label] = f"it is no readable Parquet file: {quoted(error, 200)}"

    def _add(self, key: Key, path: str, group: int | None, row: int | None) -> None:
        try:
            entry = (key, os.fsencode(path), group, row)
            self._list.execute("INSERT INTO inputs VALUES (?, ?, ?, ?, 0)", entry)
        except sqlite3.IntegrityError:
            raise InvalidInput(
                f"two inputs have the key {quoted(key)}, the second in {quoted_path(path)}"
            ) from None
        self.total += 1
        self.left += 1

    def strike(self, keys: Iterable[Key]) -> int:
        """Takes these keys off the list, and returns how many were on it."""
        count = self._list.executemany("DELETE FROM inputs WHERE key = ?", zip(keys)).rowcount
        self.left -= count
        return count

    def paths(self, keys: Iterable[Key]) -> Iterator[tuple[Key, str]]:
        """Yields those of the keys that are on the list, each with the path of its file."""
        for key in keys:
            found = self._list.execute("SELECT path FROM inputs WHERE key = ?", (key,)).fetchone()
            if found:
                yield key, os.fsdecode(found[0])

    def doubt(self, key: Key) -> None:
        """Notes that the input has a result already, and may have changed since."""
        self._list.execute("UPDATE inputs SET is_doubted = 1 WHERE key = ?", (key,))

    def pieces(self, files: int, doubted: bool = False) -> Iterator[Piece]:
        """Yields the inputs that are left, or only the doubted ones, in pieces.

        A piece holds up to `files` files, or rows of one Parquet row group.
        """
        entries = self._list.execute(
            "SELECT key, path, part, row FROM inputs WHERE is_doubted >= ? "
            "ORDER BY path, part, row",
            (doubted,),
        )
        for table, run in itertools.groupby(entries, lambda e: None if e[2] is None else e[1:3]):
            name, group = (os.fsdecode(table[0]), table[1]) if table else (None, 0)
            while some := [
                (key, row if table else os.fsdecode(path))
                for key, path, _, row in itertools.islice(run, _MOST_ROWS if table else files)
            ]:
                yield Piece(name, group, some)
