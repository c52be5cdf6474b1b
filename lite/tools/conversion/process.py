"""Runs the worker in an interpreter that has MegEngine, and reads what it leaves."""

import json
import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lite.errors import InvalidInput, RunFailed, printable, quoted_path
from lite.ir.dtypes import Array

Arrays = Mapping[str, Array]

# As a package of its own: the names of its modules must not hide those of the user's. It ends
# with `_exit`, so that no thread of the user's code keeps it. Its standard input is a pipe that
# lite holds open, so it also ends when lite is killed, or when a script between the two is.
_START = """
import importlib.util, os, sys, threading
lifeline = os.dup(0)
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
threading.Thread(target=lambda: os.read(lifeline, 1) or os._exit(1), daemon=True).start()
spec = importlib.util.spec_from_file_location("_lite_worker", sys.argv.pop())
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
importlib.import_module("_lite_worker.main").main(sys.argv.pop())
os._exit(0)
"""

# MegEngine has no wheel for Python 3.11 or later.
_SETUP = (
    "micromamba create -y -p ./megengine-env -c conda-forge python=3.10 pip",
    "./megengine-env/bin/python -m pip install 'numpy<1.24' 'setuptools<80' megengine==1.13.0",
)


def worker_environment() -> dict[str, str]:
    return os.environ | {"CUDA_VISIBLE_DEVICES": ""}  # a GPU would round to TF32


def no_interpreter(reason: str, argument: str = "python") -> InvalidInput:
    return InvalidInput(
        f"{reason}. Give ./megengine-env/bin/python as `{argument}`, after making it with these "
        "commands (conda can stand for micromamba)\n  " + "\n  ".join(_SETUP)
    )


class EagerRun(NamedTuple):
    axes: list[tuple[str, int]]  # those that do not have the sample's size
    inputs: Arrays
    outputs: Arrays


class Results(NamedTuple):
    folder: Path
    inputs: Sequence[str]
    report: dict[str, Any]

    @property
    def dump(self) -> bytes:
        return (self.folder / "model.mge").read_bytes()

    def runs(self) -> Iterator[EagerRun]:
        for number, run in enumerate(self.report["runs"]):
            with np.load(self.folder / f"run{number}.npz", allow_pickle=False) as held:
                arrays = iter(held.values())
                inputs, outputs = (
                    {name: next(arrays) for name in names}
                    for names in (self.inputs, run["outputs"])
                )
            yield EagerRun([(name, axis) for name, axis in run["axes"]], inputs, outputs)


def run_worker(
    python: str, folder: Path, job: Mapping[str, Any], samples: Sequence[Arrays]
) -> Results:
    """Runs the worker on a job in the empty `folder`.

    What the code prints goes into a file there.
    """
    (folder / "job.json").write_text(json.dumps({**job, "inputs": list(samples[0])}))
    for number, sample in enumerate(samples):
        np.savez(folder / f"sample{number}.npz", *sample.values())
    worker = Path(__file__).with_name("worker") / "__init__.py"
    reading, writing = os.pipe()
    with open(reading, "rb") as lifeline, open(writing, "wb"), open(folder / "log", "wb") as log:
        try:
            status = subprocess.run(
                [python, "-B", "-c", _START, folder, worker],
                stdin=lifeline,
                stdout=log,
                stderr=log,
                env=worker_environment(),
            ).returncode
        except OSError as error:
            raise no_interpreter(f"cannot run {quoted_path(python)}: {error.strerror}") from None
    how = ending(status, (folder / "log").read_bytes())
    if not (folder / "report.json").exists():
        raise no_interpreter(f"{quoted_path(python)} has no MegEngine: {how}")
    report = json.loads((folder / "report.json").read_text())
    if "failure" in report:
        raise InvalidInput(printable(report["failure"], 10_000))
    if "done" not in report:
        step = printable(report["step"], 1000)
        hint = ". With `fixed`, no other sizes are tried" if report["runs"][1:] else ""
        raise RunFailed(f"MegEngine's process died while {step}: {how}{hint}")
    return Results(folder, list(samples[0]), report)


def ending(status: int, log: bytes) -> str:
    """Says why a worker ended: by its signal, or by the last line that it printed."""
    if status < 0:
        return signal.strsignal(-status) or f"signal {-status}"
    lines = log.decode(errors="replace").strip().splitlines()
    return printable(lines[-1], 400) if lines else f"it ended with the status {status}"
