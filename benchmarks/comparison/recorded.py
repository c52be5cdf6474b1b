"""The recorded run of a network, and how far a runtime's outputs are from it."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from check_corpus import difference


class Recorded:
    def __init__(self, model: Path) -> None:
        case = json.loads(model.with_suffix(".json").read_text())
        arrays = np.load(model.with_suffix(".npz"))
        self.tolerance = case["tolerance"]
        self.feed = {name: arrays[f"0/in/{name}"] for name in case["inputs"]}
        self.outputs = {name: arrays[f"0/out/{i}"] for i, name in enumerate(case["outputs"])}

    def check(self, read: Callable[[str], np.ndarray], exact: bool = True) -> dict[str, Any]:
        """A `fault` if an output misses the tolerance; unless `exact`, the worst relative error."""
        pairs = [(np.asarray(read(name)), want) for name, want in self.outputs.items()]
        if not exact and all(a.shape == b.shape and np.isfinite(a).all() for a, b in pairs):
            return {
                "error": max(float(np.linalg.norm(a - b) / np.linalg.norm(b)) for a, b in pairs)
            }
        fault = next(filter(None, (difference(*pair, self.tolerance) for pair in pairs)), None)
        return {"fault": fault} if fault else {}
