"""Adds the nodes that lite leaves to the runtime as they came, and finds their results' types."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from lite.errors import Error, printable
from lite.frontends.onnx.nodes import FileNode
from lite.frontends.onnx.versions import positional, schema_of
from lite.ir import protos
from lite.ir.builder import Builder, LooseType, Shape
from lite.ir.faults import Mismatch, Unsupported
from lite.ir.value import NO_TENSOR, Value

_RANDOM = re.compile("Random|Bernoulli|Multinomial|Dropout|Sampling")
_MOST_SHOWN = 64  # Inference sees the elements of a constant that has no more.
# ONNX's inference and the runtime can differ on these operators' sizes, from this axis on.
_DOUBTED_FROM = {"Range": 0, "Resize": 0, "Slice": 0, "STFT": 1, "DFT": 1} | dict.fromkeys(
    "AveragePool Conv ConvInteger ConvTranspose LpPool MaxPool MaxUnpool QLinearConv".split(), 2
)


class OpaqueNodes:
    """Adds opaque nodes to one builder, and remembers the types of those that are no tensors."""

    def __init__(self, b: Builder) -> None:
        self.b, self.other_types = b, dict[str, onnx.TypeProto]()

    def type_of(self, x: Value) -> onnx.TypeProto:
        if x.dtype == NO_TENSOR:
            return self.other_types[x.name]
        sizes = [size if isinstance(size, int) else size.name for size in x.shape]
        return protos.type_proto(x.dtype, sizes if x.is_ranked else None)

    def add(self, node: FileNode, operands: Sequence[Value], shape: Shape | None) -> list[Value]:
        """Adds the node. `shape` is that of its first result, if the caller knows it better."""
        proto = positional(node)
        given = dict(zip((*filter(None, proto.input), *node.captured), operands, strict=True))
        kinds = self._inferred(node, proto, given)
        sizes = {n.name: n for x in operands for n in x.shape if isinstance(n, Value)}
        first = 0 if node.has_subgraphs else _DOUBTED_FROM.get(node.op)
        types = [_loose_type(kind, sizes, first) for kind in kinds]
        shape = _sure_shape(node, operands, types[0][1]) if shape is None else shape
        types[0] = types[0][0], shape
        made = self.with_types(node, {item.name: item for item in proto.attribute}, operands, types)
        pairs = zip(made, kinds, strict=True)
        self.other_types |= {y.name: kind for y, kind in pairs if y.dtype == NO_TENSOR}
        return made

    def with_types(
        self,
        node: FileNode,
        attributes: Mapping[str, Any],
        operands: Sequence[Value],
        types: Sequence[LooseType],
    ) -> list[Value]:
        """Adds the node with these attributes, and with results of these types."""
        schema, opsets = schema_of(node), node.opsets.versions
        if not node.has_subgraphs:  # An older opset is within the reach of more devices.
            is_standard = schema is not None and not node.domain
            opsets = {node.domain: schema.since_version if schema and is_standard else node.version}
        if node.attributes.get("ceil_mode") and not node.domain:
            opsets = {
                "": 22
            }  # The runtime infers other sizes than it makes for an earlier pooling.
        written = protos.Opaque(
            f"{node.domain}:{node.op}".removeprefix(":"),
            attributes,
            node.captured,
            opsets,
            node.has_subgraphs or _RANDOM.search(node.op) is not None,
            tuple(at for at, is_present in enumerate(node.has_outputs) if not is_present),
        )
        captured = operands[len(operands) - len(node.captured) :]
        return list(self.b.opaque(written, [*node.placed(operands), *captured], types))

    def _inferred(
        self, node: FileNode, proto: onnx.NodeProto, given: Mapping[str, Value]
    ) -> list[onnx.TypeProto]:
        types = {name: self.type_of(x) for name, x in given.items()}
        data = {
            name: numpy_helper.from_array(x.const, name)
            for name, x in given.items()
            if x.const is not None and x.const.size <= _MOST_SHOWN
        }
        opsets = [helper.make_opsetid(*pair) for pair in node.opsets.versions.items()]
        names = list(filter(None, proto.output))
        fault = None
        if (schema := schema_of(node)) is not None:
            try:
                found = onnx.shape_inference.infer_node_outputs(
                    schema, _without_stated_shapes(proto), types, data, None, opsets
                )
                if all(name in found and _is_typed(found[name]) for name in names):
                    return [found[name] for name in names]
            except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
                # The runtime is asked all the same, since it takes more than the standard does.
                fault = Mismatch(printable(str(error).rpartition("] ")[2].partition("\n")[0], 200))
        inputs = [helper.make_value_info(name, types[name]) for name in types if name not in data]
        outputs = [onnx.ValueInfoProto(name=name) for name in names]
        graph = helper.make_graph([proto], "node", inputs, outputs, list(data.values()))
        model = onnx.ModelProto(graph=graph, opset_import=opsets, ir_version=protos.IR_VERSION)
        try:
            return [_parsed(*pair) for pair in node.opsets.infer(model.SerializeToString())]
        except Error as error:
            raise fault or Unsupported(str(error)) from None


def _sure_shape(node: FileNode, operands: Sequence[Value], inferred: Shape | None) -> Shape | None:
    """Gives a first result the rank that its operator always has, where inference may miss it."""
    if node.op == "STFT" and not node.domain:
        return inferred or [None] * 4
    if node.op not in ("Conv", "ConvTranspose") or node.domain or not operands[1].is_ranked:
        return inferred
    weight = operands[1]
    channels = weight.shape[0] if node.op == "Conv" and weight.rank else None
    return [*(inferred or (None, channels))[:2], *[None] * (weight.rank - 2)]


def _is_typed(kind: onnx.TypeProto) -> bool:
    which = kind.WhichOneof("value")
    return bool(kind.tensor_type.elem_type if which == "tensor_type" else which)


def _without_stated_shapes(node: onnx.NodeProto) -> onnx.NodeProto:
    """Copies a node without the shapes that its subgraphs state, which may be of one run."""
    copy: onnx.NodeProto = onnx.NodeProto.FromString(node.SerializeToString())
    graphs = [item.g for item in copy.attribute if item.HasField("g")]
    for graph in graphs:
        del graph.value_info[:]
        for port in (*graph.input, *graph.output):
            if port.type.HasField("tensor_type"):
                port.type.tensor_type.ClearField("shape")
        graphs += [item.g for inner in graph.node for item in inner.attribute if item.HasField("g")]
    return copy


def _parsed(text: str, sizes: Sequence[int | str | None]) -> onnx.TypeProto:
    """Reads a type as the runtime names it, such as `seq(tensor(float))`.

    The runtime gives no sizes for a scalar and for an unknown rank alike.
    """
    kind, _, inner = text.removesuffix(")").partition("(")
    if kind == "tensor":
        number = onnx.TensorProto.DataType.Value(inner.upper())
        return helper.make_tensor_type_proto(number, list(sizes) or None)
    if kind == "seq":
        return helper.make_sequence_type_proto(_parsed(inner, ()))
    if kind == "optional":
        return helper.make_optional_type_proto(_parsed(inner, ()))
    raise Unsupported(f"lite cannot pass on its result, which is a {text}")


def _loose_type(kind: onnx.TypeProto, sizes: Mapping[str, Value], doubted: int | None) -> LooseType:
    if not kind.HasField("tensor_type"):
        return NO_TENSOR, None
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(kind.tensor_type.elem_type))
    if not kind.tensor_type.HasField("shape"):
        return dtype, None
    dims = kind.tensor_type.shape.dim
    shape = [
        dim.dim_value if dim.HasField("dim_value") else sizes.get(dim.dim_param) for dim in dims
    ]
    trusted = [None if isinstance(n, int) and n < 0 else n for n in shape[:doubted]]
    return dtype, [*trusted, *[None] * (len(shape) - len(trusted))]
