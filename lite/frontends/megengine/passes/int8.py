"""Runs chosen layers of a float model in int8, and keeps the values between them in uint8.

Layers go by their positions in the dump, and ranges by names: `var12` is its variable 12, and
`op31` the result of the layer at position 31, with its bias, where no variable holds that.

`Plan` finds the steps, which are the operators that could read uint8. For a set of layers, it keeps
those layers and the steps on a path from one of them to another. Each value that they read or make
gets a type from its measured range, and `_Writer` adds the int8 operators. With both convolutions
chosen, `Softmax(Convolution(Pooling(RELU(Convolution(x)))))` with a maximum pooling becomes

    x -> Int8Quantize -> Int8Convolution -> Pooling -> Int8Convolution -> TypeCvt -> Softmax

The RELU has become the first convolution's bounds. The pooling only picks bytes, so its input and
its result share one type.
"""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from lite.frontends.megengine.graph import Constant, Operator, OperatorGraph
from lite.frontends.megengine.passes.activations import recognise_activations
from lite.frontends.megengine.passes.biases import move_biases
from lite.frontends.megengine.passes.editor import Editor
from lite.frontends.megengine.passes.layers import (
    UNBOUNDED,
    LiveGraph,
    Range,
    TunedLayer,
    find_layer,
)
from lite.frontends.megengine.passes.layouts import undo_layouts
from lite.frontends.megengine.passes.unfuse import unfuse
from lite.frontends.megengine.pruning import pruned
from lite.ir.dtypes import FLOAT32, INT32, Array, DType

_MOVERS = ("AxisAddRemove", "Dimshuffle", "Pack", "Reshape", "Split", "Subtensor", "Unpack")
_FLAT_BEYOND = {"Int8Sigmoid": (-8.0, 8.0), "Int8Silu": (-8.0, np.inf)}
# The root mean square of a channel's weights, in steps, up to which four products with 7 bits
# nearly always fit 16.
_REDUCED_WEIGHTS = 32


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


class Plan:
    """Finds the layers and the steps of a dumped graph that can run in int8, and rewrites them."""

    def __init__(self, graph: OperatorGraph) -> None:
        # What stored ranges mean rests on these passes alone: the others run on the result.
        for rewrite in (undo_layouts, unfuse, recognise_activations, move_biases):
            graph = rewrite(pruned(graph))
        self.graph = pruned(graph)
        live = LiveGraph(self.graph)
        self._steps = [step for o in live.operators if (step := _step(live, o))]
        self.layers = {s.operator.position: s.layer for s in self._steps if s.layer}
        self.names = {variable: f"var{variable}" for variable in graph.names}
        for position, layer in self.layers.items():
            self.names.setdefault(layer.result, f"op{position}")
        # Beyond these bounds, a value makes no difference to its only reader.
        self.useful = {
            self.names[s.sources[0]]: _FLAT_BEYOND[s.kind]
            for s in self._steps
            if s.kind in _FLAT_BEYOND and s.sources[0] in self.names
            if live.only_reader(s.sources[0])
        }
        for mover in (s for s in self._steps if not s.kind and len(s.sources) == 1):
            if name := self.names.get(mover.sources[0]):
                self.names |= {v: name for v in mover.results if v not in self.names}

    def steps(self, layers: Collection[int], ranged: Collection[str]) -> list[TunedStep]:
        """Lists the steps of these layers, and those on a path from one of them to another."""
        possible, made = [], set[int]()
        for step in self._steps:
            if not all(self.names.get(v) in ranged for v in (*step.sources, *step.results)):
                continue
            if step.operator.position in layers if step.layer else made & {*step.sources}:
                possible.append(step)
                made.update(step.results)
        chosen, wanted = [], set[int]()
        for step in reversed(possible):
            if step.layer or wanted & {*step.results}:
                chosen.append(step)
                wanted.update(step.sources)
        return chosen[::-1]

    def held(self, layers: Collection[int], ranged: Collection[str]) -> dict[str, int]:
        """Returns the variables that these layers need in uint8, by name."""
        steps = self.steps(layers, ranged)
        return {self.names[v]: v for step in steps[::-1] for v in (*step.results, *step.sources)}

    def quantized(
        self,
        layers: Collection[int],
        ranges: Mapping[str, Range],
        carry: bool,
        reduced: bool,
        signed: bool = False,
    ) -> OperatorGraph:
        """Returns the graph with these layers in int8. A value without a range stays float.

        `carry` passes each weight's rounding error on to the next. With `reduced`, the layers that
        gain by it read 7 bits. With `signed`, values are int8 with the zero point 0, not uint8.
        """
        steps = self.steps(layers, ranges)
        spans = {v: ranges[self.names[v]] for s in steps for v in (*s.sources, *s.results)}
        narrow = {
            s.layer.source for s in steps if reduced and s.layer and _multiplies_bytes(s.layer)
        }
        writer = _Writer(self.graph, *_types(steps, spans, narrow, signed), carry)
        ends = {step.ends[-1]: step for step in steps}
        for operator in self.graph.operators:
            if step := ends.get(operator.outputs[-1]):
                writer.write(step)
                outputs = (writer.variable() if v in step.ends else v for v in operator.outputs)
                operator = operator._replace(outputs=tuple(outputs))
            writer.add(operator)  # what a step has taken in is pruned, unless its shape is read
        return pruned(writer.finish())


