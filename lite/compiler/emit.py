"""Writes a graph's nodes out as ONNX, split into stages around numpy steps."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from lite.ir import protos
from lite.ir.dtypes import Array
from lite.ir.graph import Graph
from lite.ir.protos import Node
from lite.ir.value import Value
from lite.program import Check, HostStage, OnnxStage, Port, Program, Shape

INLINE_BYTES = 1024  # shape inference reads small constants, and only inline ones

# Stores a weight outside the protobuf, and says where: the entries of ONNX's `external_data`.
Store = Callable[[str, Array], Mapping[str, str] | None]


def plain_shape(value: Value) -> Shape:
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
    graph.checks = [check._replace(value=own(check.value)) for check in graph.checks]
    graph.apply_replacements()
    graph.drop_history()
    return graph


def model_proto(
    nodes: Sequence[Node],
    inputs: Sequence[Value],
    outputs: Sequence[Value],
    store: Store,
    rename: Callable[[str], str] = str,
) -> onnx.ModelProto:
    domains = {node.as_onnx[0].rpartition(":")[0] for node in nodes} - {""}
    opsets = [helper.make_opsetid("", protos.OPSET), *(helper.make_opsetid(d, 1) for d in domains)]
    model = onnx.ModelProto(ir_version=protos.IR_VERSION, producer_name="lite", opset_import=opsets)
    graph = model.graph
    graph.name = "main"
    constants: dict[str, Array] = {}
    for node in nodes:
        constants.update(
            {v.name: v.const for v in node.inputs if v is not None and v.const is not None}
        )
        reads = ["" if value is None else rename(value.name) for value in node.inputs]
        makes = [rename(value.name) for value in node.outputs]
        op, attributes = node.as_onnx
        graph.node.append(protos.node_proto(op, reads, makes, attributes, node.outputs[0].name))
    for name, array in constants.items():
        place = store(name, array) if array.nbytes > INLINE_BYTES else None
        if place is None:
            graph.initializer.append(numpy_helper.from_array(array, rename(name)))
            continue
        tensor = graph.initializer.add(name=rename(name), dims=array.shape)
        tensor.data_type = protos.element_type(array.dtype)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, entry in place.items():
            tensor.external_data.add(key=key, value=entry)
    for ports, values in ((graph.input, inputs), (graph.output, outputs)):
        for value in values:
            name = rename(value.name)
            shape = [f"{name}_{i}" if n is None else n for i, n in enumerate(plain_shape(value))]
            ports.append(helper.make_value_info(name, protos.type_proto(value.dtype, shape)))
    return model


def emit(graph: Graph) -> Program:
    """Turns a graph that the passes have finished into a program."""
    origins = {node.origin.position: str(node.origin) for node in graph.nodes if node.origin.type}
    checks = tuple(
        Check(c.value.name, c.limit, c.message, str(c.origin), c.is_assertion) for c in graph.checks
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
    return OnnxStage(model, weights, tuple(v.name for v in inputs), tuple(v.name for v in outputs))


def _host_stage(node: Node) -> HostStage:
    function, operands = node.host, [value for value in node.inputs if value is not None]
    constants = [value.const for value in operands]
    assert function is not None

    def call(*arrays: Array) -> Sequence[Array]:
        given = iter(arrays)
        return tuple(function(*(next(given) if const is None else const for const in constants)))

    inputs = tuple(value.name for value in operands if value.const is None)
    return HostStage(call, inputs, tuple(value.name for value in node.outputs), str(node.origin))
