"""Defines the single checks. Each runs in a worker process, and returns its result as JSON."""

import contextlib
import io
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[2]
sys.path[1:1] = [str(ROOT / "tests"), str(ROOT / "tests" / "reference")]

Result = dict[str, Any]  # It has a "fault" if the check failed.


class Visit(NamedTuple):
    device: str
    rehearses: bool  # The device is the stub, so no value from it is judged.


def recorded_case(visit: Visit, path: Path) -> Result:
    """Runs a case at fixed sizes, and with every size unknown."""
    from recorded import Case
    from routes import run_dynamic

    case = Case(path.stem, path.parent)
    network = case.network(device=visit.device, threads=1)
    for run, feed in enumerate(case.feeds):
        for outputs in (network.run(feed), run_dynamic(network, feed, visit.device)):
            if outputs is not None and not visit.rehearses:
                case.check(outputs, run)
    return {}


def random_graph(visit: Visit, seed: int) -> Result:
    import fuzz_passes

    return {"fault": fuzz_passes.check(seed, visit.device)}


def against_megengine(visit: Visit, folder: Path, seed: int, python: str) -> Result:
    import differential

    stem = folder / str(seed)
    was_made = stem.with_suffix(".json").exists()  # MegEngine refuses some graphs.
    return {"fault": differential.verdict(python, stem, visit.device)[1] if was_made else None}


def device_test(visit: Visit, name: str, words: str) -> Result:
    """Runs a test function, for its parameters that have one of the words."""
    import pytest

    flags = ["--tb=short", "-k", words, "-o", "addopts=-q", "-p", "no:cacheprovider"]
    os.chdir(ROOT)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        status = pytest.main([name, *flags, "-W", "ignore::pytest.PytestAssertRewriteWarning"])
    return {"fault": printed.getvalue()[-3000:]} if status else {}


def made_network(visit: Visit, outline: Path, folder: Path) -> Result:
    from . import networks

    networks.make(outline, folder)
    return {}


def _with_own_fault(figures: dict[str, Result]) -> Result:
    own = (figure.get("fault") for name, figure in figures.items() if name.startswith("lite"))
    return {"figures": figures, "fault": next(filter(None, own), None)}


def device_speed(visit: Visit, case: Any, precision: str, seconds: float) -> Result:
    from comparison import on_gpu

    found = _with_own_fault(on_gpu.timed(case, visit.device, precision, seconds))
    has_time = "ms" in found["figures"]["lite"]
    return found | {"fault": None} if visit.rehearses and has_time else found


def cpu_speed(visit: Visit, case: Any, threads: int, seconds: float) -> Result:
    from comparison import on_gpu

    return _with_own_fault(on_gpu.timed_on_cpu(case, threads, seconds))
