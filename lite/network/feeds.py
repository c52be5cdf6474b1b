"""Checks the arrays that a caller gives for a graph's inputs."""

from collections.abc import Mapping, Sequence
from typing import Any

from lite.errors import InvalidInput, no_such, quoted
from lite.frontends.megengine.graph import Graph
from lite.ir.dtypes import Array
from lite.model import TensorInfo
from lite.program import described
from lite.tensor import as_array

Feed = Mapping[str, Any]


def wrong_dtype(info: TensorInfo, given: Array) -> InvalidInput:
    return InvalidInput(
        f"input {quoted(info.name)}: expected {described(info.dtype, info.shape)}, "
        f"got {described(given.dtype, given.shape)}"
    )


def input_arrays(graph: Graph, infos: Sequence[TensorInfo], feed: Feed) -> list[Array]:
    """In the graph's order. An input that is left out takes its default."""
    if not isinstance(feed, Mapping):
        raise InvalidInput(f"inputs are a dict by name, not a {type(feed).__name__}")
    arrays, missing = [], 0
    for item, info in zip(graph.inputs, infos, strict=True):
        value = feed.get(item.name)
        missing += value is None
        if value is None and item.default is None:
            raise _wrong_names(graph, feed, f"input {info} is missing")
        arrays.append(as_array(item.default if value is None else value))
        if arrays[-1].dtype != info.dtype:
            raise wrong_dtype(info, arrays[-1])
    if len(feed) > len(arrays) - missing:
        raise _wrong_names(graph, feed, "an input is None")
    return arrays


def _wrong_names(graph: Graph, feed: Feed, otherwise: str) -> InvalidInput:
    names = dict.fromkeys(item.name for item in graph.inputs)
    for name in feed:
        if name not in names:
            return no_such("input", name, names)
    return InvalidInput(otherwise)
