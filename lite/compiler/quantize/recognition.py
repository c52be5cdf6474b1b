"""Reads float nodes between DequantizeLinear and QuantizeLinear as quantized nodes.

A quantized ONNX file says `Q(Relu(Conv(DQ(x), DQ(w), DQ(bias))))`, and means one convolution of
bytes. The pass follows each float that only stands for bytes, also through the nodes that move it.
A convolution of such floats that is rounded again becomes a `QuantizedConv`, and a linear layer
becomes a `QuantizedMatMul`. Any other pair becomes lite's own `Dequantize` and `Quantize`, in which
later passes find sums and the like. All of them keep ONNX's rounding: halves go to the even side.

Signed bytes are computed as uint8, with a zero point that is 128 higher.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lite.compiler.quantize import kernels
from lite.ir import activations, pooling, quantized_layers
from lite.ir import arrays as a
from lite.ir import quantization as q
from lite.ir.dtypes import Array, DType
from lite.ir.graph import Graph, operands
from lite.ir.kernel_choices import PoolMode
from lite.ir.protos import Node
from lite.ir.quantized_layers import QuantizedConv, Requantization
from lite.ir.rewriter import MOVES, Context, Lazy, Rewriter, constants
from lite.ir.value import FLOAT, INT8, UINT8, Value
from lite.ir.windows import Geometry

_MOST_TERMS = 2**15  # of one sum, so that it fits 31 bits beside its bias
_LARGEST_BIAS = 2**23  # steps


class _Bytes(NamedTuple):
    """Describes the bytes that a float value stands for."""

    dtype: DType
    make: Callable[[], Value]

    def typed(self) -> Value:
        return self.make().with_logical_dtype(self.dtype)


def _dtype(scale: Value, zero: Value) -> DType | None:
    """Returns the unsigned type of a grid that has one sound scale."""
    if scale.scalar is None or zero.scalar is None or not 1e-20 < scale.scalar < 1e20:
        return None
    return DType("quint8", scale.scalar, zero.scalar + 128 * (zero.dtype == INT8))


class Recognition(Rewriter):
    needs = ("DequantizeLinear",)

    def __init__(self, graph: Graph, context: Context) -> None:
        super().__init__(graph, context)
        self._rounded: dict[str, Callable[[], Value]] = {}  # the uint8 forms of the file's bytes
        self._bytes: dict[str, _Bytes] = {}  # by the names of floats

    def visit(self, node: Node) -> None:
        (x, *rest), y = operands(node), node.outputs[0]
        if node.op == "QuantizeLinear" and (dtype := _dtype(*rest)):
            rounding = q.Rounding(dtype, dtype.scale, divides=True, to_even=True)
            made = self._rounded[y.name] = Lazy(self.b, lambda: self._round(x, rounding))
            self.replace(y, lambda: q.signed(made()) if y.dtype == INT8 else made())
        elif node.op == "DequantizeLinear" and x.const is None and (dtype := _dtype(*rest)):
            stored = self._rounded.get(x.name) or Lazy(self.b, lambda: q.unsigned(x))
            self._define(y, _Bytes(dtype, stored))
        elif x.name not in self._bytes or any(map(self.has_data_dependent_shape, node.outputs)):
            return
        elif node.op in ("Gemm", "MatMul"):
            self._linear(node, x, *rest)
        elif node.op in MOVES or (node.op == "Resize" and node.attributes["mode"] == "nearest"):
            self._move(node)

    def _define(self, y: Value, stored: _Bytes) -> None:
        self._bytes[y.name] = stored
        self.replace(y, lambda: q.real(stored.typed()), stored.make)

    def _move(self, node: Node) -> None:
        count = len(node.inputs) if node.op == "Concat" else 1
        parts = [own for x in operands(node)[:count] if (own := self._bytes.get(x.name))]
        is_odd_pool = node.op == "MaxPool" and node.outputs[0].rank != 4
        if len(parts) < count or len({part.dtype for part in parts}) > 1 or is_odd_pool:
            return

        def moved() -> tuple[Value, ...]:
            how = node.attributes
            if node.op == "MaxPool" and how["pads"][:2] == how["pads"][2:]:
                geometry = Geometry(how["strides"], how["pads"][:2])
                return (
                    pooling.pool(parts[0].typed(), how["kernel_shape"], geometry, PoolMode.MAXIMUM),
                )
            return self.b.repeat(node, [*(p.make() for p in parts), *node.inputs[count:]], UINT8)

        results = Lazy(self.b, moved)
        for place, y in enumerate(node.outputs):
            self._define(y, _Bytes(parts[0].dtype, lambda at=place: results()[at]))  # type: ignore[misc]

    def _round(self, x: Value, rounding: q.Rounding) -> Value:
        """Returns the bytes that a rounding makes of the float `x`."""
        node = self.source(x, "Relu", "Clip", "Concat", "Conv")
        if (own := self._bytes.get(x.name)) and own.dtype == rounding.dtype:
            return q.clamped(own.make(), rounding)
        if node and node.op == "Concat":
            return a.concat(
                [self._round(v, rounding) for v in operands(node)], node.attributes["axis"]
            )
        if node and node.op == "Conv" and (layer := self._convolution(node, rounding)):
            self.b.origin = node.origin
            return layer.add()
        clamp = activations.activation_of(node) if node else None
        if node and clamp and rounding.bounds == q.UNBOUNDED:
            bounds = _on_grid(clamp[1] or q.RELU, rounding.dtype)
            return self._round(operands(node)[0], rounding._replace(bounds=bounds))
        return q.quantize(x, rounding)

    def _weights(self, real: Value, axis: int) -> tuple[Value, Array] | None:
        """Reads constant weights as bytes, and a scale for each channel along the axis."""
        node = self.source(real, "DequantizeLinear")
        known = constants(operands(node)) if node else None
        if not (node and known) or known[0].itemsize > 1:
            return None
        (stored, scales, zeros), count = known, int(real.shape[axis])
        is_sound = (
            0 < stored.size <= count * _MOST_TERMS and ((scales > 1e-20) & (scales < 1e20)).all()
        )
        if not is_sound or node.attributes.get("axis", axis) != axis or np.ptp(zeros.astype(int)):
            return None
        weight, zero = operands(node)[0], int(zeros.flat[0])
        if stored.dtype == INT8 and zero:
            weight, zero = q.unsigned(weight), zero + 128
        dtype = DType("qint8" if weight.dtype == INT8 else "quint8", 1.0, zero)
        return weight.with_logical_dtype(dtype), np.broadcast_to(scales, count).copy()

    @np.errstate(all="ignore")
    def _steps(self, bias: Value | None, units: Array) -> Array | None:
        """Counts a constant bias in steps of the sums, as int32 if those are whole."""
        if bias is None:
            return np.zeros(len(units), np.int32)
        node = self.source(bias, "DequantizeLinear")
        if bias.shape != units.shape or not (
            known := constants(operands(node) if node else [bias])
        ):
            return None
        real = (known[0].astype(float) - known[2]) * known[1] if node else known[0].astype(float)
        steps: Array = real / units
        if node and np.allclose(known[1], units, 1e-6, 0):
            steps = known[0].astype(float) - known[2]
        whole: Array = np.rint(steps)
        is_whole = np.allclose(steps, whole, 2e-7, 1e-6) and abs(whole).max() < _LARGEST_BIAS
        return whole.astype(np.int32) if is_whole else steps.astype(FLOAT)

    def _convolution(self, node: Node, rounding: q.Rounding) -> QuantizedConv | None:
        (x, real, *bias), how = operands(node), node.attributes
        own, found = self._bytes.get(x.name), self._weights(real, 0)
        if not (own and found) or x.rank != 4:
            return None
        (weight, scales), stored = found, own.typed()
        steps = self._steps(bias[0] if bias else None, scales * np.float32(own.dtype.scale))
        if steps is None or not np.isfinite(steps).all():
            return None
        before, after = how["pads"][:2], how["pads"][2:]
        if before != after:  # The kernels pad both sides alike.
            padded = a.pad(stored, before, after, own.dtype.zero_point)
            stored, before = padded.with_logical_dtype(own.dtype), (0, 0)
        then = Requantization(own.dtype.scale, rounding, scales_bias_apart=steps.dtype == FLOAT)
        vectors = a.along(self.b.const(steps), 1, 4), None, self.b.const(scales)
        geometry = Geometry(how["strides"], before, how["dilations"])
        layer = QuantizedConv(stored, weight, *vectors, geometry, how["group"], then)
        is_native = self.target.int8_kernels and kernels.takes(layer)
        return layer if is_native or steps.dtype != FLOAT else None

    def _linear(self, node: Node, x: Value, real: Value, bias: Value | None = None) -> None:
        (y,), own, flips = node.outputs, self._bytes[x.name], node.attributes.get("transB", 0)
        turn = self.source(real, "Transpose")
        if turn and real.rank == 2:
            real, flips = operands(turn)[0], not flips
        found = self._weights(real, int(not flips)) if real.rank == 2 else None
        if not found or node.attributes.get("transA") or not self.is_nonempty(x):
            return
        weight, scales = found
        steps = self._steps(bias, scales * np.float32(own.dtype.scale))
        is_whole = steps is not None and steps.dtype != FLOAT

        def product() -> Value:
            rows = a.reshape(own.make(), (a.product(x.shape[:-1]), x.shape[-1]))
            columns = a.transpose(weight, 1, 0) if flips else weight
            made = quantized_layers.matmul(
                rows.with_logical_dtype(own.dtype),
                columns.with_logical_dtype(weight.logical_dtype),
                self.b.const(steps if is_whole else np.zeros(len(scales)), np.int32),
                self.b.const(scales),
            )
            return a.reshape(made if is_whole or bias is None else made + bias, y.shape)

        self.replace(y, product)


def _on_grid(bounds: Sequence[float], dtype: DType) -> q.Range:
    """Rounds the bounds of a clamp as its results are rounded."""
    with np.errstate(all="ignore"):
        steps = np.rint(np.array(bounds, FLOAT) / np.float32(dtype.scale)).clip(-512, 512)
    low, high = (float(step) * dtype.scale for step in steps)
    return low, high
