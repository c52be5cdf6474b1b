"""The passes on MegEngine's operators, in their order. See docs/internals/passes.md."""

from collections.abc import Callable

from lite.frontends.megengine.graph import Graph
from lite.frontends.megengine.passes.activations import recognise_activations
from lite.frontends.megengine.passes.biases import move_biases
from lite.frontends.megengine.passes.layouts import undo_layouts
from lite.frontends.megengine.passes.unfuse import unfuse
from lite.frontends.megengine.pruning import pruned
from lite.ir.runner import Context, Pass


def _pruning(step: Callable[[Graph], Graph]) -> Callable[[Graph, Context], Graph]:
    return lambda graph, _: pruned(step(graph))


def _quantize(graph: Graph, context: Context) -> Graph:
    from lite.frontends.megengine.passes.int8 import Plan

    int8 = context.settings.int8
    assert int8 is not None
    signed = context.target.qdq
    form = int8.carry, int8.reduced and not signed, signed
    return pruned(Plan(graph).quantized(int8.layers, int8.ranges, *form))


GRAPH_PASSES: tuple[Pass[Graph], ...] = (
    Pass("prune", lambda graph, _: pruned(graph), required=True),
    Pass("quantize", _quantize, lambda c: c.is_tuned_to_int8, required=True),
    Pass("layouts", _pruning(undo_layouts), required=True),
    Pass("unfuse", _pruning(unfuse), required=True),
    Pass("activations", _pruning(recognise_activations)),
    Pass("biases", _pruning(move_biases)),
)
