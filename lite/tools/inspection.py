"""Finds what can be told about a model without opening a session."""

import collections
import contextlib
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
    """Describes a model. `outputs` is empty and `flops` is None if anything is unsupported.

    `flops` is also None if the file leaves other sizes open than the batch.
    """

    outputs: tuple[TensorInfo, ...]
    operators: Mapping[str, int]  # counts by type, the most frequent first
    parameters: int  # the numbers that the file's constants hold
    parameter_bytes: int
    flops: int | None  # derived from the file's shapes, with 1 for an open batch
    settings: Mapping[str, Any]  # a packed model's JSON
    unsupported: tuple[str, ...]
    warnings: tuple[str, ...]


def _flops_of_one(compiler: Compiler) -> int | None:
    shapes = compiler.graph.batch_of_one()
    with contextlib.suppress(ShapeError):
        if all(None not in shape for shape in shapes):
            return flops_by_operator(compiler.compile(shapes).lowered).total()
    return None


def inspect(model: Model | Source) -> Inspection:
    model = as_model(as_dumped(model if isinstance(model, Model) else Model(model)))
    graph = loaded(model).graph
    outputs: tuple[TensorInfo, ...] = ()
    flops, unsupported = None, []
    try:
        lowered = (compiler := Compiler(graph)).compile().lowered
        outputs, flops = output_infos(graph, lowered), flops_by_operator(lowered).total()
        if graph.has_open_sizes:
            flops = _flops_of_one(compiler)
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
