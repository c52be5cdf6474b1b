"""Lists the checks of each part, in the order in which a short visit should take them."""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from comparison.suite import SUITE, Case

from . import checks
from .checks import ROOT
from .running import Check

Options = argparse.Namespace
_TEST_FILES = [f"tests/test_{name}.py" for name in ("devices", "bad_indices", "tensor", "memory")]


def _models_in(folder: Path) -> list[Path]:
    paths = sorted(folder.rglob("*.mge"))
    return [p for p in paths if p.with_suffix(".npz").exists() and p.with_suffix(".json").exists()]


def _cases(options: Options) -> list[Check]:
    return [
        Check(f"{folder.name}/{path.relative_to(folder)}", checks.recorded_case, (path,))
        for folder in map(Path.resolve, (*options.cases, ROOT / "tests" / "cases"))
        for path in _models_in(folder)
    ]


def _networks(options: Options) -> list[Case]:
    if options.suite is None:
        return []
    folder = options.suite.resolve()
    if options.outlines:
        names = [name for name in SUITE if (options.outlines / f"{name}.json").exists()]
        return [Case(folder, name, ".onnx") for name in names]
    return [Case(folder, path.stem) for path in _models_in(folder) if path.parent == folder]


def unmade_networks(options: Options) -> list[Check]:
    """Lists the work that the timings need first. A fresh machine has to do it again."""
    return [
        Check(
            f"making {case.name}",
            checks.made_network,
            (options.outlines / f"{case.name}.json", case.folder),
        )
        for case in _networks(options)
        if not case.model.with_suffix(".json").exists()
    ]


def _timings(options: Options) -> list[Check]:
    return [
        Check(
            f"{case.name} in {precision}", checks.device_speed, (case, precision, options.seconds)
        )
        for precision in ("float32", "float16")
        for case in _networks(options)
    ]


def _threads(options: Options) -> list[Check]:
    most = len(os.sched_getaffinity(0))
    counts = dict.fromkeys([1, most, *(2**n for n in range(most.bit_length()))])
    return [
        Check(
            f"{case.name} on {count} of {most} CPUs",
            checks.cpu_speed,
            (case, count, options.seconds),
        )
        for count in counts
        for case in _networks(options)
    ]


def _tests(options: Options) -> list[Check]:
    kind = options.device.partition(":")[0]
    words = "cuda or (test_tensor and gpu)" if kind == "cuda" else kind
    command = [sys.executable, "-m", "pytest", *_TEST_FILES, "-k", words, "--collect-only"]
    listing = subprocess.check_output([*command, "-o", "addopts=-q"], cwd=ROOT, text=True)
    names = dict.fromkeys(line.partition("[")[0] for line in listing.splitlines() if "::" in line)
    return [Check(name, checks.device_test, (name, words)) for name in names]


def _graphs(options: Options) -> list[Check]:
    return [Check(f"graph {seed}", checks.random_graph, (seed,)) for seed in range(options.seeds)]


def _megengine(options: Options) -> list[Check]:
    if not options.reference:
        return []
    import differential

    (folder := options.folder.resolve() / "graphs").mkdir(exist_ok=True)
    differential.generate(options.reference, folder, 0, options.seeds, [])
    return [
        Check(
            f"MegEngine's graph {seed}", checks.against_megengine, (folder, seed, options.reference)
        )
        for seed in range(options.seeds)
    ]


class Part(NamedTuple):
    checks: Callable[[Options], list[Check]]
    share: float  # of a visit, which it may take before the later parts have had their turn
    is_timed: bool = False  # Its checks run one at a time, and need the networks.


PARTS = {
    "cases": Part(_cases, 0.35),
    "timings": Part(_timings, 0.55, is_timed=True),
    "threads": Part(_threads, 0.5, is_timed=True),
    "tests": Part(_tests, 0.5),
    "graphs": Part(_graphs, 0.5),
    "megengine": Part(_megengine, 0.5),
}
