"""Describes the operators that can run in int8, and finds what folds into a layer."""

from typing import Any, NamedTuple

import numpy as np

from lite.frontends.editor import GraphEditor
from lite.frontends.graph import SHAPE_READERS, Operator, OperatorGraph
from lite.frontends.pruning import pruned
from lite.ir.dtypes import FLOAT32, Array
from lite.ir.quantization import UNBOUNDED, Range

_MOST_TERMS = 2**15  # of one sum, so that it fits 31 bits beside its bias

Affine = tuple[Array, Array]  # a scale and a shift, by channel


class TunedLayer(NamedTuple):
    """Describes a layer whose result is `clip(product * gain + bias, *bounds)`."""

    operator: Operator
    source: int
    result: int
    weight: Array  # the result's channels lie along the first axis
    gain: Array
    bias: Array
    bounds: Range = UNBOUNDED
    multiplies_bytes: bool = True  # Its kernel does, and not wider numbers.
    stored_shape: tuple[int, ...] | None = None  # of the weight, if the lowering takes another


class TunedStep(NamedTuple):
    """Describes an operator that can read uint8, with those after it that fold into it."""

    operator: Operator
    sources: tuple[int, ...]
    results: tuple[int, ...]  # those that it makes in uint8
    kind: str = ""  # lite's own type that replaces it; none where it only moves or picks elements
    setting: Any = None
    bounds: Range = UNBOUNDED
    layer: TunedLayer | None = None

    @property
    def ends(self) -> tuple[int, ...]:
        return (self.layer.result,) if self.layer else self.results


def multiplies_bytes(weight: Array, is_grouped: bool, has_unit_steps: bool) -> bool:
    """Tells whether a convolution's kernel multiplies bytes. Stored tunings rest on this rule.

    Depthwise layers, and most 3x3 ones, multiply wider numbers.
    """
    is_plain = has_unit_steps and not is_grouped
    by_winograd = is_plain and weight.shape[2:] == (3, 3) and 32 <= weight.shape[1] <= 256
    return not by_winograd and (weight.shape[1] > 1 or not is_grouped)


def normalising(vectors: list[Array], epsilon: float) -> Affine:
    """Returns what a batch norm does, given its scale, shift, mean and variance."""
    scale, shift, mean, variance = vectors
    with np.errstate(all="ignore"):
        factor = scale / np.sqrt(variance + epsilon)
        return factor, shift - mean * factor


class LiveGraph(GraphEditor):
    """Holds the operators whose values are needed, and not only their shapes.

    Each front end says how its operators are read as steps.
    """

    def __init__(self, graph: OperatorGraph) -> None:
        blind = [o._replace(inputs=()) if o.type in SHAPE_READERS else o for o in graph.operators]
        live = pruned(graph._replace(operators=tuple(blind)))
        super().__init__(live)
        self.operators = live.operators
        self._readers = {v: operator for operator in live.operators for v in operator.inputs}

    def step(self, operator: Operator) -> TunedStep | None:
        """Describes an operator that can read uint8."""
        raise NotImplementedError

    def bounds(self, operator: Operator) -> Range | None:
        """Returns the bounds of an operator that only clamps its first input, and else None."""
        raise NotImplementedError

    def affine(self, operator: Operator, weight: Array) -> Affine | None:
        """Reads an operator as a scale and a shift of the channels that `weight` makes."""
        raise NotImplementedError

    def only_reader(self, variable: int) -> Operator | None:
        return self._readers.get(variable) if self.uses[variable] == 1 else None

    def floats(self, variable: int) -> Array | None:
        constant = self.constants.get(variable)
        return constant.value if constant is not None and constant.dtype == FLOAT32 else None

    def clamped(self, variable: int) -> tuple[int, Range]:
        """Returns the result and the bounds of a clamp that alone reads `variable`.

        Without such a clamp, it returns `variable` and no bounds.
        """
        reader = self.only_reader(variable)
        bounds = reader and self.bounds(reader)
        return (reader.outputs[0], bounds) if reader and bounds else (variable, UNBOUNDED)

    def layer(
        self, operator: Operator, source: int, weight: Array, bias: Array | float = 0.0
    ) -> TunedLayer | None:
        """Describes a product with constant weights, and the operators after it that fold in."""
        if source in self.constants or not 0 < weight.size <= len(weight) * _MOST_TERMS:
            return None
        result, gain, bias = operator.outputs[0], np.ones(len(weight)), np.zeros(len(weight)) + bias
        while (reader := self.only_reader(result)) and (step := self.affine(reader, weight)):
            result, gain, bias = reader.outputs[-1], gain * step[0], bias * step[0] + step[1]
        if not (np.isfinite(gain).all() and np.isfinite(bias).all()):
            return None
        result, bounds = (result, UNBOUNDED) if weight.ndim == 2 else self.clamped(result)
        return TunedLayer(operator, source, result, weight, gain, bias, bounds)
