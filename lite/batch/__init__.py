"""Runs a model over many inputs, in this process or on Ray. docs/scaling.md is the manual."""

import importlib
from typing import TYPE_CHECKING, Any

from lite.pictures.options import Pictures
from lite.workers.cluster import ray_cluster

if TYPE_CHECKING:
    from lite.batch.job import Summary, run
    from lite.batch.predictor import Predictor
else:
    # These load pyarrow, whose 36 MB a server does not need.
    _LATER = {"Predictor": "predictor", "Summary": "job", "run": "job"}

    def __getattr__(name: str) -> Any:
        if name not in _LATER:
            raise AttributeError(f"module 'lite.batch' has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_LATER[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LATER})


__all__ = ["Pictures", "Predictor", "Summary", "ray_cluster", "run"]
