"""Random calls of each operator, with the results that they should give."""

from typing import NamedTuple

import numpy as np

from kernels import plain
from kernels.hosts import Call
from lite.ir.kernel_choices import (
    ConvAlgorithm,
    DepthwiseMode,
    ResidualPlace,
)
from lite.kernels import operands


class Case(NamedTuple):
    call: Call
    want: np.ndarray
    slots: np.ndarray | None  # of the result's channels; None if it is planar

    def channels(self, y, lanes):
        if self.slots is None:
            return y
        n, width, *sizes = y.shape
        planes = y.reshape(n, width // lanes, *sizes, lanes).transpose(0, 1, 4, 2, 3)
        return planes.reshape(y.shape)[:, self.slots]


def spread(array, axis, slots, width, fill=0):
    shape = (*array.shape[:axis], width, *array.shape[axis + 1 :])
    result = np.full(shape, fill, np.float32)
    result.swapaxes(0, axis)[slots] = array.swapaxes(0, axis)
    return result


class Maker:
    """Draws the pieces of a call. Slots that hold no channel hold NaN, which must reach nothing."""

    def __init__(self, seed, lanes):
        self.rng, self.lanes = np.random.default_rng(seed), lanes

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def number(self, *limits):
        """From 1 up to one of the limits."""
        return int(self.rng.integers(self.pick(*limits))) + 1

    def normal(self, *shape):
        return self.rng.standard_normal(shape, np.float32)

    def width(self, slots):
        return (int(max(slots)) // self.lanes + 1) * self.lanes

    def blocked(self, x, slots):
        x = spread(x, 1, slots, self.width(slots), np.nan)
        n, width, *sizes = x.shape
        split = x.reshape(n, width // self.lanes, self.lanes, *sizes)
        return split.transpose(0, 1, 3, 4, 2).reshape(x.shape)

    def scattered(self, x):
        """The tensors that hold an image, perhaps with gaps, and its spans."""
        parts, slots = [], []
        for piece in np.array_split(x, min(self.pick(1, 1, 2, 3), x.shape[1]), 1):
            gaps = self.rng.random(piece.shape[1]) < self.pick(0, 0, 0.1)
            own = np.arange(len(gaps)) + np.cumsum(gaps * self.number(20))
            slots.append(own + sum(part.shape[1] for part in parts))
            parts.append(self.blocked(piece, own))
        widths = [part.shape[1] for part in parts]
        return parts, operands.spans(np.concatenate(slots), widths, self.lanes)

    def geometry(self, sizes, window, strides=(1, 1, 2, 2, 3)):
        """One that fits an image of these sizes."""
        steps = [self.pick(*strides)] * 2 if self.pick(1, 1, 0) else [self.pick(*strides), 1]
        gaps = [self.pick(1, 1, 1, 1, 1, 2, 5) for _ in window]
        reach = [(n - 1) * gap + 1 for n, gap in zip(window, gaps, strict=True)]
        pads = self.pick(*[[n // 2 for n in reach] * 2] * 2, self.rng.integers(4, size=4).tolist())
        pads[2:] = [max(pads[2 + i], reach[i] - sizes[i] - pads[i]) for i in (0, 1)]
        return {"strides": steps, "dilations": gaps, "pads": pads}

    def window(self):
        return self.pick((1, 1), (3, 3), (3, 3), (2, 2), (5, 5), (7, 7), (1, 3), (4, 1))

    def image(self, channels, sides=(3, 12, 30)):
        return self.normal(self.pick(1, 1, 2, 3), channels, *(self.number(*sides) for _ in "hw"))

    def dense(self, x, counts, outputs, window=(1, 1), transformed=False, **geometry):
        """A layer's filter, bias and perhaps transformed filter, and its sums."""
        weight = self.normal(outputs, x.shape[1], *window) / (x.shape[1] * np.prod(window)) ** 0.5
        weight, bias, slots = weight.astype("f"), self.normal(outputs), np.arange(outputs)
        wide = [spread(array, 0, slots, self.width(slots)) for array in (weight, bias)]
        inputs = [operands.pack_filter(wide[0], counts, self.lanes), wide[1]]
        if transformed:
            inputs.append(operands.transform_filter(wide[0], self.lanes))
        return inputs, plain.convolve(x, weight, bias, **geometry)

    def activation(self):
        return self.pick(*plain.ACTIVATIONS, *[("Relu", ())] * 4)

    def epilogue(self, sums, slots, activation):
        """The residual's place, its input if any, and the result."""
        place, residual = self.pick(0, 1, 2), self.normal(*sums.shape)
        y = plain.ACTIVATIONS[activation](
            sums + residual * (place == ResidualPlace.BEFORE_ACTIVATION)
        )
        y = y + residual * (place == ResidualPlace.AFTER_ACTIVATION)
        return place, [self.blocked(residual, slots)] * bool(place), y


def flat(spans):
    return [number for span in spans for number in span]


def conv(m, x, outputs, window, geometry, algorithm=ConvAlgorithm.DIRECT, planar=False):
    parts, spans = ([x], []) if planar else m.scattered(x)
    counts = [span.channels for span in spans] or [1] * x.shape[1]
    weights, sums = m.dense(
        x, counts, outputs, window, algorithm == ConvAlgorithm.TRANSFORMED, **geometry
    )
    activation, slots = m.activation(), np.arange(outputs)
    place, residual, want = m.epilogue(sums, slots, activation)
    attributes = {
        "spans": flat(spans),
        "window": operands.window(window, geometry),
        "residual": [place],
        "algorithm": [algorithm],
        **operands.activations(activation),
    }
    if algorithm != ConvAlgorithm.DIRECT and outputs % 2:
        attributes["gains"] = np.linspace(0.5, 2, x.shape[1]).tolist()
    inputs = [*weights[:2], *residual, *weights[2:], *parts]
    return Case(Call("Conv", inputs, attributes), want, slots)


def directly(call):
    """The same call of Conv, by the direct sum."""
    inputs = list(call.inputs)
    if call.attributes["algorithm"] == [ConvAlgorithm.TRANSFORMED]:
        del inputs[2 + bool(call.attributes["residual"][0])]
    return Call(call.op, inputs, call.attributes | {"algorithm": [ConvAlgorithm.DIRECT]})


def direct(m):
    x, window = m.image(m.number(4, 40)), m.window()
    return conv(m, x, m.number(20, 90), window, m.geometry(x.shape[2:], window))


def pointwise(m):
    return conv(m, m.image(m.number(20, 300), (1, 8, 40)), m.number(20, 150), (1, 1), {})


def deep(m):
    """Its input is too large for one slab."""
    x, window = m.normal(1, 900 + m.number(300), 6 + m.number(3), 8), m.pick((1, 1), (1, 1), (2, 1))
    return conv(m, x, m.number(40, 130), window, {})


def long_rows(m):
    x, window = m.normal(1, m.number(70), m.number(2), m.number(1500)), m.pick((1, 3), (3, 3))
    return conv(m, x, m.number(40), window, m.geometry(x.shape[2:], window))


def stem(m):
    x, window = m.image(m.number(4, 9), (5, 60)), m.window()
    return conv(m, x, m.number(70), window, m.geometry(x.shape[2:], window), planar=True)


def few_tiles(m):
    x = m.normal(m.number(2), m.number(100), m.number(8), m.number(8))
    return conv(m, x, m.number(70), (3, 3), {"pads": [1] * 4}, ConvAlgorithm.WINOGRAD)


def winograd(m):
    x = m.image(m.number(8, 40, 100), (4, 16, 50))
    geometry = m.geometry(x.shape[2:], (3, 3), strides=(1,))
    return conv(
        m,
        x,
        m.number(20, 90),
        (3, 3),
        geometry,
        m.pick(ConvAlgorithm.WINOGRAD, ConvAlgorithm.TRANSFORMED, ConvAlgorithm.FASTEST),
    )


def interleaved(m):
    x, window, outputs = m.image(m.number(40)), m.pick((1, 1), (2, 2), (1, 2)), m.number(40)
    down, across, width = m.number(3), m.number(3), m.width([outputs - 1])
    geometry = {"pads": [n - 1 for n in window] * 2}
    (parts, spans), activation = m.scattered(x), m.activation()
    counts = [span.channels for span in spans]
    weights, sums = m.dense(x, counts, width * down * across, window, **geometry)
    n, _, rows, columns = sums.shape
    y = sums.reshape(n, -1, down, across, m.lanes, rows, columns).transpose(0, 1, 4, 5, 2, 6, 3)
    y = y.reshape(n, width, rows * down, columns * across)
    top, left, bottom, right = (m.number((size + 1) // 2, 1) - 1 for size in y.shape[2:] * 2)
    y = y[:, :outputs, top : y.shape[2] - bottom, left : y.shape[3] - right]
    attributes = {
        "spans": flat(spans),
        "window": operands.window(window, geometry),
        "interleaving": [down, across, top, left, bottom, right],
        **operands.activations(activation),
    }
    call = Call("Conv", [*weights, *parts], attributes)
    return Case(call, plain.ACTIVATIONS[activation](y), np.arange(outputs))


def depthwise(m, expands=False, projects=False):
    planar = expands and m.pick(False, False, True)
    y = x = m.image(m.number(4) if planar else m.number(8, 50), (3, 16, 60))
    parts, spans = ([x], []) if planar else m.scattered(x)
    inputs, attributes = [], {"spans": flat(spans), "projection": [int(projects)]}
    activations = [m.activation() for _ in range(3)]
    if expands:
        window, outputs = m.pick((1, 1), (1, 1), (3, 3)), m.number(20, 100)
        geometry = m.geometry(x.shape[2:], window) if window != (1, 1) else {}
        counts = [span.channels for span in spans] or [1] * x.shape[1]
        inputs, y = m.dense(x, counts, outputs, window, **geometry)
        y, slots = plain.ACTIVATIONS[activations[0]](y), np.arange(outputs)
        attributes |= {
            "expansion": [outputs],
            "expansion_window": operands.window(window, geometry),
        }
    else:
        slots = operands.slots_by_span(spans, m.lanes)
    window = m.window()
    geometry = m.geometry(y.shape[2:], window)
    if (
        m.pick(False, False, True)
        and np.isfinite(plain.windows(y, window, **geometry, fill=np.inf)).any((4, 5)).all()
    ):
        y, attributes["mode"] = plain.pool(y, window, **geometry), [DepthwiseMode.MAXIMUM]
    elif window == (1, 1):
        gate, bias = m.normal(*y.shape[:2], 1, 1), m.normal(len(slots))
        inputs += [m.blocked(gate, slots), spread(bias, 0, slots, m.width(slots))]
        y = plain.windows(y, window, **geometry)[..., 0, 0] * gate + bias[:, None, None]
        attributes["mode"] = [DepthwiseMode.GATE]
    else:
        weight, bias = m.normal(len(slots), 1, *window) / max(window), m.normal(len(slots))
        wide = [spread(array, 0, slots, m.width(slots)) for array in (weight, bias)]
        inputs += [operands.pack_filter(wide[0], [1], m.lanes), wide[1]]
        y = plain.convolve_channels(y, weight, bias, **geometry)
    if projects:
        counts = np.bincount(slots // m.lanes).tolist()
        slots = np.arange(m.number(20, 70))
        weights, y = m.dense(plain.ACTIVATIONS[activations[1]](y), counts, len(slots))
        inputs += weights
    place, residual, want = m.epilogue(y, slots, activations[1 + projects])
    attributes |= {"window": operands.window(window, geometry), "residual": [place]}
    attributes |= operands.activations(*activations)
    return Case(Call("Depthwise", [*inputs, *residual, *parts], attributes), want, slots)


def expanded(m):
    return depthwise(m, expands=True)


def projected(m):
    return depthwise(m, projects=True)


def inverted_residual(m):
    return depthwise(m, expands=True, projects=True)


def block(m):
    x, last = m.image(m.number(5, 50), (3, 40)), m.pick(0, 1)
    call = Call("Block", [x.transpose(0, 2, 3, 1) if last else x], {"channels_last": [last]})
    width = m.width([x.shape[1] - 1])
    return Case(call, spread(x, 1, np.arange(x.shape[1]), width), np.arange(width))


def unblock(m):
    x, last = m.image(m.number(5, 50), (3, 40)), m.pick(0, 1)
    parts, spans = m.scattered(x)
    call = Call("Unblock", parts, {"spans": flat(spans), "channels_last": [last]})
    return Case(call, x.transpose(0, 2, 3, 1) if last else x, None)


def select(m):
    x = m.image(m.number(5, 50), (3, 40))
    (parts, spans), width = m.scattered(x), m.width([x.shape[1] - 1])
    call = Call("Select", parts, {"spans": flat(spans)})
    return Case(call, spread(x, 1, np.arange(x.shape[1]), width), np.arange(width))


def mean(m):
    x = m.image(m.number(5, 50), (3, 40)) + 3
    parts, spans = m.scattered(x)
    want = x.mean((2, 3), "d", keepdims=True)
    return Case(
        Call("Mean", parts, {"spans": flat(spans)}), want, operands.slots_by_span(spans, m.lanes)
    )


KINDS = [direct, pointwise, deep, long_rows, stem, winograd, few_tiles, interleaved]
KINDS += [depthwise, expanded, projected, inverted_residual, block, unblock, select, mean]
