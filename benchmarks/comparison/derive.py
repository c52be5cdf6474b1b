"""Builds a network of the zoo again, under the reference, for what the benchmark needs of it.

Usage: python -m comparison.derive FOLDER NAME

layers.json, layers.npz   its modules as a tree, and their weights, for torch_models.py
other_size.mge, .npz      a dump at another input size, and an input of that size
samples.npz               inputs to calibrate on, none of them the recorded one
"""

from __future__ import annotations

import json
import sys
import zlib
from pathlib import Path
from typing import Any

import megengine as mge
import megengine.module as M
import numpy as np
from make_zoo import FORMAT_2, prepare
from megengine.core.tensor.dtype import get_scale, is_quantize
from record import dump
from zoo import catalogue

from .suite import CONVOLUTIONAL, Case, other_size

SAMPLES = 16
PER_CHANNEL = ("bias", "running_mean", "running_var")


def described(item: Any, arrays: dict[str, np.ndarray], field: str = "") -> Any:
    """`item` as JSON, with its arrays moved into `arrays` in PyTorch's shapes."""
    if isinstance(item, M.Sequential):
        item = list(item)
    if isinstance(item, (list, tuple)):
        return [described(part, arrays) for part in item]
    if isinstance(item, M.Module):
        fields = {k: described(v, arrays, k) for k, v in vars(item).items() if k[0] != "_"}
        if isinstance(item, M.BatchNorm2d):
            fields["weight"] = described(item.weight, arrays, "bias")
        if isinstance(item, M.quantized.Elemwise | M.Elemwise):
            fields["method"] = str(item.method).lower()
        return {**fields, "type": type(item).__name__}
    if isinstance(item, mge.Tensor):
        key, array = str(len(arrays)), item.numpy()
        shape = (-1, *array.shape[2:]) if array.ndim == 5 else array.shape  # groups come first
        arrays[key] = array.astype(array.dtype.str).reshape(-1 if field in PER_CHANNEL else shape)
        return {"array": key, "scale": described(array.dtype, arrays)}
    if isinstance(item, np.dtype) and is_quantize(item):
        return get_scale(item)
    return item if isinstance(item, (bool, int, float, str)) else None


def main(folder: str, name: str) -> None:
    case, entry = Case(Path(folder), name), catalogue.full()[name]
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    network = prepare(entry, rng)
    entry.feed(rng, entry.shapes[0])  # the recorded input

    feed = entry.feed(rng, other_size(name, entry.shapes[0]))
    dump(case.derived("other_size.mge"), network, feed, output_names=entry.outputs, **FORMAT_2)
    np.savez(case.derived("other_size.npz"), **feed)
    if name in CONVOLUTIONAL:
        samples = [entry.feed(rng, entry.shapes[0]) for _ in range(SAMPLES)]
        np.savez(case.derived("samples.npz"), **{k: [s[k] for s in samples] for k in feed})

    arrays: dict[str, np.ndarray] = {}
    tree = {"arguments": list(feed), "network": described(network, arrays)}
    np.savez(case.derived("layers.npz"), **arrays)
    case.derived("layers.json").write_text(json.dumps(tree))  # last: it marks the work as done


if __name__ == "__main__":
    main(*sys.argv[1:])
