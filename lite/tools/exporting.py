"""Writes a model as a standard ONNX file."""

import contextlib
import json
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lite.arguments import as_path, name_list
from lite.compilation import Compilation, Compiler
from lite.compiler.emit import model_proto
from lite.compiler.pipeline import EXPORT_PASSES
from lite.errors import Error, InvalidInput, UnsupportedModel, quoted, quoted_path
from lite.files import whole_file
from lite.frontends.graph import OperatorGraph
from lite.frontends.onnx import FIRST_SHAPES
from lite.inputs.labels import Labels
from lite.inputs.preprocessing import Preprocessing
from lite.ir.dtypes import Array
from lite.ir.faults import SizesNeeded, UnsupportedOps
from lite.metadata import KEY
from lite.model import Model, Source, as_model, loaded, untuned
from lite.network import Feed, Network
from lite.network.choices import tuning_for
from lite.network.feeds import feeds_of
from lite.program import Shape
from lite.settings import Settings
from lite.tools.agreement import Agreement
from lite.tools.annotating import annotated
from lite.tools.dynamic_axes import DynamicAxes, Named
from lite.tools.verifying import Verifier
from lite.tuning.record import Tuning

_PROTOBUF_LIMIT = 2**31 - 2**26  # leaves room for the nodes
_PAGE = 4096


def export(
    model: Model | Source,
    path: str | os.PathLike[str],
    *,
    fixed: bool = False,
    dynamic: Collection[str] = (),
    qdq: bool = False,
    tuning: Tuning | str | os.PathLike[str] | None = None,
    samples: Feed | Iterable[Feed] | None = None,
    pictures: Preprocessing | None = None,
    labels: Labels | None = None,
    picture_input: str | None = None,
) -> list[Agreement] | None:
    """Writes `model` as ONNX, with its own input and output names.

    Input sizes are dynamic, except those that an operator needs, and all of them with `fixed`.
    `dynamic` lists the only axes to leave open: "batch", "NAME=AXIS" or "NAME=INPUT:AXIS".
    Weights beyond 2 GB go into `<path>.data`. An encrypted model is written in the clear.

    `qdq` writes a quantized dump, or a float one with an int8 `tuning`, as QuantizeLinear and
    DequantizeLinear pairs. It returns how far that moves each output, on `samples` or seeded data.

    The file stores the model's own `pictures` and `labels`, or those given here. With a
    `picture_input` of "rgb" or "bgr" it takes decoded pictures of any size, and prepares them.
    """
    model, path = annotated(as_model(model), pictures, labels, picture_input), as_path("path", path)
    items = name_list("dynamic", dynamic)
    feeds = feeds_of(samples)
    if fixed and items:
        raise InvalidInput("`fixed` leaves no axis open, and cannot go with `dynamic`")
    for name, given in (("tuning", tuning), ("samples", samples)):
        if given is not None and not qdq:
            raise InvalidInput(f"`{name}` is for an export with `qdq`")
    tuning, model = tuning_for(model, tuning) if qdq else None, untuned(model)
    if qdq and os.path.exists(path) and not os.path.isfile(path):
        raise InvalidInput(f"{quoted_path(path)} is no regular file, and `qdq` reads it back")
    if loaded(model).graph.is_onnx and items:
        raise InvalidInput("`dynamic` is for dumps: an ONNX file says itself which axes are open")
    axes = DynamicAxes(loaded(model).graph, items) if items else None
    _write(model, path, Settings(int8=tuning.int8 if tuning else None, qdq=qdq), fixed, axes)
    return _rounding(model, path, feeds) if qdq else None


def _rounding(model: Model, path: str, feeds: Iterable[Feed] | None) -> list[Agreement]:
    try:
        with Network(model, "cpu") as network:
            found = Verifier(network, {}).against_onnx(path, feeds).comparison
    except Error as error:
        raise type(error)(f"wrote {quoted_path(path)}, but cannot measure it: {error}") from None
    assert found is not None
    return found.agreements


