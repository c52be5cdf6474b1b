"""Describes a network of the suite without its weights, under the reference.

Usage: python -m gpu_check.outlining FOLDER NAME...

An outline is the tree of modules that derive.py writes. It has the shape, the mean and the spread
of each array in the place of its numbers, from which networks.py draws new ones.
"""

from __future__ import annotations

import json
import sys
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from comparison.derive import described
from make_zoo import prepare
from zoo import catalogue


def summary(array: np.ndarray) -> dict[str, Any]:
    numbers = {
        "mean": array.mean(),
        "spread": array.std(),
        "least": array.min(),
        "most": array.max(),
    }
    return {
        "dtype": array.dtype.name,
        "shape": array.shape,
        **{k: float(n) for k, n in numbers.items()},
    }


def outline(name: str) -> dict[str, Any]:
    entry, rng = catalogue.full()[name], np.random.default_rng(zlib.crc32(name.encode()))
    arrays: dict[str, np.ndarray] = {}
    network, feed = described(prepare(entry, rng), arrays), entry.feed(rng, entry.shapes[0])
    return {
        "tree": {"arguments": list(feed), "network": network},
        "arrays": {key: summary(array) for key, array in arrays.items()},
        "inputs": {key: summary(array) for key, array in feed.items()},
        "outputs": entry.outputs,
        "slack": entry.slack,
    }


if __name__ == "__main__":
    for name in sys.argv[2:]:
        Path(sys.argv[1], f"{name}.json").write_text(json.dumps(outline(name)))
