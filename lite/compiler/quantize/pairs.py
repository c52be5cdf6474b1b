"""Makes the form PAIRS, which has float nodes between DequantizeLinear and QuantizeLinear.

Runtimes fuse that form into their own int8 kernels. It is the one that TensorRT takes: int8 with
zero point 0, constant scales, weights that come straight from DequantizeLinear, and float biases.
Only unsigned types keep their zero points. QuantizeLinear takes halves to the even side, so a
result can differ from the model's.

The pass follows each quantized value in the model's own type, and makes the nodes that only move
it move floats. So `Pool(Transpose(Conv(x)))` becomes

    x -> DQ -> Conv -> Q -> DQ -> Transpose -> Q -> DQ -> MaxPool -> Q

A node that computes on the stored integers stays as it is, and reads the uint8 form as before.
"""

import math
from typing import Any

import numpy as np

from lite.ir import activations, composites, quantized_layers, resizing
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir import quantization as q
from lite.ir.dtypes import DType
from lite.ir.graph import Graph, operands
from lite.ir.kernel_choices import PoolMode
from lite.ir.pooling import QUANTIZED_POOL, pool
from lite.ir.protos import Node
from lite.ir.quantized_layers import CONV, MATMUL, TRANSPOSED, QuantizedConv, sums_type
from lite.ir.rewriter import MOVES, Context, Rewriter
from lite.ir.value import FLOAT, INT32, UINT8, Value


