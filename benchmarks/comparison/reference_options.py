"""Finds the options under which the reference runs a network fastest at one thread."""

import json
import sys

from time_model import TUNINGS

from .environments import Failed
from .rounds import Candidate, benchmark
from .suite import Case, processor

CANDIDATES = ["", *TUNINGS, "inplace,preprocess,record,nchw88"]


def candidate(case: Case, options: str) -> Candidate:
    settings = {"model": case.model, "threads": 1, "options": options.replace(",", " ").split()}
    if "fastrun" in options:
        settings["fast_run_cache"] = case.derived(f"{options}.cache")
    return Candidate("reference", "old_api", settings)


def best(case: Case) -> str:
    """The search takes minutes, so its winner is kept, with the kernels that fast-run chose."""
    path = case.derived("reference_options.json")
    if path.exists() and (kept := json.loads(path.read_text()))["processor"] == processor():
        return kept["winner"]
    print(f"{case.name}: searching the reference's options", file=sys.stderr)
    for cache in path.parent.glob("*.cache"):
        cache.unlink()
    candidates = {options: candidate(case, options) for options in CANDIDATES}
    tried = benchmark(case, candidates, rounds=6, seconds=0.1, loaders=1)
    right = {options: figure["ms"] for options, figure in tried.items() if "fault" not in figure}
    if not right:
        raise Failed(f"the reference does not run {case.name}: {tried['']['fault']}")
    winner = min(right, key=right.__getitem__)
    path.write_text(json.dumps({"processor": processor(), "winner": winner, "tried": tried}))
    return winner
