"""Lowers convolutions with shared weights, in two and three dimensions, and their gradients.

These operators arrive in NCHW: `passes.layouts` has undone the other formats.
"""

from typing import Any

from lite.frontends.megengine import params
from lite.frontends.megengine.lowering import casts, products, requantization
from lite.frontends.megengine.lowering.ops.elementwise import compute
from lite.frontends.megengine.lowering.registry import OperatorBuilder, lowers
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir import quantization as q
from lite.ir.builder import Builder
from lite.ir.faults import Mismatch, Unsupported
from lite.ir.quantized_layers import TRANSPOSED, QuantizedConv
from lite.ir.value import INT32, Size, Value, differ
from lite.ir.windows import Geometry


def geometry_of(p: Any) -> Geometry:
    if getattr(p, "format", "NCHW") not in ("NCHW", "NCDHW"):
        raise Unsupported(f"format {p.format} is not supported")
    axes = "dhw" if hasattr(p, "pad_d") else "hw"
    fields = [[getattr(p, f"{f}_{axis}", 1) for axis in axes] for f in ("stride", "pad", "dilate")]
    if 0 in fields[0] + fields[2]:
        raise Mismatch("a stride or dilation is 0")
    return Geometry(*map(tuple, fields))


def onnx_filter(p: Any, weight: Value) -> tuple[Value, int]:
    """Returns the filter with its groups merged into the first axis, and their number."""
    spatial, groups, kind = len(geometry_of(p).strides), 1, weight.logical_dtype
    a.dims(weight, spatial + 2 + (p.sparse == "GROUP"))
    if p.sparse == "GROUP":
        groups = int(weight.shape[0])
        weight = a.reshape(weight, (groups * weight.shape[1], *weight.shape[2:]))
    if p.mode == "CONVOLUTION":
        weight = a.flip(weight, *range(-spatial, 0))
    return weight.with_logical_dtype(kind), groups


def check_channels(x: Value, wanted: Size) -> None:
    if differ(x.shape[1], wanted):
        raise Mismatch(f"its filter takes {wanted} channels, and gets {x.shape[1]}")


def convolve(
    b: OperatorBuilder,
    p: Any,
    x: Value,
    weight: Value,
    groups: int,
    bias: Value | None,
    z: Value | None,
) -> Value:
    layer = QuantizedConv(x, weight, bias, z, None, geometry_of(p), groups)
    shape = layer.result_shape()
    check_channels(x, weight.shape[1] * groups)
    accumulated = products.accumulator(x, weight)
    result, activation = b.output_dtype or accumulated, getattr(p, "activation", "IDENTITY")
    if not (x.is_float or products.are_bytes(x, weight)):
        raise Unsupported(f"it convolves {x.model_dtype.name}")
    gives_bytes = x.quantized and result.quantized and result.numpy.itemsize == 1
    has_sums = bias is None or (bias.quantized and bias.dtype == INT32)
    if gives_bytes and has_sums and activation in requantization.ACTIVATIONS:
        has_x86_layout = type(p) in (params.ConvBias, params.Convolution)
        then = requantization.of_convolution(layer, activation, result, has_x86_layout)
        if z is not None:
            a.expand(z, shape)  # This refuses a residual that does not broadcast.
        return layer._replace(requantization=then).add()
    if x.is_float:
        vector = a.flatten(bias) if bias is not None and layer.has_bias_by_channel else None
        y = b.op("Conv", x, weight, vector, **layer.geometry.attributes, group=groups, shape=shape)
        bias = bias if vector is None else None
    else:
        y = layer._replace(bias=None, residual=None).add()
    if bias is not None and bias.is_float == y.is_float:
        y, bias = y + bias.cast(y.dtype), None
    if bias is None and z is None and activation == "IDENTITY":
        return products.from_sums(y, accumulated, result)
    y = q.real(y.with_logical_dtype(accumulated) if accumulated.quantized else y)
    y = m.added([y, *(q.real(term).cast(y.dtype) for term in (bias, z) if term is not None)])
    return casts.as_result(y if activation == "IDENTITY" else compute(activation, y), result)


