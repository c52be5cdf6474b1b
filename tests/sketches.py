"""Small networks written as Python expressions, and their results with and without rewrites."""

import collections
import re

import numpy as np
import onnx

import lite
from dumps import Writer
from lite.frontends.megengine import params as p
from routes import compiled, run_compiled


def _binary(mode, flip=False):
    return lambda self, other: self.apply(mode, other, flip=flip)


class Sketch:
    """A variable of a model file. `channels` is the size of its axis 1, where that matters."""

    __array_ufunc__ = None

    def __init__(self, w, rng, variable, channels):
        self.w, self.rng, self.variable, self.channels = w, rng, variable, channels

    def _operand(self, x):
        return x.variable if isinstance(x, Sketch) else self.w.const(np.asarray(x, np.float32))

    def op(self, kind, params, *others, channels=None):
        variable = self.w.op(kind, params, self.variable, *others)
        return Sketch(self.w, self.rng, variable, channels or self.channels)

    def apply(self, mode, *others, flip=False):
        inputs = [self._operand(x) for x in (self, *others)][:: -1 if flip else 1]
        return Sketch(self.w, self.rng, self.w.elemwise(mode, *inputs), self.channels)

    __add__, __sub__, __mul__ = map(_binary, ("ADD", "SUB", "MUL"))
    __truediv__, __pow__ = map(_binary, ("TRUE_DIV", "POW"))
    __radd__, __rsub__, __rmul__ = (_binary(mode, True) for mode in ("ADD", "SUB", "MUL"))
    __rtruediv__ = _binary("TRUE_DIV", True)

    def random(self, *shape):
        return self.rng.standard_normal(shape or (1, self.channels, 1, 1))

    def _weights(self, *shape, terms):
        return self.w.const(self.random(*shape) / terms**0.5)

    def clip(self, low, high):
        return self.apply("MAX", low).apply("MIN", high)

    def reduce(self, mode, *axes):
        for axis in axes:
            self = self.op("Reduce", p.Reduce(mode, axis))
        return self

    def mean(self, *axes):
        return self.reduce("MEAN", *axes)

    def conv(self, outputs, size=1, stride=1, groups=1, pad=None, dilation=1, weight=None):
        window, inputs = size if isinstance(size, tuple) else (size, size), self.channels // groups
        pads = [n // 2 * dilation if pad is None else pad for n in window]
        lead = (groups, outputs // groups) if groups > 1 else (outputs,)
        if weight is None:
            weight = self.random(*lead, inputs, *window) / (inputs * np.prod(window)) ** 0.5
        geometry = (*pads, stride, stride, dilation, dilation)
        how = p.Convolution("CROSS_CORRELATION", *geometry, "GROUP" if groups > 1 else "DENSE")
        return self.op("Convolution", how, self._operand(weight), channels=outputs)

    def deconv(self, outputs, size, stride, pad=0):
        weight = self._weights(self.channels, outputs, size, size, terms=self.channels)
        how = p.Convolution("CROSS_CORRELATION", pad, pad, stride, stride)
        variable = self.w.op("ConvolutionBackwardData", how, weight, self.variable)
        return Sketch(self.w, self.rng, variable, outputs)

    def batch_norm(self):
        vectors = [self.w.const(abs(self.random()) + 0.5) for _ in range(4)]
        how = p.BN("DIM_1C11", "INFERENCE")
        variable = self.w.op("BatchNorm", how, self.variable, *vectors, outputs=4)
        return Sketch(self.w, self.rng, variable, self.channels)

    def _norm(self, kind, params, size):
        vectors = [self._operand(1 + self.random(size) / 4), self._operand(self.random(size))]
        variable = self.w.op(kind, params, self.variable, *vectors, outputs=3) - 2
        return Sketch(self.w, self.rng, variable, self.channels)

    def group_norm(self, groups):
        return self._norm("GroupNorm", p.GroupNorm(group=groups), self.channels)

    def layer_norm(self, size):
        return self._norm("LayerNorm", p.LayerNorm(normalized_size=size), size)

    def pool(self, mode="MAX", size=3, stride=1):
        return self.op("Pooling", p.Pooling(mode, *[size // 2] * 2, stride, stride, size, size))

    def linear(self, inputs, outputs):
        weight = self._weights(outputs, inputs, terms=inputs)
        return self.op("MatrixMul", p.MatrixMul(False, True), weight) + self.random(outputs)

    def matmul(self, other, flip=False):
        return self.op("BatchedMatrixMul", p.MatrixMul(False, flip), other.variable)

    def size(self, axis):
        return self.op("GetVarShape", p.OptionalAxis(axis))

    def sizes(self, *sizes):
        parts = [n.variable if isinstance(n, Sketch) else self.w.const([n]) for n in sizes]
        return self.w.op("Concat", p.Axis(0), *parts)

    def reshape(self, *sizes, channels=None):
        free = [axis for axis, size in enumerate(sizes) if size == -1]
        return self.op("Reshape", p.OptionalAxis(*free), self.sizes(*sizes), channels=channels)

    def broadcast(self, *sizes):
        return self.op("Broadcast", None, self.sizes(*sizes))

    def resize(self, mode, *sizes):
        return self.op("Resize", p.Resize(mode, "NCHW"), self.sizes(*sizes))

    def transpose(self, *order):
        return self.op("Dimshuffle", p.Dimshuffle(order, len(order)))

    def cut(self, axis, start, stop=2**31 - 1, step=1):
        how = p.Indexing((p.IndexItem(axis, True, True, True, False),))
        count = len(range(self.channels)[start:stop:step]) if axis == 1 else None
        bounds = [self.w.const([n]) for n in (start, stop, step)]
        return self.op("Subtensor", how, *bounds, channels=count)

    def item(self, index):
        how = p.Indexing((p.IndexItem(0, False, False, False, True),))
        return self.op("Subtensor", how, self.w.const([index]))

    def join(self, *others):
        count = sum(x.channels for x in (self, *others))
        return self.op("Concat", p.Axis(1), *(x.variable for x in others), channels=count)

    def shuffle(self, groups=2):
        batch, height, width = map(self.size, (0, 2, 3))
        split = self.reshape(batch, groups, self.channels // groups, height, width)
        return split.transpose(0, 2, 1, 3, 4).reshape(batch, self.channels, height, width)


def sketched(function, shape, seed=0):
    """The model in which `function` makes one output, or a list of them, from the input x."""
    w = Writer()
    made = function(Sketch(w, np.random.default_rng(seed), w.input("x", shape), shape[1]))
    made = made if isinstance(made, list) else [made]
    return lite.Model(w.v2(**{f"y{i}": y.variable for i, y in enumerate(made)}))


def same_results(model, free=(), x=None, target=None, **settings):
    """Check that the passes change no result while the `free` axes are unknown. Returns how
    many nodes of each type they leave; a blocked kernel's type begins with `blocked`."""
    shape = model.inputs[0].shape
    x = np.random.default_rng(1).standard_normal(shape).astype("f") if x is None else x
    known = [tuple(None if axis in free else size for axis, size in enumerate(shape))]
    fast, plain = (
        compiled(model, known, target, **settings),
        compiled(model, known, {"kernels": "", "int8_kernels": ""}, skip_passes=("all",)),
    )
    for got, want in zip(run_compiled(fast, [x]), run_compiled(plain, [x]), strict=True):
        scale = abs(want[np.isfinite(want)]).max(initial=1)
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5 * scale, strict=True)
    nodes = onnx.load_from_string(fast.program().stages[0].model).graph.node
    return collections.Counter(
        "blocked " * bool(re.search(r"nchwc|^lite\.", n.domain)) + n.op_type for n in nodes
    )
