"""Removes what a process left in a cache folder when it was killed while writing an entry."""

import contextlib
import os
import re
import time
from pathlib import Path

_OLD = 3600  # seconds without a write, after which a draft counts as abandoned
_DRAFT = re.compile(r"\.[0-9a-f]{32}-[0-9a-f]{16}\.litecache\.[0-9a-f]{8}")  # of `whole_file`


def remove_leftovers(folder: Path) -> None:
    with contextlib.suppress(OSError):
        for name in filter(_DRAFT.fullmatch, os.listdir(folder)):
            with contextlib.suppress(OSError):  # it may be read-only, or be gone already
                if (folder / name).lstat().st_mtime < time.time() - _OLD:
                    (folder / name).unlink()
