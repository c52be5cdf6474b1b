#!/usr/bin/env python3
"""What a batch job costs in speed and memory, and what `low_memory` costs and saves.

Usage: scaling.py MODEL.mge... [--threads N] [--inputs N] [--rounds N] [--only PART]

speed   Each round times bare `forward` passes of MODEL, as time_model.py does, and then a job
        over as many .npy files. "whole job" is all of `lite.batch.run`, with listing the files
        and opening the network; "steady" starts at the first results. The best round counts.
memory  The peak resident memory of a process that runs models/digits.mge over 10,000 files,
        and over 100,000.
mapped  For each MODEL, with and without `low_memory`, in alternating fresh processes: the
        least time of a run, and the private memory (RssAnon) afterwards. A Markdown table.

Without --only, it runs speed for the first MODEL, and memory. Memory is read as Linux gives it.
"""

import argparse
import math
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import lite
from lite.inputs.seeded import seeded

DIGITS = Path(__file__).parent.parent / "models/digits.mge"
# Not ru_maxrss, which starts at the parent's.
PEAK = """
import re, sys, lite
assert not lite.batch.run(*sys.argv[1:]).failed
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
MAPPED = """
import re, sys, time, lite, numpy
from lite.inputs.seeded import seeded

network = lite.Network(sys.argv[1], threads=int(sys.argv[2]) or None, low_memory=int(sys.argv[3]))
feed = {info.name: seeded(info, numpy.random.default_rng(0)) for info in network.inputs}
times = []
while len(times) < 4 or sum(times) < 0.5:
    start = time.perf_counter()
    network.run(feed)
    times.append(time.perf_counter() - start)
private = re.search(r"RssAnon:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(min(times) * 1000, int(private) / 1024)
"""


def write_inputs(model: lite.Model, folder: Path, numbers: range) -> None:
    folder.mkdir(exist_ok=True)
    random = np.random.default_rng(numbers.start)
    for number in numbers:
        feed = {info.name: seeded(info, random) for info in model.inputs}
        if len(feed) == 1:
            np.save(folder / f"{number:06}.npy", *feed.values())
        else:
            np.savez(folder / f"{number:06}.npz", **feed)


def clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def bare(model: lite.Model, threads: int | None, count: int) -> np.ndarray:
    with lite.Network(model, threads=threads) as network:
        for info in model.inputs:
            network.input(info.name).copy_from(seeded(info, np.random.default_rng(0)))
        network.forward(block=True)
        start = clocks()
        for _ in range(count):
            network.forward(block=True)
        return (clocks() - start) / count


def job(model: lite.Model, threads: int | None, work: Path) -> list[np.ndarray]:
    first: list[tuple[int, np.ndarray]] = []

    def note(summary: lite.batch.Summary) -> None:
        if summary.done and not first:
            first.append((summary.done, clocks()))

    start = clocks()
    done = lite.batch.run(model, work / "in", work / "out", threads=threads, on_progress=note).done
    end = clocks()
    shutil.rmtree(work / "out")
    return [(end - first[0][1]) / (done - first[0][0]), (end - start) / done]


def speed(path: Path, threads: int | None, count: int, rounds: int, work: Path) -> None:
    model = lite.Model(path)
    write_inputs(model, work / "in", range(count))
    best = np.full((3, 2), math.inf)
    for _ in range(rounds):
        best = np.minimum(best, [bare(model, threads, count), *job(model, threads, work)])
    print(f"{path.stem}, {count:,} inputs, threads: {threads or lite.device_count('cpu')}")
    for name, seconds in zip(("bare passes", "steady", "whole job"), best, strict=True):
        wall, cpu = best[0] / seconds
        print(f"  {name:12}{1 / seconds[0]:8.1f}/s  {wall:.0%} by the clock, {cpu:.0%} by CPU time")


def memory(work: Path) -> None:
    peaks = []
    for numbers in (range(10_000), range(10_000, 100_000)):
        write_inputs(lite.Model(DIGITS), work / "in", numbers)
        command = [sys.executable, "-c", PEAK, DIGITS, work / "in", work / f"out-{numbers.stop}"]
        peaks.append(int(subprocess.check_output(command)) / 1024)
        print(f"peak memory at {numbers.stop:7,}: {peaks[-1]:.0f} MiB, {peaks[-1] / peaks[0]:.0%}")


def mapped(paths: list[Path], threads: int | None, rounds: int) -> None:
    def measured(path: Path, low_memory: int) -> list[float]:
        command = [sys.executable, "-c", MAPPED, str(path), str(threads or 0), str(low_memory)]
        return list(map(float, subprocess.check_output(command).split()))

    print("| Model | File, MiB | Run, ms | With `low_memory` | Private MiB | With `low_memory` |")
    print("|---|--:|--:|--:|--:|--:|")
    for path in paths:
        usual, low = np.min([[measured(path, on) for on in (0, 1)] for _ in range(rounds)], axis=0)
        print(
            f"| {path.stem} | {path.stat().st_size / 2**20:.0f} | {usual[0]:.1f} "
            f"| {low[0]:.1f} ({low[0] / usual[0]:.2f}x) | {usual[1]:.0f} | {low[1]:.0f} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--inputs", type=int, default=400)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--only", choices=["speed", "memory", "mapped"])
    given = parser.parse_args()
    if given.only == "mapped":
        mapped(given.models, given.threads, given.rounds)
    if given.only in (None, "speed"):
        with tempfile.TemporaryDirectory() as work:
            speed(given.models[0], given.threads, given.inputs, given.rounds, Path(work))
    if given.only in (None, "memory"):
        with tempfile.TemporaryDirectory() as work:
            memory(Path(work))


if __name__ == "__main__":
    main()
