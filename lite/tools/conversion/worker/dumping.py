"""Traces a module and dumps it, past the faults of MegEngine's dumper."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

import megengine
import numpy as np
from megengine.core._trace_option import set_symbolic_shape
from megengine.jit import trace

from .calling import call

_PAST_ANY_SIZE = 2**30


def _pinned(x: Any, shape: tuple[int, ...], axes: list[int]) -> Any:
    """Passes a tensor through reshapes that fail if one of these axes has another size."""
    before = set_symbolic_shape(True)
    for axis in axes:
        if axis < len(shape):
            x = x.reshape([size if at == axis else x.shape[at] for at, size in enumerate(shape)])
    set_symbolic_shape(before)
    return x


def _distinct(outputs: list[Any], inputs: list[Any]) -> list[Any]:
    """Keeps equal outputs apart, each with its own slice of everything.

    A dump would hold equal expressions once, under one name.
    """
    seen, result = list(inputs), []
    for place, output in enumerate(outputs):
        values = output.numpy()
        if any(np.array_equal(values, other, equal_nan=True) for other in seen):
            output = (output if values.ndim else output.reshape(1))[: _PAST_ANY_SIZE + place]
        seen.append(values)
        result.append(output)
    return result


def dump(
    module: Any, feed: Mapping[str, Any], fixed: list[int], symbolic_shape: bool, path: str
) -> None:
    """Traces the module and writes its dump to `path`.

    With `symbolic_shape`, `x.shape` is a tensor, so that the graph can follow other sizes.
    """
    names: list[str] = []

    def forward(*tensors: Any) -> list[Any]:
        inputs = {name: _pinned(x, feed[name].shape, fixed) for name, x in zip(feed, tensors)}
        outputs, _ = call(module, inputs)
        names.extend(outputs)
        return _distinct(list(outputs.values()), list(feed.values()))

    # Not `symbolic`: that crashes where the code reads a value.
    traced = trace(forward, capture_as_const=True, symbolic_shape=symbolic_shape)
    traced(*map(megengine.Tensor, feed.values()))
    # The rewrites for older runtimes get `clip`, GroupNorm and InstanceNorm wrong.
    rewrites = "no_change_graph" in inspect.signature(traced.dump).parameters
    options = {"no_change_graph": True} if rewrites else {}
    with open(path, "wb") as file:
        traced.dump(file, arg_names=list(feed), output_names=names, **options)
