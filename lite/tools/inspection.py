"""What can be told about a model with no session."""

import collections
import copy
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from lite.backend.compiler import Compiler
from lite.errors import ShapeError, UnsupportedModel
from lite.ir import Graph, Operator
from lite.ir.graph import UnsupportedOps
from lite.model import Model, Source, TensorInfo, as_model, loaded, output_infos
from lite.tools.costs import flops_by_operator


class Inspection(NamedTuple):
    """`outputs` is empty and `flops` is None if anything is unsupported."""

    outputs: tuple[TensorInfo, ...]
    operators: Mapping[str, int]  # counts by type, the most frequent first
    parameters: int  # the numbers that the file's constants hold
    parameter_bytes: int
    flops: int | None  # derived from the dumped shapes
    settings: Mapping[str, Any]  # a packed model's JSON
    unsupported: tuple[str, ...]
    warnings: tuple[str, ...]


def inspect(model: Model | Source) -> Inspection:
    model = as_model(model)
    graph = loaded(model).graph
    outputs: tuple[TensorInfo, ...] = ()
    flops, unsupported = None, []
    try:
        built = Compiler(graph).compile().built
        outputs, flops = output_infos(graph, built), flops_by_operator(built).total()
    except UnsupportedOps as error:
        unsupported = error.lines
    except (UnsupportedModel, ShapeError) as error:
        unsupported = [str(error)]
    arrays = {id(constant.value): constant.value for constant in graph.constants.values()}.values()
    return Inspection(
        outputs,
        dict(collections.Counter(operator.type for operator in graph.operators).most_common()),
        sum(array.size for array in arrays),
        sum(array.nbytes for array in arrays),
        flops,
        copy.deepcopy(dict(loaded(model).file.settings.document)),
        tuple(unsupported),
        tuple(
            f"{operator} computes min(max(x, low), low), a constant. MegEngine 1.13.0 dumps "
            "`clip` so; dump the model again with `minimum` and `maximum` in its place"
            for operator in _broken_clips(graph)
        ),
    )


def _broken_clips(graph: Graph) -> Iterator[Operator]:
    def same(first: int, second: int) -> bool:
        a, b = graph.constants.get(first), graph.constants.get(second)
        return first == second or bool(a and b and np.array_equal(a.value, b.value))

    maxima: dict[int, tuple[int, ...]] = {}
    for operator in graph.operators:
        mode = operator.params.mode if operator.type == "Elemwise" else None
        if mode == "MAX":
            maxima[operator.outputs[0]] = operator.inputs
        elif mode == "MIN" and len(operator.inputs) == 2:
            pairs = (operator.inputs, operator.inputs[::-1])
            if any(same(low, high) for x, high in pairs for low in maxima.get(x, ())):
                yield operator
