"""What a graph's arithmetic costs, derived from its shapes."""

import collections
import math

from lite.compiler.emit import needed_nodes, plain_shape
from lite.ir import int8_nodes
from lite.ir.built import Built
from lite.ir.protos import Node


def flops_by_operator(built: Built) -> collections.Counter[int]:
    """By the operators' positions."""
    flops: collections.Counter[int] = collections.Counter()
    for node in needed_nodes(built.builder.nodes, built.outputs):
        flops[node.position] += _flops(node)
    return flops


def _flops(node: Node) -> int:
    """Two for each multiply-add of a product; one for each result of other arithmetic."""

    def count(index: int, axes: slice = slice(None)) -> int:
        value = node.outputs[0] if index < 0 else node.inputs[index]
        return math.prod(n or 0 for n in plain_shape(value)[axes]) if value is not None else 0

    match node.op:
        case "Conv" | "ConvInteger" | "DeformConv" | "QLinearConv" | int8_nodes.CONV:
            return 2 * count(-1) * count(3 if node.op == "QLinearConv" else 1, slice(1, None))
        case "ConvTranspose":
            return 2 * count(0) * count(1, slice(1, None))
        case "Gemm":
            return 2 * count(0) * count(-1, slice(1, None))
        case "MatMul" | "MatMulInteger":
            return 2 * count(-1) * count(0, slice(-1, None))
        case "Reshape" | "Transpose" | "Slice" | "Gather" | "Concat" | "Expand" | "Pad" | "Split":
            return 0
    return max(count(-1), count(0))
