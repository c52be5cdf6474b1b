"""Devices by name, and the processors that a process may use."""

import math
import os
import re
from pathlib import Path
from typing import NamedTuple

from lite.errors import InvalidInput, quoted
from lite.runtime import cuda


class Device(NamedTuple):
    kind: str = "cpu"
    number: int = 0

    @classmethod
    def named(cls, name: str) -> "Device":
        match = (
            re.fullmatch(r"cpu|(cuda)(?::([0-9]{1,4}))?", name) if isinstance(name, str) else None
        )
        if match is None:
            raise InvalidInput(f'there is no device {quoted(name)}: use "cpu", "cuda" or "cuda:N"')
        return cls(match[1] or "cpu", int(match[2] or 0))

    def __str__(self) -> str:
        return "cpu" if self.kind == "cpu" else f"{self.kind}:{self.number}"


CPU = Device()


def device_count(kind: str) -> int:
    """How many of "cpu" or "cuda" the process may use."""
    return usable_cpus() if Device.named(kind) == CPU else cuda.device_count()


def usable_cpus(cgroups: Path = Path("/sys/fs/cgroup")) -> int:
    """The least of the machine's CPUs, the process's CPU set and its container's quota."""
    count = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = map(int, " ".join((cgroups / f).read_text() for f in files).split())
        except (OSError, ValueError):  # no such hierarchy, or "max"
            continue
        if quota > 0 and period > 0:
            count = min(count, math.ceil(quota / period))
    return count
