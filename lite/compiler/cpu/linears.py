"""Gives each matrix product with a constant weight to the kernel `Linear`, with the steps after it.

Those steps are a scale and a shift by column, an activation and a residual. Reshapes may lie
between them. For example, `x + Gemm(Gelu(Gemm(x)))` becomes two nodes: the first has the
Gelu as its activation, and the second has `x` as its residual.
"""

from typing import Any, NamedTuple

import numpy as np

from lite.ir import activations
from lite.ir import arrays as a
from lite.ir.activations import Activation
from lite.ir.dtypes import Array
from lite.ir.graph import Graph, operands
from lite.ir.kernel_choices import ResidualPlace
from lite.ir.origin import Origin
from lite.ir.protos import Node
from lite.ir.rewriter import Context, Rewriter
from lite.ir.value import FLOAT, Sizes, Value
from lite.kernels import operands as forms


class Linear(NamedTuple):
    """A linear layer computes `activation(x @ weight.T * scale + bias)`, and adds a residual."""

    origin: Origin
    x: Value
    weight: Array  # (outputs, inputs)
    bias: Array
    scale: Array | None = None
    activation: Activation | None = None
    residual: Value | None = None
    place: ResidualPlace = ResidualPlace.NONE


class Linears(Rewriter):
    needs = ("Gemm", "MatMul")

    def __init__(self, graph: Graph, context: Context) -> None:
        super().__init__(graph, context)
        self._linears: dict[str, Linear] = {}  # of the values that have one reader

    def visit(self, node: Node) -> None:
        y, inputs = node.outputs[0], operands(node)
        found = [
            (i, self._linears[x.name]) for i, x in enumerate(inputs) if x.name in self._linears
        ]
        if node.op in self.needs:
            linear = _product(node, *inputs)
        elif found and node.op == "Reshape":
            linear = found[0][1]
        else:
            same = (pair for pair in found if inputs[pair[0]].shape == y.shape)
            linear = next(filter(None, (_extended(node, *pair) for pair in same)), None)
        if linear is None or self.has_data_dependent_shape(y):
            return
        if self.uses[y.name] == 1:
            self._linears[y.name] = linear
        self.b.origin = linear.origin  # A profile lists the kernel under the product.
        self.replace(y, lambda: self._kernel(linear, y.shape))

    def _kernel(self, linear: Linear, shape: Sizes) -> Value:
        x, lanes, outputs = linear.x, self.target.channel_block, len(linear.weight)
        if x.view and x.view.in_order and x.view.base.shape[-1:] == x.shape[-1:]:
            x = x.view.base
        own, extra = (*x.shape[:-1], outputs), (0, -outputs % lanes)

        def pack() -> Array:
            packed = forms.pack_matrix(linear.weight, lanes)
            if linear.scale is not None:
                packed *= np.pad(linear.scale, extra).reshape(-1, 1, lanes)
            return packed

        how = ("linear", lanes, None if linear.scale is None else linear.scale.tobytes())
        residual = None if linear.residual is None else a.reshape(linear.residual, own)
        inputs = x, self.b.derived(linear.weight, how, pack), np.pad(linear.bias, extra), residual
        numbers: dict[str, Any] = {"output_count": [outputs], "residual": [linear.place]}
        numbers |= forms.activations(linear.activation)
        made = self.b.op(f"{self.target.kernels}:Linear", *inputs, shape=own, **numbers)
        return a.reshape(made, shape)


def _by_column(x: Value, count: int) -> Array | None:
    """Reads a constant that has one finite number for each column, or one for all."""
    if (
        x.const is None
        or x.const.size not in (1, count)
        or x.shape[-1:] not in ((), (x.const.size,))
    ):
        return None
    return np.broadcast_to(x.const.ravel(), count) if np.isfinite(x.const).all() else None


def _product(node: Node, x: Value, matrix: Value, bias: Value | None = None) -> Linear | None:
    if matrix.const is None or matrix.rank != 2 or 0 in matrix.shape or x.dtype != FLOAT:
        return None
    weight = matrix.const if node.attributes.get("transB") else matrix.const.T
    shift = np.zeros(len(weight), FLOAT) if bias is None else _by_column(bias, len(weight))
    if shift is None or node.attributes.get("transA"):
        return None
    return Linear(node.origin, x, weight, shift)


def _extended(node: Node, place: int, linear: Linear) -> Linear | None:
    """Returns the layer with the node as a further step, where it makes the operand at `place`."""
    if activation := activations.activation_of(node):
        fits = linear.activation is None and activation[0] != "PRelu"
        return linear._replace(activation=activation) if fits else None
    if node.op not in ("Add", "Mul"):
        return None
    other = operands(node)[1 - place]
    vector = _by_column(other, len(linear.weight))
    if vector is not None and not linear.activation:
        if node.op == "Add":
            return linear._replace(bias=linear.bias + vector)
        if linear.residual is None:
            scale = vector if linear.scale is None else linear.scale * vector
            return linear._replace(scale=scale, bias=linear.bias * vector)
    if node.op != "Add" or other.shape != node.outputs[0].shape or linear.residual is not None:
        return None
    after = ResidualPlace.AFTER_ACTIVATION
    return linear._replace(
        residual=other, place=after if linear.activation else ResidualPlace.BEFORE_ACTIVATION
    )
