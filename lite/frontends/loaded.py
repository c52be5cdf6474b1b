"""Holds what lite's own code knows of a model. `lite.Model` shows users a part of it."""

import contextlib
import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from lite.errors import InvalidModel, ShapeError, UnsupportedModel
from lite.frontends.graph import OperatorGraph
from lite.frontends.megengine.dump import container
from lite.frontends.megengine.dump.container import ModelFile
from lite.frontends.megengine.dump.writers import Hints
from lite.frontends.onnx import Surroundings, is_onnx
from lite.frontends.onnx.side_files import Data
from lite.frontends.picture_inputs import with_picture_inputs
from lite.metadata import KEY, Metadata
from lite.pictures.options import Pictures


class Reading(NamedTuple):
    """Holds the options with which a file is read."""

    decryption: str | None
    compressed: bool
    use_settings: bool


def read_file(
    data: memoryview, reading: Reading, hints: Hints, around: Surroundings
) -> tuple[ModelFile, Any]:
    """Reads a dump or an ONNX file, each perhaps packed, and returns it with lite's metadata."""
    contents = container.opened(
        data,
        reading.decryption,
        reading.use_settings,
        lambda plain: container.holds_dump(plain) or is_onnx(plain),
    )
    packed = contents.settings.document.get(KEY)
    if container.holds_dump(contents.data):
        return container.read_dumps(contents, reading.compressed, hints), packed
    from lite.frontends.onnx.reader import read_onnx

    graph, form, writer, exported = read_onnx(contents.data, around)
    graph = container.with_settings(graph, contents.settings)
    file = ModelFile(graph, form, writer, contents.settings, (), contents.cipher, contents.data)
    return file, exported if packed is None else packed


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
    metadata: Metadata = field(default=Metadata(), repr=False)
    runs_as_dumped: bool = False  # even a graph that is known to be wrong, as MegEngine Lite did
    # Not functools.cached_property: in Python 3.11 it holds one lock for all models, which makes
    # loads run one at a time, and hangs a child that was forked during one.
    _sha256: str | None = None
    _identities: tuple[str, ...] = ()

    def _finished(self, digest: "hashlib._Hash") -> str:
        for name in sorted(self.side_files):
            digest.update(hashlib.sha256(self.side_files[name]).digest())
        return digest.hexdigest()

    @property
    def sha256(self) -> str:
        """Gives the file's hash. With side files, their hashes follow its bytes, by name."""
        self._sha256 = self._sha256 or self._finished(hashlib.sha256(self.data))
        return self._sha256

    @property
    def identities(self) -> tuple[str, ...]:
        """Gives the hashes that name the graph and its weights, in any pack and under any cipher.

        The first is that of the plain file. The RC4 ciphers add up to seven zeros to that, so the
        others have more or fewer of those at the end.
        """
        if not self._identities:
            plain, tail = self.file.plain, bytes(self.file.plain[-7:])
            zeros = len(tail) - len(tail.rstrip(b"\0"))
            start = hashlib.sha256(plain[: len(plain) - zeros])
            found = [self.metadata.source_sha256] if self.metadata.source_sha256 else []
            for count in (zeros, *range(zeros), zeros + -len(plain) % 8):
                (digest := start.copy()).update(bytes(count))
                found.append(self._finished(digest))
            self._identities = tuple(found)
        return self._identities

    def is_named_by(self, digest: str) -> bool:
        """Tells whether a hash is among the `identities`, or is that of the whole file."""
        is_plain = len(self.file.plain) == len(self.data) and not self.file.cipher
        if is_plain:  # The cache needs this hash too, so the file is read only once.
            return digest == self.sha256 or digest in self.identities
        return digest in self.identities or digest == self.sha256

    def taking_pictures(self) -> "LoadedModel":
        """Returns the model with the preprocessing of its metadata before its graph."""
        options, order = self.metadata.pictures or Pictures(), self.metadata.picture_input
        assert order is not None
        graph = with_picture_inputs(self.graph, options, order)
        return replace(self, graph=graph, file=self.file._replace(test_cases=()))

    def named_errors(self, verb: str = "load") -> contextlib.AbstractContextManager[None]:
        return named_errors(self.label, verb)
