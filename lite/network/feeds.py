"""Checks the arrays that a caller gives for a graph's inputs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from lite.arguments import wrong_type
from lite.errors import InvalidInput, quoted, require_known
from lite.frontends.graph import Input, OperatorGraph
from lite.ir.dtypes import Array
from lite.model import TensorInfo
from lite.program import described
from lite.tensor import as_array

Feed = Mapping[str, Any]


def feeds_of(samples: Feed | Iterable[Feed] | None) -> Iterable[Feed] | None:
    """Checks an argument that takes one feed or several."""
    if isinstance(samples, str | bytes) or not isinstance(samples, Iterable | None):
        raise wrong_type("samples", "a feed or several", samples)
    return [samples] if isinstance(samples, Mapping) else samples


def wrong_dtype(info: TensorInfo, given: Array) -> InvalidInput:
    return InvalidInput(
        f"input {quoted(info.name)}: expected {described(info.dtype, info.shape)}, "
        f"got {described(given.dtype, given.shape)}"
    )


def _is_scalar(item: Input, given: Any) -> bool:
    return not np.ndim(given) if item.declared is None else item.declared == ()


def input_arrays(graph: OperatorGraph, infos: Sequence[TensorInfo], feed: Feed) -> list[Array]:
    """Returns a feed's arrays in the graph's order. An input that is left out takes its default."""
    if not isinstance(feed, Mapping):
        raise InvalidInput(f"inputs are a dict by name, not a {type(feed).__name__}")
    arrays, missing = [], 0
    for item, info in zip(graph.inputs, infos, strict=True):
        value = feed.get(item.name)
        missing += value is None
        if value is None and item.default is None:
            require_known("input", feed, [each.name for each in infos])
            raise InvalidInput(f"input {info} is missing")
        arrays.append(as_array(item.default if value is None else value))
        # `as_array` gives a scalar one axis, as a tensor does.
        if graph.is_onnx and arrays[-1].shape == (1,) and _is_scalar(item, value):
            arrays[-1] = arrays[-1].reshape(())
        if arrays[-1].dtype != info.dtype:
            raise wrong_dtype(info, arrays[-1])
    if len(feed) > len(arrays) - missing:
        require_known("input", feed, [each.name for each in infos])
        raise InvalidInput("an input is None")
    return arrays
