"""Decides which entry of a cache folder serves a model, and when that entry is stale.

An entry's name stands for the model, the settings, the processor and the shapes. Its stamp also
stands for the code that made it, so that after an upgrade a new entry takes the old one's place.
"""

import contextlib
import functools
import hashlib
import itertools
import os
import platform
import shutil
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from lite.arguments import require_type
from lite.errors import Error, quoted_path
from lite.execution.caching import entries
from lite.execution.caching.leftovers import remove_leftovers
from lite.execution.caching.stamp import code_digest
from lite.execution.ort.providers import PROVIDERS
from lite.execution.ort.session import Session
from lite.frontends.loaded import LoadedModel
from lite.program import OnnxStage, Program, Shape
from lite.settings import Settings

_SUFFIX = ".litecache"
_CPU_FACTS = ("flags", "Features", "model", "CPU part")
_MOST_SHAPES = 8  # entries for one model and its settings


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@functools.cache
def _processor() -> str:
    """Returns a digest of the processor's model and features, which layouts and kernels follow."""
    lines = []
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as file:
        first = itertools.takewhile(lambda line: line != "\n", file)  # the first core's lines
        lines = [line for line in first if line.startswith(_CPU_FACTS)]
    # These come from the processor itself, and so are right under an emulator too.
    features = getattr(np._core._multiarray_umath, "__cpu_features__", {})  # type: ignore[attr-defined]  # noqa: SLF001
    return _digest(platform.machine(), lines or platform.processor(), features)


@functools.cache
def _code() -> str:
    return _digest(code_digest(), onnxruntime.__version__, onnxruntime.get_build_info())


def cache_for(model: LoadedModel, settings: Settings, folder: Any) -> "Cache | None":
    folder = os.environ.get("LITE_CACHE_DIR") if folder is None else folder
    require_type("cache_dir", folder, str | os.PathLike | None, "a path")
    if not folder or model.file.cipher:  # its weights would lie on the disk in the clear
        return None
    if settings.print_after or settings.verify_passes:  # they ask for the passes to run
        return None
    try:
        _code()
    except OSError as error:
        warnings.warn(f"{quoted_path(folder)} keeps no cache: {error.strerror}", stacklevel=1)
        return None
    remove_leftovers(Path(folder))
    return Cache(model, settings, Path(folder).absolute())


class Cache:
    def __init__(self, model: LoadedModel, settings: Settings, folder: Path) -> None:
        self._settings, self._folder = settings, folder
        self._source = np.frombuffer(model.data, np.uint8)
        outputs = [(output.name, output.shape_only) for output in model.graph.outputs]
        named = [model.writer, *(item.picture for item in model.graph.inputs)]
        self._key = _digest(
            model.sha256, model.reading, outputs, settings.cache_key(), _processor(), *named
        )

    def session(self, shapes: tuple[Shape, ...], compile: Callable[[], Program]) -> Session:
        path = self._folder / f"{self._key}-{_digest(shapes)[:16]}{_SUFFIX}"
        stamp, settings = _digest(path.name, _code()), self._settings
        engines = path.with_suffix(".engines")
        if PROVIDERS[settings.device.kind].keeps_engines:
            # TensorRT names an engine by its graph alone, and would mix up other weights.
            settings = replace(settings, engine_folder=str(engines))
        if program := entries.read(path, stamp, self._source, settings.low_memory):
            with contextlib.suppress(Error):
                return Session(program, settings)
        shutil.rmtree(engines, ignore_errors=True)
        program = compile()
        if len(program.stages) != 1 or not isinstance(program.stages[0], OnnxStage):
            return Session(program, self._settings)
        try:
            self._store(path, stamp, program)
        except OSError as error:
            session = Session(program, self._settings)  # a fault of the model's is told first
            reason = error.strerror or "it could not be written"
            warnings.warn(f"{quoted_path(self._folder)} keeps no cache: {reason}", stacklevel=1)
            return session
        return Session(program, settings)

    def _store(self, path: Path, stamp: str, program: Program) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        entries.write(path, stamp, program, self._source)
        with contextlib.suppress(OSError):  # another process may be removing them too
            alike = sorted(self._folder.glob(f"{self._key}-*{_SUFFIX}"), key=os.path.getmtime)
            for old in alike[1 : 1 - _MOST_SHAPES]:  # the first is for the dumped shapes
                old.unlink()
                shutil.rmtree(old.with_suffix(".engines"), ignore_errors=True)
