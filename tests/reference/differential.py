"""Compares lite with MegEngine on seeded random graphs.

    differential.py REFERENCE_PYTHON FOLDER [--seeds FIRST STOP] [--step NAME] [--device NAME]

Each graph runs at two input shapes, compiled with static and dynamic shapes. Graphs that are
already in FOLDER are not made again. Where the results differ, MegEngine's naive kernels get a
vote: if they agree with lite, the fault is that of its fast kernels.
"""

import argparse
import collections
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import lite

sys.path.insert(0, str(Path(__file__).parents[1]))
from routes import run_dynamic

GENERATE = str(Path(__file__).with_name("generate.py"))


def generate(python, folder, first, stop, step):
    """MegEngine rejects some graphs and dies on others, so it starts again after each of those."""
    done = folder / "made.log"
    log = done.read_text() if done.exists() else ""
    started = {int(line.split()[1]) for line in log.splitlines() if line.startswith("start ")}
    while (seed := next((s for s in range(first, stop) if s not in started), None)) is not None:
        command = [python, GENERATE, folder, "make", str(seed), str(min(seed + 50, stop)), *step]
        text = subprocess.run(command, capture_output=True).stdout.decode()
        lines = [line for line in text.splitlines() if line.startswith(("start ", "rejected "))]
        if not lines:
            sys.exit(f"{python} cannot run {GENERATE}")
        started.update(int(line.split()[1]) for line in lines if line.startswith("start "))
        with done.open("a") as file:
            file.writelines(f"{line}\n" for line in lines)


def difference(got, want, rounds):
    if got.size == want.size == 0:
        return None
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return f"{got.dtype}{list(got.shape)}, expected {want.dtype}{list(want.shape)}"
    is_float, (got, want) = want.dtype.kind == "f", (x.astype(float) for x in (got, want))
    scale = np.abs(want[np.isfinite(want)]).max(initial=1) * is_float
    missed = ~np.isclose(got, want, rtol=1e-4 * is_float, atol=2e-5 * scale, equal_nan=True)
    if not missed.any():
        return None
    worst = np.abs(got[missed] - want[missed]).max()
    if worst <= rounds * 1.001 and missed.sum() <= 1 + 0.02 * missed.size:
        return None
    return f"{missed.sum()} of {missed.size} values differ, by up to {worst:.3g}"


def faults(stem, case, device, *recordings):
    """Each output must match one of the recordings."""
    try:
        network = lite.Network(stem.with_suffix(".mge"), device, threads=1)
        for run in range(case["runs"]):
            feed = {"x": recordings[0][f"{run}/in/x"]}
            for form, outputs in (
                ("", network.run(feed)),
                (" dynamic", run_dynamic(network, feed, device)),
            ):
                for place, got in enumerate((outputs or {}).values()):
                    wanted = [recording[f"{run}/out/{place}"] for recording in recordings]
                    found = [difference(got, want, case["rounds"][place]) for want in wanted]
                    if all(found):
                        return f"run {run}{form}, output {place}: {found[0]}"
    except Exception as error:
        return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
    return None


def verdict(python, stem, device):
    """Its kind, and what differs if MegEngine's kernels all disagree with lite."""
    case, arrays = json.loads(stem.with_suffix(".json").read_text()), np.load(f"{stem}.npz")
    found = faults(stem, case, device, arrays)
    if found is None:
        return "agree", None
    naive = stem.with_suffix(".naive.npz")
    if not naive.exists():
        command = [python, GENERATE, stem.parent, "naive", stem.name]
        subprocess.run(command, env={**os.environ, "MGB_USE_MEGDNN_DBG": "2"}, capture_output=True)
    if naive.exists() and (found := faults(stem, case, device, arrays, np.load(naive))) is None:
        return "agree with the naive kernels only", None
    return "DISAGREE", f"{found} [{case['about']}]"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("python", help="an interpreter that has MegEngine 1.13")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 2500))
    parser.add_argument("--step", nargs=1, default=[], help="only graphs of this one step")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    generate(arguments.python, arguments.folder, *arguments.seeds, arguments.step)
    counts = collections.Counter()
    for seed in range(*arguments.seeds):
        stem = arguments.folder / str(seed)
        kind, fault = "rejected by MegEngine", None
        if stem.with_suffix(".json").exists():
            kind, fault = verdict(arguments.python, stem, arguments.device)
        if fault:
            print(f"{seed}: {fault}", flush=True)
        counts[kind] += 1
    print(", ".join(f"{count} {name}" for name, count in counts.most_common()))
    return int(counts["DISAGREE"] > 0)


if __name__ == "__main__":
    sys.exit(main())
