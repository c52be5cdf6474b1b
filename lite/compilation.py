"""Compiles a model's operators to a program, through its front end and then the compiler."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from lite.compiler.emit import emit
from lite.compiler.passes.bodies import with_bodies
from lite.compiler.pipeline import NODE_PASSES
from lite.compiler.quantize.forms import takes_tuning
from lite.frontends.graph import OperatorGraph
from lite.frontends.megengine.passes.pipeline import GRAPH_PASSES
from lite.frontends.onnx.pipeline import ONNX_PASSES
from lite.ir.graph import Graph
from lite.ir.rewriter import Context
from lite.ir.runner import Pass, run_passes
from lite.ir.weights import SharedWeights
from lite.program import PORTABLE, Program, Shape, Target
from lite.settings import DEFAULT, Settings

if TYPE_CHECKING:
    from lite.frontends.tuned.plan import Plan

PASSES = {step.name: step for step in GRAPH_PASSES} | {step.name: step for step in NODE_PASSES}
OPTIONAL = tuple(name for name, step in PASSES.items() if not step.required)


class Compilation(NamedTuple):
    """Holds a model that is lowered for some shapes. Its nodes are the same for every target."""

    lowered: Graph
    context: Context

    def optimised(self, passes: Sequence[Pass[Graph, Context]] = NODE_PASSES) -> Graph:
        """Returns the graph after the passes on nodes. `lowered` stays as it is."""
        try:
            graph = with_bodies(
                self.lowered.copy(), lambda body: self._replace(lowered=body).optimised(passes)
            )
            return run_passes(passes, graph, self.context, self.context.settings)
        finally:
            self.lowered.b.forget()

    def program(self) -> Program:
        return emit(self.optimised())


def int8_plan(graph: OperatorGraph) -> "Plan":
    """Finds the layers of a float model that can run in int8."""
    from lite.frontends.megengine.passes import layers as of_dumps
    from lite.frontends.onnx import layers as of_onnx

    return of_onnx.plan(graph) if graph.is_onnx else of_dumps.plan(graph)


class Compiler:
    """Compiles one model for any input shapes.

    The front end's passes need no sizes, so they run once for all the shapes. The programs
    share their weights.
    """

    def __init__(
        self, graph: OperatorGraph, settings: Settings = DEFAULT, target: Target = PORTABLE
    ) -> None:
        if settings.int8 and not takes_tuning(Context(settings, target)):
            settings = dataclasses.replace(settings, int8=None)
        self._context, self._weights = Context(settings, target), SharedWeights()
        self.graph = run_passes(
            ONNX_PASSES if graph.is_onnx else GRAPH_PASSES, graph, settings, settings
        )

    def compile(self, shapes: Sequence[Shape] | None = None) -> Compilation:
        """Lowers for inputs of these shapes, or of the file's. A size of None may be any."""
        if self.graph.is_onnx:
            from lite.frontends.onnx.importer import build
        else:
            from lite.frontends.megengine.lowering import build

        shapes = [item.shape for item in self.graph.inputs] if shapes is None else shapes
        lowered = build(self.graph, shapes, self._context.settings.memory_limit)
        lowered.b.weights = self._weights
        return Compilation(lowered, self._context)
