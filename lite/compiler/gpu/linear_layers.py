"""Finds the linear layer behind a value, for the fused operators that can add its bias."""

from typing import NamedTuple

import numpy as np

from lite.ir import arrays as a
from lite.ir.dtypes import Array
from lite.ir.graph import operands
from lite.ir.protos import Node
from lite.ir.rewriter import Rewriter
from lite.ir.value import Value


class LinearLayer(NamedTuple):
    """Describes `x @ weight + bias`, whose weight and bias are constants."""

    product: Node  # a Gemm or a MatMul
    x: Value
    weight: Array  # (inputs, outputs)
    bias: Array

    def without_bias(self, like: Value) -> Value:
        """Computes the bare product, in the shape of `like`."""
        b = like.b
        outer, b.origin = b.origin, self.product.origin
        (bare,) = b.repeat(self.product, self.product.inputs[:2])
        b.origin = outer
        return a.reshape(bare, like.shape)


def linear_behind(rewriter: Rewriter, y: Value) -> LinearLayer | None:
    """Reads `y` as a reshaped linear layer, if nothing else reads that layer's result."""
    node = rewriter.source(y, "Reshape", "Add", "Gemm", "MatMul")
    if node is None or rewriter.uses[y.name] != 1:
        return None
    x, other, *rest = operands(node)
    if node.op == "Reshape":
        return linear_behind(rewriter, x)
    if node.op == "Add":
        x, other = (other, x) if other.const is None else (x, other)
        found = linear_behind(rewriter, x) if x.shape == y.shape else None
        return _with_bias(found, other) if found and x.shape[-1:] == found.bias.shape else None
    if other.const is None or other.rank != 2 or node.attributes.get("transA"):
        return None
    weight = other.const.T if node.attributes.get("transB") else other.const
    found = LinearLayer(node, x, weight, np.zeros(weight.shape[1], weight.dtype))
    return _with_bias(found, *rest) if rest else found


def _with_bias(found: LinearLayer, bias: Value) -> LinearLayer | None:
    if bias.const is None or (bias.const.size, *bias.shape[-1:]) != found.bias.shape * 2:
        return None
    return found._replace(bias=found.bias + bias.const.ravel())
