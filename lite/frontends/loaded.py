"""Holds what lite's own code knows of a model. `lite.Model` shows users a part of it."""

import contextlib
import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from lite.errors import InvalidModel, ShapeError, UnsupportedModel
from lite.frontends.graph import OperatorGraph
from lite.frontends.megengine.dump import container
from lite.frontends.megengine.dump.container import ModelFile
from lite.frontends.megengine.dump.writers import Hints
from lite.frontends.onnx import Surroundings, is_onnx
from lite.frontends.onnx.side_files import Data


class Reading(NamedTuple):
    """Holds the options with which a file is read."""

    decryption: str | None
    compressed: bool
    use_settings: bool


def read_file(data: memoryview, reading: Reading, hints: Hints, around: Surroundings) -> ModelFile:
    """Reads a dump or an ONNX file, which its content tells apart. Each may be packed."""
    contents = container.opened(
        data,
        reading.decryption,
        reading.use_settings,
        lambda plain: container.holds_dump(plain) or is_onnx(plain),
    )
    if container.holds_dump(contents.data):
        return container.read_dumps(contents, reading.compressed, hints)
    from lite.frontends.onnx.reader import read_onnx

    graph, form, writer = read_onnx(contents.data, around)
    graph = container.with_settings(graph, contents.settings)
    return ModelFile(graph, form, writer, contents.settings, (), contents.cipher)


@contextlib.contextmanager
def named_errors(label: str, verb: str = "load") -> Iterator[None]:
    try:
        yield
    except InvalidModel as error:
        raise InvalidModel(f"cannot {verb} {label}: {error}") from error.__cause__
    except (UnsupportedModel, ShapeError) as error:
        raise UnsupportedModel(f"cannot {verb} {label}: {error}") from None


@dataclass
class LoadedModel:
    data: Data = field(repr=False)
    label: str  # what to call it in an error
    reading: Reading
    file: ModelFile = field(repr=False)
    graph: OperatorGraph = field(
        repr=False
    )  # the file's, with the shapes and outputs that were asked for
    writer: str | None = None  # the release that the user named
    # These hold the external weights of an ONNX file, by the names that it has for them.
    side_files: Mapping[str, Data] = field(default_factory=dict, repr=False)
    runs_as_dumped: bool = False  # even a graph that is known to be wrong, as MegEngine Lite did
    # Not functools.cached_property: in Python 3.11 it holds one lock for all models, which makes
    # loads run one at a time, and hangs a child that was forked during one.
    _sha256: str | None = None

    @property
    def sha256(self) -> str:
        """Gives the file's hash. With side files, their hashes follow its bytes, by name."""
        if self._sha256 is None:
            digest = hashlib.sha256(self.data)
            for name in sorted(self.side_files):
                digest.update(hashlib.sha256(self.side_files[name]).digest())
            self._sha256 = digest.hexdigest()
        return self._sha256

    def named_errors(self, verb: str = "load") -> contextlib.AbstractContextManager[None]:
        return named_errors(self.label, verb)
