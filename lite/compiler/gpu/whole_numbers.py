"""Refuses float16 to a provider that converts a graph by itself, where that would break integers.

TensorRT picks each layer's precision by its speed. Float16 holds whole numbers up to 2,048 and no
number above 65,504, and the sums of an int8 model, coordinates and computed indices pass both.
"""

from lite.errors import UnsupportedModel
from lite.ir.graph import Graph
from lite.ir.protos import Node
from lite.ir.rewriter import Context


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
