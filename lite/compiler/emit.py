"""Writes built nodes out as ONNX, split into stages around numpy steps."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from lite.ir import protos
from lite.ir.built import Built
from lite.ir.dtypes import Array
from lite.ir.protos import Node
from lite.ir.value import Value
from lite.program import Check, HostStage, OnnxStage, Port, Program, Shape

INLINE_BYTES = 1024  # shape inference reads small constants, and only inline ones

# Stores a weight outside the protobuf, and says where: the entries of ONNX's `external_data`.
Store = Callable[[str, Array], Mapping[str, str] | None]


def plain_shape(value: Value) -> Shape:
    return tuple(size if isinstance(size, int) else None for size in value.shape)


def needed_nodes(nodes: Sequence[Node], results: Iterable[Value]) -> list[Node]:
    needed, kept = {value.name for value in results}, []
    for node in reversed(nodes):
        if any(value.name in needed for value in node.outputs):
            needed.update(value.name for value in node.inputs if value is not None)
            kept.append(node)
    return kept[::-1]


def own_results(nodes: Sequence[Node], values: Iterable[Value]) -> tuple[list[Node], list[Value]]:
    """Each value as the result of an ONNX node of its own, which a graph's output must be."""
    free = {value.name for node in nodes if not node.host for value in node.outputs}
    nodes, results = list(nodes), []
    for value in values:
        if value.name not in free:
            nodes.append(value.b.copy(value))
        results.append(value if value.name in free else nodes[-1].outputs[0])
        free.discard(value.name)
    return nodes, results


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


def emit(built: Built, nodes: Sequence[Node], results: Sequence[Value]) -> Program:
    """`nodes` and `results` are what the passes have made of `built`'s own."""
    b = built.builder
    outputs, figures = results[: len(built.outputs)], results[len(built.outputs) :]
    origins = {position: str(operator) for position, operator in built.operators.items()}
    checks = [
        Check(figure.name, limit, message, str(operator), operator.type == "AssertEqual")
        for figure, (_, limit, message, operator) in zip(figures, b.checks, strict=True)
    ]
    ports = [[Port(v.name, v.dtype, plain_shape(v)) for v in vs] for vs in (built.inputs, outputs)]
    stages = _stages(nodes, results, origins)
    is_random = any(node.may_be_random for node in nodes)
    return Program(
        tuple(stages), tuple(ports[0]), tuple(ports[1]), tuple(checks), origins, is_random
    )


def without_inputs(nodes: Sequence[Node], results: Sequence[Value]) -> Program:
    """A program of nodes that read only constants and each other's results."""
    ports = tuple(Port(value.name, value.dtype, plain_shape(value)) for value in results)
    return Program(tuple(_stages(nodes, results, {})), (), ports, (), {})


def _stages(
    nodes: Sequence[Node], results: Sequence[Value], origins: Mapping[int, str]
) -> list[OnnxStage | HostStage]:
    """Each node runs as early as it can: sessions at even levels, numpy steps at odd ones."""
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
            stages += [_host_stage(node, origins[node.position]) for node in group]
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


def _host_stage(node: Node, origin: str) -> HostStage:
    function, operands = node.host, [value for value in node.inputs if value is not None]
    constants = [value.const for value in operands]
    assert function is not None

    def call(*arrays: Array) -> Sequence[Array]:
        given = iter(arrays)
        return tuple(function(*(next(given) if const is None else const for const in constants)))

    inputs = tuple(value.name for value in operands if value.const is None)
    return HostStage(call, inputs, tuple(value.name for value in node.outputs), origin)
