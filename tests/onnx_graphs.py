"""Makes seeded random ONNX graphs of floats, and of bytes between Q/DQ pairs."""

import contextlib
from typing import NamedTuple

import numpy as np
from onnx import numpy_helper

import onnx_steps
from onnx_files import File, ints, plain_session

MOST_ELEMENTS = 60_000


class Refused(Exception):
    """ONNX Runtime does not take a step."""


class Known(NamedTuple):
    """A value of the graph, with its contents at the first input."""

    name: str
    array: np.ndarray

    shape = property(lambda self: self.array.shape)
    ndim = property(lambda self: self.array.ndim)
    dtype = property(lambda self: self.array.dtype)


class Maker:
    """Writes a graph node by node, and runs each node to learn its results."""

    tensor = staticmethod(numpy_helper.from_array)

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.opset = self.pick(7, 9, 10, 11, 11, 12, 13, 13, 15, 17, 17, 18, 19, 20, 21, 22, 24, 28)
        self.file, self.values, self._arrays = File(self.opset), [], {}

    def pick(self, *choices):
        return choices[self.integer(len(choices))]

    def integer(self, count):
        return int(self.random.integers(count))

    def chance(self, share):
        return self.random.random() < share

    def maybe(self, value, share=0.5):
        return value if self.chance(share) else None

    def axis(self, x):
        return self.integer(x.ndim) - x.ndim * (self.opset > 10 and self.chance(0.5))

    def normal(self, *shape):
        return self.random.standard_normal(shape, np.float32)

    def weights(self, *shape):
        return self.normal(*shape) / np.float32(np.prod(shape[1:]) ** 0.5)

    def input(self, name, array, shape):
        self._arrays[self.file.input(name, shape, array.dtype)] = array
        return Known(name, array)

    def standing_for(self, x, name):
        self._arrays[name] = x.array
        return Known(name, x.array)

    def op(self, op, *operands, results=1, **attributes):
        names = [x.name if isinstance(x, Known) else x for x in operands]
        first, count = len(self.file.weights), len(self.file.nodes)
        made = self.file.op(op, *names, results=results, **attributes)
        made = [made] if results == 1 else made
        # A node on a sequence is tried together with the one that makes the sequence.
        needs_more = any(isinstance(x, str) and x not in self._arrays for x in names)
        alone = File(self.opset)
        alone.nodes, alone.weights = (
            self.file.nodes[count - needs_more :],
            self.file.weights[first:],
        )
        wanted = self._arrays if op in ("If", "Loop") or needs_more else names
        feed = {
            name: self._arrays[name]
            for name in wanted
            if isinstance(name, str) and name in self._arrays
        }
        for name, array in feed.items():
            alone.input(name, [None] * array.ndim, array.dtype)
        try:
            arrays = plain_session(alone.bytes(*made)).run(None, feed)
        except Exception:
            raise Refused from None
        if any(
            y.size > MOST_ELEMENTS
            or y.ndim > 6
            or not (op.endswith(("Integer", "Cast")) or (abs(y * 1.0) < 300).all())
            for y in arrays
        ):
            raise Refused
        self._arrays |= dict(zip(made, arrays, strict=True))
        found = list(map(Known, made, arrays))
        return found[0] if results == 1 else found

    def listing(self, op, x, since, how=None, **lists):
        """Adds an operator whose lists were attributes before the opset `since`."""
        if self.opset < since:
            return self.op(op, x, **how or {}, **lists)
        return self.op(op, x, *(ints(*n) for n in lists.values() if n is not None), **how or {})

    def cut(self, x, starts, ends, axes=None, steps=None):
        return self.listing("Slice", x, 10, starts=starts, ends=ends, axes=axes, steps=steps)

    @contextlib.contextmanager
    def subgraph(self):
        outer = self.file, self.values, self._arrays
        self.file, self.values, self._arrays = self.file.inner(), [*self.values], {**self._arrays}
        try:
            yield self.file
        finally:
            self.file, self.values, self._arrays = outer

    def extended(self, x, count, steps=onnx_steps.STEPS):
        """Adds up to `count` steps after `x`."""
        shares = np.array(list(steps.values())) / sum(steps.values())
        for _ in range(6 * count):
            step = list(steps)[self.random.choice(len(steps), p=shares)]
            file, sizes = self.file, (len(self.file.nodes), len(self.file.weights))
            try:
                x = step(self, x)
            except (Refused, IndexError, ValueError, ZeroDivisionError):
                del file.nodes[sizes[0] :], file.weights[sizes[1] :]
                continue
            self.values.append(x)
            if not (count := count - 1):
                break
        return x


def _begun(g, shape, draw):
    """Declares the inputs. Returns the first, and feeds of its shape and of two others."""
    is_open = [g.chance(0.8), False, *(g.chance(0.8) for _ in shape[2:])]
    declared = [g.pick("n", None) if free else n for n, free in zip(shape, is_open, strict=True)]
    declared = [f"n{axis}" if n == "n" else n for axis, n in enumerate(declared)]
    others = [
        [n + free * g.pick(0, 1, 2, 6) for n, free in zip(shape, is_open, strict=True)]
        for _ in "ab"
    ]
    feeds = [{"x": draw(*own), "flag": np.array(n == 1)} for n, own in enumerate([shape, *others])]
    g.values.append(g.input("x", feeds[0]["x"], declared))
    g.input("flag", feeds[0]["flag"], [])
    return g.values[0], feeds


