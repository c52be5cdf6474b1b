"""Counts the processors that a process may use."""

import contextlib
import math
import os
from pathlib import Path


def usable_cpus(
    cgroups: Path = Path("/sys/fs/cgroup"), own: Path = Path("/proc/self/cgroup")
) -> int:
    """Returns the fewest CPUs that the machine, the CPU set or a control group's quota allows."""
    count = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    groups = {Path()}
    with contextlib.suppress(OSError):  # outside a container, a service has a group of its own
        for line in own.read_text(errors="replace").splitlines():
            _, controllers, name = line.split(":", 2)
            if controllers == "" or "cpu" in controllers.split(","):
                groups.update([Path(name.lstrip("/")), *Path(name.lstrip("/")).parents])
    for group in groups:
        old = [cgroups / "cpu" / group / f"cpu.cfs_{name}_us" for name in ("quota", "period")]
        for files in ([cgroups / group / "cpu.max"], old):
            try:
                quota, period = map(int, " ".join(file.read_text() for file in files).split())
            except (OSError, ValueError):  # no such hierarchy, or "max"
                continue
            if quota > 0 and period > 0:
                count = min(count, math.ceil(quota / period))
    return count
