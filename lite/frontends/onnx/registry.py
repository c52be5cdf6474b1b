"""Keeps the table of the functions that import each operator, and what those functions share.

A function takes a `Site`, then the node's inputs, and then its attributes as keywords, with ONNX's
defaults as its own. Where an attribute became an input in some opset, one parameter takes both.
The node stays opaque if it has an attribute that the function lacks, or if the function raises
`Unsupported`, as `require` does.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from lite.frontends.onnx.nodes import FileNode
from lite.frontends.onnx.sizes import SizeTables
from lite.ir.builder import Builder, Shape
from lite.ir.faults import NeedsSize, Unsupported
from lite.ir.value import FLOAT, Value

Ints = Value | Sequence[int] | None  # an input or an attribute, by the opset
Function = TypeVar("Function", bound=Callable[..., Value | Sequence[Value]])


class Padded(NamedTuple):
    """Describes a value as an image with zeros around it, before and after on each spatial axis."""

    x: Value
    pads: tuple[int, ...]


class Site(NamedTuple):
    """Tells a function about the node that it imports."""

    b: Builder
    node: FileNode
    sizes: SizeTables
    padded: dict[str, Padded]  # by the names of values
    as_it_came: Callable[[Shape], Value]  # adds the node as an opaque one, with this result

    @property
    def op(self) -> str:
        return self.node.op


class Import(NamedTuple):
    function: Callable[..., Value | Sequence[Value]]
    signature: inspect.Signature


IMPORTS: dict[tuple[str, str], Import] = {}  # by domain and operator


def imports(ops: str, domain: str = "") -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        entry = Import(function, inspect.signature(function))
        IMPORTS.update({(domain, op): entry for op in ops.split()})
        return function

    return register


def require(condition: object) -> None:
    """Leaves the node opaque unless the condition holds."""
    if not condition:
        raise Unsupported


def require_floats(*operands: Value | None) -> None:
    """Leaves the node opaque unless its operands are float32, which is all that the passes take."""
    require(all(x is None or x.dtype == FLOAT for x in operands))


def numbers(given: Ints) -> list[Any]:
    """Returns the numbers of an attribute or of a constant input. An absent one has none."""
    if not isinstance(given, Value):
        return list(given or ())
    if given.const is None:
        raise NeedsSize
    return list(given.const.ravel().tolist())


def number(given: Value | float | None, default: float) -> Any:
    """Returns the one number of an attribute or of a constant input."""
    if isinstance(given, Value):
        require(given.scalar is not None)
        return given.scalar
    return default if given is None else given
