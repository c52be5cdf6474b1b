"""Finds the samples for int8 calibration in a file, a folder or a glob."""

import glob
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from lite.errors import InvalidInput, quoted_path
from lite.inputs import PICTURE_SUFFIXES
from lite.inputs.feeds import Feed, feed_from
from lite.inputs.pictures import Pictures
from lite.model import Model

_ARRAYS = (".npy", ".npz")


class _Files(Sequence[Feed]):
    """Each is read when it is asked for: the search takes only some of a large folder."""

    def __init__(self, paths: list[str], read: Callable[[str], Feed]) -> None:
        self._paths, self._read = paths, read

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: Any) -> Any:
        return self._read(self._paths[index])


def _paths(source: str) -> list[str]:
    pattern = os.path.join(glob.escape(source), "**") if os.path.isdir(source) else source
    found = [source] if os.path.isfile(source) else sorted(glob.glob(pattern, recursive=True))
    suffixes = (*_ARRAYS, *PICTURE_SUFFIXES)
    if paths := [p for p in found if p.lower().endswith(suffixes) and os.path.isfile(p)]:
        return paths
    raise InvalidInput(f"{quoted_path(source)} names no file of {', '.join(suffixes)}")


def read_samples(
    source: str, model: Model, given: Feed, pictures: Pictures
) -> Feed | Sequence[Feed]:
    """One file of arrays holds all samples; else each file is one. They lack the `given` inputs."""
    wanted = [info for info in model.inputs if info.name not in given] or model.inputs
    paths = _paths(source)

    def read(path: str) -> Feed:
        try:
            return feed_from(Path(path).read_bytes(), wanted, pictures)
        except InvalidInput as error:
            raise InvalidInput(f"the sample {quoted_path(path)}: {error}") from None

    is_stack = paths == [source] and source.lower().endswith(_ARRAYS)
    return read(source) if is_stack else _Files(paths, read)
