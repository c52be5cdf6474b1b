"""Quantized operators as float ones between DequantizeLinear and QuantizeLinear: `Target.qdq`.

Runtimes fuse that form into their own int8 kernels. It is the one that TensorRT takes: int8 with
zero point 0, constant scales, weights that come straight from DequantizeLinear, and float biases.
Only a dump's `quint8` and `quint4` keep their zero points. QuantizeLinear takes halves to the even
side, so results can differ from MegEngine's.
"""

import collections
import math
from collections.abc import Callable, Sequence

import numpy as np

from lite.frontends.megengine.graph import Graph
from lite.frontends.megengine.lowering import products
from lite.frontends.megengine.lowering import quantization as q
from lite.frontends.megengine.lowering.ops.convolution import (
    convolve,
    convolve_transposed,
    onnx_filter,
)
from lite.frontends.megengine.lowering.ops.elementwise import compute
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir.builder import Builder
from lite.ir.dtypes import DType
from lite.ir.operator import Operator
from lite.ir.value import FLOAT, UINT8, Value

Lower = Callable[[Builder, Operator, list[Value]], list[Value]]  # as for any other target

_MOVES = "AxisAddRemove Broadcast Concat Dimshuffle Pack Reshape Split Subtensor Unpack".split()
_CONVOLUTIONS = ("Convolution", "Convolution3D", "ConvBiasForward")
_TRANSPOSED = ("ConvolutionBackwardData", "Convolution3DBackwardData")
_PRODUCTS = (*_CONVOLUTIONS, *_TRANSPOSED, "BatchConvBiasForward", "MatrixMul", "BatchedMatrixMul")


def _is_byte(dtype: DType | None) -> bool:
    return dtype is not None and dtype.quantized and dtype.numpy.itemsize == 1


def _same_steps(first: DType, second: DType) -> bool:
    return first.name == second.name == "qint32" and math.isclose(
        first.scale, second.scale, rel_tol=1e-5
    )


def _grid(dtype: DType) -> tuple[np.float32, np.generic]:
    return np.float32(dtype.scale), dtype.numpy.type(dtype.zero_point)


def _clamped(y: Value, bounds: tuple[float, float]) -> Value:
    if bounds == (-math.inf, math.inf):
        return y
    return m.relu(y) if bounds == (0, math.inf) else m.clip(y, *bounds)


