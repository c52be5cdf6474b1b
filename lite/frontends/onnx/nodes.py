"""Describes a node of an ONNX file: the parameters of one operator in an `OperatorGraph`."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from lite.frontends.graph import OperatorGraph
from lite.frontends.onnx import Inference

T = TypeVar("T")


class Opsets(NamedTuple):
    """Holds what gives a file's nodes their meaning."""

    versions: Mapping[str, int]  # by domain; the standard one is ""
    infer: Inference


class Subgraph(NamedTuple):
    """Holds a graph within a node. Its last inputs are the outer values of the `captured` names."""

    graph: OperatorGraph
    captured: tuple[str, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class FileNode:
    """Describes a node, whose operator lists only the inputs and the outputs that are present.

    The values that its subgraphs read from outside follow those inputs.
    """

    domain: str
    op: str
    attributes: Mapping[str, Any]  # as numbers, texts, tuples, arrays and `Subgraph`s
    has_inputs: tuple[bool, ...] = dataclasses.field(repr=False)  # whether each is present
    has_outputs: tuple[bool, ...] = dataclasses.field(repr=False)
    opsets: Opsets = dataclasses.field(repr=False)
    message: bytes = dataclasses.field(default=b"", repr=False)  # the node as it came
    captured: tuple[str, ...] = ()

    @property
    def version(self) -> int:
        return self.opsets.versions[self.domain]

    @property
    def has_subgraphs(self) -> bool:
        return any(isinstance(value, Subgraph) for value in self.attributes.values())

    def placed(self, inputs: Sequence[T]) -> list[T | None]:
        """Puts an operator's inputs in their places, with None for the absent ones."""
        given = iter(inputs)
        return [next(given) if is_present else None for is_present in self.has_inputs]

    def _asdict(self) -> dict[str, Any]:
        """Gives the attributes that a profile's JSON can hold."""
        pairs = self.attributes.items()
        return {key: value for key, value in pairs if type(value) in (int, float, str, tuple)}
