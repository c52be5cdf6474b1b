"""Gets threads out of ONNX Runtime: on request, on Ctrl-C, for a fork, and at exit.

Python handles a signal only once ONNX Runtime has returned. So during a run that may be long, a
thread listens for it, and tells ONNX Runtime to stop before its next kernel.
"""

import _thread
import atexit
import contextlib
import inspect
import math
import os
import signal
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, FrameType
from typing import Any, TypeVar

import onnxruntime

from lite.execution.ort import forks

_Result = TypeVar("_Result")

_PROMPT = 0.25  # seconds; a shorter run ends soon enough by itself
_EXIT_WAIT, _FORK_WAIT = 10, 1  # seconds that an exit waits for a kernel, and a fork for a run
_watchdogs: "weakref.WeakValueDictionary[int, RunWatchdog]" = weakref.WeakValueDictionary()
_running: dict[int, Any] = {}  # the RunOptions of watched runs, by thread
_listening = _has_run = False
_blockers: set[int] = set()  # threads that keep all others out of ONNX Runtime
stoppable: dict[int, Any] = {}  # the RunOptions of the threads that are inside a `Stop`


class Stopped(BaseException):
    """A `Stop` has ended the run. This is no `Exception`, so that nothing tries the run again."""


class Stop:
    """Lets any thread end the runs of the thread that is in this `with` block."""

    def __init__(self) -> None:
        self._options = onnxruntime.RunOptions()

    def set(self) -> None:
        """Makes the current run, and each later one, raise `Stopped` before its next kernel."""
        self._options.terminate = True

    def __enter__(self) -> None:
        stoppable[threading.get_ident()] = self._options

    def __exit__(self, *_: object) -> None:
        del stoppable[threading.get_ident()]


class RunWatchdog:
    """Learns which of a session's runs may be long. The others skip `watch`, and so pay nothing."""

    def __init__(self) -> None:
        self.quick_up_to = -1.0  # runs with up to this many bytes of input are not watched
        self.unwatched = onnxruntime.RunOptions()  # passing None costs half a microsecond
        _watchdogs[id(self)] = self
        _give_way()

    def watch(self, size: float, run: Callable[[Any], _Result]) -> _Result:
        """Calls `run` with RunOptions that can stop it, and times it for `size` bytes of input."""
        thread = threading.get_ident()
        _running[thread] = options = stoppable.get(thread) or onnxruntime.RunOptions()
        try:
            _give_way()
            with _stopped_by_ctrl_c(options):
                start = time.perf_counter()
                result = run(options)
                spare = _PROMPT / max(time.perf_counter() - start, 1e-6)
            limit = size * math.sqrt(spare)  # attention's time grows with the square of the size
            if spare > 1 and not _blockers:
                self.quick_up_to = limit
            return result
        except KeyboardInterrupt as interrupt:
            raise interrupt from None  # hides ONNX Runtime's own error about the stop
        except Exception:
            if thread in stoppable and options.terminate:
                raise Stopped from None
            raise
        finally:
            _running.pop(thread, None)
            _give_way()


def stop(thread: int) -> None:
    """Makes a thread's run fail soon, if it is a long one."""
    if (options := _running.get(thread)) is not None:
        options.terminate = True


def _interrupts(number: int) -> bool:
    """Tells whether a signal has Python's handler for Ctrl-C, or one that wraps it."""
    handler = signal.getsignal(number)
    return callable(handler) and inspect.unwrap(handler) is signal.default_int_handler


@contextlib.contextmanager
def _stopped_by_ctrl_c(options: Any) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        if (
            os.name == "posix"
            and isinstance(_thread.start_new_thread, BuiltinFunctionType)  # not gevent's
            and threading.current_thread() is threading.main_thread()
            and any(map(_interrupts, (signal.SIGINT, signal.SIGTERM)))
        ):
            with contextlib.suppress(OSError, RuntimeError, ValueError):  # no pipe or thread left
                _listen(options, undo)
        yield


def _listen(options: Any, undo: contextlib.ExitStack) -> None:
    global _listening

    def listener() -> None:
        while number := sum(os.read(reading, 1)):
            if _interrupts(number):
                options.terminate = True

    reading, writing = os.pipe()
    undo.callback(os.close, reading)
    undo.callback(os.close, writing)
    os.set_blocking(writing, False)
    thread = threading.Thread(target=listener, name="lite-signals", daemon=True)
    thread.start()
    undo.callback(thread.join)
    undo.callback(os.write, writing, b"\0")
    undo.callback(_stop_listening)
    _listening = True
    if (earlier := signal.set_wakeup_fd(writing)) != -1:  # an event loop needs it more
        _listening = False
        signal.set_wakeup_fd(earlier)


def _stop_listening() -> None:
    global _listening
    if _listening:
        signal.set_wakeup_fd(-1)
        _listening = False


def _give_way() -> None:
    global _has_run
    while _blockers and threading.get_ident() not in _blockers:
        time.sleep(0.001)
    _has_run = True


def _is_in_runtime(top: FrameType) -> bool:
    packages = (frame.f_globals.get("__package__") for frame, _ in traceback.walk_stack(top))
    return top.f_code not in (_give_way.__code__, _hold_others.__code__) and __package__ in packages


def _hold_others(seconds: float, stop_them: bool) -> None:
    """Waits until no other thread is in this package, and lets none in again."""
    _blockers.add(threading.get_ident())
    deadline = time.monotonic() + seconds
    while True:
        for reference in _watchdogs.valuerefs():  # a copy that other threads cannot disturb
            if (watchdog := reference()) is not None:
                watchdog.quick_up_to = -1
        tops = sys._current_frames()  # noqa: SLF001
        busy = [thread for thread in tops.keys() - _blockers if _is_in_runtime(tops[thread])]
        if not busy or time.monotonic() > deadline:
            return
        for thread in busy if stop_them else ():
            stop(thread)
        time.sleep(0.001)


class _Exit:
    """Brings daemon threads out of ONNX Runtime when the interpreter exits.

    Python ends a daemon thread where it next takes the GIL, and inside ONNX Runtime that aborts the
    process. The work is done in `__del__`: atexit frees its handlers once it has called them all,
    and until then one of them may need those threads.
    """

    is_due = False

    def __call__(self) -> None:
        self.is_due = True

    def __del__(self) -> None:
        if self.is_due:
            _hold_others(_EXIT_WAIT, stop_them=True)


def _before_fork() -> None:
    """Waits for other threads to leave ONNX Runtime, whose locks a child could never get."""
    global _has_run
    _hold_others(_FORK_WAIT, stop_them=False)
    if _has_run:  # since the last fork; other libraries' threads must not delay each of many
        forks.await_idle_pools(_FORK_WAIT)
        _has_run = False


def _in_child() -> None:
    _blockers.clear()
    _stop_listening()


atexit.register(_Exit())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _blockers.discard(threading.get_ident()),
        after_in_child=_in_child,
    )
