"""Runs `lite.tune` for the benchmark, and prints what it chose as JSON.

Usage: python -m comparison.tunings MODEL THREADS OUT [SAMPLES.npz]
       python -m comparison.tunings digits
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import lite

from .recorded import Recorded
from .suite import BENCHMARKS

CALIBRATION_DIGITS = 60  # of the 360 that training left out; the rest measure the accuracy


def feeds(arrays: Any) -> list[dict[str, np.ndarray]]:
    columns = zip(*arrays.values(), strict=True)
    return [dict(zip(arrays, sample, strict=True)) for sample in columns]


def described(tuning: lite.Tuning) -> dict[str, Any]:
    layers = len(tuning.int8.layers) if tuning.int8 else 0
    return {"chosen": str(tuning), "int8_layers": layers, "notes": tuning.notes}


def network(model: str, threads: str, out: str, samples: str | None = None) -> dict[str, Any]:
    start, feed = time.perf_counter(), Recorded(Path(model)).feed
    tuning = lite.tune(
        model,
        feed,
        threads=int(threads),
        devices=cpus(),
        samples=samples and feeds(np.load(samples)),
    )
    tuning.save(out)
    return described(tuning) | {"seconds": time.perf_counter() - start}


def cpus() -> list[str]:
    """The peers run on the processor, so lite does too."""
    return [device for device in lite.devices() if device in ("cpu", "openvino")]


def digits() -> dict[str, Any]:
    """The accuracy of the trained sample model, in float and after int8 tuning for a batch."""
    model = lite.Model(BENCHMARKS.parent / "models/digits.mge")
    held_out = np.load(BENCHMARKS.parent / "models/digits_held_out.npz")
    samples, pixels = np.split(held_out["pixels"], [CALIBRATION_DIGITS])
    labels = held_out["digit"][CALIBRATION_DIGITS:]
    tuning = lite.tune(
        model,
        {"pixels": samples},
        threads=1,
        devices=["cpu"],
        samples=feeds({"pixels": samples[:, None]}),
    )
    if tuning.int8 is None:
        return described(tuning) | {"fault": f"no int8 to check: {'; '.join(tuning.notes)}"}

    def accuracy(network: lite.Network) -> float:
        return float(np.mean(network.run({"pixels": pixels})["digit"] == labels))

    plain, quantized = accuracy(lite.Network(model)), accuracy(lite.Network(model, tuning=tuning))
    return described(tuning) | {"float": plain, "int8": quantized, "count": len(labels)}


if __name__ == "__main__":
    print(json.dumps(digits() if sys.argv[1:] == ["digits"] else network(*sys.argv[1:])))