class Pairs:
    """Lowers the operators of one graph. Those with no such form keep their integer arithmetic."""

    def __init__(self, graph: Graph, plain: Lower) -> None:
        self._plain = plain
        self._readers = collections.Counter(output.variable for output in graph.outputs)
        self._readers.update(
            v for o in graph.operators if o.type != "GetVarShape" for v in o.inputs
        )
        self._sources: dict[str, Value] = {}  # of the results of DequantizeLinear
        # The floats before a rounding that changes nothing, as after a reshape.
        self._exact: dict[tuple[str, DType | None], Value] = {}
        # The floats before a tuned convolution's rounding, which its only reader may leave out.
        self._unrounded: dict[str, Value] = {}

    def lower(self, b: Builder, operator: Operator, operands: list[Value]) -> list[Value]:
        if operator.type.startswith("Int8"):
            return [self._tuned(b, operator, *operands)]
        is_constant = all(x.const is not None for x in operands)
        results = None if is_constant else self._dumped(b, operator, operands)
        return self._plain(b, operator, operands) if results is None else results

    def _real(self, x: Value) -> Value:
        """Bytes come straight from DequantizeLinear."""
        if not q.is_small(x):
            return self._exact.get((x.name, x.kind), q.real(x))
        stored = q.to_model(x)
        y = x.b.op("DequantizeLinear", stored, *_grid(x.model_dtype), shape=x.shape, dtype=FLOAT)
        self._sources[y.name] = x
        return y

    def _movable(self, x: Value) -> Value:
        """With no new pair between two moves, which may then cancel."""
        return self._exact.get((x.name, x.kind), self._real(x))

    def _rounded(self, y: Value, dtype: DType, is_exact: bool = False) -> Value:
        if (source := self._sources.get(y.name)) is not None and source.kind == dtype:
            return source
        if not _is_byte(dtype):
            x = q.as_result(y, dtype)
        else:
            low, high = ((limit - dtype.zero_point) * dtype.scale for limit in dtype.limits)
            inside = m.clip(y, low, high) if dtype.name.endswith("4") else y
            x = y.b.op("QuantizeLinear", inside, *_grid(dtype), shape=y.shape, dtype=dtype.numpy)
            x = x.with_logical_dtype(dtype)
        if is_exact:
            self._exact[x.name, x.kind] = y
        return x

    def _in_float(self, b: Builder, operator: Operator, operands: Sequence[Value]) -> list[Value]:
        b.operator = operator._replace(output_dtype=None)
        return self._plain(b, b.operator, list(operands))

    def _dumped(self, b: Builder, operator: Operator, xs: list[Value]) -> list[Value] | None:
        name, p, x, kind = operator.type, operator.params, xs[0], xs[0].model_dtype
        dtype = operator.output_dtype or kind
        if name == "TypeCvt" and (_is_byte(p) or (x.quantized and p.name == "float32")):
            return [x if kind == p else self._rounded(self._movable(x).cast(FLOAT), p)]
        if name == "RelayoutFormat" and _is_byte(dtype):
            y = x.cast(FLOAT) - 128 if x.dtype == UINT8 and not x.quantized else self._real(x)
            return [self._rounded(self._in_float(b, operator, [y.cast(FLOAT)])[0], dtype)]
        if not x.quantized:
            return None
        if name in _PRODUCTS and products.are_bytes(*xs[:2]):
            return [self._product(b, operator, xs)]
        if name in _MOVES and all(y.kind == kind for y in xs if y.quantized):
            moved = self._in_float(b, operator, [self._movable(y) if y.kind else y for y in xs])
            return [self._rounded(y, kind, is_exact=True) for y in moved]
        if name == "ElemwiseMultiType" and p.mode.startswith("Q") and _is_byte(dtype):
            return [self._rounded(compute(p.mode[1:], *map(self._real, xs)).cast(FLOAT), dtype)]
        are_sums = all(_same_steps(y.model_dtype, dtype) for y in xs)
        if name == "Elemwise" and p.mode == "ADD" and are_sums:  # a bias
            return [self._rounded(m.added(map(self._real, xs)), dtype, is_exact=True)]
        if name == "Padding" and p.padding_mode == "CONSTANT":
            # It fills with the stored number.
            if p.padding_val != kind.zero_point:
                return None
            operator = operator._replace(params=p._replace(padding_val=0))
        keeps_scale = name in ("Pooling", "AdaptivePooling", "Padding")
        keeps_scale |= name == "Resize" and p.format == "NCHW" and p.interpolation != "CUBIC"
        keeps_scale |= name == "Reduce" and p.data_type == "DEFAULT"
        keeps_scale |= name == "Elemwise" and p.mode == "RELU" and not kind.zero_point
        if keeps_scale and q.is_small(x) and dtype == kind:
            return [self._rounded(self._in_float(b, operator, [self._real(x), *xs[1:]])[0], kind)]
        return None

    def _product(self, b: Builder, operator: Operator, xs: list[Value]) -> Value:
        """A filter is rearranged as bytes, before DequantizeLinear."""
        p, sums = operator.params, products.accumulator(*xs[:2])
        dtype, b.operator = operator.output_dtype or sums, operator._replace(output_dtype=None)
        if operator.type in _CONVOLUTIONS:
            weight, groups = onnx_filter(p, xs[1])
            bias, z = (*map(self._real, xs[2:]), None, None)[:2]
            y = convolve(b, p, self._real(xs[0]), self._real(weight), groups, bias, z)
        elif operator.type in _TRANSPOSED:
            weight, groups = onnx_filter(p, xs[0])
            y = convolve_transposed(b, p, self._real(xs[1]), self._real(weight), groups, *xs[2:])
        else:
            (y,) = self._in_float(b, operator, list(map(self._real, xs)))
        return self._rounded(y, dtype, is_exact=_same_steps(sums, dtype))

    def _tuned(self, b: Builder, operator: Operator, x: Value, *others: Value) -> Value:
        """The operators of `passes.int8`. As on lite's own kernels, a convolution is not rounded
        before the one activation or sum that reads it: runtimes fuse the two only then."""
        name, (setting, bounds) = operator.type.removeprefix("Int8"), operator.params
        early = self._unrounded.get(x.name, self._real(x))
        match name:
            case "Convolution" | "Transposed" | "MatrixMul":
                y = self._layer(b, operator, x, *others)
            case "Add" if x.name in self._unrounded:
                y = early + self._real(others[0])
            case "Add":
                y = self._unrounded.get(others[0].name, self._real(others[0])) + early
            case "Mul":
                y = self._real(x) * self._real(others[0])
            case "LeakyRelu":
                y = early.apply("LeakyRelu", alpha=float(setting))
            case "Silu":
                y = early * m.sigmoid(early)
            case "Sigmoid":
                y = m.sigmoid(self._real(x))
            case "Mean":
                y = b.op("GlobalAveragePool", self._real(x), shape=(*a.dims(x, 4)[:2], 1, 1))
            case "Reshaped":
                return x
            case _:  # Quantize and Clamp
                y = self._real(x)
        y = _clamped(y, bounds)
        assert operator.output_dtype is not None
        result = self._rounded(y, operator.output_dtype)
        if name == "Convolution" and self._readers[operator.outputs[0]] == 1:
            self._unrounded[result.name] = y
        return result

    def _layer(
        self, b: Builder, operator: Operator, x: Value, weight: Value, scales: Value, bias: Value
    ) -> Value:
        """Its weights have a scale for each channel of the result."""
        p, b.operator = operator.params[0], operator._replace(output_dtype=None)
        terms = bias.cast(FLOAT) * scales * x.model_dtype.scale
        zeros = np.zeros(int(scales.shape[0]), np.int8)

        def real(taps: Value, axis: int) -> Value:
            operands = (taps, scales, zeros)
            return b.op("DequantizeLinear", *operands, axis=axis, shape=taps.shape, dtype=FLOAT)

        if operator.type == "Int8MatrixMul":
            return m.gemm(self._real(x), real(weight, 0), terms, False, True)
        (weight, groups), terms = onnx_filter(p, weight), a.reshape(terms, (1, -1, 1, 1))
        if operator.type == "Int8Convolution":
            return convolve(b, p, self._real(x), real(weight, 0), groups, terms, None)
        filters = real(a.transpose(weight, 1, 0, 2, 3), 1)
        return convolve_transposed(b, p, self._real(x), filters, groups) + terms
