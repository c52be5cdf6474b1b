"""The builds of the kernels' one source. setup.py reads this file before lite is installed."""

import os
import platform
import sys
from typing import NamedTuple


class Build(NamedTuple):
    name: str
    machines: tuple[str, ...]  # as `platform.machine()` names them, in lower case
    lanes: int  # floats in a vector, and channels in a block
    switches: tuple[str, ...]
    is_timed: bool = True  # on real hardware. Only then is it used without being asked for

    def flags(self) -> list[str]:
        common = "-std=gnu11 -O3 -g0 -Wall -ffp-contract=off -fvisibility=hidden".split()
        return [*common, *self.switches, f"-DLANES={self.lanes}", f"-DINSTRUCTION_SET={self.name}"]


# The best for a machine comes first.
BUILDS = {
    build.name: build
    for build in (
        Build("avx512", ("x86_64",), 16, ("-mavx512f", "-mavx512bw", "-mfma")),
        Build("avx2", ("x86_64",), 8, ("-mavx2", "-mfma")),
        Build("neon", ("aarch64", "arm64"), 4, (), is_timed=False),
    )
}


def for_this_machine() -> list[Build]:
    """Those that an installation compiles here."""
    if os.name != "posix" or sys.maxsize < 2**32:
        return []
    return [build for build in BUILDS.values() if platform.machine().lower() in build.machines]
