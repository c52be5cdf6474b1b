"""Runs checks in worker processes up to a deadline, and keeps their results in a journal."""

import contextlib
import json
import multiprocessing
import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from .checks import Result, Visit

PATIENCE = 240  # seconds for one check


class Check(NamedTuple):
    name: str  # It is the same on every machine, so that a journal can move between them.
    function: Callable[..., Result]
    arguments: tuple[Any, ...]


def _serve(visit: Visit, pipe: Connection) -> None:
    while check := pipe.recv():
        try:
            pipe.send(check.function(visit, *check.arguments))
        except Exception as error:
            pipe.send({"fault": f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"})


class Worker:
    """A process that is replaced after a fault, since a GPU's errors outlast their cause."""

    def __init__(self, visit: Visit) -> None:
        self._visit, self._process = visit, None

    def run(self, check: Check, deadline: float) -> Result | None:
        """Returns None if the deadline came first."""
        if (left := deadline - time.monotonic()) <= 0:
            return None
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._pipe, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(self._visit, theirs), daemon=True)
            self._process.start()
            theirs.close()
        try:
            self._pipe.send(check)
            late = {"fault": f"no answer in {PATIENCE} s"} if left > PATIENCE else None
            result = self._pipe.recv() if self._pipe.poll(min(left, PATIENCE)) else late
        except (EOFError, OSError):
            self._process.join()
            result = {"fault": f"it ended with status {self._process.exitcode}"}
        if result is None or result.get("fault"):
            self.close()
        return result

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._process = None


class Journal:
    """Has one line of JSON for each result. A line that an interruption cut short is ignored."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self.results: dict[str, Result] = {}
        self._fresh: set[str] = set()
        for line in path.read_text().splitlines() if path.exists() else ():
            with contextlib.suppress(ValueError):
                self.results.update(json.loads(line))

    def has_passed(self, check: Check) -> bool:
        return check.name in self.results and not self.results[check.name].get("fault")

    def waiting(self, checks: Sequence[Check], retries: bool) -> list[Check]:
        """Lists the checks with no result, and with `retries` those that failed on a past visit."""
        new = [check for check in checks if check.name not in self.results]
        old = (check for check in checks if check.name in self.results.keys() - self._fresh)
        return new + [check for check in old if retries and not self.has_passed(check)]

    def add(self, check: Check, result: Result) -> None:
        with self._lock, self._path.open("a") as file:
            self.results[check.name] = result
            self._fresh.add(check.name)
            file.write(f"\n{json.dumps({check.name: result})}")
            if result.get("fault"):
                print(f"FAIL {check.name}: {result['fault']}", flush=True)


def run_all(
    checks: Sequence[Check], visit: Visit, jobs: int, deadline: float, journal: Journal
) -> None:
    idle, workers = queue.SimpleQueue[Worker](), [Worker(visit) for _ in range(jobs)]
    for worker in workers:
        idle.put(worker)

    def run(check: Check) -> None:
        worker = idle.get()
        if (result := worker.run(check, deadline)) is not None:
            journal.add(check, result)
        idle.put(worker)

    pool = ThreadPoolExecutor(jobs)
    try:
        list(pool.map(run, checks))
    finally:
        pool.shutdown(cancel_futures=True)
        for worker in workers:
            worker.close()