def _write(
    model: Model, path: str, settings: Settings, fixed: bool, axes: DynamicAxes | None
) -> None:
    graph = loaded(model).graph
    with loaded(model).named_errors("export"):
        compiler = Compiler(graph, settings)
        compiled = compiler.compile(axes.shapes({})) if axes else _widest(compiler, fixed)
        shapes = [*axes.inputs, *axes.outputs(compiler, compiled.lowered)] if axes else []
        made = compiled.optimised(EXPORT_PASSES)
        made.checks = []
        made.apply_replacements()
        if stages := [node.origin for node in made.nodes if node.host]:
            raise UnsupportedOps([(origin, "ONNX has no such operator") for origin in stages])
        names = _port_names(graph, [value.name for value in (*made.inputs, *made.outputs)])
    if settings.qdq and not any(
        node.op in ("QuantizeLinear", "DequantizeLinear") for node in made.nodes
    ):
        raise InvalidInput(
            f"{loaded(model).label} has no int8 for `qdq` to write: it needs a quantized dump, or "
            "a `tuning` with int8 layers"
        )
    # An output that is the input of its name is that same ONNX value.
    passed = {item.name: value for item, value in zip(graph.inputs, made.inputs, strict=True)}
    made.outputs = [passed.get(names[value.name], value) for value in made.outputs]
    made.apply_replacements()
    nodes, outputs = made.nodes, made.outputs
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

        proto = model_proto(
            nodes, made.inputs, outputs, store, lambda name: names.get(name, prefix + name)
        )
        for port, shape in zip((*proto.graph.input, *proto.graph.output), shapes, strict=False):
            _name_axes(port, shape)
        if not graph.has_open_sizes:
            first = json.dumps({item.name: item.shape for item in graph.inputs})
            proto.metadata_props.add(key=FIRST_SHAPES, value=first)
        if entry := _metadata(model):
            proto.metadata_props.add(key=KEY, value=json.dumps(entry))
        main.write(proto.SerializeToString())
        main.flush()  # so that a full disk shows before either file takes its place


def _metadata(model: Model) -> Any:
    """Returns what an export stores. It is a graph of its own, with any preprocessing in it."""
    in_graph = model.picture_input is not None
    return loaded(model).metadata.with_parts(in_graph=in_graph, source_sha256=None).entry


def _name_axes(port: Any, shape: Named) -> None:
    for dim, size in zip(port.type.tensor_type.shape.dim, shape, strict=True):
        if isinstance(size, str):
            dim.dim_param = size
        elif size is not None:
            dim.dim_value = size


def _widest(compiler: Compiler, fixed: bool) -> Compilation:
    """Lowers the model with as many sizes left open as it allows, or with none if `fixed`."""
    graph = compiler.graph

    def attempt(shapes: Sequence[Shape]) -> Compilation | None:
        with contextlib.suppress(SizesNeeded):
            return compiler.compile(shapes)
        return None

    shapes: list[Shape] = [item.shape for item in graph.inputs]
    compiled = compiler.compile(shapes)
    if fixed or graph.is_onnx:
        return compiled
    # A picture keeps its number of channels.
    axes = [range(len(item.shape) - bool(item.picture)) for item in graph.inputs]
    widest = [
        (None,) * len(own) + shape[len(own) :] for own, shape in zip(axes, shapes, strict=True)
    ]
    if dynamic := attempt(widest):
        return dynamic
    for index, own in enumerate(axes):  # free every axis that can be
        for axis in own:
            trial = [*shapes]
            trial[index] = (*shapes[index][:axis], None, *shapes[index][axis + 1 :])
            if freer := attempt(trial):
                shapes, compiled = trial, freer
    return compiled


def _port_names(graph: OperatorGraph, internal: Sequence[str]) -> dict[str, str]:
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
