"""A lock that a forked child gets unlocked: the thread that held it does not exist there."""

import threading

from lite.execution.ort import forks


class Lock:
    def __init__(self) -> None:
        self._after_fork()
        forks.watch(self._after_fork)

    def _after_fork(self) -> None:
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()
