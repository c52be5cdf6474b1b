"""Makes the form NATIVE, in which lite's own int8 kernels compute the quantized nodes.

The pass picks each convolution's algorithm, and packs its weights. The kernels have the channels
last, so each stands between two transposes, which `channels_last` then cancels.
`lite/kernels/src/int8_epilogue.h` has their arithmetic.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lite.compiler.cpu import winograd
from lite.compiler.cpu.channels_last import TO_LAST, TO_PLANAR
from lite.compiler.quantize import qlinear
from lite.compiler.quantize.steps import Step, rounding_of, step_of
from lite.ir import arrays as a
from lite.ir import composites
from lite.ir import quantization as q
from lite.ir.builder import Argument, Shape
from lite.ir.dtypes import Array
from lite.ir.graph import Graph, operands
from lite.ir.pooling import QUANTIZED_POOL
from lite.ir.protos import Node
from lite.ir.quantization import Rounding
from lite.ir.quantized_layers import (
    CONV,
    MATMUL,
    STEPWISE_HARD_SWISH,
    QuantizedConv,
    Requantization,
    as_uint8,
)
from lite.ir.rewriter import MOVES, Context, Rewriter, constants
from lite.ir.value import FLOAT, INT8, INT32, UINT8, Size, Value
from lite.ir.windows import Geometry
from lite.kernels import int8_operands as packing
from lite.kernels.builds import BUILDS
from lite.kernels.int8_operands import Inputs, Machine, Packed
from lite.kernels.operands import activations

_CONVOLUTIONS = {UINT8: "Int8Conv", FLOAT: "Int8ConvToFloat", INT32: "Int8ConvToSums"}
_ANY_BYTE = (0, 255)
_LARGEST = 2**12  # of a window, a stride or a padding
_MOST_POOLED = 2**23


def _takes_image(x: Value, *numbers: Size) -> bool:
    is_image = x.rank == 4 and 0 not in x.shape[1:] and x.b.may_be_zero.isdisjoint(x.shape[1:])
    return is_image and all(isinstance(n, int) and n < _LARGEST for n in numbers)


def takes(c: QuantizedConv) -> bool:
    """Tells whether the kernels can compute a convolution."""
    weights = [v for v in (c.weight, c.bias, c.weight_scales) if v is not None]
    fits = _takes_image(c.x, *c.weight.shape[2:], *itertools.chain(*c.geometry))
    has_byte_residual = c.residual is None or q.is_small(c.residual)
    return fits and constants(weights) is not None and c.has_bias_by_channel and has_byte_residual


class Int8Kernels(Rewriter):
    needs = (CONV, MATMUL, QUANTIZED_POOL, q.QUANTIZE)

    def __init__(self, graph: Graph, context: Context) -> None:
        super().__init__(graph, context)
        lanes = BUILDS[self.target.int8_kernels.rpartition(".")[2]].lanes
        self._machine = Machine(lanes, self.target.dot_products)
        self._ranges: dict[str, tuple[int, int]] = {}  # the bytes that a value can hold
        self._images: set[str] = set()  # the values that cost nothing with their channels last
        self._packed: dict[Any, tuple[Packed, list[Value]]] = {}
        self._convolved = {operands(node)[0].name for node in graph.nodes if node.op == CONV}

    def visit(self, node: Node) -> None:
        y, make = node.outputs[0], self._maker(node) if node.op in self.needs else None
        if y.dtype == UINT8:
            self._ranges |= dict.fromkeys((v.name for v in node.outputs), self._range(node))
        if (make and node.op in (CONV, QUANTIZED_POOL)) or any(
            x.name in self._images for x in operands(node) if x.rank == y.rank == 4
        ):
            self._images.update(value.name for value in node.outputs)
        if make:
            self.replace(y, make)

    def _maker(self, node: Node) -> Callable[[], Value] | None:
        """Returns the function that adds a node's kernel, or None if no kernel takes the node."""
        (y,), (x, *others) = node.outputs, composites.typed_operands(node)
        if node.op == CONV:
            c = QuantizedConv.of(node)
            return functools.partial(self._convolution, y, c) if takes(c) else None
        if node.op == MATMUL:
            is_linear = x.rank == 2 and others[0].const is not None and others[0].const.size
            return functools.partial(self._linear, y, x, *others) if is_linear else None
        if node.op == QUANTIZED_POOL:
            kernel, strides = node.attributes["kernel"], node.attributes["geometry"].strides
            fits = kernel and _takes_image(x, *kernel, *strides)
            is_taken = fits and math.prod(kernel) <= _MOST_POOLED
            return functools.partial(self._pool, node, x) if is_taken else None
        return self._rounder(y, x, step_of(self, node), node.attributes["rounding"])

    def _rounder(
        self, y: Value, x: Value, step: Step | None, rounding: Rounding
    ) -> Callable[[], Value] | None:
        # A tuning's rounding of a quantized value only clamps it, and needs no kernel.
        if (rounding.divides and not rounding.to_even) or (x.quantized and not rounding.is_exact):
            return None
        if rounding.to_even and (real := self.source(x, q.DEQUANTIZE)):
            (stored,) = composites.typed_operands(real)
            scales = stored.model_dtype.scale, 0.0
            return functools.partial(self._add, y, [stored, stored], scales, rounding)
        if rounding.to_even and step and step.op in qlinear.STEPS:
            return None
        if q.is_small(x):
            scales, rounding = (rounding.factor, 0.0), rounding._replace(factor=1)
            return functools.partial(self._add, y, [x, x], scales, rounding)
        if (
            rounding.to_even
            and step
            and step.op == "Mul"
            and len({v.shape for v in step.inputs}) == 1
        ):
            first, second = (v.model_dtype.scale for v in step.inputs)
            return functools.partial(self._add, y, step.inputs, (first, second), rounding, True)
        if step and step.is_sum:
            first, second = (v.model_dtype.scale for v in step.inputs)
            scales = first, -second if step.op == "Sub" else second
            return functools.partial(self._add, y, step.inputs, scales, rounding)
        if step is None or rounding.is_exact:
            return functools.partial(self._quantize, y, x, rounding)
        if not (step.activation and _takes_image(x, *x.shape[1:2])):
            return None
        # A lone activation is a depthwise convolution of one tap.
        (source,), count = step.inputs, int(x.shape[1])
        then = Requantization(source.model_dtype.scale, rounding, activation=step.activation)
        ones = self.b.const(np.ones((count, 1, 1, 1), np.int8))
        c = QuantizedConv(source, ones, groups=count, requantization=then)
        self._images.add(y.name)
        self._convolved.add(source.name)
        return functools.partial(self._convolution, y, c)

    def _range(self, node: Node) -> tuple[int, int]:
        """Returns the least and the greatest byte that a node's result can hold.

        A convolution of small bytes needs fewer instructions.
        """
        if rounding := rounding_of(node):
            return rounding.limits
        inputs = [x for x in composites.typed_operands(node) if x is not None and x.dtype == UINT8]
        if node.op == "Clip" and len(bounds := constants(inputs[1:]) or ()) == 2:
            low, high = map(int, bounds)
            return min(low, high), high
        is_nearest = node.op == "Resize" and node.attributes["mode"] == "nearest"
        if inputs and (node.op == QUANTIZED_POOL or node.op in MOVES or is_nearest):
            ends = [end for x in inputs for end in self._ranges.get(x.name, _ANY_BYTE)]
            ends += [q.zero_of(inputs[0])] if node.op == QUANTIZED_POOL else []
            return min(ends), max(ends)
        return _ANY_BYTE

    def _kernel(
        self, op: str, like: Value, *inputs: Argument, shape: Shape, **attributes: Any
    ) -> Value:
        op = f"{self.target.int8_kernels}:{op}"
        return self.b.op(op, *inputs, shape=shape, dtype=like.dtype, **attributes)

    def _on_images(self, op: str, y: Value, *inputs: Argument, **attributes: Any) -> Value:
        shape = [y.shape[axis] for axis in TO_LAST]
        return a.transpose(self._kernel(op, y, *inputs, shape=shape, **attributes), *TO_PLANAR)

    def _quantize(self, y: Value, x: Value, rounding: Rounding) -> Value:
        is_image, x = x.name in self._images, q.centered(x) if x.quantized else x
        if is_image:
            return self._on_images("Int8Quantize", y, _last(x), **_grid(rounding))
        if x.rank == 4 and y.name in self._convolved:
            return self._on_images("Int8Quantize", y, x, planar=[1], **_grid(rounding))
        return self._kernel("Int8Quantize", y, x, shape=y.shape, **_grid(rounding))

    def _add(
        self,
        y: Value,
        inputs: list[Value],
        scales: tuple[float, float],
        rounding: Rounding,
        multiplies: bool = False,
    ) -> Value:
        inputs, settings = list(map(q.unsigned, inputs)), _grid(rounding)
        settings |= {"multiplies": [1]} if multiplies else {}
        settings |= {"scales": list(map(float, scales)), "zeros": list(map(q.zero_of, inputs))}
        if y.name in self._images:
            return self._on_images("Int8Add", y, *map(_last, inputs), **settings)
        return self._kernel("Int8Add", y, *inputs, shape=y.shape, **settings)

    def _pool(self, node: Node, x: Value) -> Value:
        settings: dict[str, Any] = {
            "window": _window(node.attributes["kernel"], node.attributes["geometry"]),
            "mode": [node.attributes["mode"]],
            "padding": [q.zero_of(x)],
            "centre": [q.shift(x.model_dtype)],
        }
        return self._on_images("Int8Pool", node.outputs[0], _last(x), **settings)

    def _linear(
        self,
        y: Value,
        x: Value,
        matrix: Value,
        bias: Value | None = None,
        scales: Value | None = None,
    ) -> Value:
        weight = a.unsqueeze(a.transpose(matrix, 1, 0), 2, 3).with_logical_dtype(
            matrix.logical_dtype
        )
        c = QuantizedConv(x, weight, bias, weight_scales=scales)
        return self._convolution(y, c, 1 if scales is None else x.model_dtype.scale)

    @np.errstate(all="ignore")
    def _convolution(self, y: Value, c: QuantizedConv, factor: float = 1) -> Value:
        (x, zero), then, weight = as_uint8(c.x), c.requantization, _centered(c.weight)
        bias, terms = _by_channel(c.bias, 0, len(weight), INT32), np.zeros(len(weight), FLOAT)
        scales = _by_channel(c.weight_scales, 1, len(weight), FLOAT)
        scales *= np.float32(then.factor if then else factor)
        if (
            then and then.rounding.to_even
        ):  # One factor takes a sum to its result, as in QLinearConv.
            scales /= np.float32(then.rounding.factor)
            then = then._replace(rounding=then.rounding._replace(factor=1, divides=False))
            c = c._replace(requantization=then)
        if then and then.scales_bias_apart:
            bias, terms = bias * 0, _by_channel(c.bias, 0, len(weight), FLOAT) * scales
        bytes_read = Inputs(int(zero), *self._ranges.get(x.name, ()))
        packed, inputs = self._weights(y, c, weight, bias, bytes_read)
        vectors = (packing.starts(weight, bias, int(zero), packed.shift), scales, terms)
        inputs = [*inputs, *(self.b.const(packing.in_panels(v, self._machine)) for v in vectors)]
        settings = _epilogue(c) | {
            "window": _window(weight.shape[2:], c.geometry),
            "algorithm": [packed.algorithm],
            "operands": [packed.operands],
            "input_channels": [weight.shape[1] * c.groups],
            "output_channels": [len(weight)],
            "padding": [int(zero)],
            "shift": [packed.shift],
        }
        op = _CONVOLUTIONS[y.dtype]
        if x.rank == 4:
            residual = c.residual
            residual = None if residual is None else _last(a.expand(q.unsigned(residual), y.shape))
            return self._on_images(op, y, _last(x), *inputs, residual, **settings)
        rows, shape = a.unsqueeze(x, 1, 2), (y.shape[0], 1, 1, y.shape[1])
        return a.reshape(self._kernel(op, y, rows, *inputs, shape=shape, **settings), y.shape)

    def _weights(
        self, y: Value, c: QuantizedConv, weight: Array, bias: Array, x: Inputs
    ) -> tuple[Packed, list[Value]]:
        """Packs a filter for its algorithm. Layers that share a filter share the packed one."""
        groups, dilations, machine = c.groups, c.geometry.dilations, self._machine
        by_winograd = winograd.pays_in_int8(c, y.shape[2:], machine, self.settings)
        is_depthwise = weight.shape[:2] == (groups, 1) and groups > 1
        in_floats = is_depthwise and y.dtype == UINT8 and packing.suits_depthwise(weight, bias)
        place = (weight.ctypes.data, weight.shape, weight.strides)
        if (key := (place, groups, dilations, in_floats, by_winograd, x)) not in self._packed:
            if in_floats:
                packed = packing.depthwise(weight, machine)
            elif by_winograd and packing.suits_winograd(weight, x, machine):
                packed = packing.winograd(weight, x, machine)
            else:
                packed = packing.direct(weight, groups, dilations, x, machine)
            # Holding the weight keeps another array from getting its address.
            self._packed[key] = packed, list(map(self.b.const, (*packed[3:], weight)))
        packed, held = self._packed[key]
        return packed, held[:-1]


