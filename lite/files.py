"""Writes a file whole or not at all."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from lite.arguments import as_path


@contextlib.contextmanager
def whole_file(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Opens a draft for writing, which replaces the file at `path` if the block raises no error."""
    path = as_path("path", path)
    try:
        mode = os.stat(path).st_mode  # once, since another process may remove or replace the file
    except FileNotFoundError:
        mode = None
    if mode is not None and not stat.S_ISREG(mode):  # a pipe or device cannot be replaced
        with open(path, "wb") as file:
            yield file
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}")
    try:
        with open(draft, "xb") as file:
            yield file
        if mode is not None:
            draft.chmod(mode & 0o777)
        draft.replace(target)
    except OSError as error:
        if error.filename not in (None, os.fspath(draft)):
            raise
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
