"""Finds the samples for a calibration or a comparison in a file, a folder or a glob."""

import glob
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from lite.errors import InvalidInput, quoted_path
from lite.inputs import PICTURE_SUFFIXES
from lite.inputs.feeds import Feed, feed_from
from lite.inputs.lazy import Files
from lite.inputs.preprocessing import Preprocessing, pictures_for
from lite.model import Model

_ARRAYS = (".npy", ".npz")


def _paths(source: str) -> list[str]:
    pattern = os.path.join(glob.escape(source), "**") if os.path.isdir(source) else source
    found = [source] if os.path.isfile(source) else sorted(glob.glob(pattern, recursive=True))
    suffixes = (*_ARRAYS, *PICTURE_SUFFIXES)
    if paths := [p for p in found if p.lower().endswith(suffixes) and os.path.isfile(p)]:
        return paths
    raise InvalidInput(f"{quoted_path(source)} names no file of {', '.join(suffixes)}")


def _reader(model: Model, given: Feed, options: Preprocessing) -> Callable[[str], Feed]:
    pictures = pictures_for(model, options)
    wanted = [info for info in model.inputs if info.name not in given] or model.inputs

    def read(path: str) -> Feed:
        try:
            return feed_from(Path(path).read_bytes(), wanted, pictures)
        except InvalidInput as error:
            raise InvalidInput(f"the sample {quoted_path(path)}: {error}") from None

    return read


def read_samples(
    source: str, model: Model, given: Feed, pictures: Preprocessing
) -> Feed | Sequence[Feed]:
    """Reads samples that lack the `given` inputs.

    A single file of arrays holds all samples, stacked. Otherwise each file is one sample.
    """
    paths, read = _paths(source), _reader(model, given, pictures)
    is_stack = paths == [source] and source.lower().endswith(_ARRAYS)
    return read(source) if is_stack else Files(paths, read)


def input_files(source: str, model: Model, given: Feed, pictures: Preprocessing) -> Files:
    """Returns one sample for each file, completed by the `given` inputs."""
    read = _reader(model, given, pictures)
    return Files(_paths(source), lambda path: given | read(path))
