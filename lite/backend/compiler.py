"""The one way from a graph to a program."""

from collections.abc import Sequence
from typing import NamedTuple

from lite import lower
from lite.backend.pipeline import GRAPH_PASSES, NODE_PASSES
from lite.backend.rewriter import Draft
from lite.ir import Graph
from lite.ir.passes.runner import Context, run_passes
from lite.ir.program import PORTABLE, Program, Shape, Target
from lite.settings import DEFAULT, Settings


class Compiled(NamedTuple):
    built: lower.Built  # as it was lowered: inspection and export stop here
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
        return lower.emit(self.built, draft.nodes, draft.results)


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
        return Compiled(lower.build(self.graph, shapes, *self._context), self._context)
