#!/usr/bin/env python3
"""Time the C runtime beside lite's Python engine and MegEngine Lite's C library.

Usage: c_runtime.py FOLDER [NAME...] [--threads N...] [--rounds N] [--alone]

FOLDER holds the networks of make_zoo.py, and the default is the suite. In each round, each C
library runs first_result.c in a fresh process, and then the runtime and the engine take turns in
this one. The ratio to the engine is the median of all turns, and the other figures are the
best of the rounds.
"""

from __future__ import annotations

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from comparison.recorded import Recorded
from comparison.starting import c_program, run_in_c
from comparison.suite import SUITE, Case, processor

import lite
from lite.aot.runner import RuntimeNetwork
from lite_capi.locations import runtime_files

SECONDS_OF_TURNS = 0.5  # in each round
HEAD = (
    "| Network | Threads | Run, ms | Against the engine | First result, ms | Peak MB "
    "| MegEngine Lite: run | First result | Peak MB |"
)


def seconds_of(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def start(case: Case, environment: str, arguments: tuple, files: Path) -> dict[str, float]:
    c_program(case.folder, environment)  # built before the clock starts
    begun = time.monotonic()
    figure = run_in_c(case, environment, arguments, files)
    if "fault" in figure:
        raise SystemExit(f"{case.name} on {environment}: {figure['fault']}")
    return {"first": (figure["clock"] - begun) * 1000, "run": figure["run_ms"], "mb": figure["mb"]}


def row(case: Case, threads: int, rounds: int, is_alone: bool, files: Path) -> str:
    feed, compiled = Recorded(case.model).feed, files / "compiled"
    network, ratios = lite.Network(case.model, threads=threads), []
    for name, values in feed.items():
        values.tofile(files / f"{name}.in")
        network.input(name).copy_from(values)
    library = runtime_files()[Path("lib/liblite.so")]
    own, reference = [], []
    with RuntimeNetwork(compiled.read_bytes(), library, threads=threads) as runner:
        runner.run(feed)
        for _ in range(rounds):
            own += [start(case, "runtime", (compiled, threads, 4), files) for _ in range(2)]
            if not is_alone:
                reference.append(start(case, "reference", (case.model, threads, 1), files))
            end = time.monotonic() + SECONDS_OF_TURNS
            while time.monotonic() < end:
                engine = seconds_of(lambda: (network.forward(), network.wait()))
                ratios.append(seconds_of(runner.forward) / engine)

    def best(figures: list[dict[str, float]]) -> list[str]:
        digits = {"run": 1, "first": 1, "mb": 0}
        return [f"{min(f[k] for f in figures):.{n}f}" if figures else "" for k, n in digits.items()]

    run, *others = best(own)
    cells = [case.name, threads, run, f"{statistics.median(ratios):.2f}", *others, *best(reference)]
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="leave MegEngine Lite out")
    arguments = parser.parse_args()
    print(processor(), HEAD, "|---" + "|--:" * 8 + "|", sep="\n")
    for name in arguments.names or SUITE:
        case = Case(arguments.folder.resolve(), name)
        with tempfile.TemporaryDirectory(dir=case.derived("")) as scratch:
            lite.compile(case.model, Path(scratch, "compiled"))
            for threads in arguments.threads:
                print(
                    row(case, threads, arguments.rounds, arguments.alone, Path(scratch)), flush=True
                )


if __name__ == "__main__":
    main()