@lowers("Convolution", "Convolution3D", "ConvBiasForward", operands="typed")
def convolution(
    b: OperatorBuilder,
    p: Any,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    z: Value | None = None,
) -> Value:
    return convolve(b, p, x, *onnx_filter(p, weight), bias, z)


@lowers("BatchConvBiasForward", operands="typed")
def batch_convolution(
    b: OperatorBuilder, p: params.BatchConvBias, x: Value, weight: Value, *added: Value
) -> Value:
    """Convolves each item with its own filter, as the groups of one convolution."""
    if p.sparse != "DENSE":
        raise Unsupported("MegEngine defines no grouped form")
    weight, batch = onnx_filter(p._replace(sparse="GROUP"), weight)

    def merged(t: Value) -> Value:
        whole = a.expand(t, (batch, *a.dims(t, 4)[1:]))
        return a.rearrange(whole, "n c h w -> 1 nc h w").with_logical_dtype(t.logical_dtype)

    bias, z = (*map(merged, added), None, None)[:2]
    y = convolve(b, p, merged(x), weight, batch, bias, z)
    return a.rearrange(y, "1 nc h w -> n c h w", n=batch).with_logical_dtype(y.logical_dtype)


@lowers("ConvolutionBackwardData", "Convolution3DBackwardData", operands="typed")
def transposed(
    b: OperatorBuilder, p: Any, weight: Value, x: Value, like: Value | None = None
) -> Value:
    geometry, (weight, groups) = geometry_of(p), onnx_filter(p, weight)
    accumulated = products.accumulator(x, weight)
    a.dims(x, weight.rank)
    check_channels(x, weight.shape[0])
    if not (x.is_float or products.are_bytes(x, weight)):
        raise Unsupported(f"it convolves {x.model_dtype.name}")

    def spread(geometry: Geometry) -> Value:
        layer = QuantizedConv(x, weight, geometry=geometry, groups=groups)
        if not x.is_float:
            return layer.add(TRANSPOSED)
        settings = {**geometry.attributes, "group": groups, "shape": layer.result_shape(TRANSPOSED)}
        return b.op("ConvTranspose", x, weight, **settings)

    sizes = geometry.transposed_output(x, weight.shape[2:])
    if like is None or sizes == list(a.dims(like, x.rank)[2:]):
        sums = spread(geometry)
    else:  # What `like` adds at the ends is the padding's part of the result, and then zeros.
        zeros = (0,) * len(sizes)
        sums = spread(geometry._replace(padding=zeros))
        sums = a.pad(sums, zeros, [stride - 1 for stride in geometry.strides])
        for axis, pad in enumerate(geometry.padding, 2):
            sums = a.window(sums, axis, pad, like.shape[axis])
    return products.from_sums(sums, accumulated, b.output_dtype or accumulated)


@lowers("ConvolutionBackwardFilter", "Convolution3DBackwardFilter")
def filter_gradient(b: Builder, p: Any, x: Value, dy: Value, like: Value) -> Value:
    weight, groups = onnx_filter(p, like)
    kernel, spatial = weight.shape[2:], weight.rank - 2
    windows = a.sliding(x, kernel, *geometry_of(p))
    places, taps = a.product(dy.shape[2:]), a.product(kernel)
    windows = a.reshape(windows, (x.shape[0], groups, weight.shape[1], places, taps))
    dy = a.reshape(dy, (x.shape[0], groups, weight.shape[0] // groups, places))
    gradient = a.reshape(m.einsum("ngipk,ngop->goik", windows, dy), like.shape)
    return a.flip(gradient, *range(-spatial, 0)) if p.mode == "CONVOLUTION" else gradient
