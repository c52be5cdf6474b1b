"""Makes a full-size network from its outline, through PyTorch and ONNX, with no MegEngine.

The weights are new, and PyTorch's outputs on the CPU stand as the recorded ones.
"""

import json
import warnings
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from comparison import torch_models
from comparison.suite import FLOAT, Case
from zoo.inputs import pictures

_BATCH_NORM = torch_models.FORWARD["BatchNorm2d"]


def _drawn(rng: np.random.Generator, like: dict[str, Any]) -> np.ndarray:
    numbers = rng.standard_normal(like["shape"], np.float32) * like["spread"] + like["mean"]
    numbers = numbers.clip(like["least"], like["most"])
    return (numbers if like["dtype"] == "float32" else numbers.round()).astype(like["dtype"])


def _fitted_norm(m: Any, x: torch.Tensor) -> torch.Tensor:
    """Gives a batch norm the statistics that it sees, so that no deep network fades or blows up."""
    variance, mean = torch.var_mean(x, (0, 2, 3))
    m.running_mean.copy_(mean)
    m.running_var.copy_(variance + 0.1 * variance.mean())
    return _BATCH_NORM(m, x)


def _tolerance(outline: dict[str, Any], outputs: list[np.ndarray]) -> dict[str, float]:
    """Allows what make_zoo.py does: in int8, a rounding that falls the other way spreads."""
    if step := outline["tree"]["network"].get("head", {}).get("output_dtype"):
        return {"rtol": 0, "atol": 2.5 * step, "loose_share": 0.3, "loose_atol": 8.5 * step}
    atol = outline["slack"] * float(min(abs(y).mean() for y in outputs))
    return {"rtol": 1e-4, "atol": atol, "loose_share": 0, "loose_atol": 0}


def make(path: Path, folder: Path) -> None:
    outline, case = json.loads(path.read_text()), Case(folder, path.stem, ".onnx")
    rng = np.random.default_rng(0)
    arrays = {key: _drawn(rng, like) for key, like in outline["arrays"].items()}
    feed = {
        name: pictures(rng, like["shape"]) if len(like["shape"]) == 4 else _drawn(rng, like)
        for name, like in outline["inputs"].items()
    }
    case.derived("layers.json").write_text(json.dumps(outline["tree"]))
    np.savez(case.derived("layers.npz"), **arrays)
    module = torch_models.TorchModel(case)
    with torch.no_grad(), mock.patch.dict(torch_models.FORWARD, BatchNorm2d=_fitted_norm):
        results = module(*map(torch.from_numpy, feed.values()))
    fitted = {name.removeprefix("weight"): x.numpy() for name, x in module.named_buffers()}
    np.savez(case.derived("layers.npz"), **fitted)
    outputs = [y.numpy() for y in (results if isinstance(results, tuple) else [results])]
    run = {f"0/in/{name}": x for name, x in feed.items()}
    np.savez(
        case.model.with_suffix(".npz"), **run, **{f"0/out/{i}": y for i, y in enumerate(outputs)}
    )
    with warnings.catch_warnings(action="ignore"):
        torch_models.export(case, case.model, feed, outline["outputs"])
        if case.name in FLOAT:
            half = case.derived("pytorch.float16.onnx")
            torch_models.export(case, half, feed, outline["outputs"], "float16")
    facts = {"inputs": list(feed), "outputs": outline["outputs"], "runs": 1}
    facts["tolerance"] = _tolerance(outline, outputs)
    case.model.with_suffix(".json").write_text(json.dumps(facts))  # last: it marks the work as done
