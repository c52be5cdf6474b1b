"""Writes a folder whole or not at all."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from lite.errors import InvalidInput, quoted_path


def new_folder(folder: str | os.PathLike[str]) -> Path:
    """Returns the real path of a folder that is empty, or does not exist yet."""
    target = Path(os.path.realpath(folder))
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InvalidInput(f"{quoted_path(folder)} exists. Name a new folder, or an empty one")
    return target


@contextlib.contextmanager
def drafted(target: Path) -> Iterator[Path]:
    """Gives a folder beside the target, which takes its place if the block raises no error."""
    draft = target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}")
    try:
        draft.mkdir(parents=True)
        yield draft
        draft.replace(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
