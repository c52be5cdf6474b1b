"""Writes a model as a standard ONNX file."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from lite import lower
from lite.arguments import as_path
from lite.backend.compiler import Compiler
from lite.errors import UnsupportedModel, quoted
from lite.files import whole_file
from lite.ir import Graph
from lite.ir.dtypes import Array
from lite.ir.graph import UnsupportedOps
from lite.ir.program import Shape
from lite.model import Model, Source, as_model, loaded

_PROTOBUF_LIMIT = 2**31 - 2**26  # leaves room for the nodes
_PAGE = 4096


def export(model: Model | Source, path: str | os.PathLike[str], *, fixed: bool = False) -> None:
    """Write `model` as ONNX, with its own input and output names.

    Input sizes are dynamic, except those that an operator needs, and all of them with `fixed`.
    Weights beyond 2 GB go into `<path>.data`. An encrypted model is written in the clear.
    """
    model, path = as_model(model), as_path("path", path)
    graph = loaded(model).graph
    with loaded(model).named_errors("export"):
        built = _build(graph, fixed)
        nodes, outputs = lower.own_results(built.builder.nodes, built.outputs)
        nodes = lower.needed_nodes(nodes, outputs)
        if stages := [built.operators[node.position] for node in nodes if node.host]:
            raise UnsupportedOps([(operator, "ONNX has no such operator") for operator in stages])
        names = _port_names(graph, [value.name for value in (*built.inputs, *outputs)])
    # An output that is the input of its name is that same ONNX value.
    passed = {item.name: value for item, value in zip(graph.inputs, built.inputs, strict=True)}
    outputs = [passed.get(names[value.name], value) for value in outputs]
    nodes = lower.needed_nodes(nodes, outputs)
    prefix = "_"
    while any(name.startswith(prefix) for name in names.values()):
        prefix += "_"
    weights = {
        v.name: v.const for n in nodes for v in n.inputs if v is not None and v.const is not None
    }
    side = Path(f"{path}.data")
    with contextlib.ExitStack() as files:
        main = files.enter_context(whole_file(path))
        large = sum(array.nbytes for array in weights.values()) > _PROTOBUF_LIMIT
        data = files.enter_context(whole_file(side)) if large else None

        def store(_: str, array: Array) -> Mapping[str, str] | None:
            if data is None:
                return None
            data.write(bytes(-data.tell() % _PAGE))
            place = {"location": side.name, "offset": str(data.tell()), "length": str(array.nbytes)}
            data.write(np.ascontiguousarray(array).data)
            return place

        proto = lower.model_proto(
            nodes, built.inputs, outputs, store, lambda name: names.get(name, prefix + name)
        )
        main.write(proto.SerializeToString())
        main.flush()  # so that a full disk shows before either file takes its place


def _build(graph: Graph, fixed: bool) -> lower.Built:
    compiler = Compiler(graph)

    def attempt(shapes: Sequence[Shape]) -> lower.Built | None:
        with contextlib.suppress(lower.SizesNeeded):
            return compiler.compile(shapes).built
        return None

    shapes: list[Shape] = [item.shape for item in graph.inputs]
    built = compiler.compile(shapes).built
    if fixed:
        return built
    if dynamic := attempt([(None,) * len(shape) for shape in shapes]):
        return dynamic
    for index, item in enumerate(graph.inputs):  # free every axis that can be
        for axis in range(len(item.shape)):
            trial = [*shapes]
            trial[index] = (*shapes[index][:axis], None, *shapes[index][axis + 1 :])
            if freer := attempt(trial):
                shapes, built = trial, freer
    return built


def _port_names(graph: Graph, internal: Sequence[str]) -> dict[str, str]:
    variables = {item.name: item.variable for item in graph.inputs}
    for output in graph.outputs:
        if variables.get(output.name, output.variable) != output.variable:
            raise UnsupportedModel(
                f"an input and an output are both named {quoted(output.name)}, which ONNX forbids"
            )
    names = [port.name for ports in (graph.inputs, graph.outputs) for port in ports]
    if "" in names:
        raise UnsupportedModel("an input has an empty name, which ONNX forbids")
    return dict(zip(internal, names, strict=True))
