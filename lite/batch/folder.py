"""Manages the output folder: which job it belongs to, and which inputs it has results for."""

import contextlib
import json
import os
import re
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from lite.batch.parts import KEY, rewrite_without
from lite.batch.reading import Key
from lite.batch.tables import UNREADABLE
from lite.errors import InvalidInput, printable, quoted, quoted_path
from lite.files import whole_file

# Readers of Parquet folders pass over names that start with `_` or `.`.
_JOB, _LOCK, _FAILED, _LEDGER = "_job.json", "_lock", "_failed.jsonl", "_inputs.sqlite"
_PART = re.compile(r"part-(\d{6,})\.parquet")
_DRAFT = re.compile(rf"\.({_PART.pattern}|{_JOB}|{_FAILED}|plan)\.[0-9a-f]{{8}}")
_FORMAT, _VERSION = "lite-batch", 1


class Folder:
    """Holds a job's results.

    The result files alone say what is done, so a killed job cannot leave two records that disagree.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path, self._label = Path(path), quoted_path(path)
        self.failed, self.ledger = self.path / _FAILED, self.path / _LEDGER
        self._parts: list[Path] = []
        self._number = 0

    @contextlib.contextmanager
    def claimed(
        self, job: dict[str, Any], columns: dict[str, str], tables: dict[str, str]
    ) -> Iterator[None]:
        """Locks the folder for `job`. `tables` has the fingerprints of Parquet inputs."""
        self._require_no_other_files()
        self.path.mkdir(parents=True, exist_ok=True)
        with self._locked():
            for name in os.listdir(self.path):
                if _DRAFT.fullmatch(name):
                    (self.path / name).unlink()
                elif match := _PART.fullmatch(name):
                    self._parts.append(self.path / name)
                    self._number = max(self._number, int(match[1]))
            job = json.loads(json.dumps(job))
            if self._parts:  # with no results, there is nothing to mix
                tables = self._require_same(job, tables) | tables
            record = {"format": _FORMAT, "version": _VERSION, "job": job}
            with whole_file(self.path / _JOB) as file:
                record |= {"columns": columns, "tables": tables}
                file.write(json.dumps(record, indent=1).encode() + b"\n")
                file.flush()
                os.fsync(file.fileno())
            self.failed.unlink(missing_ok=True)
            yield

    def _require_no_other_files(self) -> None:
        names = os.listdir(self.path) if self.path.exists() else []
        for name in names:
            hidden = name.startswith(".") or name in (_LOCK, "lost+found")
            if not hidden and not (_JOB in names and (name[0] == "_" or _PART.fullmatch(name))):
                raise InvalidInput(
                    f"{self._label} holds {quoted(name)}, which is no part of a job's results: "
                    "name a new or empty folder"
                )
        if _JOB in names:
            self._record()

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """Holds the folder's lock.

        SQLite's lock works on every system, and ends with its process.
        """
        with contextlib.ExitStack() as stack:
            try:
                lock = sqlite3.connect(self.path / _LOCK, timeout=0)
                stack.callback(lock.close)
                lock.execute("PRAGMA journal_mode = OFF")
                lock.execute("BEGIN EXCLUSIVE")
            except sqlite3.Error as error:
                if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                    raise InvalidInput(f"another job is writing to {self._label}") from None
                raise InvalidInput(f"cannot lock {self._label}: {error}") from None
            yield

    def _record(self) -> dict[str, Any]:
        try:
            record: dict[str, Any] = json.loads((self.path / _JOB).read_bytes())
            is_ours = record["format"] == _FORMAT
            if is_ours and record["version"] != _VERSION:
                version = printable(json.dumps(record["version"]))
                raise InvalidInput(
                    f"{self._label} has version {version} of the format, "
                    f"and this lite knows only {_VERSION}"
                )
            if is_ours and type(record["job"]) is type(record["tables"]) is dict:
                return record
        except (ValueError, KeyError, TypeError, RecursionError):
            pass
        raise InvalidInput(f"{quoted_path(self.path / _JOB)} is damaged, or no record of a job")

    def _require_same(self, job: dict[str, Any], tables: dict[str, str]) -> dict[str, str]:
        record = self._record()
        old, known = record["job"], dict[str, str](record["tables"])
        changes = [
            f"{name} was {printable(json.dumps(old.get(name)))}, "
            f"and is {printable(json.dumps(job.get(name)))}"
            for name in job | old
            if old.get(name) != job.get(name)
        ]
        if old.get("model") != job["model"]:
            changes = ["the model is another"]
        changes += [
            f"{quoted(name)} has changed, and its rows have no `key`"
            for name, fingerprint in tables.items()
            if known.get(name, fingerprint) != fingerprint
        ]
        if changes:
            raise InvalidInput(
                f"{self._label} holds the results of another job ({'; '.join(changes[:5])}). "
                "Repeat that job as it was, or name another folder"
            )
        return known

    def finished_keys(self) -> Iterator[list[Key]]:
        """Yields the keys of the results that earlier runs left, some at a time."""
        for part in self._parts:
            yield from _keys_of(part)

    def remove_rows(self, choose: Callable[[list[Key]], set[Key]]) -> None:
        """Removes those results of earlier runs whose keys `choose` picks."""
        for part in self._parts:
            if chosen := set[Key]().union(*map(choose, _keys_of(part))):
                rewrite_without(part, chosen)

    def next_part(self) -> Path:
        self._number += 1
        return self.path / f"part-{self._number:06}.parquet"

    def scratch(self) -> Path:
        """Returns a path for a scratch file, which the next job removes if this one cannot."""
        return self.path.absolute() / f".plan.{os.urandom(4).hex()}"

    def note_failure(self, key: Key, reason: str) -> None:
        with open(self.failed, "a", encoding="utf-8") as file:
            file.write(json.dumps({"key": key, "reason": reason}) + "\n")


def _keys_of(part: Path) -> Iterator[list[Key]]:
    try:
        with pa.OSFile(os.fsencode(part)) as file:
            for batch in pq.ParquetFile(file).iter_batches(4096, None, [KEY], False):
                yield batch.column(KEY).to_pylist()
    except (*UNREADABLE, KeyError) as error:
        raise InvalidInput(
            f"{quoted_path(part)} cannot be read: {quoted(error, 200)}. "
            "Delete it, and its inputs run again"
        ) from None
