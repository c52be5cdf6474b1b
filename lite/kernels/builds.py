"""This module lists the builds of the kernels. setup.py reads it before lite is installed."""

import os
import platform
import sys
from typing import NamedTuple


class Build(NamedTuple):
    name: str
    machines: tuple[str, ...]  # These are names of `platform.machine()`, in lower case.
    lanes: int  # A vector has this many floats, and a block this many channels.
    switches: tuple[str, ...]
    is_timed: bool = True  # Only a build that was timed on real hardware is used by default.

    def flags(self) -> list[str]:
        common = (
            "-std=gnu11 -O3 -g0 -Wall -ffp-contract=off -fno-math-errno -fvisibility=hidden".split()
        )
        return [*common, *self.switches, f"-DLANES={self.lanes}", f"-DINSTRUCTION_SET={self.name}"]


# The best build for a machine comes first.
BUILDS = {
    build.name: build
    for build in (
        Build("avx512", ("x86_64",), 16, ("-mavx512f", "-mavx512bw", "-mavx512dq", "-mfma")),
        Build("avx2", ("x86_64",), 8, ("-mavx2", "-mfma")),
        Build("neon", ("aarch64", "arm64"), 4, (), is_timed=False),
    )
}


# These need no particular processor. With 4 lanes, one serves the C runtime where no other build
# runs. The wider ones only let `lite.compile` check a file for a processor that is not at hand.
PORTABLE_BUILDS = [
    Build("portable4", (), 4, (), is_timed=False),
    *(Build(f"portable{n}", (), n, ("-O2", "-Wno-psabi"), is_timed=False) for n in (8, 16)),
]


def for_this_machine() -> list[Build]:
    """Gives the builds that an installation compiles on this machine."""
    if os.name != "posix" or sys.maxsize < 2**32:
        return []
    return [build for build in BUILDS.values() if platform.machine().lower() in build.machines]


def for_the_runtime() -> list[Build]:
    """Gives the builds that the C runtime links on this machine."""
    own = for_this_machine()
    return own if any(build.lanes == 4 for build in own) else [*own, PORTABLE_BUILDS[0]]