def _step(graph: LiveGraph, operator: Operator) -> TunedStep | None:
    p, inputs, outputs = operator.params, operator.inputs, operator.outputs
    if layer := find_layer(graph, operator):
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
        size = graph.constants.get(inputs[1])
        whole = size is not None and size.value.tolist() in ([1], [1, 1])
        return TunedStep(operator, inputs[:1], outputs, "Int8Mean") if whole else None
    if bounds := graph.bounds(operator):
        return TunedStep(operator, inputs[:1], outputs, "Int8Clamp", None, bounds)
    mode = p.mode.removeprefix("FUSE_") if operator.type == "Elemwise" else None
    if mode == "PRELU" and len(inputs) == 2 and (slope := graph.number(inputs[1])) is not None:
        return TunedStep(operator, inputs[:1], outputs, "Int8LeakyRelu", slope)
    if mode in ("SIGMOID", "SILU") and len(inputs) == 1:
        return TunedStep(operator, inputs, outputs, f"Int8{mode.capitalize()}")
    if mode in ("ADD", "ADD_RELU", "MUL") and len(inputs) == 2:
        if not graph.constants.keys().isdisjoint(inputs):
            return None
        result, bounds = (outputs[0], (0, np.inf)) if "RELU" in mode else graph.clamped(*outputs)
        return TunedStep(operator, inputs, (result,), f"Int8{mode[:3].capitalize()}", None, bounds)
    return None


def _multiplies_bytes(layer: TunedLayer) -> bool:
    """Tells whether a layer's kernel multiplies bytes. Stored tunings rest on this rule.

    Depthwise layers, and most 3x3 ones, multiply wider numbers.
    """
    p, weight = layer.operator.params, layer.weight
    if weight.ndim == 2 or layer.operator.type == "ConvolutionBackwardData":
        return True
    is_plain = (p.stride_h, p.stride_w, p.dilate_h, p.dilate_w, p.sparse) == (1, 1, 1, 1, "DENSE")
    by_winograd = is_plain and weight.shape[2:] == (3, 3) and 32 <= weight.shape[1] <= 256
    return not by_winograd and (weight.shape[1] > 1 or p.sparse == "DENSE")


def _types(
    steps: list[TunedStep], ranges: Mapping[int, Range], narrow: set[int], signed: bool
) -> tuple[dict[int, DType], dict[int, float]]:
    """Returns each value's type, and the greatest real number of each that keeps to 7 bits.

    Values that are only moved into one another share a type, which spans all their ranges.
    """
    groups = {variable: [variable] for variable in ranges}
    for step in steps:
        if step.kind in ("", "Int8Clamp"):
            joined = [*{m for v in (*step.sources, *step.results) for m in groups[v]}]
            groups.update(dict.fromkeys(joined, joined))
    types: dict[int, DType] = {}
    tops: dict[int, float] = {}
    for variable, group in groups.items():
        if variable not in types:
            limits = [0.0, *(limit for member in group for limit in ranges[member])]
            if signed:
                scale = float(np.float32(max(max(map(abs, limits)) / 127, 1e-12)))
                types |= dict.fromkeys(group, DType("qint8", scale))
                continue
            last = 255 if narrow.isdisjoint(group) else 127
            scale = float(np.float32(max((max(limits) - min(limits)) / last, 1e-12)))
            zero = round(-min(limits) / scale)
            types |= dict.fromkeys(group, DType("quint8", scale, zero))
            tops |= dict.fromkeys(group if last < 255 else (), (last - zero) * scale)
    return types, tops


