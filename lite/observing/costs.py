"""Derives from a graph's shapes what its arithmetic costs."""

import collections
import math

from lite.compiler.emit import plain_shape
from lite.ir import quantization, quantized_layers, windows
from lite.ir.graph import Graph, operands
from lite.ir.protos import Node


def flops_by_operator(graph: Graph) -> collections.Counter[int]:
    """Counts the arithmetic of a lowered graph, by the positions of its operators."""
    flops: collections.Counter[int] = collections.Counter()
    for node in graph.nodes:
        if operands(node):
            flops[node.origin.position] += _flops(node)
    return flops


def _flops(node: Node) -> int:
    """Counts two for each multiply-add of a product, and one for each other result."""

    def count(index: int, axes: slice = slice(None)) -> int:
        value = node.outputs[0] if index < 0 else node.inputs[index]
        return math.prod(n or 0 for n in plain_shape(value)[axes]) if value is not None else 0

    match node.op:
        case "Conv" | "DeformConv" | quantized_layers.CONV:
            return 2 * count(-1) * count(1, slice(1, None))
        case "ConvTranspose" | quantized_layers.TRANSPOSED:
            return 2 * count(0) * count(1, slice(1, None))
        case "Gemm":
            return 2 * count(0) * count(-1, slice(1, None))
        case "MatMul" | quantized_layers.MATMUL:
            return 2 * count(-1) * count(0, slice(-1, None))
        case "Reshape" | "Transpose" | "Slice" | "Gather" | "Concat" | "Expand" | "Pad" | "Split":
            return 0
        case quantization.FLIP_SIGN | windows.PATCHES:
            return 0
    return max(count(-1), count(0))
