"""Keeps the nodes that ONNX lacks, each with its one expansion into plain ONNX.

A front end says what is computed, and keeps a quantized convolution or a remap in one node. A pass
may give such a node to a kernel. Wherever none does, the node is replaced with its expansion.

The operands of a node may be quantized. A replacement for one knows nothing of that, so the node
records their logical types in the attribute `types`.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from lite.ir.builder import Shape
from lite.ir.protos import Node
from lite.ir.value import Value

Function = TypeVar("Function", bound=Callable[..., Value])

EXPANSIONS: dict[str, Callable[..., Value]] = {}


def expands(op: str) -> Callable[[Function], Function]:
    """Registers an expansion. It takes the node's operands, and its attributes as keywords."""

    def register(function: Function) -> Function:
        EXPANSIONS[op] = function
        return function

    return register


def add(
    op: str,
    x: Value,
    *others: Value | None,
    shape: Shape | None = None,
    dtype: np.dtype[Any] | None = None,
    **attributes: Any,
) -> Value:
    """Adds a composite node. By default its result has the shape and the stored type of `x`."""
    types = tuple(None if v is None else v.logical_dtype for v in (x, *others))
    attributes |= {"types": types} if any(types) else {}
    return x.b.op(
        op, x, *others, shape=x.shape if shape is None else shape, dtype=dtype, **attributes
    )


def typed_operands(node: Node) -> list[Any]:
    """Lists a node's operands with their logical types. An absent one is None."""
    types = node.attributes.get("types") or [None] * len(node.inputs)
    pairs = zip(node.inputs, types, strict=False)
    return [None if x is None else x.with_logical_dtype(dtype) for x, dtype in pairs]


def own_attributes(node: Node) -> dict[str, Any]:
    """Returns a node's attributes without `types`."""
    return {name: value for name, value in node.attributes.items() if name != "types"}


def expanded(node: Node) -> Value:
    """Computes the node's result with plainer nodes."""
    return EXPANSIONS[node.op](*typed_operands(node), **own_attributes(node))
