"""Finds the operators of an ONNX file that can run in int8, and what folds into each layer:

Conv, Gemm or MatMul, then any Add, Mul or BatchNormalization by channel, then Relu or Clip

The types and the constants are those that the importer finds at the file's own shapes, which every
run must have. So a plan is the same whatever the shapes of a run are.
"""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from lite.frontends.graph import Constant, Operator, OperatorGraph
from lite.frontends.onnx.importer import build
from lite.frontends.pruning import pruned
from lite.frontends.tuned.plan import Plan
from lite.frontends.tuned.steps import (
    Affine,
    LiveGraph,
    TunedLayer,
    TunedStep,
    multiplies_bytes,
    normalising,
)
from lite.ir.dtypes import Array, DType
from lite.ir.graph import Graph
from lite.ir.protos import Node
from lite.ir.quantization import Range
from lite.ir.value import FLOAT

_MOVERS = ("Flatten", "Identity", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze")


def plan(graph: OperatorGraph) -> Plan:
    graph = pruned(graph)
    shapes = [
        (None,)
        if i.declared is None
        else tuple(n if isinstance(n, int) else None for n in i.declared)
        for i in graph.inputs
    ]
    lowered = build(graph, shapes, None)
    known = {
        variable: Constant(DType(value.dtype.name), value.const)
        for variable, value in lowered.variables.items()
        if value.const is not None
    }
    computed = (o for o in graph.operators if not all(v in known for v in o.outputs))
    graph = _with_silus(graph._replace(operators=tuple(computed), constants=known), lowered)
    return Plan(graph, _File(graph, lowered))


def _with_silus(graph: OperatorGraph, lowered: Graph) -> OperatorGraph:
    """Makes one operator of each `x * Sigmoid(x)`, in the place of the product."""
    gated = {o.outputs[0]: o.inputs[0] for o in graph.operators if _op(o) == "Sigmoid"}

    def fused(operator: Operator) -> Operator:
        for x, gate in (operator.inputs, operator.inputs[::-1]) if _op(operator) == "Mul" else ():
            if gated.get(gate) == x and _is_float(lowered, x):
                node = dataclasses.replace(operator.params, op="Swish", has_inputs=(True,))
                return operator._replace(type="Swish", params=node, inputs=(x,))
        return operator

    return pruned(graph._replace(operators=tuple(map(fused, graph.operators))))


def _op(operator: Operator) -> str:
    """Returns the type of an operator of ONNX's own domain, and "" for any other."""
    return "" if operator.params.domain else operator.type


def _is_float(lowered: Graph, variable: int) -> bool:
    value = lowered.variables[variable]
    return value.dtype == FLOAT and value.is_ranked


class _File(LiveGraph):
    def __init__(self, graph: OperatorGraph, lowered: Graph) -> None:
        super().__init__(graph)
        self._lowered, self._values = lowered, lowered.variables

    def step(self, operator: Operator) -> TunedStep | None:
        op, inputs, outputs = _op(operator), operator.inputs, operator.outputs
        how: Mapping[str, object] = operator.params.attributes
        data = inputs if op in ("Add", "Concat", "Mul") else inputs[:1]
        if not data or any(v in self.constants for v in (*data, *outputs)):
            return None
        if not all(_is_float(self._lowered, v) for v in (*data, *outputs)):
            return None
        is_image = self._values[inputs[0]].rank == 4
        if op in ("Gemm", "MatMul") and (layer := self._linear(operator)):
            return TunedStep(operator, data, (), "Int8MatrixMul", None, layer.bounds, layer)
        if op in ("Conv", "ConvTranspose") and is_image and (layer := self._convolution(operator)):
            kind = "Int8Convolution" if op == "Conv" else "Int8Transposed"
            return TunedStep(operator, data, (layer.result,), kind, how, layer.bounds, layer)
        is_nearest = (
            op in ("Resize", "Upsample")
            and self._node(outputs[0], "Resize").get("mode") == "nearest"
        )
        if op in (*_MOVERS, "Concat") or (is_image and (op == "MaxPool" or is_nearest)):
            return TunedStep(operator, data, outputs)
        if op == "GlobalAveragePool" and is_image:
            return TunedStep(operator, data, outputs, "Int8Mean")
        if bounds := self.bounds(operator):
            return TunedStep(operator, data, outputs, "Int8Clamp", None, bounds)
        if op == "LeakyRelu" and 0 <= (slope := operator.params.attributes.get("alpha", 0.01)) <= 1:
            return TunedStep(operator, data, outputs, "Int8LeakyRelu", slope)
        if op == "Sigmoid" or (op == "Swish" and how.get("alpha", 1) == 1):
            return TunedStep(
                operator, data, outputs, "Int8Silu" if op == "Swish" else "Int8Sigmoid"
            )
        if op in ("Add", "Mul"):
            result, bounds = self.clamped(outputs[0])
            return TunedStep(operator, data, (result,), f"Int8{op}", None, bounds)
        return None

    def bounds(self, operator: Operator) -> Range | None:
        if _op(operator) == "Relu":
            return 0.0, math.inf
        node = self._producer(operator.outputs[0], "Clip") if _op(operator) == "Clip" else None
        if node is None:
            return None
        low, high = (x.scalar for x in node.inputs[1:] if x is not None)
        return (-math.inf if low < -1e30 else low), (math.inf if high > 1e30 else high)

    def affine(self, operator: Operator, weight: Array) -> Affine | None:
        op, (x, *_), y = _op(operator), operator.inputs, operator.outputs[0]
        if op == "BatchNormalization" and (how := self._node(y, op)) and x not in self.constants:
            vectors = [v for v in map(self.floats, operator.inputs[1:]) if v is not None]
            fits = len(vectors) == 4 and self._values[x].rank == weight.ndim
            return normalising([v.astype(float) for v in vectors], how["epsilon"]) if fits else None
        for x, other in (operator.inputs, operator.inputs[::-1]) if op in ("Add", "Mul") else ():
            if (vector := self._by_channel(other, x, weight)) is not None:
                return (np.ones(1), vector) if op == "Add" else (vector, np.zeros(1))
        return None

    def _producer(self, variable: int, op: str) -> Node | None:
        """Finds the node that makes a variable, if that is a canonical one of this type."""
        node = self._lowered.producers.get(self._values[variable].name)
        return node if node is not None and node.op == op else None

    def _node(self, variable: int, op: str) -> Mapping[str, Any]:
        """Returns the attributes of such a node, or none."""
        return node.attributes if (node := self._producer(variable, op)) else {}

    def _by_channel(self, constant: int, x: int, weight: Array) -> Array | None:
        """Reads a constant that has one number for each channel of `x`, or one for all."""
        value, rank = self.floats(constant), self._values[x].rank
        if value is None or value.ndim > rank:
            return None
        wanted = (len(weight), 1, 1) if weight.ndim == 4 else (len(weight),)
        fits = value.size == 1 or (
            value.shape[-len(wanted) :] == wanted and value.size == len(weight)
        )
        return value.ravel().astype(float) if fits else None

    def _linear(self, operator: Operator) -> TunedLayer | None:
        (x, held, *rest), how = operator.inputs, operator.params.attributes
        weight = self.floats(held)
        if weight is None or weight.ndim != 2 or how.get("transA") or self._values[x].rank < 2:
            return None
        weight = weight if how.get("transB") else weight.T
        bias = self._by_channel(rest[0], operator.outputs[0], weight) if rest else 0.0
        if bias is None or how.get("alpha", 1) != 1:
            return None
        return self.layer(operator, x, weight, bias * how.get("beta", 1))

    def _convolution(self, operator: Operator) -> TunedLayer | None:
        (x, held, *rest), y = operator.inputs, operator.outputs[0]
        weight, bias = self.floats(held), self.floats(rest[0]) if rest else 0.0
        node = self._producer(y, operator.type)
        if weight is None or bias is None or node is None:
            return None
        how = node.attributes
        if operator.type == "ConvTranspose":
            tiles = how["strides"] == weight.shape[2:] == operator.params.attributes.get("strides")
            is_plain = how["group"] == 1 and how["dilations"] == (1, 1)
            fits = tiles and is_plain and not any(how["pads"] + how["output_padding"])
            return self.layer(operator, x, weight.swapaxes(0, 1), bias) if fits else None
        layer, steps = self.layer(operator, x, weight, bias), {*how["strides"], *how["dilations"]}
        return layer and layer._replace(
            multiplies_bytes=multiplies_bytes(weight, how["group"] > 1, steps == {1})
        )
