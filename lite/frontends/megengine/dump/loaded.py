"""Holds what lite's own code knows of a model. `lite.Model` shows users a part of it."""

import contextlib
import hashlib
import mmap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from lite.errors import InvalidModel, ShapeError, UnsupportedModel
from lite.frontends.megengine.dump.container import ModelFile
from lite.frontends.megengine.graph import OperatorGraph


class Reading(NamedTuple):
    """Holds the options with which a file is read."""

    decryption: str | None
    compressed: bool
    use_settings: bool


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
    data: bytes | mmap.mmap = field(repr=False)
    label: str  # what to call it in an error
    reading: Reading
    file: ModelFile = field(repr=False)
    graph: OperatorGraph = field(
        repr=False
    )  # the file's, with the shapes and outputs that were asked for
    writer: str | None = None  # the release that the user named
    runs_as_dumped: bool = False  # even a graph that is known to be wrong, as MegEngine Lite did
    # Not functools.cached_property: in Python 3.11 it holds one lock for all models, which makes
    # loads run one at a time, and hangs a child that was forked during one.
    _sha256: str | None = None

    @property
    def sha256(self) -> str:
        if self._sha256 is None:
            self._sha256 = hashlib.sha256(self.data).hexdigest()
        return self._sha256

    def named_errors(self, verb: str = "load") -> contextlib.AbstractContextManager[None]:
        return named_errors(self.label, verb)
