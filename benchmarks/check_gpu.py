#!/usr/bin/env python3
"""Check a GPU: recorded cases, random graphs and the device tests, and then its speed.

Usage: check_gpu.py DEVICE FOLDER [--cases DIR...] [--reference PYTHON] [--suite DIR]

Each result goes into FOLDER as it comes. The same command goes on after an interruption: it runs
only what has not passed yet with this code on this device. A crash fails one check alone.
"""

import argparse
import collections
import contextlib
import hashlib
import json
import multiprocessing
import queue
import subprocess
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
sys.path[1:1] = [str(ROOT / "tests"), str(ROOT / "tests" / "reference")]
PATIENCE = 1800  # seconds for one check

Result = dict[str, Any]  # with a "fault" if it failed


class Check(NamedTuple):
    part: str
    function: str  # of this module
    arguments: tuple[Any, ...]

    @property
    def name(self) -> str:
        return " ".join(map(str, self.arguments))


def recorded_case(device: str, path: str) -> Result:
    """At fixed sizes, and with every size unknown."""
    from recorded import Case
    from routes import run_dynamic

    case = Case(Path(path).stem, Path(path).parent)
    network = case.network(device=device, threads=1)
    for run, feed in enumerate(case.feeds):
        case.check(network.run(feed), run)
        if (outputs := run_dynamic(network, feed, device)) is not None:
            case.check(outputs, run)
    return {}


def random_graph(device: str, seed: int) -> Result:
    import fuzz_passes

    return {"fault": fuzz_passes.check(seed, device)}


def against_megengine(device: str, stem: str, python: str) -> Result:
    import differential

    return {"fault": differential.verdict(python, Path(stem), device)[1]}


def device_tests(device: str, file: str) -> Result:
    """Those whose names hold the device."""
    words = "cuda or gpu" if file == "test_tensor.py" else device.partition(":")[0]
    command = [sys.executable, "-m", "pytest", f"tests/{file}", "--tb=short", "-k", words]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    return {"fault": done.stdout[-6000:] + done.stderr[-1000:]} if done.returncode else {}


def speed(device: str, path: str, precision: str, seconds: float) -> Result:
    from comparison import on_gpu, suite

    figures = on_gpu.timed(
        suite.Case(Path(path).parent, Path(path).stem), device, precision, seconds
    )
    own = (figure.get("fault") for name, figure in figures.items() if name.startswith("lite"))
    return {"figures": figures, "fault": next(filter(None, own), None)}


