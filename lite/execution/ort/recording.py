"""Keeps lite's other threads off the GPU while a CUDA graph is recorded.

During a recording, an allocation on any thread spoils it, and ONNX Runtime then crashes.
"""

import collections
import contextlib
import threading
from collections.abc import Iterator

from lite.execution.ort import forks


class _Gate:
    """Lets a recording have the GPU alone. `with gate` surrounds all other use, and may nest."""

    def __init__(self) -> None:
        self._after_fork()
        forks.watch(self._after_fork)

    def _after_fork(self) -> None:
        self._change = threading.Condition()
        self._depths = collections.Counter[int]()
        self._recorder: int | None = None

    def __enter__(self) -> None:
        me = threading.get_ident()
        with self._change:
            while self._recorder not in (None, me) and me not in self._depths:
                self._change.wait()
            self._depths[me] += 1

    def __exit__(self, *_: object) -> None:
        with self._change:
            me = threading.get_ident()
            self._depths[me] -= 1
            if self._depths[me] <= 0:
                del self._depths[me]
                self._change.notify_all()

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        with self._change:
            self._change.wait_for(lambda: self._recorder is None)
            self._recorder = threading.get_ident()
            self._change.wait_for(lambda: not self._depths)
        try:
            yield
        finally:
            with self._change:
                self._recorder = None
                self._change.notify_all()


gate = _Gate()
