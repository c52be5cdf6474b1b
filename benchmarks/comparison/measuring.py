"""Takes the figures that the results still lack, in several passes over the networks."""

import subprocess
import sys
import time
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import lite

from . import starting, steady
from .environments import c_compiler, figure_of, output_of
from .results import MACHINE, Results
from .rounds import Figure, benchmark
from .suite import Case, work_folder

PARTS = [*steady.THREADS, "start", "digits"]


class Effort(NamedTuple):
    passes: int  # each with fresh processes: a busy neighbour can slow a whole process
    rounds: int  # in a pass; each times every contender once
    seconds: float  # of one contender in a round, which is at least one run
    starts: int  # of each program in a pass


def lite_commit() -> str:
    command = ["git", "-C", str(Path(lite.__file__).parent), "describe", "--always", "--dirty"]
    try:
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()
    except OSError:
        return ""


def fma_peak(folder: Path) -> Figure:
    program, source = work_folder(folder) / "fma_peak", Path(__file__).with_name("fma_peak.c")
    flags = ("-O2", "-march=native", "-ffp-contract=fast")
    output_of(*c_compiler(), *flags, source, "-o", program)
    return {"gflops": float(output_of(program))}


def discard(results: Results, cases: list[Case], parts: Collection[str]) -> None:
    for case in cases:
        for key in [*steady.keys(case, parts), *(starting.KEYS if "start" in parts else ())]:
            results.discard(case.name, key)
            results.discard(case.name, f"tuning/{key}")
    if "digits" in parts:
        results.discard(MACHINE, "digits")
    results.save()


def measure(results: Results, cases: list[Case], parts: Collection[str], effort: Effort) -> None:
    folder, commit, begun = cases[0].folder, lite_commit(), time.monotonic()

    def add(row: str, figures: dict[str, Figure]) -> None:
        results.add(row, figures, commit)
        said = "  ".join(f"{key} {_brief(figure)}" for key, figure in figures.items())
        print(f"[{time.monotonic() - begun:4.0f} s] {row}: {said}", file=sys.stderr)

    if "digits" in parts and results.lacks(MACHINE, "digits", 1):
        add(MACHINE, {"digits": figure_of(folder, "lite", "comparison.tunings", "digits")})
    for count in range(1, effort.passes + 1):
        for case in cases:
            keys = [key for key in steady.keys(case, parts) if results.lacks(case.name, key, count)]
            for key in keys:
                if key.startswith(steady.TUNED) and results.lacks(case.name, f"tuning/{key}", 1):
                    add(case.name, {f"tuning/{key}": steady.tune(case, key)})
            if keys:
                if results.lacks(case.name, "size", 1):
                    size = {"flops": lite.inspect(lite.Model(case.model)).flops}
                    results.add(case.name, {"size": size}, commit)
                candidates = {key: steady.candidate(case, key) for key in keys}
                add(case.name, benchmark(case, candidates, effort.rounds, effort.seconds))
                # Taken beside every benchmark, since the clock of a shared core wanders.
                peak = fma_peak(folder)
                if peak["gflops"] > results.get(MACHINE, "peak").get("gflops", 0):
                    add(MACHINE, {"peak": peak})
            lacks_starts = any(results.lacks(case.name, key, count) for key in starting.KEYS)
            if "start" in parts and lacks_starts and not case.is_family:
                add(case.name, starting.measure(case, effort.starts))


def _brief(figure: Figure) -> str:
    if "fault" in figure:
        return f"FAULT ({figure['fault']})"
    return f"{figure['ms']:.4g}" if "ms" in figure else figure.get("chosen", str(figure))
