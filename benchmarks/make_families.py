#!/usr/bin/env python3
"""Dump and record the networks of zoo/families.py. Runs under the reference runtime.

Usage: make_families.py OUT [NAME...]

NAME_other is the same network at another width, size and batch.
"""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
from megengine import Tensor
from record import record, record_file
from zoo.families import OTHER, USUAL, Families

NETWORKS = USUAL | {f"{name}_other": arguments for name, arguments in OTHER.items()}


def make(folder: Path, name: str) -> None:
    (shape, *arguments), stem = NETWORKS[name], folder / name

    def network(x: Tensor) -> Tensor:
        return getattr(Families(), name.removesuffix("_other"))(x, *arguments)

    feeds = [{"x": np.random.default_rng(2).standard_normal(shape).astype("float32")}]
    record(stem, network, feeds, name)
    typical = float(np.abs(np.load(stem.with_suffix(".npz"))["0/out/0"]).mean())
    record_file(stem.with_suffix(".mge"), feeds, name, {"atol": 1e-4 * typical})


if __name__ == "__main__":
    for chosen in sys.argv[2:] or NETWORKS:
        make(Path(sys.argv[1]), chosen)