def _carried(steps: Array) -> Array:
    """Rounds weights so that the errors of neighbours within a channel cancel.

    Neighbouring inputs are alike in most trained networks, so far less error reaches the sums.
    """
    totals = np.cumsum(steps.reshape(len(steps), -1), 1)
    np.rint(totals, out=totals)
    whole = totals.copy()
    whole[:, 1:] -= totals[:, :-1]
    return whole.clip(-127, 127, out=whole).reshape(steps.shape)


class _Writer(Editor):
    """Adds the int8 operators to a graph.

    Each float variable stays. If a step makes a uint8 copy of it, it is cast from that copy.
    """

    def __init__(
        self,
        graph: OperatorGraph,
        types: Mapping[int, DType],
        tops: Mapping[int, float],
        carry: bool,
    ) -> None:
        super().__init__(graph)
        self._types, self._tops, self._carry = types, tops, carry
        self._copies: dict[int, int] = {}

    def write(self, step: TunedStep) -> None:
        origin = step.operator
        sources = tuple(self._copy(variable, origin) for variable in step.sources)
        copies = tuple(self.variable() for _ in step.results)
        if not step.kind:
            self.add(
                origin._replace(inputs=sources + origin.inputs[len(sources) :], outputs=copies)
            )
            if origin.type == "Reshape":
                changes = {
                    "params": (None, self._bounds(step.results[0])),
                    "output_dtype": self._types[step.results[0]],
                }
                copies = (self.derive(origin, None, type="Int8Reshaped", inputs=copies, **changes),)
        else:
            if step.layer:
                sources += self._weights(step.layer)
            dtype = self._types[step.results[0]] if copies else FLOAT32
            setting = (
                step.setting,
                self._bounds(step.results[0], step.bounds) if copies else step.bounds,
            )
            self.add(
                Operator(step.kind, setting, sources, copies or step.ends, dtype, *origin[-2:])
            )
        for variable, copy in zip(step.results, copies, strict=True):
            self._copies[variable] = copy
            self.derive(origin, variable, type="TypeCvt", params=FLOAT32, inputs=(copy,))

    def _bounds(self, variable: int, bounds: Range = UNBOUNDED) -> Range:
        top = self._tops.get(variable, np.inf)
        return min(bounds[0], top), min(bounds[1], top)

    def _copy(self, variable: int, reader: Operator) -> int:
        if variable not in self._copies:
            changes = {
                "type": "Int8Quantize",
                "params": (None, self._bounds(variable)),
                "inputs": (variable,),
            }
            self._copies[variable] = self.derive(
                reader, None, output_dtype=self._types[variable], **changes
            )
        return self._copies[variable]

    def _weights(self, layer: TunedLayer) -> tuple[int, ...]:
        """Adds a layer's constants: int8 weights, each channel's scale, and the int32 bias."""
        weight, unit = layer.weight, self._types[layer.source].scale
        axes = tuple(range(1, weight.ndim))
        peaks = np.maximum(weight.max(axes), -weight.min(axes)) * abs(layer.gain)
        scales = np.maximum(peaks / 127, abs(layer.bias) / unit / 2**30)
        if layer.source in self._tops and _multiplies_bytes(layer):
            rows = weight.reshape(len(weight), -1)
            sizes = np.sqrt(np.einsum("ij,ij->i", rows, rows) / rows.shape[1]) * abs(layer.gain)
            scales = np.maximum(scales, sizes / _REDUCED_WEIGHTS)
        scales = np.maximum(scales, 1e-18).astype(np.float32)
        steps = weight * np.expand_dims(layer.gain / scales, axes).astype(np.float32)
        bias = np.rint(layer.bias / unit / scales).astype(np.int32)
        steps = (_carried(steps) if self._carry else np.rint(steps)).astype(np.int8)
        if getattr(layer.operator.params, "sparse", None) == "GROUP":
            steps = steps.reshape(self.constants[layer.operator.inputs[1]].value.shape)
        held: list[tuple[DType, Array]] = [
            (DType("qint8"), steps),
            (FLOAT32, scales),
            (INT32, bias),
        ]
        return tuple(self.constant(Constant(*pair)) for pair in held)
