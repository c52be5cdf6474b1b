"""Convolutions with shared weights, in two and three dimensions, and their gradients.

They arrive in NCHW: `passes.layouts` has undone the other formats.
"""

from typing import Any, NamedTuple

import numpy as np

from lite.frontends.megengine import params
from lite.frontends.megengine.lowering import products, requantization
from lite.frontends.megengine.lowering import quantization as q
from lite.frontends.megengine.lowering.ops.elementwise import compute
from lite.frontends.megengine.lowering.registry import lowers
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir.builder import Builder
from lite.ir.dtypes import DType
from lite.ir.faults import Mismatch, Unsupported
from lite.ir.value import INT32, UINT8, Size, Sizes, Value, differ, shown


class Geometry(NamedTuple):
    strides: tuple[int, ...]
    padding: tuple[int, ...]
    dilations: tuple[int, ...]

    @classmethod
    def of(cls, p: Any) -> "Geometry":
        if getattr(p, "format", "NCHW") not in ("NCHW", "NCDHW"):
            raise Unsupported(f"format {p.format} is not supported")
        axes = "dhw" if hasattr(p, "pad_d") else "hw"
        fields = [
            [getattr(p, f"{f}_{axis}", 1) for axis in axes] for f in ("stride", "pad", "dilate")
        ]
        if 0 in fields[0] + fields[2]:
            raise Mismatch("a stride or dilation is 0")
        return cls(*map(tuple, fields))

    @property
    def attributes(self) -> dict[str, Any]:
        return {"strides": self.strides, "pads": self.padding * 2, "dilations": self.dilations}

    def reach(self, kernel: Sizes) -> list[Size]:
        return [(size - 1) * d + 1 for size, d in zip(kernel, self.dilations, strict=True)]

    def output(self, x: Value, kernel: Sizes) -> list[Size]:
        sizes = a.dims(x, len(self.strides) + 2)[2:]
        parts = zip(sizes, self.padding, self.reach(kernel), self.strides, strict=True)
        # One sum for each size, so that equal unknown sizes are seen to be equal.
        results = [(n + (2 * pad - reach + step)) // step for n, pad, reach, step in parts]
        if any(isinstance(n, int) and n < 1 for n in results):
            raise Mismatch(f"a window of {shown(kernel)} does not fit into {shown(x.shape)}")
        return results


def onnx_filter(p: Any, weight: Value) -> tuple[Value, int]:
    """The filter with its groups merged into the first axis, and their number."""
    spatial, groups, kind = len(Geometry.of(p).strides), 1, weight.kind
    a.dims(weight, spatial + 2 + (p.sparse == "GROUP"))
    if p.sparse == "GROUP":
        groups = int(weight.shape[0])
        weight = a.reshape(weight, (groups * weight.shape[1], *weight.shape[2:]))
    if p.mode == "CONVOLUTION":
        weight = a.flip(weight, *range(-spatial, 0))
    return weight.with_logical_dtype(kind), groups


def _check_channels(x: Value, wanted: Size) -> None:
    if differ(x.shape[1], wanted):
        raise Mismatch(f"its filter takes {wanted} channels, and gets {x.shape[1]}")


def _channel_bias(bias: Value | None, weight: Value) -> Value | None:
    """The bias as a vector, if it is one number for each channel."""
    if bias is None or bias.shape != (1, weight.shape[0], *[1] * (weight.rank - 2)):
        return None
    return a.flatten(bias)


def convolve(
    b: Builder, p: Any, x: Value, weight: Value, groups: int, bias: Value | None, z: Value | None
) -> Value:
    geometry = Geometry.of(p)
    shape = (x.shape[0], weight.shape[0], *geometry.output(x, weight.shape[2:]))
    _check_channels(x, weight.shape[1] * groups)
    settings = {**geometry.attributes, "group": groups, "shape": shape}
    accumulated = products.accumulator(x, weight)
    result = b.operator.output_dtype or accumulated
    activation = getattr(p, "activation", "IDENTITY")
    vector = _channel_bias(bias, weight)
    if not (x.is_float or products.are_bytes(x, weight)):
        raise Unsupported(f"it convolves {x.model_dtype.name}")
    if x.quantized and result.quantized and result.numpy.itemsize == 1:
        has_sums = bias is None or (bias.quantized and bias.dtype == INT32)
        if b.target.exact_int8 and has_sums and activation in requantization.ACTIVATIONS:
            on_x86 = type(p) in (params.ConvBias, params.Convolution)
            operands = (x, weight, bias, z, activation, accumulated, result, settings, on_x86)
            layer = requantization.Convolution(*operands)
            made = layer.native()
            return (
                layer.from_sums(_integer_sums(x, weight, geometry, settings))
                if made is None
                else made
            )
        plain = z is None and activation in ("IDENTITY", "RELU")
        if plain and (bias is None or (vector is not None and bias.dtype == INT32)):
            stored = _requantizing(x, weight, vector, accumulated, result, settings)
            return q.clamped(stored, result, relu=activation == "RELU")
    if x.is_float:
        y = b.op("Conv", x, weight, vector, **settings)
        bias = bias if vector is None else None
    else:
        y = _integer_sums(x, weight, geometry, settings)
    if bias is not None and bias.is_float == y.is_float:
        y, bias = y + bias.cast(y.dtype), None
    if bias is None and z is None and activation == "IDENTITY":
        return products.from_sums(y, accumulated, result)
    y = q.real(y.with_logical_dtype(accumulated) if accumulated.quantized else y)
    y = m.added([y, *(q.real(term).cast(y.dtype) for term in (bias, z) if term is not None)])
    y = y if activation == "IDENTITY" else compute(activation, y)
    # These floats carry errors of their own, so the last one before a half means nothing.
    is_byte = x.quantized and result.quantized and result.numpy.itemsize == 1
    return q.quickly(y, result) if is_byte and not b.target.exact_int8 else q.as_result(y, result)


def _integer_sums(x: Value, weight: Value, geometry: Geometry, settings: dict[str, Any]) -> Value:
    b, kernel, (batch, _, *sizes) = x.b, weight.shape[2:], settings["shape"]
    x, x_zero = products.data_operand(x)
    taps = a.product(kernel)
    if (
        not b.target.signed_weights
        or settings["group"] > 1
        or not isinstance(taps, int)
        or taps > 49
    ):
        weight, weight_zero = products.data_operand(weight)
        return b.op("ConvInteger", x, weight, x_zero, weight_zero, dtype=INT32, **settings)
    # A product of each pixel's gathered window is twice as fast as ConvInteger.
    weight, weight_zero = products.weight_operand(weight)
    padding = (*geometry.padding, 0)
    pixels, rank = a.pad(a.move_axis(x, 1, -1), padding, padding, int(x_zero)), len(sizes)
    steps = zip(sizes, kernel, geometry.strides, geometry.dilations, strict=True)
    places = [
        a.arange(b, size, axis, 2 * rank) * stride
        + a.arange(b, window, rank + axis, 2 * rank) * gap
        for axis, (size, window, stride, gap) in enumerate(steps)
    ]
    if (taps, set(geometry.strides)) != (1, {1}):
        flat = a.reshape(pixels, (batch, a.product(pixels.shape[1:-1]), x.shape[1]))
        windows = a.take(flat, 1, a.flat_index(places, pixels.shape[1:-1]))
        pixels = a.reshape(windows, (batch, *sizes, taps * x.shape[1]))
    matrix = a.reshape(a.transpose(weight, *range(2, weight.rank), 1, 0), (-1, weight.shape[0]))
    shape = (batch, *sizes, weight.shape[0])
    operands = (pixels, matrix, x_zero, weight_zero)
    return a.move_axis(b.op("MatMulInteger", *operands, shape=shape, dtype=INT32), -1, 1)


@np.errstate(all="ignore")
def _rounding_away(factor: np.float32) -> np.float32:
    """MegEngine multiplies the sums by `factor` and rounds halves away from zero. The kernel takes
    them to the even side: it gets the neighbouring factor that misses least often."""
    sums = (np.rint((np.arange(256) + 0.5) / factor)[:, None] + (-1, 0, 1)).astype(np.float32)
    wanted = np.floor((sums * factor).astype(np.float64) + 0.5)
    above = np.nextafter(factor, np.float32(np.inf))
    return min(factor, above, key=lambda each: np.count_nonzero(np.rint(sums * each) != wanted))


def _requantizing(
    x: Value,
    weight: Value,
    bias: Value | None,
    accumulated: DType,
    result: DType,
    settings: dict[str, Any],
) -> Value:
    factor = _rounding_away(np.float32(accumulated.scale) / np.float32(result.scale))
    one, zero = np.float32(1), np.uint8(result.zero_point + q.shift(result))
    (x, x_zero), (weight, weight_zero) = products.data_operand(x), products.weight_operand(weight)
    operands = (x, one, x_zero, weight, factor, weight_zero, one, zero, bias)
    return x.b.op("QLinearConv", *operands, dtype=UINT8, **settings)


@lowers("Convolution", "Convolution3D", "ConvBiasForward", operands="typed")
def convolution(
    b: Builder, p: Any, x: Value, weight: Value, bias: Value | None = None, z: Value | None = None
) -> Value:
    return convolve(b, p, x, *onnx_filter(p, weight), bias, z)


@lowers("BatchConvBiasForward", operands="typed")
def batch_convolution(
    b: Builder, p: params.BatchConvBias, x: Value, weight: Value, *added: Value
) -> Value:
    """Each item has its own filter: the items become the groups of one convolution."""
    if p.sparse != "DENSE":
        raise Unsupported("MegEngine defines no grouped form")
    weight, batch = onnx_filter(p._replace(sparse="GROUP"), weight)

    def merged(t: Value) -> Value:
        whole = a.expand(t, (batch, *a.dims(t, 4)[1:]))
        return a.rearrange(whole, "n c h w -> 1 nc h w").with_logical_dtype(t.kind)

    bias, z = (*map(merged, added), None, None)[:2]
    y = convolve(b, p, merged(x), weight, batch, bias, z)
    return a.rearrange(y, "1 nc h w -> n c h w", n=batch).with_logical_dtype(y.kind)


@lowers("ConvolutionBackwardData", "Convolution3DBackwardData", operands="typed")
def transposed(b: Builder, p: Any, weight: Value, x: Value, like: Value | None = None) -> Value:
    return convolve_transposed(b, p, x, *onnx_filter(p, weight), like)


def convolve_transposed(
    b: Builder, p: Any, x: Value, weight: Value, groups: int, like: Value | None = None
) -> Value:
    geometry, accumulated = Geometry.of(p), products.accumulator(x, weight)
    a.dims(x, weight.rank)
    _check_channels(x, weight.shape[0])
    parts = zip(x.shape[2:], geometry.strides, geometry.reach(weight.shape[2:]), strict=True)
    whole = [(size - 1) * stride + reach for size, stride, reach in parts]
    sizes = [size - 2 * pad for size, pad in zip(whole, geometry.padding, strict=True)]
    wanted = sizes if like is None else list(a.dims(like, x.rank)[2:])
    lead = (x.shape[0], weight.shape[1] * groups)

    def spread(x: Value, weight: Value) -> Value:
        settings = {**geometry.attributes, "group": groups}
        if wanted == sizes:
            return b.op("ConvTranspose", x, weight, shape=(*lead, *sizes), **settings)
        # What `like` adds at the ends is the padding's part of the result, then zeros.
        del settings["pads"]
        y = b.op("ConvTranspose", x, weight, shape=(*lead, *whole), **settings)
        y = a.pad(y, [0] * len(whole), [stride - 1 for stride in geometry.strides])
        for axis, (pad, size) in enumerate(zip(geometry.padding, wanted, strict=True), 2):
            y = a.window(y, axis, pad, size)
        return y

    if x.is_float:
        sums = spread(x, weight)
    else:  # ONNX has no integer form
        digits = _digits(weight, groups)
        sums = m.added(spread(q.centered(x), part).cast(INT32) * unit for part, unit in digits)
    return products.from_sums(sums, accumulated, b.operator.output_dtype or accumulated)


def _digits(weight: Value, groups: int) -> list[tuple[Value, int]]:
    """A transposed filter as float parts and their units, such that no part's products with bytes
    sum to more than 2**24, up to which floats are exact."""
    if weight.const is None:
        return [(q.centered(weight), 1)]
    rest, parts = weight.const.astype(np.int32) - q.zero_of(weight), list[Any]()

    def fits(part: Any) -> bool:
        by_channel = abs(part).reshape(groups, -1, part.shape[1], part[0, 0].size).sum((1, 3))
        return bool(255 * by_channel.max() <= 2**24)

    while abs(rest).max(initial=0) > 2 and not fits(rest):
        parts.append((rest + 2) % 4 - 2)
        rest = (rest - parts[-1]) // 4
    return [(weight.b.const(part, np.float32), 4**n) for n, part in enumerate([*parts, rest])]


@lowers("ConvolutionBackwardFilter", "Convolution3DBackwardFilter")
def filter_gradient(b: Builder, p: Any, x: Value, dy: Value, like: Value) -> Value:
    weight, groups = onnx_filter(p, like)
    kernel, spatial = weight.shape[2:], weight.rank - 2
    windows = a.sliding(x, kernel, *Geometry.of(p))
    places, taps = a.product(dy.shape[2:]), a.product(kernel)
    windows = a.reshape(windows, (x.shape[0], groups, weight.shape[1], places, taps))
    dy = a.reshape(dy, (x.shape[0], groups, weight.shape[0] // groups, places))
    gradient = a.reshape(m.einsum("ngipk,ngop->goik", windows, dy), like.shape)
    return a.flip(gradient, *range(-spatial, 0)) if p.mode == "CONVOLUTION" else gradient
