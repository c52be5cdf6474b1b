"""Finds what can be told about a model without opening a session."""

import collections
import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

from lite.compilation import Compiler
from lite.errors import ShapeError, UnsupportedModel
from lite.frontends.megengine.dump.clips import clip_warnings
from lite.ir.faults import UnsupportedOps
from lite.model import Model, Source, TensorInfo, as_dumped, as_model, loaded, output_infos
from lite.observing.costs import flops_by_operator


class Inspection(NamedTuple):
    """Describes a model. `outputs` is empty and `flops` is None if anything is unsupported."""

    outputs: tuple[TensorInfo, ...]
    operators: Mapping[str, int]  # counts by type, the most frequent first
    parameters: int  # the numbers that the file's constants hold
    parameter_bytes: int
    flops: int | None  # derived from the dumped shapes
    settings: Mapping[str, Any]  # a packed model's JSON
    unsupported: tuple[str, ...]
    warnings: tuple[str, ...]


def inspect(model: Model | Source) -> Inspection:
    model = as_model(as_dumped(model if isinstance(model, Model) else Model(model)))
    graph = loaded(model).graph
    outputs: tuple[TensorInfo, ...] = ()
    flops, unsupported = None, []
    try:
        lowered = Compiler(graph).compile().lowered
        outputs, flops = output_infos(graph, lowered), flops_by_operator(lowered).total()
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
        tuple(clip_warnings(graph)),
    )
