#!/usr/bin/env python3
"""Count the launches and copies of a pass of each network of the suite, on the stub of CUDA.

Usage: tests/cuda_stub/building.py STUB python benchmarks/count_launches.py FOLDER [--pytorch]

FOLDER holds what make_zoo.py writes. It exits with 1 if a pass copies more than its inputs and
outputs, at the dumped size or at another, or if it makes more launches than plain ONNX Runtime.
That gets lite's export in float32, or with --pytorch PyTorch's in both precisions.
"""

import argparse
import functools
import sys
from pathlib import Path

import numpy as np
from comparison.environments import run_module
from comparison.preparing import prepare
from comparison.recorded import Recorded
from comparison.suite import FLOAT, SUITE, Case, other_size

import lite

import onnxruntime  # isort: skip  (after lite, which turns its telemetry off)

sys.path.insert(1, str(Path(__file__).resolve().parents[1] / "tests"))
from cuda_stub.events import Events, steady

PRECISIONS = ("float32", "float16")
Feed = dict[str, np.ndarray]


def of_lite(network: lite.Network, feed: Feed) -> tuple[Events, bool]:
    """Returns a pass's events, and whether it copied only its inputs and outputs."""
    events, outputs = steady(functools.partial(network.run, feed)), network.run(feed)
    sizes = [sorted(x.nbytes for x in side.values()) for side in (feed, outputs)]
    return events, [events.sizes("upload"), events.sizes("download")] == sizes


def of_peer(case: Case, feed: Feed, precision: str, has_pytorch: bool) -> int | None:
    if case.name not in FLOAT or not (has_pytorch or precision == "float32"):
        return None
    if not has_pytorch:
        lite.export(case.model, path := case.derived("lite.onnx"), fixed=True)
    elif not (path := case.derived(f"pytorch.{precision}.onnx")).exists():
        prepare(case, ["onnxruntime"])
        run_module(
            case.folder, "pytorch", "comparison.torch_models", case.folder, case.name, precision
        )
    session = onnxruntime.InferenceSession(path, providers=["CUDAExecutionProvider"])
    given = {name: x.astype(precision) if x.dtype.kind == "f" else x for name, x in feed.items()}
    return len(steady(functools.partial(session.run, None, given))["launch"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pytorch", action="store_true", help="install it, and use its exports")
    options, faults = parser.parse_args(), []
    onnxruntime.set_default_logger_severity(3)
    print("| Network | Precision | Launches | At another size | Casts | ONNX Runtime |")
    for case in (Case(options.folder.resolve(), name) for name in SUITE):
        feed = Recorded(case.model).feed
        other = {name: np.resize(x, other_size(case.name, x.shape)) for name, x in feed.items()}
        for precision in PRECISIONS:
            network = lite.Network(case.model, "cuda", threads=1, precision=precision)
            (first, is_lean), (second, stays_lean) = (of_lite(network, x) for x in (feed, other))
            counts = [len(first["launch"]), len(second["launch"]), first.launches("OP_Cast")]
            peer = of_peer(case, feed, precision, options.pytorch)
            print(f"| {case.name}", precision, *counts, f"{peer or ''} |", sep=" | ", flush=True)
            if not (is_lean and stays_lean):
                faults.append(f"{case.name} in {precision} copies more than its inputs and outputs")
            if peer and counts[0] > peer:
                faults.append(f"{case.name} in {precision} makes more launches than its peer")
    print(*faults, sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
