"""Brings a node of an old opset to the one in which lite writes its programs.

This is done node by node, and only for a node that no function of `ops` takes. So the operators
keep the names and the positions that the file gives them.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, version_converter

from lite.errors import printable
from lite.frontends.graph import OperatorGraph
from lite.frontends.onnx import Inference
from lite.frontends.onnx.nodes import FileNode, Opsets
from lite.frontends.onnx.reader import GraphReader
from lite.frontends.onnx.side_files import SideFiles
from lite.frontends.onnx.tensors import Tensors
from lite.ir.faults import Unsupported
from lite.ir.protos import IR_VERSION, OPSET

# A Resize that is given one of these names gets that attribute once it is converted.
_SHRINKS, _AS_TENSORFLOW = "lite: shrinks", "lite: as TensorFlow"
_RESTORED = {
    _SHRINKS: ("nearest_mode", b"ceil"),
    _AS_TENSORFLOW: ("coordinate_transformation_mode", b"tf_half_pixel_for_nn"),
}


def schema_of(node: FileNode) -> onnx.defs.OpSchema | None:
    """Returns ONNX's definition of the node, or None for an operator that only a runtime knows."""
    return _schema(node.op, node.version, node.domain)


@functools.lru_cache(1024)
def _schema(op: str, version: int, domain: str) -> onnx.defs.OpSchema | None:
    return onnx.defs.get_schema(op, version, domain) if onnx.defs.has(op, version, domain) else None


def is_outdated(node: FileNode) -> bool:
    """Tells whether the node, or one within it, may mean something else in lite's opset."""
    if node.opsets.versions[""] >= OPSET:
        return False
    own, new = schema_of(node), _schema(node.op, OPSET, "")
    has_changed = not node.domain and own and new and own.since_version != new.since_version
    return bool(has_changed) or node.has_subgraphs


def positional(node: FileNode) -> onnx.NodeProto:
    """Returns the node's message, with names for its inputs and outputs that tell their places."""
    proto: onnx.NodeProto = onnx.NodeProto.FromString(node.message)
    proto.name = ""
    proto.input[:] = [f"lite: x{at}" * has for at, has in enumerate(node.has_inputs)]
    proto.output[:] = [f"lite: y{at}" * has for at, has in enumerate(node.has_outputs)]
    return proto


def updated(node: FileNode, types: Sequence[onnx.TypeProto]) -> OperatorGraph:
    """Returns a graph of lite's opset that computes the node from inputs of these types."""
    proto = positional(node)
    names = [*filter(None, proto.input), *node.captured]
    inputs = [helper.make_value_info(*pair) for pair in zip(names, types, strict=True)]
    for port in (port for port in inputs if port.type.HasField("tensor_type")):
        port.type.tensor_type.ClearField("shape")  # Then many nodes share one conversion.
    outputs = [onnx.ValueInfoProto(name=name) for name in proto.output if name]
    opsets = [helper.make_opsetid(*pair) for pair in node.opsets.versions.items()]
    graph = helper.make_graph([proto], "node", inputs, outputs)
    model = onnx.ModelProto(graph=graph, opset_import=opsets, ir_version=IR_VERSION)
    convert = _converted if len(node.message) < 2**12 else _converted.__wrapped__
    return convert(model.SerializeToString(), node.opsets.infer)


@functools.lru_cache(256)
def _converted(data: bytes, infer: Inference) -> OperatorGraph:
    model = onnx.load_from_string(data)
    opsets = {item.domain: item.version for item in model.opset_import}
    if opsets[""] < 9 and any(n.op_type == "Scan" for g in _graphs(model.graph) for n in g.node):
        raise Unsupported("the Scan of opset 8 has an axis for a batch, which later ones lack")
    for graph in list(_graphs(model.graph))[::-1]:
        _prepare(graph, opsets[""])
    try:
        model = version_converter.convert_version(model, OPSET)
    except (RuntimeError, ValueError, IndexError, version_converter.ConvertError) as error:
        reason = printable(str(error).rpartition("failed: ")[2], 200)
        raise Unsupported(f"it does not convert from opset {opsets['']}: {reason}") from None
    for node in (node for graph in _graphs(model.graph) for node in graph.node):
        key, value = _RESTORED.get(node.name, ("", b""))
        for attribute in (item for item in node.attribute if item.name == key):
            attribute.s = value
    tensors = Tensors(memoryview(b""), SideFiles())
    return GraphReader(Opsets(opsets | {"": OPSET}, infer), tensors).read(model.graph).graph


def _graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            yield from _graphs(attribute.g) if attribute.HasField("g") else ()


def _prepare(graph: onnx.GraphProto, version: int) -> None:
    """Rewrites the nodes that ONNX's converter would get wrong or refuse."""
    for node in graph.node:
        given = {item.name: item for item in node.attribute}
        key, value = _RESTORED[_AS_TENSORFLOW]
        if key in given and given[key].s == value:  # Only the runtime still has that mode.
            node.name, given[key].s = _AS_TENSORFLOW, b"half_pixel"
        is_unfilled = "mode" in given and given["mode"].s != b"constant"
        if node.op_type == "Pad" and is_unfilled and "value" in given:
            node.attribute.remove(given["value"])
    if version == 10:
        _split_resizes(graph)


def _split_resizes(graph: onnx.GraphProto) -> None:
    """Makes each nearest Resize of opset 10 into one that only shrinks and one that only grows.

    That operator rounds places up along an axis that shrinks, and down along one that grows. Later
    opsets cannot say both at once, and ONNX's converter always rounds down.
    """
    nodes: list[Any] = []
    for node in graph.node:
        is_linear = any(item.name == "mode" and item.s != b"nearest" for item in node.attribute)
        if node.op_type != "Resize" or node.domain or is_linear:
            nodes.append(onnx.NodeProto.FromString(node.SerializeToString()))
            continue
        (x, scales), (y,) = node.input, node.output
        one, down, up, small = (f"{y}, {part}" for part in ("one", "down", "up", "small"))
        nodes += [
            helper.make_node("Constant", [], [one], value=numpy_helper.from_array(np.ones(1, "f"))),
            helper.make_node("Min", [scales, one], [down]),
            helper.make_node("Max", [scales, one], [up]),
            helper.make_node("Resize", [x, down], [small], _SHRINKS),
            helper.make_node("Resize", [small, up], [y]),
        ]
    del graph.node[:]
    graph.node.extend(nodes)
