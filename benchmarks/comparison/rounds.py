"""Times runtimes in short alternating rounds, so that a noisy machine slows all alike."""

import contextlib
import json
import random
import select
import signal
import subprocess
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from .environments import OFFLINE, interpreter, last_line, launch
from .suite import Case

Figure = dict[str, Any]

PATIENCE = 1800  # seconds for one answer; the reference's fast-run takes minutes


class Candidate(NamedTuple):
    environment: str
    runtime: str  # a function of runtimes.py
    settings: Mapping[str, Any]  # its arguments


class Worker:
    """A process of worker.py. It is stopped between its rounds, since idle thread pools spin."""

    def __init__(self, case: Case, candidate: Candidate) -> None:
        python = interpreter(case.folder, candidate.environment)
        arguments = (case.model, candidate.runtime, json.dumps(candidate.settings, default=str))
        launcher = OFFLINE if candidate.runtime == "mnn" else ()
        self.command = [*launcher, python, "-m", "comparison.worker", *arguments]
        self.options = launch(case.folder, candidate.environment)
        self.process: subprocess.Popen[str] | None = None
        self.figure: Figure = {}

    def open(self) -> None:
        self.log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self.log}
        # In a group of its own, a stopped worker is hung up when its parent dies.
        self.process = subprocess.Popen(
            self.command, text=True, process_group=0, **pipes, **self.options
        )
        self._listen()

    def time_round(self, seconds: float) -> None:
        if not self.log.closed:
            self.process.send_signal(signal.SIGCONT)
            with contextlib.suppress(BrokenPipeError):
                print(seconds, file=self.process.stdin, flush=True)
            self._listen()

    def _listen(self) -> None:
        ready = select.select([self.process.stdout], [], [], PATIENCE)[0]
        if line := ready and self.process.stdout.readline():
            self.process.send_signal(signal.SIGSTOP)
            self.figure = merged(self.figure, json.loads(line))
        else:
            self.log.seek(0)
            self.figure = {"fault": f"no result: {last_line(self.log.read())[:200]}"}
            self.close()

    def close(self) -> None:
        if self.process is not None and not self.log.closed:
            with contextlib.suppress(BrokenPipeError), self.log, self.process:
                self.process.kill()
            self.process.wait()


def merged(old: Figure, new: Figure) -> Figure:
    """The lesser time, and any fault of either."""
    times = [figure["ms"] for figure in (old, new) if "ms" in figure]
    return {**old, **new, **({"ms": min(times)} if times else {})}


def benchmark(
    case: Case, candidates: Mapping[str, Candidate], rounds: int, seconds: float, loaders: int = 2
) -> dict[str, Figure]:
    """Open all candidates, `loaders` at a time, then time each once in every round."""
    workers = {key: Worker(case, candidate) for key, candidate in candidates.items()}
    order, pool = list(workers.values()), ThreadPoolExecutor(loaders)
    try:
        list(pool.map(Worker.open, order))
        for _ in range(rounds):
            for worker in random.sample(order, len(order)):
                worker.time_round(seconds)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for worker in order:
            worker.close()
    return {key: worker.figure for key, worker in workers.items()}
