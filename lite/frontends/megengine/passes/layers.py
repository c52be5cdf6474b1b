"""Finds the layers that can run in int8: a product with constant weights, and what folds into it.

Convolution or MatrixMul, then any ADD, MUL or BatchNorm by channel, then RELU or CLIP
"""

import math
from typing import NamedTuple

import numpy as np

from lite.frontends.megengine.graph import Operator, OperatorGraph
from lite.frontends.megengine.passes.editor import Editor
from lite.frontends.megengine.pruning import pruned
from lite.ir.dtypes import FLOAT32, Array

Range = tuple[float, float]
UNBOUNDED = (-math.inf, math.inf)

_MOST_TERMS = 2**15  # of one sum, so that it fits 31 bits beside its bias


class TunedLayer(NamedTuple):
    """Describes a layer whose result is `clip(product * gain + bias, *bounds)`."""

    operator: Operator
    source: int
    result: int
    weight: Array  # the result's channels lie along the first axis
    gain: Array
    bias: Array
    bounds: Range = UNBOUNDED


class LiveGraph(Editor):
    """Holds the operators whose values are needed, and not only their shapes."""

    def __init__(self, graph: OperatorGraph) -> None:
        blind = [o._replace(inputs=()) if o.type == "GetVarShape" else o for o in graph.operators]
        live = pruned(graph._replace(operators=tuple(blind)))
        super().__init__(live)
        self.operators = live.operators
        self._readers = {v: operator for operator in live.operators for v in operator.inputs}

    def only_reader(self, variable: int) -> Operator | None:
        return self._readers.get(variable) if self.uses[variable] == 1 else None

    def floats(self, variable: int) -> Array | None:
        constant = self.constants.get(variable)
        return constant.value if constant is not None and constant.dtype == FLOAT32 else None

    def bounds(self, operator: Operator) -> Range | None:
        """Returns the bounds of an operator that only clamps its first input, and else None."""
        mode = operator.params.mode if operator.type == "Elemwise" else None
        if mode == "CLIP" and len(operator.inputs) == 3:
            low, high = map(self.number, operator.inputs[1:])
            return None if low is None or high is None or not low <= high else (low, high)
        return {"RELU": (0.0, math.inf), "RELU6": (0.0, 6.0)}.get(mode or "")

    def clamped(self, variable: int) -> tuple[int, Range]:
        """Returns the result and the bounds of a clamp that alone reads `variable`.

        Without such a clamp, it returns `variable` and no bounds.
        """
        reader = self.only_reader(variable)
        bounds = reader and self.bounds(reader)
        return (reader.outputs[0], bounds) if reader and bounds else (variable, UNBOUNDED)


def find_layer(graph: LiveGraph, operator: Operator) -> TunedLayer | None:
    found = _operands(graph, operator)
    if found is None or found[0] in graph.constants:
        return None
    source, weight = found
    if not 0 < weight.size <= len(weight) * _MOST_TERMS:
        return None
    result, gain, bias = operator.outputs[0], np.ones(len(weight)), np.zeros(len(weight))
    if len(operator.inputs) > 2:
        own = _by_channel(graph, operator.inputs[2], weight)
        if own is None or len(operator.inputs) > 3:
            return None
        bias = bias + own
    while (reader := graph.only_reader(result)) and (step := _affine(graph, reader, weight)):
        result, gain, bias = reader.outputs[-1], gain * step[0], bias * step[0] + step[1]
    if not (np.isfinite(gain).all() and np.isfinite(bias).all()):
        return None
    result, bounds = (result, UNBOUNDED) if weight.ndim == 2 else graph.clamped(result)
    return TunedLayer(operator, source, result, weight, gain, bias, bounds)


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


def _affine(graph: LiveGraph, operator: Operator, weight: Array) -> tuple[Array, Array] | None:
    """Returns the scale and the shift of an operator that applies one of each by channel."""
    found = (_by_channel(graph, variable, weight) for variable in operator.inputs)
    vectors = [vector for vector in found if vector is not None]
    if len(vectors) != len(operator.inputs) - 1:
        return None
    if operator.type == "Elemwise" and len(vectors) == 1 and operator.params.mode in ("ADD", "MUL"):
        adds = operator.params.mode == "ADD"
        return (np.ones(1), vectors[0]) if adds else (vectors[0], np.zeros(1))
    if operator.type != "BatchNorm" or operator.params.phase != "INFERENCE" or len(vectors) != 4:
        return None
    if operator.inputs[0] in graph.constants:
        return None
    scale, shift, mean, variance = vectors
    with np.errstate(all="ignore"):
        factor = scale / np.sqrt(variance + operator.params.epsilon)
        return factor, shift - mean * factor