class Pairs(Rewriter):
    def __init__(self, graph: Graph, context: Context) -> None:
        super().__init__(graph, context)
        # These are the bytes of quantized values as the model stores them, with their types.
        self._stored = {x.name: x for x in graph.inputs if q.is_small(x)}
        # These are the floats before a rounding that changes nothing, as after a reshape.
        self._exact: dict[str, tuple[Value, DType]] = {}

    def visit(self, node: Node) -> None:
        y, (x, *others) = node.outputs[0], composites.typed_operands(node)
        if node.op == q.QUANTIZE:
            self._round(y, self._movable(x) if x.quantized else x, node.attributes["rounding"])
        elif node.op == activations.PRECISE_TANH:
            self.replace(y, lambda: m.tanh(x))
        elif node.op in (*MOVES, "Clip", "Pad", "Resize"):
            self._move(node)
        elif node.op == "Add" and y.dtype == INT32:
            self._add_to_sums(node)
        elif ":" not in node.op or not x.quantized:
            return
        elif node.op == q.DEQUANTIZE:
            self.replace(y, lambda: self._real(x))
        elif node.op == q.FLIP_SIGN:
            self._flip(x, y)
        elif node.op in (CONV, TRANSPOSED):
            self._convolution(node)
        elif node.op == MATMUL:
            self._product(y, x, *others)
        elif node.op == QUANTIZED_POOL:
            self._define(y, _pooled(self._real(x), node), x.model_dtype)
        elif node.op == resizing.QUANTIZED_RESIZE:
            self._define(y, resizing.resize(self._real(x), "LINEAR", y.shape[2:]), x.model_dtype)

    def _real(self, x: Value) -> Value:
        """Returns the numbers that `x` stands for. Bytes come straight from DequantizeLinear."""
        if not q.is_small(x):
            return self._movable(x) if x.name in self._exact else q.real(x)
        stored = self._stored[x.name] if x.name in self._stored else q.as_stored(x)
        return self.b.op(
            "DequantizeLinear", stored, *_grid(x.model_dtype), dtype=FLOAT, shape=x.shape
        )

    def _movable(self, x: Value) -> Value:
        """Returns the real numbers of `x`, without a new pair between two nodes that move them."""
        real, dtype = self._exact.get(x.name, (x, None))
        if dtype is None or dtype.zero_point != x.model_dtype.zero_point:
            return self._real(x) if q.is_small(x) else q.real(x)
        same = math.isclose(x.model_dtype.scale, dtype.scale, rel_tol=1e-5) or not dtype.scale
        return real if same else real * (x.model_dtype.scale / dtype.scale)

    def _define(self, y: Value, real: Value, dtype: DType, is_exact: bool = False) -> None:
        """Replaces `y` with `real`, rounded to a quantized type."""
        if is_exact:
            self._exact[y.name] = real, dtype
        if dtype.numpy.itemsize > 1:
            return self.replace(y, lambda: q.from_steps(real / dtype.scale, dtype), lambda: real)
        made = self.b.op("QuantizeLinear", real, *_grid(dtype), shape=y.shape, dtype=dtype.numpy)
        self._stored[y.name] = made = made.with_logical_dtype(dtype)
        self.replace(y, lambda: q.unsigned(made) if y.dtype == UINT8 else made, lambda: real)

    def _round(self, y: Value, real: Value, rounding: q.Rounding) -> None:
        dtype, (low, high) = rounding.dtype, rounding.bounds
        if dtype.name.endswith("4"):
            least, most = ((limit - dtype.zero_point) * dtype.scale for limit in dtype.limits)
            low, high = max(low, least), min(high, most)
        self._define(y, _clamped(real, (low, high)), dtype)

    def _flip(self, x: Value, y: Value) -> None:
        if x.name in self._exact:
            self._exact[y.name] = self._exact[x.name]
        stored = self._stored[x.name] if x.name in self._stored else q.as_stored(x)
        if x.name in self._stored or stored is x:
            self._stored[y.name] = stored
            if stored.dtype == y.dtype:
                self.replace(y, lambda: stored)

    def _type(self, x: Value) -> DType | None:
        """Returns the type of a value that this pass follows."""
        if x.name in self._stored:
            return self._stored[x.name].logical_dtype
        return self._exact[x.name][1] if x.name in self._exact else None

    def _move(self, node: Node) -> None:
        inputs = list(node.inputs)
        data = operands(node)[: None if node.op == "Concat" else 1]
        dtype, *others = {self._type(x) for x in data if x.const is None} or {None}
        numbers = operands(node)[{"Clip": 1, "Pad": 2}.get(node.op, len(inputs)) :]
        if dtype is None or others or any(x.scalar is None for x in numbers):
            return
        data = [x.with_logical_dtype(dtype) for x in data]
        reals = [(x.scalar - q.zero_of(data[0])) * dtype.scale for x in numbers]
        if node.op == "Clip":
            is_relu = reals[0] == 0 and numbers[1].scalar == np.iinfo(data[0].dtype).max
            real = _clamped(self._real(data[0]), q.RELU if is_relu else (reals[0], reals[1]))
            return self._define(node.outputs[0], real, dtype, is_exact=True)
        inputs[: len(data)] = map(self._movable, data)
        inputs[len(inputs) - len(reals) :] = (self.b.const(real, FLOAT) for real in reals)
        for y, real in zip(node.outputs, self.b.repeat(node, inputs, FLOAT), strict=True):
            self._define(y, real, dtype, is_exact=True)

    def _add_to_sums(self, node: Node) -> None:
        """Adds a bias to quantized sums, as real numbers."""
        if dtype := next(filter(None, map(self._type, operands(node))), None):
            reals = (self._real(x.with_logical_dtype(dtype)) for x in operands(node))
            self._define(node.outputs[0], m.added(reals), dtype, is_exact=True)

    def _weights(
        self, x: Value, weight: Value, bias: Value | None, scales: Value | None, axis: int
    ) -> tuple[Value, Value | None]:
        """Returns a layer's real weights and bias. `axis` is that of the result's channels."""
        if scales is None or bias is None:
            return self._real(weight), None if bias is None else self._real(bias)
        grid = scales, np.zeros(int(scales.shape[0]), np.int8)
        real = self.b.op(
            "DequantizeLinear", weight, *grid, axis=axis, dtype=FLOAT, shape=weight.shape
        )
        return real, bias.cast(FLOAT) * a.reshape(scales, bias.shape) * x.model_dtype.scale

    def _convolution(self, node: Node) -> None:
        (y,), c, is_transposed = node.outputs, QuantizedConv.of(node), node.op == TRANSPOSED
        weight, bias = self._weights(c.x, c.weight, c.bias, c.weight_scales, int(is_transposed))
        is_vector = bias is not None and (is_transposed or c.has_bias_by_channel)
        inputs = (
            self._real(c.x),
            weight,
            a.flatten(bias) if bias is not None and is_vector else None,
        )
        settings: dict[str, Any] = {**c.geometry.attributes, "group": c.groups, "shape": y.shape}
        real = self.b.op("ConvTranspose" if is_transposed else "Conv", *inputs, **settings)
        if (then := c.requantization) is None:
            return self._define(y, real, sums_type(c.x, c.weight), is_exact=True)
        real = real if bias is None or is_vector else real + bias
        real = _clamped(real, then.clamp.bounds) if then.clamp else real
        real = real if c.residual is None else real + self._real(c.residual).cast(FLOAT)
        swishes = then.activation == quantized_layers.STEPWISE_HARD_SWISH
        real = activations.activated(real, ("HardSwish", ()) if swishes else then.activation)
        self._round(y, real, then.rounding)

    def _product(
        self,
        y: Value,
        x: Value,
        weight: Value,
        bias: Value | None = None,
        scales: Value | None = None,
    ) -> None:
        if x.rank > 2:
            real = m.matmul(self._real(x), self._real(weight))
        else:
            flips = weight.const is not None  # A linear layer's outputs come first, as is usual.
            weight = m.swapped(weight).with_logical_dtype(weight.logical_dtype) if flips else weight
            real = m.gemm(self._real(x), *self._weights(x, weight, bias, scales, 0), False, flips)
        if y.dtype == FLOAT:
            return self.replace(y, lambda: real)
        self._define(y, real, sums_type(x, weight), is_exact=True)


def _grid(dtype: DType) -> tuple[np.float32, np.generic]:
    return np.float32(dtype.scale), dtype.numpy.type(dtype.zero_point)


def _clamped(y: Value, bounds: q.Range) -> Value:
    if bounds == q.UNBOUNDED:
        return y
    return m.relu(y) if bounds == q.RELU else m.clip(y, *bounds)


def _pooled(x: Value, node: Node) -> Value:
    settings = composites.own_attributes(node)
    is_whole = settings["kernel"] in (None, x.shape[2:]) and settings["mode"] != PoolMode.MAXIMUM
    if is_whole and not any(settings["geometry"].padding):
        return x.b.op("GlobalAveragePool", x, shape=node.outputs[0].shape)
    return pool(x, **settings)
