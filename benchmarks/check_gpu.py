#!/usr/bin/env python3
"""Check a GPU with recorded cases, tests and random graphs, and time it beside its peers.

Usage: check_gpu.py DEVICE FOLDER [--parts PART...] [--minutes N] [--cases DIR...] [--suite DIR]

Each result goes into FOLDER as it comes. The same command goes on after an interruption: it runs
only what has not passed yet with this code on this device. A crash fails one check alone. It exits
with 1 if a check has failed, and else with 3 if the time ran out.
"""

import argparse
import hashlib
import math
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from comparison.suite import processor
from gpu_check.checks import Result, Visit
from gpu_check.parts import PARTS, unmade_networks
from gpu_check.running import Check, Journal, run_all


def doctor(device: str) -> tuple[str, bool]:
    command = [sys.executable, "-c", "from lite_cli.main import main; main()", "doctor"]
    done = subprocess.run([*command, "--device", device], stdout=subprocess.PIPE, text=True)
    return done.stdout, not done.returncode


def table(checks: Sequence[Check], results: dict[str, Result]) -> str:
    """Gives the median ms of a pass. In brackets is the error's norm as a share of the output's."""

    def cell(figure: Result) -> str:
        if "ms" not in figure:
            return "refused" if figure else ""
        note = "WRONG" if "fault" in figure else "error" in figure and f"{figure['error']:.0e}"
        return f"{figure['ms']:.3g}" + (f" ({note})" if note else "")

    rows = {c.name: results[c.name].get("figures", {}) for c in checks if c.name in results}
    columns = list({name for figures in rows.values() for name in figures})
    columns.sort(key=lambda name: ("graph" in name, name.lower()))
    lines = [["Network", *columns], ["---", *["--:"] * len(columns)]]
    lines += [[name, *(cell(rows[name].get(c, {})) for c in columns)] for name in sorted(rows)]
    refusals = {
        f"\n{name} refused: {' '.join(figure['refused'].split())}"
        for figures in rows.values()
        for name, figure in figures.items()
        if "refused" in figure
    }
    return "\n".join([*(f"| {' | '.join(line)} |" for line in lines), *sorted(refusals)])


def report(parts: dict[str, list[Check]], journal: Journal) -> tuple[str, int]:
    """Returns the summary, and the exit status."""
    lines, tables, statuses = [], [], [0]
    for name, checks in parts.items():
        passed, left = sum(map(journal.has_passed, checks)), len(journal.waiting(checks, False))
        failed = len(checks) - passed - left
        lines.append(f"{name}: {passed} passed, {failed} failed, {left} not run")
        statuses += [1] * failed + [3] * left
        if PARTS[name].is_timed and left < len(checks):
            tables += ["", table(checks, journal.results)]
    return "\n".join(lines + tables), min(statuses[1:] or statuses)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add, jobs = parser.add_argument, max(1, min(8, len(os.sched_getaffinity(0)) // 2))
    add("device", help="such as cuda:0, tensorrt:0 or webgpu")
    add("folder", type=Path, help="for the results")
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="by default all")
    add("--minutes", type=float, default=math.inf, help="stop after this time")
    add("--cases", type=Path, nargs="*", default=[], help="more recorded cases")
    add("--reference", help="a Python with MegEngine, for the differential tester")
    add("--suite", type=Path, help="networks to time, as compare.py makes them")
    add("--outlines", type=Path, help="make the networks of --suite from these, with PyTorch")
    add("--seeds", type=int, default=500, help="how many random graphs")
    add("--seconds", type=float, default=0.5, help="of runs for each figure")
    add("--jobs", type=int, default=jobs, help="processes for the checks that are not timed")
    add("--rehearse", action="store_true", help="on the stub of the tests, which gives no values")
    return parser.parse_args()


def main() -> int:
    from lite.execution.caching.stamp import code_digest

    options, start = arguments(), time.monotonic()
    visit, span = Visit(options.device, options.rehearse), options.minutes * 60
    about, works = doctor(options.device)
    print(about, flush=True)
    if not (works or options.rehearse):
        return 1
    options.folder.mkdir(parents=True, exist_ok=True)
    stamp = hashlib.sha256(code_digest() + about.encode()).hexdigest()[:12]
    journal = Journal(options.folder / f"results-{stamp}.jsonl")
    parts = {name: PARTS[name].checks(options) for name in PARTS if name in options.parts}

    # In the first round no part takes more than its share, and no earlier failure is tried again.
    for is_last_round in (False, True):
        for name, checks in parts.items():
            part, waiting = PARTS[name], journal.waiting(checks, retries=is_last_round)
            if part.is_timed and waiting:
                run_all(unmade_networks(options), visit, options.jobs, start + span, journal)
            turn = math.inf if is_last_round else time.monotonic() + part.share * span
            jobs = 1 if part.is_timed else options.jobs
            run_all(waiting, visit, jobs, min(turn, start + span), journal)

    summary, status = report(parts, journal)
    cpu = (
        processor() + "".join(doctor("cpu")[0].partition("\n\n")[1:]) if "threads" in parts else ""
    )
    (options.folder / "report.md").write_text(f"```\n{about}{cpu}```\n\n{summary}\n")
    print(f"{cpu}\n{summary}")
    return status


if __name__ == "__main__":
    sys.exit(main())
