"""Random calls of each operator, with the results that they should give."""

from typing import NamedTuple

import numpy as np

from kernels import plain
from kernels.hosts import Call
from lite.ir.kernel_choices import (
    ConvAlgorithm,
    DepthwiseMode,
    Interpolation,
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

    def scattered(self, x, groups=1):
        """The tensors that hold an image, perhaps with gaps, and its spans."""
        parts, slots = [], []
        for piece in np.array_split(x, min(self.pick(1, 1, 2, 3), x.shape[1]), 1):
            gaps = self.rng.random(piece.shape[1]) < self.pick(0, 0, 0.1)
            own = np.arange(len(gaps)) + np.cumsum(gaps * self.number(20))
            slots.append(own + sum(part.shape[1] for part in parts))
            parts.append(self.blocked(piece, own))
        widths = [part.shape[1] for part in parts]
        return parts, operands.spans(np.concatenate(slots), widths, self.lanes, groups)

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

    def winograd_window(self):
        side, length = self.number(4) + 1, self.number(5) + 2
        return self.pick((3, 3), (side, side), (1, length), (length, 1))

    def image(self, channels, sides=(3, 12, 30)):
        return self.normal(self.pick(1, 1, 2, 3), channels, *(self.number(*sides) for _ in "hw"))

    def dense(self, x, counts, outputs, window=(1, 1), transformed=False, groups=1, **geometry):
        """A layer's filter, bias and perhaps transformed filter, and its sums."""
        weight, bias, sums = self.layer(x, outputs, window, groups, **geometry)
        slots = self.slots(outputs, groups)
        wide = [spread(array, 0, slots, self.width(slots)) for array in (weight, bias)]
        inputs = [operands.pack_filter(wide[0], counts, self.lanes), wide[1]]
        if transformed:
            inputs.append(operands.transform_filter(wide[0], self.lanes))
        return inputs, sums

    def layer(self, x, outputs, window, groups=1, **geometry):
        """A plain filter with so many outputs in each group, its bias and its sums."""
        shape = (groups * outputs, x.shape[1] // groups, *window)
        weight, bias = (
            self.normal(*shape) / np.float32(np.prod(shape[1:]) ** 0.5),
            self.normal(shape[0]),
        )
        parts = zip(
            np.split(x, groups, 1), *(np.split(a, groups) for a in (weight, bias)), strict=True
        )
        return weight, bias, np.concatenate([plain.convolve(*p, **geometry) for p in parts], 1)

    def slots(self, outputs, groups):
        """Each group has whole blocks."""
        return (np.arange(groups)[:, None] * self.width([outputs - 1]) + np.arange(outputs)).ravel()

    def activation(self):
        return self.pick(*plain.ACTIVATIONS, *[("Relu", ())] * 4)

    def epilogue(self, sums, slots, activation):
        """The residual's place, its input if any, and the result. `activation` may be slopes."""
        place, residual = self.pick(0, 1, 2), self.normal(*sums.shape)
        y = plain.activated(
            sums + residual * (place == ResidualPlace.BEFORE_ACTIVATION), activation
        )
        y = y + residual * (place == ResidualPlace.AFTER_ACTIVATION)
        return place, [self.blocked(residual, slots)] * bool(place), y

    def activation_after(self, bias, slots):
        """An activation that may be a PReLU, and the bias with its slopes."""
        if self.pick(1, 1, 1, 0):
            return self.activation(), bias
        slopes = self.normal(len(slots))
        return ("PRelu", slopes), np.concatenate([bias, spread(slopes, 0, slots, len(bias))])


def flat(spans):
    return [number for span in spans for number in span]


def conv(m, x, outputs, window, geometry, algorithm=ConvAlgorithm.DIRECT, planar=False, groups=1):
    parts, spans = ([x], []) if planar else m.scattered(x, groups)
    counts = [span.channels for span in spans] or [1] * x.shape[1]
    weights, sums = m.dense(
        x, counts, outputs, window, algorithm == ConvAlgorithm.TRANSFORMED, groups, **geometry
    )
    slots = m.slots(outputs, groups)
    activation, weights[1] = m.activation_after(weights[1], slots)
    place, residual, want = m.epilogue(sums, slots, activation)
    attributes = {
        "spans": flat(spans),
        "window": operands.window(window, geometry),
        "residual": [place],
        "algorithm": [algorithm],
        "groups": [groups],
        "items": [m.pick(1, 64)],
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


def any_winograd(m):
    return m.pick(ConvAlgorithm.WINOGRAD, ConvAlgorithm.TRANSFORMED, ConvAlgorithm.FASTEST)


def winograd(m, window=(3, 3)):
    x = m.image(m.number(8, 40, 100), (4, 16, 50))
    geometry = m.geometry(x.shape[2:], window, strides=(1,))
    return conv(m, x, m.number(20, 90), window, geometry, any_winograd(m))


def winograd_square(m):
    return winograd(m, (m.pick(2, 4, 5),) * 2)


def winograd_line(m):
    return winograd(m, (1, m.number(5) + 2)[:: m.pick(1, -1)])


def zones(m):
    """A batch of small images, or a dilation that reaches far into the padding."""
    window, is_dilated = m.pick((3, 3), (3, 3), m.window()), m.pick(0, 0, 1)
    sides = [m.number(30 if is_dilated else 4) for _ in "hw"]
    x = m.normal(m.number(2 if is_dilated else 150), m.number(40, 130), *sides)
    geometry = m.geometry(sides, window)
    if is_dilated:
        gap = m.number(20)
        geometry |= {
            "dilations": [gap] * 2,
            "pads": [n // 2 * gap + m.pick(0, 3) for n in window] * 2,
        }
    return conv(m, x, m.number(40, 150), window, geometry)


def grouped(m):
    groups, window = m.number(5) + 1, m.pick(m.window(), m.winograd_window())
    x = m.image(groups * m.number(8, 40))
    if operands.winograd_sides(window) and m.pick(0, 1, 1):
        geometry, algorithm = m.geometry(x.shape[2:], window, strides=(1,)), any_winograd(m)
    else:
        geometry, algorithm = m.geometry(x.shape[2:], window), ConvAlgorithm.DIRECT
    return conv(m, x, m.number(40), window, geometry, algorithm, groups=groups)


def narrow_groups(m, in_whole_blocks=False):
    groups, outputs, window = m.number(20), m.number(m.lanes), m.window()
    x = m.image(groups * m.number(4, m.lanes))
    parts, spans = m.scattered(x)
    if in_whole_blocks:
        outputs, window = m.pick(2, 4, m.lanes // 2), (m.pick(1, 3, 3, 5), 3)
        x = m.image(groups * outputs // m.pick(1, 1, 2), (12, 60))
        parts = [m.blocked(x, slots := np.arange(x.shape[1]))]
        spans = operands.spans(slots, [m.width(slots)], m.lanes)
    geometry = m.geometry(x.shape[2:], window)
    weight, bias, sums = m.layer(x, outputs, window, groups, **geometry)
    slots = np.arange(len(weight))
    weight, bias = (spread(array, 0, slots, m.width(slots)) for array in (weight, bias))
    activation, bias = m.activation_after(bias, slots)
    place, residual, want = m.epilogue(sums, slots, activation)
    attributes = {"spans": flat(spans), "window": operands.window(window, geometry)}
    attributes |= {"groups": [groups], "output_count": [outputs], "residual": [place]}
    inputs = [operands.pack_narrow_groups(weight, m.lanes), bias, *residual, *parts]
    return Case(
        Call("NarrowGroups", inputs, attributes | operands.activations(activation)), want, slots
    )


def narrow_groups_in_blocks(m):
    return narrow_groups(m, in_whole_blocks=True)


def few_outputs(m):
    x, window, outputs = m.image(m.number(8, 70), (3, 30, 150)), m.window(), m.number(4)
    (parts, spans), geometry = m.scattered(x), m.geometry(x.shape[2:], window)
    weight, bias, sums = m.layer(x, outputs, window, **geometry)
    activation, vectors = m.activation_after(bias, np.arange(outputs))
    bias = np.concatenate(
        [operands.in_pixel_lanes(v, m.lanes) for v in vectors.reshape(-1, outputs)]
    )
    attributes = {"spans": flat(spans), "window": operands.window(window, geometry)}
    inputs = [operands.pack_few_outputs(weight, spans, m.lanes), bias, *parts]
    call = Call("FewOutputs", inputs, attributes | operands.activations(activation))
    return Case(call, plain.activated(sums, activation), None)


def interleaved(m):
    x, outputs = m.image(m.number(40)), m.number(40)
    window = m.pick((1, 1), (2, 2), (2, 2), (3, 3), (1, 2))
    down, across, width = m.number(3), m.number(3), m.width([outputs - 1])
    geometry = {"pads": [n - 1 for n in window] * 2}
    (parts, spans), activation = m.scattered(x), m.activation()
    counts = [span.channels for span in spans]
    algorithm = any_winograd(m) if operands.winograd_sides(window) else ConvAlgorithm.DIRECT
    transformed = algorithm == ConvAlgorithm.TRANSFORMED
    weights, sums = m.dense(x, counts, width * down * across, window, transformed, **geometry)
    n, _, rows, columns = sums.shape
    y = sums.reshape(n, -1, down, across, m.lanes, rows, columns).transpose(0, 1, 4, 5, 2, 6, 3)
    y = y.reshape(n, width, rows * down, columns * across)
    top, left, bottom, right = (m.number((size + 1) // 2, 1) - 1 for size in y.shape[2:] * 2)
    y = y[:, :outputs, top : y.shape[2] - bottom, left : y.shape[3] - right]
    attributes = {
        "spans": flat(spans),
        "window": operands.window(window, geometry),
        "interleaving": [down, across, top, left, bottom, right],
        "algorithm": [algorithm],
        **operands.activations(activation),
    }
    call = Call("Conv", [*weights, *parts], attributes)
    return Case(call, plain.ACTIVATIONS[activation](y), np.arange(outputs))


def depthwise(m, expands=False, projects=False, window=None):
    planar = expands and m.pick(False, False, True)
    y = x = m.image(m.number(4) if planar else m.number(8, 50), (3, 16, 60))
    parts, spans = ([x], []) if planar else m.scattered(x)
    inputs, attributes = [], {"spans": flat(spans), "projection": [int(projects)]}
    activations = [m.activation() for _ in range(3)]
    if expands:
        first, outputs = m.pick((1, 1), (1, 1), (3, 3)), m.number(20, 100)
        geometry = m.geometry(x.shape[2:], first) if first != (1, 1) else {}
        counts = [span.channels for span in spans] or [1] * x.shape[1]
        inputs, y = m.dense(x, counts, outputs, first, **geometry)
        y, slots = plain.ACTIVATIONS[activations[0]](y), np.arange(outputs)
        attributes |= {
            "expansion": [outputs],
            "expansion_window": operands.window(first, geometry),
        }
    else:
        slots = operands.slots_by_span(spans, m.lanes)
    window = window or m.window()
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


def large_window(m):
    return depthwise(m, window=(m.number(3, 13), m.number(13, 31)))


def average(m):
    x, window = m.image(m.number(8, 50)), m.window()
    (parts, spans), mode = (
        m.scattered(x),
        m.pick(DepthwiseMode.MEAN, DepthwiseMode.MEAN_WITHOUT_PADDING),
    )
    geometry = {"strides": [m.number(3), m.number(3)], "pads": [n // 2 for n in window] * 2}
    slots = operands.slots_by_span(spans, m.lanes)
    ones = np.ones((len(spans), np.prod(window), m.lanes), "f")
    fill = 0 if mode == DepthwiseMode.MEAN else np.nan
    attributes = {"spans": flat(spans), "window": operands.window(window, geometry), "mode": [mode]}
    call = Call("Depthwise", [ones, np.zeros(m.width(slots), "f"), *parts], attributes)
    return Case(call, np.nanmean(plain.windows(x, window, **geometry, fill=fill), (4, 5)), slots)


def by_channel(m, op, x, made, before=(), **attributes):
    """A norm or a resize, which makes `made` of `x`."""
    parts, spans = m.scattered(x)
    slots, vectors = operands.slots_by_span(spans, m.lanes), m.normal(2, x.shape[1])
    scale, bias = spread(vectors, 1, slots, m.width(slots))
    activation, bias = m.activation_after(bias, slots)
    sums = made * vectors[0, :, None, None] + vectors[1, :, None, None]
    place, residual, want = m.epilogue(sums, slots, activation)
    attributes |= {"spans": flat(spans), "residual": [place], **operands.activations(activation)}
    inputs = [*before, scale.reshape(-1, 1, m.lanes), bias, *residual, *parts]
    return Case(Call(op, inputs, attributes), want, slots)


def norm(m):
    groups = m.number(3, 20)
    x = m.image(groups * m.number(1, 12), (3, 40)) + np.float32(m.pick(0, 3, 1e5))
    made = plain.normalised(x.reshape(len(x), groups, -1), 0.25).reshape(x.shape)
    return by_channel(m, "Norm", x, made, groups=[groups], epsilon=[0.25])


def resize(m):
    x, how = m.image(m.number(5, 40), (3, 20)), m.pick(*Interpolation)
    is_whole = how == Interpolation.NEAREST or m.pick(0, 1)
    sizes = np.array([n * m.number(4) if is_whole else m.number(40) for n in x.shape[2:]])
    return by_channel(m, "Resize", x, plain.resized(x, sizes, how), [sizes], interpolation=[how])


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
KINDS += [winograd_square, winograd_line, zones, grouped, narrow_groups, few_outputs]
KINDS += [narrow_groups_in_blocks, large_window, average, norm, resize]
