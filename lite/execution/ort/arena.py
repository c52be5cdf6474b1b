"""Bounds the working memory of sessions, by giving them an arena of their own.

ONNX Runtime counts weights against an arena's limit, and stops checking once they alone exceed it.
So the sessions are opened twice: first to learn what their weights take.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime

from lite.errors import DeviceUnavailable
from lite.execution.ort.forks import Lock
from lite.execution.ort.opening import open_session
from lite.execution.ort.probe import ZEROS
from lite.execution.ort.providers import PROVIDERS, require
from lite.settings import CPU, Device, Settings

_UNBOUNDED = 2**48
_AS_REQUESTED = 1  # an arena grows by what is asked of it, and not by doubling
_EXHAUSTED = re.compile(r"Available memory of (\d+) is smaller")

_registering = Lock()  # a session takes the arena that was registered last


def _register(device: Device, size: int) -> None:
    on_gpu = device.kind == "cuda"
    if on_gpu:  # a session adopts every registered arena, and must not share the host's with others
        _register(CPU, _UNBOUNDED)
    place = onnxruntime.OrtMemoryInfo(
        "Cuda" if on_gpu else "Cpu",
        onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR,
        device.number,
        onnxruntime.OrtMemType.DEFAULT,
    )
    config = onnxruntime.OrtArenaCfg({"max_mem": size, "arena_extend_strategy": _AS_REQUESTED})
    chosen = {"device_id": str(device.number)} if on_gpu else {}
    onnxruntime.create_and_register_allocator_v2(PROVIDERS[device.kind].name, place, chosen, config)


class Arena:
    """Opens `sessions` on one arena of `settings.memory_limit` bytes beside their weights."""

    def __init__(self, settings: Settings, open_all: Callable[[], list[Any]]) -> None:
        assert settings.memory_limit is not None
        self._settings = settings
        require(settings.device)
        with _registering:
            try:
                self._open(_UNBOUNDED, open_all)
                weights = _UNBOUNDED - self._room()
                self._open(weights + min(settings.memory_limit, _UNBOUNDED), open_all)
            finally:
                # Otherwise the registry would keep this arena alive, and lend it to other sessions.
                _register(settings.device, _UNBOUNDED)

    def _open(self, size: int, open_all: Callable[[], list[Any]]) -> None:
        self.sessions, self._probe = list[Any](), None
        _register(self._settings.device, size)
        self.sessions = open_all()
        plain = Settings(device=self._settings.device, memory_limit=size)
        self._probe = open_session(ZEROS, plain)
        self.release()

    def _zeros(self, count: int, config: Any = None) -> None:
        assert self._probe is not None
        self._probe.run(None, {"x": np.array([count], np.int64)}, config)

    def _room(self) -> int:
        """Returns the arena's free bytes, which it tells only when it refuses a request."""
        try:
            self._zeros(_UNBOUNDED)
        except Exception as error:
            if found := _EXHAUSTED.search(str(error)):
                return int(found[1])
        raise DeviceUnavailable("this version of ONNX Runtime cannot keep to a memory_limit")

    def release(self) -> None:
        """Frees the blocks that are not in use, since they may have the wrong sizes for a run."""
        device, config = self._settings.device, onnxruntime.RunOptions()
        place = f"{'gpu' if device.kind == 'cuda' else 'cpu'}:{device.number}"
        config.add_run_config_entry("memory.enable_memory_arena_shrinkage", place)
        self._zeros(0, config)
