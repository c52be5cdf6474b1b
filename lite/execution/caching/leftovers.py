"""Removes what a process left in a cache folder when it was killed while writing an entry."""

import contextlib
import os
import re
import stat
import time
from pathlib import Path

_OLD = 3600  # seconds without a write, after which no process is taken to be at it still
_DRAFT = re.compile(r"\.[0-9a-f]{32}-[0-9a-f]{16}\.litecache\.[0-9a-f]{8}")  # of `whole_file`
# Earlier releases had ONNX Runtime write these files into a temporary folder.
_SCRATCH, _SCRATCH_FILES = re.compile(r"\.[a-z0-9_]{8}"), {"model.onnx", "weights"}


def _is_old(path: Path) -> bool:
    return path.lstat().st_mtime < time.time() - _OLD


def _remove_scratch(folder: Path) -> None:
    """The cache may share its folder with other files, so all must be just as lite made it."""
    if folder.lstat().st_mode != stat.S_IFDIR | 0o700:
        return
    files = list(folder.iterdir())
    if files and all(f.name in _SCRATCH_FILES and f.is_file() and _is_old(f) for f in files):
        for file in files:
            file.unlink()
        folder.rmdir()


def remove_leftovers(folder: Path) -> None:
    names = []
    with contextlib.suppress(OSError):
        names = os.listdir(folder)
    for name in names:
        with contextlib.suppress(OSError):  # it may be read-only, or another process at it too
            if _DRAFT.fullmatch(name) and _is_old(folder / name):
                (folder / name).unlink()
            elif _SCRATCH.fullmatch(name):
                _remove_scratch(folder / name)
