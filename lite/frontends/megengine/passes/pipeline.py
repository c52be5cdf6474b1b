"""Lists the passes on MegEngine's operators in their order. See docs/internals/passes.md."""

from collections.abc import Callable

from lite.frontends.graph import OperatorGraph
from lite.frontends.megengine.passes.activations import recognise_activations
from lite.frontends.megengine.passes.biases import move_biases
from lite.frontends.megengine.passes.layouts import undo_layouts
from lite.frontends.megengine.passes.unfuse import unfuse
from lite.frontends.pruning import pruned
from lite.ir.runner import Pass
from lite.settings import Settings


def _pruning(
    step: Callable[[OperatorGraph], OperatorGraph],
) -> Callable[[OperatorGraph, Settings], OperatorGraph]:
    return lambda graph, _: pruned(step(graph))


def _quantize(graph: OperatorGraph, settings: Settings) -> OperatorGraph:
    from lite.frontends.megengine.passes.layers import plan

    return plan(graph).tuned(settings)


GRAPH_PASSES: tuple[Pass[OperatorGraph, Settings], ...] = (
    Pass("prune", lambda graph, _: pruned(graph), required=True),
    Pass("quantize", _quantize, lambda settings: settings.int8 is not None, required=True),
    Pass("layouts", _pruning(undo_layouts), required=True),
    Pass("unfuse", _pruning(unfuse), required=True),
    Pass("activations", _pruning(recognise_activations)),
    Pass("biases", _pruning(move_biases)),
)
