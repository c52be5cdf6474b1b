"""Removes what a process left in a cache folder when it was killed while writing an entry."""

import contextlib
import os
import re
import time
from pathlib import Path

_OLD = 3600  # seconds without a write, after which no process is taken to be at it still
_DRAFT = re.compile(r"\.[0-9a-f]{32}-[0-9a-f]{16}\.litecache\.[0-9a-f]{8}")  # of `whole_file`


def _is_old(path: Path) -> bool:
    return path.lstat().st_mtime < time.time() - _OLD


def remove_leftovers(folder: Path) -> None:
    names = []
    with contextlib.suppress(OSError):
        names = os.listdir(folder)
    for name in names:
        with contextlib.suppress(OSError):  # it may be read-only, or another process at it too
            if _DRAFT.fullmatch(name) and _is_old(folder / name):
                (folder / name).unlink()
