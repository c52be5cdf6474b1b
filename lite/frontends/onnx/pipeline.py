"""Lists the passes on ONNX's operators in their order. All other work is done on nodes."""

from lite.frontends.graph import OperatorGraph
from lite.frontends.pruning import pruned
from lite.ir.runner import Pass
from lite.settings import Settings


def _quantize(graph: OperatorGraph, settings: Settings) -> OperatorGraph:
    from lite.frontends.onnx.layers import plan

    return plan(graph).tuned(settings)


ONNX_PASSES: tuple[Pass[OperatorGraph, Settings], ...] = (
    Pass("prune", lambda graph, _: pruned(graph), required=True),
    Pass("quantize", _quantize, lambda settings: settings.int8 is not None, required=True),
)
