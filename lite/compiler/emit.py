"""Writes a graph's nodes out as ONNX, split into stages around numpy steps."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from lite.ir import protos
from lite.ir.dtypes import Array, is_plain
from lite.ir.graph import Graph, operands
from lite.ir.protos import Body, Node
from lite.ir.value import Value
from lite.program import Check, HostStage, OnnxStage, Port, Program, Shape

INLINE_BYTES = 1024  # shape inference reads small constants, and only inline ones

# Stores a weight outside the protobuf, and says where: the entries of ONNX's `external_data`.
Store = Callable[[str, Array], Mapping[str, str] | None]
Rename = Callable[[str], str]


def plain_shape(value: Value) -> Shape:
    """Returns the known sizes of a value. An unknown rank shows as one unknown size."""
    if not value.is_ranked:
        return (None,)
    return tuple(size if isinstance(size, int) else None for size in value.shape)


def own_results(graph: Graph, _: object = None) -> Graph:
    """Gives each result an ONNX node of its own, as the outputs of a model must have."""
    free = {value.name for node in graph.nodes if not node.host for value in node.outputs}

    def own(value: Value) -> Value:
        if value.name in free:
            free.remove(value.name)
            return value
        return graph.b.repeat(Node("Identity", (value,), (value,), {}, graph.b.origin), [value])[0]

    graph.outputs = list(map(own, graph.outputs))
    given = {x.name for x in graph.inputs if not x.is_float}  # The host checks such indices.
    graph.checks = [
        check if check.value.name in given else check._replace(value=own(check.value))
        for check in graph.checks
    ]
    graph.apply_replacements()
    graph.drop_history()
    return graph


def model_proto(
    nodes: Sequence[Node],
    inputs: Sequence[Value],
    outputs: Sequence[Value],
    store: Store,
    rename: Rename = str,
) -> onnx.ModelProto:
    model, writer = onnx.ModelProto(producer_name="lite"), _Writer()
    writer.write(model.graph, "main", nodes, (inputs, outputs), rename)
    model.opset_import.extend(helper.make_opsetid(*pair) for pair in writer.opsets.items())
    model.ir_version = max(
        protos.IR_VERSION, helper.find_min_ir_version_for(model.opset_import[:1])
    )
    for name, array in writer.constants.items():
        is_large = array.nbytes > INLINE_BYTES and is_plain(array.dtype)
        if (place := store(name, array) if is_large else None) is None:
            model.graph.initializer.append(numpy_helper.from_array(array, rename(name)))
            continue
        tensor = model.graph.initializer.add(name=rename(name), dims=array.shape)
        tensor.data_type = protos.element_type(array.dtype)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, entry in place.items():
            tensor.external_data.add(key=key, value=entry)
    return model


class _Writer:
    """Writes a graph and its subgraphs, and gathers the constants and the opsets of them all."""

    def __init__(self) -> None:
        self.constants: dict[str, Array] = {}
        self.opsets = {"": protos.OPSET}

    def write(
        self,
        graph: onnx.GraphProto,
        title: str,
        nodes: Sequence[Node],
        ports: tuple[Sequence[Value], Sequence[Value]],
        rename: Rename,
    ) -> None:
        graph.name = title
        graph.node.extend(self._node(node, rename) for node in nodes)
        for side, values in zip((graph.input, graph.output), ports, strict=True):
            side.extend(_port(value, rename(value.name)) for value in values)

    def _node(self, node: Node, rename: Rename) -> onnx.NodeProto:
        written, title = node.as_onnx, node.outputs[0].name
        self.constants.update({x.name: x.const for x in operands(node) if x.const is not None})
        for domain, version in {written.op.rpartition(":")[0]: 1, **written.opsets}.items():
            self.opsets[domain] = max(version, self.opsets.get(domain, 1))
        reads = ["" if value is None else rename(value.name) for value in node.inputs]
        makes = [rename(value.name) for value in node.outputs]
        if node.op != protos.OPAQUE:
            return protos.node_proto(node.op, reads, makes, node.attributes, title)
        for place in written.unused:
            makes.insert(place, "")
        attributes = {
            key: self._body(value, reads, rename) if isinstance(value, Body) else value
            for key, value in written.attributes.items()
        }
        count = len(reads) - len(written.captured)
        proto = protos.node_proto(written.op, reads[:count], makes, attributes, title)
        outer = dict(zip(written.captured, reads[count:], strict=True))
        for attribute in proto.attribute:
            if attribute.HasField("g") and not isinstance(written.attributes[attribute.name], Body):
                _rename_within(attribute.g, outer, rename(title))
        return proto

    def _body(self, body: Body, reads: Sequence[str], rename: Rename) -> onnx.GraphProto:
        graph, proto = body.graph, onnx.GraphProto()
        count = len(graph.inputs) - len(body.captured)
        pairs = zip(graph.inputs[count:], body.captured, strict=True)
        outer = {value.name: reads[place] for value, place in pairs}
        ports = graph.inputs[:count], graph.outputs
        self.write(proto, "body", graph.nodes, ports, lambda name: outer.get(name) or rename(name))
        return proto


def _port(value: Value, name: str) -> onnx.ValueInfoProto:
    shape = [f"{name}_{axis}" if n is None else n for axis, n in enumerate(plain_shape(value))]
    kind = protos.type_proto(value.dtype, shape if value.is_ranked else None)
    return helper.make_value_info(name, kind)


def _rename_within(graph: onnx.GraphProto, outer: Mapping[str, str], prefix: str) -> None:
    """Gives a file's own subgraph the new names of what it captures, and unique ones inside."""
    tensors: list[Any] = [*graph.input, *graph.initializer]
    tensors += [sparse.values for sparse in graph.sparse_initializer]
    own = [*(item.name for item in tensors), *(name for node in graph.node for name in node.output)]
    names = {**outer, **{name: f"{prefix}/{at}" for at, name in enumerate(own)}, "": ""}
    del graph.value_info[:]
    for item in (*tensors, *graph.output):
        item.name = names[item.name]
    for at, node in enumerate(graph.node):
        node.name = f"{prefix}_in{at}"
        for side in (node.input, node.output):
            side[:] = [names[name] for name in side]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _rename_within(attribute.g, names, node.name)


