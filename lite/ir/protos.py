"""Writes nodes and values as ONNX messages, and lets ONNX infer the types of results."""

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from lite.ir.faults import Mismatch
from lite.ir.origin import Origin
from lite.ir.value import Value

if TYPE_CHECKING:
    from lite.ir.graph import Graph

# Pinned: a runtime refuses the newest versions, which onnx would choose. Only an opaque node of a
# later opset raises a program's, and no canonical node has changed its meaning since this one.
OPSET, IR_VERSION = 21, 10
CONTRIB = "com.microsoft"
OPAQUE = "Opaque"  # the `op` of a node outside the schema


class UnknownRank(Mismatch):
    """ONNX cannot tell the rank of a result."""


class Body(NamedTuple):
    """Holds a branch or a loop's body as a graph of its own, on which the passes run too.

    The graph's last inputs stand for the operands of its node at the places in `captured`.
    """

    graph: "Graph"
    captured: tuple[int, ...]


class Opaque(NamedTuple):
    """Describes a node outside the schema. Such a node has these fields as its attributes."""

    op: str
    attributes: Mapping[str, Any]  # Each is a value, one of ONNX's messages, or a `Body`.
    # The node's last operands are no inputs of it. Its subgraphs read them under these names.
    captured: tuple[str, ...] = ()
    opsets: Mapping[str, int] = MappingProxyType({})  # the versions that it needs, by domain
    may_be_random: bool = True
    unused: tuple[int, ...] = ()  # the places of the optional results that it leaves out


class Node(NamedTuple):
    op: str  # `domain:Name` outside the standard
    inputs: tuple[Value | None, ...]
    outputs: tuple[Value, ...]
    attributes: Mapping[str, Any]
    origin: Origin
    host: Callable[..., Any] | None = None  # a numpy function in place of `op`

    @property
    def as_onnx(self) -> Opaque:
        """Returns what is written for the node, which an opaque node hides from passes."""
        if self.op == OPAQUE:
            return Opaque(**self.attributes)
        return Opaque(self.op, self.attributes)

    @property
    def may_be_random(self) -> bool:
        return self.as_onnx.may_be_random if self.op == OPAQUE else self.op.startswith("Random")


def element_type(dtype: np.dtype[Any]) -> int:
    return int(helper.np_dtype_to_tensor_dtype(dtype))


def type_proto(dtype: np.dtype[Any], shape: Sequence[int | str | None] | None) -> onnx.TypeProto:
    return helper.make_tensor_type_proto(element_type(dtype), shape)


def node_proto(
    op: str, inputs: Sequence[str], outputs: Sequence[str], attributes: Mapping[str, Any], name: str
) -> onnx.NodeProto:
    domain, _, op = op.rpartition(":")
    node = onnx.NodeProto(
        op_type=op, input=inputs, output=outputs, name=name, domain=domain or None
    )
    for key, value in sorted(attributes.items()):
        kinds = set(map(type, value)) if isinstance(value, list | tuple) else ()
        # `make_attribute` is slow to find the type of a list.
        if kinds and all(issubclass(kind, int) for kind in kinds):
            node.attribute.add(name=key, ints=value, type=onnx.AttributeProto.INTS)
        elif kinds == {float}:
            node.attribute.add(name=key, floats=value, type=onnx.AttributeProto.FLOATS)
        elif isinstance(value, onnx.AttributeProto):
            node.attribute.append(value)
        else:
            node.attribute.append(helper.make_attribute(key, value))
    return node


def infer(
    op: str, inputs: Sequence[Value | None], outputs: int, attributes: Mapping[str, Any]
) -> list[tuple[np.dtype[Any], list[int | Value | None]]]:
    """Infers each result's type and sizes. A size is None if no operand or number gives it."""
    given = [value for value in inputs if value is not None]
    sizes = {size.name: size for value in given for size in value.shape if isinstance(size, Value)}
    types = {
        value.name: type_proto(value.dtype, [getattr(s, "name", s) for s in value.shape])
        for value in given
    }
    data = {
        value.name: numpy_helper.from_array(value.const)
        for value in given
        if value.const is not None and value.const.size <= 16
    }
    names = [f"result{index}" for index in range(outputs)]
    op = op.removesuffix("OrEqual")  # older releases of onnx infer nothing for those two
    node = node_proto(op, ["" if v is None else v.name for v in inputs], names, attributes, "")
    try:
        schema = onnx.defs.get_schema(op, OPSET)
        results = onnx.shape_inference.infer_node_outputs(schema, node, types, data)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise Mismatch(str(error).rpartition("] ")[2].splitlines()[0]) from None
    found = []
    for name in names:
        tensor = results[name].tensor_type
        if not tensor.HasField("shape"):
            raise UnknownRank("its operands have the wrong ranks")
        shape = [
            dim.dim_value if dim.HasField("dim_value") else sizes.get(dim.dim_param)
            for dim in tensor.shape.dim
        ]
        found.append((helper.tensor_dtype_to_np_dtype(tensor.elem_type), shape))
    return found
