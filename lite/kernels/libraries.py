"""This module finds the builds that are installed, and that this processor can run."""

import ctypes
import functools
import os
from pathlib import Path
from typing import NamedTuple

from lite.errors import DeviceUnavailable, no_such
from lite.kernels.builds import BUILDS, Build
from lite.settings import Settings

AUTO, NONE = "auto", "onnxruntime"


class Library(NamedTuple):
    name: str  # A library is named for its instruction set.
    lanes: int
    path: Path

    @property
    def domain(self) -> str:
        """Gives the operators' ONNX domain, which ties a program to its weights' layout."""
        return f"lite.{self.name}"

    def has_dot_products(self) -> bool:
        """Says whether the library can use VNNI, or NEON's dot products, on this processor."""
        return bool(ctypes.CDLL(str(self.path)).lite_kernels_have_dot_products())


def path_of(build: Build) -> Path:
    return Path(__file__).with_name(f"libkernels_{build.name}.so")


@functools.cache
def usable() -> dict[str, Library]:
    """Gives the libraries that this processor can run, by name and with the best first."""
    found = {}
    for build in BUILDS.values():
        path = path_of(build)
        try:
            # The library stays loaded: ONNX Runtime keeps its operators after their last session.
            if ctypes.CDLL(str(path)).lite_kernels_can_run():
                found[build.name] = Library(build.name, build.lanes, path)
        except OSError:
            continue
    return found


def named_in(model: bytes) -> list[Library]:
    """Gives the libraries whose operators a serialised ONNX model uses."""
    return [library for library in usable().values() if library.domain.encode() in model]


def requested() -> str:
    return os.environ.get("LITE_KERNELS") or AUTO


def chosen(settings: Settings, untimed: bool = False) -> Library | None:
    """Gives the library for these settings, or None where ONNX Runtime's kernels do everything.

    With `untimed`, a build that was never timed on real hardware may be chosen too.
    """
    name, variants = settings.kernels, settings.variants
    if name not in (AUTO, NONE, *BUILDS):
        raise no_such("choice of LITE_KERNELS", name, (AUTO, NONE, *BUILDS))
    if settings.device.kind != "cpu" or name == NONE:
        return None
    if name != AUTO:
        if name not in usable():
            raise DeviceUnavailable(
                f"LITE_KERNELS asks for {name}, which is not built or which this processor lacks. "
                f"Use one of {', '.join((AUTO, NONE, *usable()))}"
            )
        return usable()[name]
    best = next(iter(usable().values()), None)
    if best is None or "onnxruntime_kernels" in variants:
        return None
    return best if untimed or BUILDS[best.name].is_timed or "untimed_kernels" in variants else None
