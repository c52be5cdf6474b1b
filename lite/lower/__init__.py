"""A graph and the shapes of its inputs to a `Program`."""

from lite.lower import ops
from lite.lower.convert import Built, SizesNeeded, build
from lite.lower.emit import (
    emit,
    model_proto,
    needed_nodes,
    own_results,
    plain_shape,
    without_inputs,
)

__all__ = [
    "Built",
    "SizesNeeded",
    "build",
    "emit",
    "model_proto",
    "needed_nodes",
    "ops",
    "own_results",
    "plain_shape",
    "without_inputs",
]
