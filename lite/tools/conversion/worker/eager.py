"""Runs a module eagerly, for the results that its dump must give."""

from __future__ import annotations

import re
import traceback
from collections.abc import Mapping
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from megengine import Tensor

from .calling import call
from .failures import MEGENGINE, Refusal, listed, place

# The methods of a tensor that read it. Those for `if`, `int` and `float` are lambdas.
_READS = ("numpy", "item", "tolist", "__array__", "<lambda>")


class Eager(NamedTuple):
    outputs: dict[str, Any]
    reads: list[str]  # where Python took values out of a tensor, which a dump cannot follow
    warnings: list[str]


def run_eagerly(module: Any, feed: Mapping[str, Any]) -> Eager:
    places, to_numpy = [], Tensor.numpy
    weights = {id(tensor): tensor for tensor in module.tensors()}  # the same for every input

    def watched(tensor: Any) -> Any:  # `item`, `int` and `if` all come here
        frames = traceback.extract_stack()[:-1]
        while frames[-1].name in _READS and frames[-1].filename.startswith(MEGENGINE):
            frames.pop()
        # MegEngine's own reads, such as of the shape given to `reshape`, do not happen in a trace.
        is_harmless = frames[-1].filename.startswith(MEGENGINE) or id(tensor) in weights
        if not is_harmless and not re.match(r"assert\b", frames[-1].line or ""):
            places.append(place(frames))
        return to_numpy(tensor)

    with mock.patch.object(Tensor, "numpy", watched):
        tensors, others = call(module, {name: Tensor(values) for name, values in feed.items()})
    warnings = [f"results that are no tensors are left out: {listed(others)}"] if others else []
    arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
    # A quantized type carries its scale, which numpy's files cannot hold.
    outputs = {name: np.array(array).view(array.dtype.str) for name, array in arrays.items()}
    return Eager(outputs, list(filter(None, places)), warnings)


def _agree(module: Any, feed: Mapping[str, Any], expected: Mapping[str, Any]) -> bool:
    got = run_eagerly(module, feed).outputs
    return all(np.array_equal(got[name], expected[name], equal_nan=True) for name in expected)


def require_whole_state(module: Any, rebuilt: Any, feed: Mapping[str, Any]) -> None:
    """Refuses a module whose results depend on something that differs each time it is built."""
    outputs = run_eagerly(module, feed).outputs
    if not _agree(rebuilt, feed, outputs) and _agree(module, feed, outputs):
        raise Refusal(
            "two modules that the code builds give different results with the same weights. So "
            "the state dict leaves out something, such as a random numpy array, and the trained "
            "module cannot be rebuilt. Keep that in a Tensor, or save the module whole"
        )


def resized(
    first: Mapping[str, Any], second: Mapping[str, Any], sizes: list[tuple[str, int, int]]
) -> dict[str, Any]:
    """Returns `first` with these sizes by input and axis. Where it grows, `second` continues it."""
    first, second = dict(first), dict(second)
    for name, axis, size in sizes:
        pair = [first[name], second[name]]
        first[name], second[name] = (
            np.concatenate(order, axis).take(range(size), axis) for order in (pair, pair[::-1])
        )
    return first
