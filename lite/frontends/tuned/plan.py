"""Runs chosen layers of a float model in int8, and keeps the values between them in uint8.

Layers go by their positions in the file, and ranges by names: `var12` is its variable 12, and
`op31` the result of the layer at position 31, with its bias, where no variable holds that.

The steps are the operators that could read uint8. For a set of layers, a `Plan` keeps
those layers and the steps on a path from one of them to another. Each value that they read or make
gets a type from its measured range, and `_Writer` adds the int8 operators. With both convolutions
chosen, `Softmax(Convolution(Pooling(RELU(Convolution(x)))))` with a maximum pooling becomes

    x -> Int8Quantize -> Int8Convolution -> Pooling -> Int8Convolution -> Int8Real -> Softmax

The RELU has become the first convolution's bounds. The pooling only picks bytes, so its input and
its result share one type.
"""

from collections.abc import Collection, Mapping

import numpy as np

from lite.frontends.editor import GraphEditor
from lite.frontends.graph import Constant, Operator, OperatorGraph
from lite.frontends.pruning import pruned
from lite.frontends.tuned.steps import LiveGraph, TunedLayer, TunedStep
from lite.ir.dtypes import FLOAT32, INT32, Array, DType
from lite.ir.quantization import UNBOUNDED, Range
from lite.settings import Settings

_FLAT_BEYOND = {"Int8Sigmoid": (-8.0, 8.0), "Int8Silu": (-8.0, np.inf)}
# The root mean square of a channel's weights, in steps, up to which four products with 7 bits
# nearly always fit 16.
_REDUCED_WEIGHTS = 32


class Plan:
    """Holds the layers and the steps of a graph that can run in int8, and rewrites them."""

    def __init__(self, graph: OperatorGraph, live: LiveGraph) -> None:
        self.graph = graph
        self._steps = [step for operator in live.operators if (step := live.step(operator))]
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

    def tuned(self, settings: Settings) -> OperatorGraph:
        """Returns the graph with the int8 layers of the settings."""
        int8 = settings.int8
        assert int8 is not None
        signed = settings.qdq  # Q/DQ pairs have no zero points.
        form = int8.carry, int8.reduced and not signed, signed
        return self.quantized(int8.layers, int8.ranges, *form)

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
        narrow = {s.layer.source for s in steps if reduced and s.layer and s.layer.multiplies_bytes}
        writer = _Writer(self.graph, *_types(steps, spans, narrow, signed), carry)
        ends = {step.ends[-1]: step for step in steps}
        for operator in self.graph.operators:
            if step := ends.get(operator.outputs[-1]):
                writer.write(step)
                outputs = (writer.variable() if v in step.ends else v for v in operator.outputs)
                operator = operator._replace(outputs=tuple(outputs))
            writer.add(operator)  # what a step has taken in is pruned, unless its shape is read
        return pruned(writer.finish())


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


class _Writer(GraphEditor):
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
            real = {"type": "Int8Real", "params": (None, UNBOUNDED), "output_dtype": FLOAT32}
            self.derive(origin, variable, inputs=(copy,), **real)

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
        if layer.source in self._tops and layer.multiplies_bytes:
            rows = weight.reshape(len(weight), -1)
            sizes = np.sqrt(np.einsum("ij,ij->i", rows, rows) / rows.shape[1]) * abs(layer.gain)
            scales = np.maximum(scales, sizes / _REDUCED_WEIGHTS)
        scales = np.maximum(scales, 1e-18).astype(np.float32)
        steps = weight * np.expand_dims(layer.gain / scales, axes).astype(np.float32)
        bias = np.rint(layer.bias / unit / scales).astype(np.int32)
        steps = (_carried(steps) if self._carry else np.rint(steps)).astype(np.int8)
        steps = steps.reshape(layer.stored_shape or steps.shape)
        held: list[tuple[DType, Array]] = [
            (DType("qint8"), steps),
            (FLOAT32, scales),
            (INT32, bias),
        ]
        return tuple(self.constant(Constant(*pair)) for pair in held)
