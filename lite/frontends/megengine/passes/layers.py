"""Finds the operators of a dump that can run in int8, and what folds into each layer:

Convolution or MatrixMul, then any ADD, MUL or BatchNorm by channel, then RELU or CLIP
"""

import math

import numpy as np

from lite.frontends.graph import Operator, OperatorGraph
from lite.frontends.megengine.passes.activations import recognise_activations
from lite.frontends.megengine.passes.biases import move_biases
from lite.frontends.megengine.passes.editor import Editor
from lite.frontends.megengine.passes.layouts import undo_layouts
from lite.frontends.megengine.passes.unfuse import unfuse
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
from lite.ir.dtypes import FLOAT32, Array
from lite.ir.quantization import Range

_MOVERS = ("AxisAddRemove", "Dimshuffle", "Pack", "Reshape", "Split", "Subtensor", "Unpack")


def plan(graph: OperatorGraph) -> Plan:
    # What stored ranges mean rests on these passes alone: the others run on the result.
    for rewrite in (undo_layouts, unfuse, recognise_activations, move_biases):
        graph = rewrite(pruned(graph))
    graph = pruned(graph)
    return Plan(graph, _Dump(graph))


class _Dump(LiveGraph, Editor):
    def step(self, operator: Operator) -> TunedStep | None:
        p, inputs, outputs = operator.params, operator.inputs, operator.outputs
        if layer := self._layer(operator):
            kind = {"MatrixMul": "Int8MatrixMul", "ConvolutionBackwardData": "Int8Transposed"}
            made = () if operator.type == "MatrixMul" else (layer.result,)
            own = kind.get(operator.type, "Int8Convolution")
            return TunedStep(operator, (layer.source,), made, own, p, layer.bounds, layer)
        if operator.type == "Concat":
            return TunedStep(operator, inputs, outputs)
        picks = operator.type == "Pooling" and p.mode == "MAX"
        picks |= operator.type == "Resize" and (p.interpolation, p.format) == ("NEAREST", "NCHW")
        if picks or operator.type in _MOVERS:
            return TunedStep(operator, inputs[:1], outputs)
        if operator.type == "AdaptivePooling" and p.mode != "MAX" and p.format == "NCHW":
            size = self.constants.get(inputs[1])
            whole = size is not None and size.value.tolist() in ([1], [1, 1])
            return TunedStep(operator, inputs[:1], outputs, "Int8Mean") if whole else None
        if bounds := self.bounds(operator):
            return TunedStep(operator, inputs[:1], outputs, "Int8Clamp", None, bounds)
        mode = p.mode.removeprefix("FUSE_") if operator.type == "Elemwise" else None
        if mode == "PRELU" and len(inputs) == 2 and (slope := self.number(inputs[1])) is not None:
            return TunedStep(operator, inputs[:1], outputs, "Int8LeakyRelu", slope)
        if mode in ("SIGMOID", "SILU") and len(inputs) == 1:
            return TunedStep(operator, inputs, outputs, f"Int8{mode.capitalize()}")
        if mode in ("ADD", "ADD_RELU", "MUL") and len(inputs) == 2:
            if not self.constants.keys().isdisjoint(inputs):
                return None
            result, bounds = (outputs[0], (0, np.inf)) if "RELU" in mode else self.clamped(*outputs)
            return TunedStep(
                operator, inputs, (result,), f"Int8{mode[:3].capitalize()}", None, bounds
            )
        return None

    def bounds(self, operator: Operator) -> Range | None:
        mode = operator.params.mode if operator.type == "Elemwise" else None
        if mode == "CLIP" and len(operator.inputs) == 3:
            low, high = map(self.number, operator.inputs[1:])
            return None if low is None or high is None or not low <= high else (low, high)
        return {"RELU": (0.0, math.inf), "RELU6": (0.0, 6.0)}.get(mode or "")

    def affine(self, operator: Operator, weight: Array) -> Affine | None:
        found = (_by_channel(self, variable, weight) for variable in operator.inputs)
        vectors = [vector for vector in found if vector is not None]
        if len(vectors) != len(operator.inputs) - 1:
            return None
        if (
            operator.type == "Elemwise"
            and len(vectors) == 1
            and operator.params.mode in ("ADD", "MUL")
        ):
            adds = operator.params.mode == "ADD"
            return (np.ones(1), vectors[0]) if adds else (vectors[0], np.zeros(1))
        if (
            operator.type != "BatchNorm"
            or operator.params.phase != "INFERENCE"
            or len(vectors) != 4
        ):
            return None
        if operator.inputs[0] in self.constants:
            return None
        return normalising(vectors, operator.params.epsilon)

    def _layer(self, operator: Operator) -> TunedLayer | None:
        if (found := _operands(self, operator)) is None:
            return None
        (source, weight), p, inputs = found, operator.params, operator.inputs
        bias = _by_channel(self, inputs[2], weight) if len(inputs) > 2 else 0.0
        if bias is None or len(inputs) > 3:
            return None
        layer = self.layer(operator, source, weight, bias)
        if not layer or weight.ndim == 2 or operator.type == "ConvolutionBackwardData":
            return layer
        is_grouped, steps = p.sparse == "GROUP", {p.stride_h, p.stride_w, p.dilate_h, p.dilate_w}
        return layer._replace(
            multiplies_bytes=multiplies_bytes(weight, is_grouped, steps == {1}),
            stored_shape=self.constants[inputs[1]].value.shape,
        )


def _operands(graph: LiveGraph, operator: Operator) -> tuple[int, Array] | None:
    p, backward = operator.params, operator.type == "ConvolutionBackwardData"
    if operator.output_dtype not in (None, FLOAT32) or len(operator.inputs) < 2:
        return None
    source, held = operator.inputs[1::-1] if backward else operator.inputs[:2]
    if (weight := graph.floats(held)) is None or not weight.size:
        return None
    if operator.type == "MatrixMul":
        plain = p.format == "DEFAULT" and not p.transpose_a and weight.ndim == 2
        return (source, weight if p.transpose_b else weight.T) if plain else None
    if not (backward or operator.type in ("Convolution", "ConvBiasForward")):
        return None
    if p.format != "NCHW" or weight.ndim != 4 + (p.sparse == "GROUP"):
        return None
    if not backward:
        plain = getattr(p, "activation", "IDENTITY") == "IDENTITY"
        return (source, weight.reshape(-1, *weight.shape[-3:])) if plain else None
    tiles = (p.stride_h, p.stride_w, p.pad_h, p.pad_w, p.dilate_h, p.dilate_w)
    if len(operator.inputs) > 2 or p.sparse == "GROUP" or tiles != (*weight.shape[2:], 0, 0, 1, 1):
        return None
    return source, weight.swapaxes(0, 1)  # its windows do not overlap


def _by_channel(graph: LiveGraph, variable: int, weight: Array) -> Array | None:
    value, channels = graph.floats(variable), len(weight)
    shapes = [(1,), (1, channels, 1, 1)] if weight.ndim == 4 else [(1,), (channels,), (1, channels)]
    return value.ravel().astype(float) if value is not None and value.shape in shapes else None
