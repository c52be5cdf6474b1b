"""Repairs the objects that a forked child inherits, and finds when a fork is safe."""

import contextlib
import os
import threading
import time
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

_watched: "weakref.WeakKeyDictionary[object, Callable[[Any], None]]" = weakref.WeakKeyDictionary()


def watch(method: Any) -> None:
    """Calls a bound method in each forked child, for as long as its object lives."""
    _watched[method.__self__] = method.__func__


class Lock:
    """A forked child gets this lock unlocked, as the thread that held it does not exist there."""

    def __init__(self) -> None:
        self._after_fork()
        watch(self._after_fork)

    def _after_fork(self) -> None:
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


def _a_native_thread_runs() -> bool:
    pythons = {threading.get_native_id(), *(thread.native_id for thread in threading.enumerate())}
    for task in Path("/proc/self/task").glob("*"):
        with contextlib.suppress(OSError):  # it has just ended
            state = (task / "stat").read_bytes().rpartition(b") ")[2][:1]
            if state == b"R" and int(task.name) not in pythons:
                return True
    return False


def await_idle_pools(seconds: float) -> None:
    """Waits up to `seconds` for native threads to sleep.

    ONNX Runtime's threads take locks for a moment after a run.
    """
    deadline = time.monotonic() + seconds
    while _a_native_thread_runs() and time.monotonic() < deadline:
        time.sleep(0.001)


def _in_child() -> None:
    for item, function in list(_watched.items()):
        function(item)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
