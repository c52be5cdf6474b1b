"""Refuses a graph to TensorRT where that would compute it with too few bits, and say nothing.

It makes float32 of every float64. In float16 it picks each layer's precision by its speed. Float16
holds whole numbers up to 2,048 and no number above 65,504, and the sums of an int8 model,
coordinates and computed indices pass both.
"""

from lite.errors import UnsupportedModel
from lite.ir.faults import UnsupportedOps
from lite.ir.graph import Graph
from lite.ir.protos import Node
from lite.ir.rewriter import Context
from lite.ir.value import DOUBLE


def _rounds(node: Node) -> bool:
    x = node.inputs[0]
    if node.op == "Cast" and x is not None:
        return x.dtype.kind == "f" and node.outputs[0].dtype.kind in "iu"
    return node.op in ("Floor", "Ceil", "Round", "GridSample")


def refuse_rounding(graph: Graph, context: Context) -> Graph:
    from_data = {value.name for value in graph.inputs}  # sizes are always computed exactly
    for node in graph.nodes:
        if node.op == "Shape" or not any(
            x is not None and x.name in from_data for x in node.inputs
        ):
            continue
        from_data.update(value.name for value in node.outputs)
        if _rounds(node):
            raise UnsupportedModel(
                f"{node.origin} needs whole numbers or coordinates, which "
                f"{context.settings.device} may spoil in float16. Use the `precision` tf32, "
                "or `qdq` for an int8 model"
            )
    return graph


def refuse_doubles(graph: Graph, context: Context) -> Graph:
    reason = f"it needs float64, which {context.settings.device} computes in float32. Use cuda"
    wide = (node for node in graph.nodes if any(y.dtype == DOUBLE for y in node.outputs))
    if origins := dict.fromkeys(node.origin for node in wide if not node.host):
        raise UnsupportedOps([(origin, reason) for origin in origins])
    return graph
