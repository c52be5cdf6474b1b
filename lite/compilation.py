"""The one way from a model's graph to a program: its front end, and then the compiler."""

from collections.abc import Sequence
from typing import NamedTuple

from lite.compiler.emit import emit
from lite.compiler.pipeline import NODE_PASSES
from lite.frontends.megengine.graph import Graph
from lite.frontends.megengine.lowering import build
from lite.frontends.megengine.passes.pipeline import GRAPH_PASSES
from lite.ir.built import Built
from lite.ir.rewriter import Draft
from lite.ir.runner import Context, run_passes
from lite.program import PORTABLE, Program, Shape, Target
from lite.settings import DEFAULT, Settings

PASSES = {step.name: step for step in GRAPH_PASSES} | {step.name: step for step in NODE_PASSES}
OPTIONAL = tuple(name for name, step in PASSES.items() if not step.required)


class Compiled(NamedTuple):
    built: Built  # as it was lowered: inspection and export stop here
    context: Context

    def optimised(self) -> Draft:
        """The nodes after the node passes. `built` stays as it is."""
        b, lowered = self.built.builder, self.built.builder.nodes
        try:
            return run_passes(NODE_PASSES, Draft(self.built), self.context)
        finally:
            b.nodes = lowered
            b.forget()

    def program(self) -> Program:
        draft = self.optimised()
        return emit(self.built, draft.nodes, draft.results)


class Compiler:
    """The graph passes need no sizes, so they run once for all the shapes that are compiled."""

    def __init__(
        self, graph: Graph, settings: Settings = DEFAULT, target: Target = PORTABLE
    ) -> None:
        self._context = Context(settings, target)
        self.graph = run_passes(GRAPH_PASSES, graph, self._context)

    def compile(self, shapes: Sequence[Shape] | None = None) -> Compiled:
        """For inputs of these shapes, or of the dumped ones. A size of None may be any."""
        shapes = [item.shape for item in self.graph.inputs] if shapes is None else shapes
        return Compiled(build(self.graph, shapes, *self._context), self._context)
