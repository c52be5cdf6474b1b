"""Pins this process to cores, and measures its peak memory."""

import os
import sys
from collections.abc import Collection

from lite.errors import InvalidInput


def pin_to_cores(cores: Collection[str]) -> None:
    """Keeps this thread on these cores. Later threads, such as ONNX Runtime's, inherit the set."""
    if not hasattr(os, "sched_setaffinity"):
        raise InvalidInput("this system cannot pin threads to cores")
    allowed = {str(core) for core in os.sched_getaffinity(0)}
    if not allowed.issuperset(cores):
        raise InvalidInput(f"the cores must be among {', '.join(sorted(allowed, key=int))}")
    os.sched_setaffinity(0, map(int, cores))


def peak_megabytes() -> float | None:
    if sys.platform == "win32":
        return None
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