def _ended(g, y, feeds):
    outputs = dict.fromkeys([y.name, *(v.name for v in g.values if g.chance(0.15))])
    return g.file.bytes(*outputs), feeds


def float_graph(seed):
    """Returns a file's bytes, and three feeds."""
    g = Maker(seed)
    sizes = [g.pick(1, 4, 7, 8, 12, 18) for _ in range(g.pick(2, 2, 2, 2, 2, 1, 1, 0, 3))]
    x, feeds = _begun(g, [g.pick(1, 1, 2), g.pick(1, 3, 16, 16, 24, 36), *sizes], g.normal)
    x = g.extended(x, g.pick(0, 1), {onnx_steps.conv: 1})
    return _ended(g, g.extended(x, g.pick(1, 3, 5, 8)), feeds)


def _paired(g, x):
    """Rounds to bytes and back. With powers of two, floats are exact, and many are halves."""
    scale = np.float32(2.0 ** (np.ceil(np.log2(abs(x.array).max() + 1e-3)) - g.pick(6, 7, 7, 8)))
    zero = g.pick(
        g.byte(0), g.byte(g.integer(100)), g.byte(127), None if g.byte is np.uint8 else g.byte(-128)
    )
    if g.grids and g.chance(0.3):
        scale, zero = g.grids[-1]
    g.grids.append((scale, zero))
    return g.op("DequantizeLinear", g.op("QuantizeLinear", x, scale, zero), scale, zero)


def _byte_weights(g, shape, axis):
    dtype, count = g.pick(np.int8, np.int8, np.uint8), shape[axis]
    lengths = g.pick((), (count,)) if g.opset >= 13 else ()
    scales = (2.0 ** -g.random.integers(5, 7, lengths)).astype(np.float32)
    middle = 128 * (dtype is np.uint8)
    zeros = np.full(lengths, middle + g.pick(0, 0, 0, 3), dtype)
    zeros = g.pick(zeros, zeros, zeros, (middle + g.random.integers(3, size=lengths)).astype(dtype))
    stored = (g.random.integers(-127, 128, shape) // g.pick(1, 8) + middle).astype(dtype)
    how = {"axis": axis} if lengths else {}
    if g.chance(0.2):  # as after training with fake quantization
        stored = g.op("QuantizeLinear", g.normal(*shape), scales, zeros, **how)
    return g.op("DequantizeLinear", stored, scales, zeros, **how), scales * g.grids[-1][0]


def _bias(g, units, count):
    steps = g.random.integers(-999, 999, count, np.int32)
    real = (steps * units * g.pick(1, 0.25)).astype(np.float32)
    how = {"axis": 0} if units.ndim else {}
    return g.pick(
        None, real, g.op("DequantizeLinear", steps, units * g.pick(1, 1, np.float32(0.5)), **how)
    )


def _clamped(g, y):
    clip = g.op("Clip", y, np.float32(0), np.float32(6)) if g.opset > 10 else y
    return _paired(g, g.pick(y, g.op("Relu", y), clip))


def _byte_conv(g, x):
    channels, (kernel, how) = x.shape[1], onnx_steps.window(g, x)
    groups = g.pick(1, 1, channels)
    outputs = channels if groups > 1 else g.pick(3, 16, 40)
    weight, units = _byte_weights(g, (outputs, channels // groups, *kernel), 0)
    return _clamped(g, g.op("Conv", x, weight, _bias(g, units, outputs), group=groups, **how))


def _byte_linear(g, x):
    if g.chance(0.5):
        return _clamped(g, g.op("MatMul", x, _byte_weights(g, (x.shape[-1], 20), 1)[0]))
    rows = g.op("Reshape", x, ints(-1, x.shape[-1]))
    weight, units = _byte_weights(g, (20, x.shape[-1]), 0)
    return _clamped(g, g.op("Gemm", rows, weight, _bias(g, units, 20), transB=1))


def _byte_step(g, x):
    other, (kernel, how) = (
        g.pick(*(y for y in g.values[1:] if y.shape == x.shape)),
        onnx_steps.window(g, x, True),
    )
    match g.integer(6):
        case 0 | 1:
            return _clamped(g, g.op(g.pick("Add", "Add", "Sub", "Mul"), x, other))
        case 2:
            return _paired(g, g.op("Concat", x, other, axis=1))
        case 3:
            return _paired(g, g.op("MaxPool", x, kernel_shape=kernel, **how))
        case 4:
            return _paired(g, g.pick(onnx_steps.cut, onnx_steps.split, onnx_steps.rearrange)(g, x))
    return _clamped(g, g.op("LeakyRelu", x, alpha=0.25) if g.chance(0.5) else x)


def byte_graph(seed):
    """Returns a quantized file, whose every result is exact, and three feeds."""
    g = Maker(seed)
    g.opset = g.file.opset = min(max(g.opset, 10), 24)
    g.byte, g.grids = g.pick(np.int8, np.uint8), []
    shape = [g.pick(1, 2), g.pick(3, 16, 32), g.pick(6, 12), g.pick(7, 16, 26)]
    x, feeds = _begun(g, shape, lambda *sizes: np.round(g.normal(*sizes) * 64) / 64)
    g.values.append(x := _paired(g, x))
    steps = {_byte_conv: 5, _byte_step: 5, _byte_linear: 1}
    return _ended(g, g.extended(x, g.pick(2, 4, 6), steps), feeds)