def emit(graph: Graph) -> Program:
    """Turns a graph that the passes have finished into a program."""
    origins = {node.origin.position: str(node.origin) for node in graph.nodes if node.origin.type}
    checks = tuple(
        Check(c.value.name, c.limit, c.message, str(c.origin), c.is_assertion, c.least)
        for c in graph.checks
    )
    inputs, outputs = (
        tuple(Port(value.name, value.dtype, plain_shape(value)) for value in values)
        for values in (graph.inputs, graph.outputs)
    )
    stages = _stages(graph.nodes, graph.results)
    is_random = any(n.may_be_random for n in graph.nodes)
    return Program(tuple(stages), inputs, outputs, checks, origins, is_random)


def _stages(nodes: Sequence[Node], results: Sequence[Value]) -> list[OnnxStage | HostStage]:
    """Splits the nodes into stages, and places each node in the earliest that it can run in.

    Sessions have the even levels, and numpy steps have the odd ones.
    """
    made_at: dict[str, int] = {}
    levels: dict[int, list[Node]] = {}
    leaving = {value.name for value in results}
    for node in nodes:
        reads = [value.name for value in node.inputs if value is not None]
        level = max((made_at.get(name, 0) for name in reads), default=0)
        level += level % 2 != bool(node.host)
        leaving.update(name for name in reads if made_at.get(name) != level)
        made_at.update((value.name, level) for value in node.outputs)
        levels.setdefault(level, []).append(node)
    stages: list[OnnxStage | HostStage] = []
    for level, group in sorted(levels.items()):
        if level % 2:
            stages += [_host_stage(node) for node in group]
            continue
        entering = {
            value.name: value
            for node in group
            for value in node.inputs
            if value is not None and value.const is None and made_at.get(value.name) != level
        }
        outputs = [value for node in group for value in node.outputs if value.name in leaving]
        stages.append(_onnx_stage(group, list(entering.values()), outputs))
    return stages


def _onnx_stage(nodes: list[Node], inputs: list[Value], outputs: list[Value]) -> OnnxStage:
    weights: dict[str, Array] = {}

    def store(name: str, array: Array) -> dict[str, str]:
        weights[name] = np.require(array, requirements=["C", "A"])
        return {"location": name, "length": str(math.prod(array.shape) * array.itemsize)}

    model = model_proto(nodes, inputs, outputs, store).SerializeToString()
    reads, makes = (tuple(value.name for value in side) for side in (inputs, outputs))
    return OnnxStage(model, weights, reads, makes, frozenset(node.op for node in nodes))


def _host_stage(node: Node) -> HostStage:
    function, operands = node.host, [value for value in node.inputs if value is not None]
    constants = [value.const for value in operands]
    assert function is not None

    def call(*arrays: Array) -> Sequence[Array]:
        given = iter(arrays)
        return tuple(function(*(next(given) if const is None else const for const in constants)))

    inputs = tuple(value.name for value in operands if value.const is None)
    return HostStage(call, inputs, tuple(value.name for value in node.outputs), str(node.origin))
