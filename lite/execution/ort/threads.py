"""Checks that compute threads can start, and sets how they wait and how they treat denormals.

An install without a compiler lacks `_threads`. It keeps denormals, and starts threads untried.
"""

from collections.abc import Callable
from typing import Any

from lite.errors import DeviceUnavailable

try:
    from lite.execution.ort._threads import flushing, startable

    _FLUSHES = True
except ImportError:
    _FLUSHES = False

    def flushing(function: Callable[..., Any], /, *arguments: Any) -> Any:
        """Calls `function` with denormals taken as zero, and then restores the thread's flags."""
        return function(*arguments)

    def startable(count: int, /) -> int:
        """Returns how many of `count` more threads can exist at once."""
        return count


__all__ = ["POOL_CONFIG", "flushing", "require"]

POOL_CONFIG = {
    "session.force_spinning_stop": "1",  # idle threads spin during a run, and sleep after it
    "session.set_denormal_as_zero": str(int(_FLUSHES)),
}


def require(threads: int) -> None:
    """Raises an error unless so many threads can exist, counting the caller's.

    ONNX Runtime hangs if only some of a pool's threads start.
    """
    if (most := 1 + startable(threads - 1)) < threads:
        raise DeviceUnavailable(
            f"only {most} of {threads} threads can start within the process's limits: ask for fewer"
        )
