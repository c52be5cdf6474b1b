"""Times fresh processes, in rounds, from their start to the first result, and their memory.

Each contender is a whole program, in Python and in C: first_result.py and first_result.c.
"""

import functools
import json
import os
import tempfile
import time
from pathlib import Path

import numpy as np

from lite_capi import locations

from .environments import Failed, c_compiler, fault_of, figure_of, interpreter, launch, output_of
from .recorded import Recorded
from .rounds import Figure, merged
from .suite import Case, work_folder

PYTHON_KEYS = ("start/reference", "start/lite", "start/lite_cached")
C_KEYS = ("start_c/reference", "start_c/lite", "start_c/lite_cached")
KEYS = PYTHON_KEYS + C_KEYS
THREADS = 2
RUNS_FOR_MEMORY = 2  # after the first


@functools.cache
def _library(folder: Path, environment: str) -> Path:
    if environment == "lite":
        return locations.library()
    if environment == "runtime":
        return locations.runtime_files()[Path("lib/liblite.so")]
    prefix = Path(interpreter(folder, environment)).parents[1]
    return next(prefix.glob("lib/python*/site-packages/megenginelite/libs/liblite_shared*.so"))


@functools.cache
def c_program(folder: Path, environment: str) -> Path:
    """Builds first_result.c against the C library of that environment."""
    program = work_folder(folder) / f"first_result_{environment}"
    source, library = Path(__file__).with_name("first_result.c"), _library(folder, environment)
    flags = ("-O2", f"-I{locations.include_folder()}", f"-Wl,-rpath,{library.parent}")
    output_of(*c_compiler(), source, library, *flags, "-o", program)
    return program


def _in_python(
    case: Case, environment: str, more_runs: int, files: Path, **variables: str
) -> Figure:
    inputs = [f"{path.stem}={path}" for path in files.glob("*.npy")]
    arguments = ("comparison.first_result", case.model, THREADS, more_runs, *inputs)
    return figure_of(case.folder, environment, *arguments, **variables)


def _in_c(case: Case, environment: str, more_runs: int, files: Path, **variables: str) -> Figure:
    return run_in_c(case, environment, (case.model, THREADS, more_runs), files, **variables)


def run_in_c(
    case: Case, environment: str, arguments: tuple, files: Path, **variables: str
) -> Figure:
    """Runs first_result.c with a model, threads and more runs, and checks its outputs."""
    command = (c_program(case.folder, environment), *arguments, files)
    if environment == "reference":  # its file's name is not the one that the linker recorded
        variables["LD_PRELOAD"] = str(_library(case.folder, environment))
    try:
        figure = json.loads(output_of(*command, **launch(case.folder, environment, variables)))
    except Failed as error:
        return fault_of(error)
    recorded = Recorded(case.model)

    def read(name: str) -> np.ndarray:
        expected = recorded.outputs[name]
        values = np.fromfile(files / f"{name}.out", expected.dtype)
        return values.reshape(expected.shape) if values.size == expected.size else values

    return figure | recorded.check(read)


def measure(case: Case, starts: int, keys: tuple[str, ...] = KEYS) -> dict[str, Figure]:
    def start(key: str, more_runs: int) -> Figure:
        environment = "reference" if key.endswith("reference") else "lite"
        variables = {"LITE_CACHE_DIR": str(cache(key))} if key.endswith("cached") else {}
        c_program(case.folder, environment)  # built before the clock starts
        program = _in_c if key in C_KEYS else _in_python
        begun = time.monotonic()
        figure = program(case, environment, more_runs, files, **variables)
        figure.pop("run_ms", None)
        if "clock" in figure:
            figure["ms"] = (figure.pop("clock") - begun) * 1000
        return figure

    def cache(key: str) -> Path:
        return files / key.partition("/")[0]

    figures: dict[str, Figure] = {key: {} for key in keys}
    with tempfile.TemporaryDirectory(dir=case.derived("")) as scratch:
        files = Path(scratch)
        for name, array in Recorded(case.model).feed.items():
            np.save(files / f"{name}.npy", array)
            array.tofile(files / f"{name}.in")
        for key in keys:
            if key.endswith("cached"):
                start(key, 0)
                if not any(cache(key).glob("*")):
                    figures[key]["fault"] = "lite wrote nothing into LITE_CACHE_DIR"
        os.sync()  # or the disk's work on the cache falls into the timings
        for left in reversed(range(starts)):  # the first may compile bytecode
            for key in keys:
                figures[key] = merged(figures[key], start(key, 0 if left else RUNS_FOR_MEMORY))
    return figures