def _serve(device: str, pipe: Connection) -> None:
    while check := pipe.recv():
        try:
            pipe.send(globals()[check.function](device, *check.arguments))
        except Exception as error:
            pipe.send({"fault": f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"})


class Worker:
    """A process that is replaced after a fault, since a GPU's errors outlast their cause."""

    def __init__(self, device: str) -> None:
        self._device, self._process = device, None

    def run(self, check: Check) -> Result:
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._pipe, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(self._device, theirs), daemon=True)
            self._process.start()
            theirs.close()
        try:
            self._pipe.send(check)
            result = self._pipe.recv() if self._pipe.poll(PATIENCE) else {"fault": "no answer"}
        except (EOFError, OSError):
            self._process.join()
            result = {"fault": f"it ended with status {self._process.exitcode}"}
        if result.get("fault"):
            self.close()
        return result

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._process = None


class Journal:
    """One line of JSON for each result. A line that an interruption cut short is ignored."""

    def __init__(self, folder: Path, stamp: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path, self._lock = folder / f"results-{stamp}.jsonl", threading.Lock()
        self.results: dict[str, Result] = {}
        for line in self._path.read_text().splitlines() if self._path.exists() else ():
            with contextlib.suppress(ValueError):
                self.results.update(json.loads(line))

    def has_passed(self, check: Check) -> bool:
        return check.name in self.results and not self.results[check.name].get("fault")

    def add(self, check: Check, result: Result) -> None:
        with self._lock, self._path.open("a") as file:
            self.results[check.name] = result
            file.write(f"\n{json.dumps({check.name: result})}")
            if result.get("fault"):
                print(f"FAIL {check.name}: {result['fault']}", flush=True)


def run_all(checks: Sequence[Check], device: str, jobs: int, journal: Journal) -> None:
    waiting = [check for check in checks if not journal.has_passed(check)]
    idle, workers = queue.SimpleQueue[Worker](), [Worker(device) for _ in range(jobs)]
    for worker in workers:
        idle.put(worker)

    def run(check: Check) -> None:
        worker = idle.get()
        journal.add(check, worker.run(check))
        idle.put(worker)

    pool = ThreadPoolExecutor(jobs)
    try:
        list(pool.map(run, waiting))
    finally:
        pool.shutdown(cancel_futures=True)
        for worker in workers:
            worker.close()


def cases_in(folder: Path) -> list[Path]:
    paths = sorted(folder.resolve().rglob("*.mge"))
    return [p for p in paths if p.with_suffix(".npz").exists() and p.with_suffix(".json").exists()]


def table(checks: Sequence[Check], results: dict[str, Result]) -> str:
    """Median ms of a pass. In brackets is the error's norm as a share of the output's."""

    def cell(figure: Result) -> str:
        if "ms" not in figure:
            return "refused" if figure else ""
        note = "WRONG" if "fault" in figure else "error" in figure and f"{figure['error']:.0e}"
        return f"{figure['ms']:.3g}" + (f" ({note})" if note else "")

    rows = {check: results[check.name].get("figures", {}) for check in checks}
    columns = list(dict.fromkeys(name for figures in rows.values() for name in figures))
    lines = [["Network", "Precision", *columns], ["---", "---", *["--:"] * len(columns)]]
    for (_, _, (path, precision, _)), figures in rows.items():
        lines.append([Path(path).stem, precision, *(cell(figures.get(c, {})) for c in columns)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("device", help="such as cuda:0, tensorrt:0 or webgpu")
    parser.add_argument("folder", type=Path, help="for the results")
    parser.add_argument("--cases", type=Path, nargs="*", default=[], help="more recorded cases")
    parser.add_argument("--reference", help="a Python with MegEngine, for the differential tester")
    parser.add_argument("--suite", type=Path, help="networks to time, as compare.py makes them")
    parser.add_argument("--seeds", type=int, default=500, help="how many random graphs")
    parser.add_argument("--seconds", type=float, default=0.5, help="of runs for each figure")
    parser.add_argument("--jobs", type=int, default=1, help="processes for the checks")
    options = parser.parse_args()

    from lite.execution.caching.stamp import code_digest

    doctor = [sys.executable, "-c", "from lite_cli.main import main; main()", "doctor"]
    report = subprocess.run([*doctor, "--device", options.device], stdout=subprocess.PIPE)
    print(report.stdout.decode(), flush=True)
    if report.returncode:
        return 1
    journal = Journal(
        options.folder, hashlib.sha256(code_digest() + report.stdout).hexdigest()[:12]
    )

    checks = [
        Check(str(folder), "recorded_case", (str(path),))
        for folder in (*options.cases, ROOT / "tests" / "cases")
        for path in cases_in(folder)
    ]
    files = ["test_devices.py", *["test_tensor.py", "test_memory.py"] * ("cuda" in options.device)]
    checks += [Check("files of device tests", "device_tests", (file,)) for file in files]
    checks += [Check("random graphs", "random_graph", (seed,)) for seed in range(options.seeds)]
    if options.reference:
        import differential

        (graphs := options.folder / "graphs").mkdir(exist_ok=True)
        differential.generate(options.reference, graphs, 0, options.seeds, [])
        checks += [
            Check("graphs against MegEngine", "against_megengine", (str(stem), options.reference))
            for stem in (graphs / str(seed) for seed in range(options.seeds))
            if stem.with_suffix(".json").exists()
        ]
    timings = [
        Check("timings", "speed", (str(path), precision, options.seconds))
        for path in (cases_in(options.suite) if options.suite else ())
        if path.parent == options.suite.resolve()
        for precision in ("float32", "float16")
    ]
    run_all(checks, options.device, options.jobs, journal)
    run_all(timings, options.device, 1, journal)

    counts = collections.defaultdict(list)
    for check in (*checks, *timings):
        counts[check.part].append(journal.has_passed(check))
    for part, passed in counts.items():
        print(f"{part}: {sum(passed)} passed, {len(passed) - sum(passed)} failed")
    if timings:
        print(f"\n{table(timings, journal.results)}")
    return int(not all(map(all, counts.values())))


if __name__ == "__main__":
    sys.exit(main())
