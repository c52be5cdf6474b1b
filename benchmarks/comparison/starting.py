"""Times fresh processes, in rounds, from their start to the first result, and their memory."""

import os
import tempfile
import time

import numpy as np

from .environments import figure_of
from .recorded import Recorded
from .rounds import Figure, merged
from .suite import Case

KEYS = ("start/reference", "start/lite", "start/lite_cached")
THREADS = 2
RUNS_FOR_MEMORY = 2  # after the first


def measure(case: Case, starts: int) -> dict[str, Figure]:
    inputs = []
    for name, array in Recorded(case.model).feed.items():
        np.save(case.derived(f"{name}.npy"), array)
        inputs.append(f"{name}={case.derived(f'{name}.npy')}")

    def start(key: str, more_runs: int) -> Figure:
        environment = "reference" if key == "start/reference" else "lite"
        variables = {"LITE_CACHE_DIR": cache} if key == "start/lite_cached" else {}
        arguments = ("comparison.first_result", case.model, THREADS, more_runs, *inputs)
        begun = time.monotonic()
        figure = figure_of(case.folder, environment, *arguments, **variables)
        if "clock" in figure:
            figure["ms"] = (figure.pop("clock") - begun) * 1000
        return figure

    figures: dict[str, Figure] = {key: {} for key in KEYS}
    with tempfile.TemporaryDirectory(dir=case.derived("")) as cache:
        start("start/lite_cached", 0)
        if not os.listdir(cache):
            figures["start/lite_cached"]["fault"] = "lite wrote nothing into LITE_CACHE_DIR"
        os.sync()  # or the disk's work on the cache falls into the timings
        for left in reversed(range(starts)):  # the first may compile bytecode
            for key in KEYS:
                figures[key] = merged(figures[key], start(key, 0 if left else RUNS_FOR_MEMORY))
    return figures