def _centered(weight: Value) -> Array:
    """Returns a constant's numbers less its zero, in int8 if they fit."""
    assert weight.const is not None
    if weight.dtype == INT8 and not q.zero_of(weight):
        return weight.const
    wide = weight.const.astype(np.int16) - np.int16(q.zero_of(weight))
    return wide.astype(np.int8) if np.array_equal(wide.astype(np.int8), wide) else wide


def _by_channel(x: Value | None, default: int, count: int, dtype: np.dtype[Any]) -> Array:
    """Returns a constant as a vector with an entry for each channel, or else the default."""
    return np.full(count, default if x is None or x.const is None else x.const.ravel(), dtype)


def _epilogue(c: QuantizedConv) -> dict[str, Any]:
    """Returns the attributes that say what becomes of a convolution's scaled sums."""
    then, residual, bounds = c.requantization, c.residual, list(q.UNBOUNDED)
    if then and then.clamp:
        bounds = [(limit - then.clamp.zero) / then.clamp.factor for limit in then.clamp.limits]
    activation = then.activation if then else None
    swishes = activation == STEPWISE_HARD_SWISH
    return {
        "residual_zero": [0 if residual is None else int(as_uint8(residual)[1])],
        "residual_scale": [0.0 if residual is None else float(residual.model_dtype.scale)],
        "bounds": bounds,
        "hard_swish": [int(swishes)],
        **(_grid(then.rounding) if then else {"factor": [1.0]}),
        **activations(None if swishes else activation),
    }


def _last(x: Value) -> Value:
    return a.transpose(x, *TO_LAST)


def _grid(rounding: Rounding) -> dict[str, Any]:
    grid = [rounding.zero, *rounding.limits, rounding.divides + 2 * rounding.to_even]
    return {"grid": grid, "factor": [float(rounding.factor)]}


def _window(size: tuple[int, ...], geometry: Geometry) -> list[int]:
    return list(map(int, (*size, *geometry.strides, *geometry.dilations, *geometry.padding)))
