"""Defines `Job`, one run that may take place in the background."""

import threading
from collections.abc import Callable

from lite.errors import RunFailed
from lite.execution.ort import interrupts


class Job:
    """Holds one run, which is computed by whichever thread first asks for its result.

    A caller who waits at once therefore computes the run on its own thread, with its warm caches.
    """

    def __init__(self, compute: Callable[[], None]) -> None:
        self._compute: Callable[[], None] | None = compute
        self._lock = threading.Lock()
        self._thread = 0  # the one that computes it
        self.error: BaseException | None = None
        self.unreported = False  # it has failed, and no caller has been told

    def complete(self) -> None:
        """Computes the run, or waits for the thread that does.

        An error is kept in `error`. Ctrl-C ends the run on whichever thread it is, since an exit
        would wait for it.
        """
        try:
            with self._lock:
                if self._compute is not None:
                    self._thread = threading.get_ident()
                    try:
                        self._compute()
                    except Exception as error:
                        if self.error is None:
                            self.error, self.unreported = error, True
                    except KeyboardInterrupt:
                        self._interrupt()  # before a waiting worker can start it again
                        raise
                    self._compute = None
        except KeyboardInterrupt:
            self._interrupt()
            raise

    def _interrupt(self) -> None:
        if self._compute is not None:
            self._compute, self.error = None, RunFailed("the run was interrupted; run it again")
            interrupts.stop(self._thread)

    def result(self) -> None:
        self.complete()
        if self.error is not None:
            self.unreported = False
            raise self.error

    def after_fork(self) -> None:
        """Fails a run that was under way at a fork, since its thread is not in the child."""
        if self._lock.locked():
            self._compute = None
            self.error = RunFailed("the process was forked during this run; run it again")
        self._lock = threading.Lock()
