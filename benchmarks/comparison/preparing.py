"""Makes, once, all that does not depend on lite: networks, PyTorch's exports, reference options."""

import json
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from . import reference_options
from .environments import run_module
from .suite import NO_TORCH_MODEL, Case, processor

PEERS = ("onnxruntime", "openvino", "ncnn", "mnn")


def prepare(case: Case, contenders: Collection[str]) -> None:
    def make(path: Path, environment: str, module: str) -> None:
        if not path.exists():
            print(f"making {path}", file=sys.stderr)
            run_module(case.folder, environment, module, case.folder, case.name)

    maker = "make_families" if case.is_family else "make_zoo"
    make(case.model.with_suffix(".json"), "reference", maker)
    if case.is_family:
        return
    has_peers = any(peer in contenders for peer in PEERS) and case.name not in NO_TORCH_MODEL
    if has_peers or "lite_int8" in contenders or "lite_resized" in contenders:
        make(case.derived("layers.json"), "reference", "comparison.derive")
    if has_peers:
        make(case.derived("pytorch.onnx"), "pytorch", "comparison.torch_models")
    if "reference_best" in contenders:
        reference_options.best(case)


def setup(folder: Path, contenders: Collection[str]) -> dict[str, Any]:
    """The processor, and the versions in each environment that the contenders need."""
    has_peers = any(peer in contenders for peer in PEERS)
    return {"processor": processor()} | {
        environment: json.loads(run_module(folder, environment, "comparison.versions"))
        for environment in ["lite", "reference", *["peers"] * has_peers]
    }
