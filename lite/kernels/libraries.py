"""Finds the builds that are installed, and that this processor can run."""

import ctypes
import functools
import hashlib
from pathlib import Path
from typing import NamedTuple

from lite.kernels.builds import BUILDS


class Library(NamedTuple):
    name: str  # of its instruction set
    lanes: int
    path: Path

    @property
    def domain(self) -> str:
        """Of its operators. A program so names the build whose layout its weights have."""
        return f"lite.{self.name}"

    def digest(self) -> str:
        return hashlib.sha256(self.path.read_bytes()).hexdigest()


@functools.cache
def usable() -> dict[str, Library]:
    """By name, the best first."""
    found = {}
    for build in BUILDS.values():
        path = Path(__file__).with_name(f"libkernels_{build.name}.so")
        try:
            # It stays loaded: ONNX Runtime keeps its operators after their last session.
            if ctypes.CDLL(str(path)).lite_kernels_can_run():
                found[build.name] = Library(build.name, build.lanes, path)
        except OSError:
            continue
    return found
