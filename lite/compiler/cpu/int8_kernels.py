"""Puts the native int8 kernels in the place of the lowering's nodes for them.

It picks each convolution's algorithm, and packs its weights. The kernels have the channels last:
each stands between two transposes, which `channels_last` then cancels.
"""

import math
from typing import Any

from lite.ir import arrays as a
from lite.ir import int8_nodes
from lite.ir.builder import Argument, Shape
from lite.ir.dtypes import Array
from lite.ir.int8_nodes import Epilogue, Grid, Rounding
from lite.ir.kernel_choices import (
    PoolMode,
)
from lite.ir.protos import Node
from lite.ir.rewriter import Draft, Rewriter, constants, operands
from lite.ir.value import FLOAT, INT32, UINT8, Value
from lite.kernels import int8_operands as packing
from lite.kernels.builds import BUILDS
from lite.kernels.int8_operands import Inputs, Machine, Packed
from lite.kernels.operands import activations

_TO_LAST, _TO_PLANAR = (0, 2, 3, 1), (0, 3, 1, 2)
_CONVOLUTIONS = {UINT8: "Int8Conv", FLOAT: "Int8ConvToFloat", INT32: "Int8ConvToSums"}
_POOLS = {
    "MAX": PoolMode.MAXIMUM,
    "AVERAGE": PoolMode.MEAN,
    "AVERAGE_COUNT_EXCLUDE_PADDING": PoolMode.MEAN_WITHOUT_PADDING,
}
_KEEP_RANGE = ("Concat", "MaxPool", "Reshape", "Resize", "Slice", "Split", "Transpose")
_ANY_BYTE = (0, 255)


class Int8Kernels(Rewriter):
    needs = (int8_nodes.CONV, int8_nodes.ADD, int8_nodes.POOL, int8_nodes.QUANTIZE)

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        target = self.b.target
        lanes = BUILDS[target.int8_kernels.rpartition(".")[2]].lanes
        self._machine = Machine(lanes, target.dot_products)
        self._ranges: dict[str, tuple[int, int]] = {}  # the bytes that a value can hold
        self._images: set[str] = set()  # the values that cost nothing with their channels last
        self._packed: dict[Any, tuple[Packed, list[Value]]] = {}
        convolutions = (node for node in draft.nodes if node.op == int8_nodes.CONV)
        self._convolved = {operands(node)[0].name for node in convolutions}

    def visit(self, node: Node) -> None:
        y, inputs = node.outputs[0], operands(node)
        if y.dtype == UINT8:
            self._ranges |= dict.fromkeys((v.name for v in node.outputs), self._range(node))
        if node.op in (int8_nodes.CONV, int8_nodes.POOL) or any(
            x.name in self._images for x in inputs if x.rank == y.rank == 4
        ):
            self._images.update(value.name for value in node.outputs)
        match node.op:
            case int8_nodes.CONV:
                self.replace(y, lambda: self._convolution(node, *inputs))
            case int8_nodes.POOL:
                self.replace(y, lambda: self._pool(node, *inputs))
            case int8_nodes.ADD:
                self.replace(y, lambda: self._add(node, *inputs))
            case int8_nodes.QUANTIZE:
                self.replace(y, lambda: self._quantize(node, *inputs))

    def _range(self, node: Node) -> tuple[int, int]:
        """A product of small bytes needs fewer instructions."""
        settings, inputs = node.attributes, [x for x in operands(node) if x.dtype == UINT8]
        if node.op in self.needs and node.op != int8_nodes.POOL:
            rounding = settings.get("rounding") or settings["epilogue"].rounding
            return rounding.low, rounding.high
        if node.op == "Clip" and len(bounds := constants(inputs[1:]) or ()) == 2:
            low, high = map(int, bounds)
            return min(low, high), high
        if inputs and (node.op == int8_nodes.POOL or node.op in _KEEP_RANGE):
            ends = [end for x in inputs for end in self._ranges.get(x.name, _ANY_BYTE)]
            ends += [settings["zero"]] if node.op == int8_nodes.POOL else []
            if node.op != "Resize" or settings.get("mode", "nearest") == "nearest":
                return min(ends), max(ends)
        return _ANY_BYTE

    def _kernel(
        self, op: str, like: Value, *inputs: Argument, shape: Shape, **attributes: Any
    ) -> Value:
        op = f"{self.b.target.int8_kernels}:{op}"
        return self.b.op(op, *inputs, shape=shape, dtype=like.dtype, **attributes)

    def _on_images(self, op: str, y: Value, *inputs: Argument, **attributes: Any) -> Value:
        shape = [y.shape[axis] for axis in _TO_LAST]
        return a.transpose(self._kernel(op, y, *inputs, shape=shape, **attributes), *_TO_PLANAR)

    def _quantize(self, node: Node, x: Value) -> Value:
        (y,), rounding = node.outputs, node.attributes["rounding"]
        settings: dict[str, Any] = {"grid": _grid(rounding), "factor": [float(rounding.factor)]}
        if x.rank == 4 and x.name in self._images:
            return self._on_images("Int8Quantize", y, _last(x), **settings)
        if x.rank == 4 and y.name in self._convolved:
            return self._on_images("Int8Quantize", y, x, planar=[1], **settings)
        return self._kernel("Int8Quantize", y, x, shape=y.shape, **settings)

    def _add(self, node: Node, *inputs: Value) -> Value:
        (y,), rounding, grids = node.outputs, node.attributes["rounding"], node.attributes["grids"]
        settings: dict[str, Any] = {
            "grid": _grid(rounding),
            "factor": [float(rounding.factor)],
            "scales": [float(grid.scale) for grid in grids],
            "zeros": [grid.zero for grid in grids],
        }
        if y.name in self._images:
            return self._on_images("Int8Add", y, *map(_last, inputs), **settings)
        return self._kernel("Int8Add", y, *inputs, shape=y.shape, **settings)

    def _pool(self, node: Node, x: Value) -> Value:
        settings = node.attributes
        named: dict[str, Any] = {
            "window": _window(settings["kernel_shape"], node),
            "mode": [_POOLS[settings["mode"]]],
            "padding": [settings["zero"]],
            "centre": [settings["centre"]],
        }
        return self._on_images("Int8Pool", node.outputs[0], _last(x), **named)

    def _convolution(self, node: Node, x: Value, *rest: Value) -> Value:
        (y,), zero, machine = node.outputs, node.attributes["zero"], self._machine
        weight, bias, scales, terms = constants(rest[:4]) or []
        packed, held = self._weights(
            node, weight, bias, Inputs(zero, *self._ranges.get(x.name, ()))
        )
        vectors = (packing.starts(weight, bias, zero, packed.shift), scales, terms)
        inputs = [*held, *(self.b.const(packing.in_panels(vector, machine)) for vector in vectors)]
        epilogue: Epilogue = node.attributes["epilogue"]
        residual, rounding = epilogue.residual or Grid(0, 0), epilogue.rounding
        swishes = epilogue.activation == int8_nodes.MEGENGINE_HARD_SWISH
        settings = {
            "window": _window(weight.shape[2:], node),
            "algorithm": [packed.algorithm],
            "operands": [packed.operands],
            "input_channels": [weight.shape[1] * node.attributes["group"]],
            "output_channels": [len(weight)],
            "padding": [zero],
            "shift": [packed.shift],
            "residual_zero": [residual.zero],
            "residual_scale": [float(residual.scale)],
            "bounds": list(map(float, epilogue.bounds)),
            "hard_swish": [int(swishes)],
            "factor": [float(rounding.factor if rounding else 1)],
            **({"grid": _grid(rounding)} if rounding else {}),
            **activations(None if swishes else epilogue.activation),
        }
        op = _CONVOLUTIONS[y.dtype]
        if x.rank == 4:
            return self._on_images(op, y, _last(x), *inputs, *map(_last, rest[4:]), **settings)
        rows, shape = a.unsqueeze(x, 1, 2), (y.shape[0], 1, 1, y.shape[1])
        return a.reshape(self._kernel(op, y, rows, *inputs, shape=shape, **settings), y.shape)

    def _weights(
        self, node: Node, weight: Array, bias: Array, x: Inputs
    ) -> tuple[Packed, list[Value]]:
        """Layers may share them."""
        groups, dilations = node.attributes["group"], node.attributes["dilations"]
        by_winograd = self._gains_by_winograd(node, weight)
        is_depthwise = weight.shape[:2] == (groups, 1) and groups > 1
        in_floats = (
            is_depthwise
            and node.outputs[0].dtype == UINT8
            and packing.suits_depthwise(weight, bias)
        )
        place = (weight.ctypes.data, weight.shape, weight.strides)
        if (key := (place, groups, dilations, in_floats, by_winograd, x)) not in self._packed:
            if in_floats:
                packed = packing.depthwise(weight, self._machine)
            elif by_winograd and packing.suits_winograd(weight, x, self._machine):
                packed = packing.winograd(weight, x, self._machine)
            else:
                packed = packing.direct(weight, groups, dilations, x, self._machine)
            self._packed[key] = packed, list(map(self.b.const, packed[3:]))
        return self._packed[key]

    def _gains_by_winograd(self, node: Node, weight: Array) -> bool:
        """It takes a quarter of the products, in 16 bits, and eight times the weights' memory."""
        settings, machine, own = node.attributes, self._machine, self.b.settings
        is_plain = settings["strides"] == settings["dilations"] == (1, 1) and settings["group"] == 1
        if not is_plain or weight.shape[2:] != (3, 3) or min(weight.shape[:2]) < 16:
            return False
        if own.low_memory or "direct_convolutions" in own.variants:
            return False
        if machine.dot_products and machine.signed_inputs:  # NEON has none for 16 bits
            return False
        sizes = [size for size in node.outputs[0].shape[2:] if isinstance(size, int)]
        if len(sizes) < 2:
            return weight.size <= 9 * (128 if machine.dot_products else 256) ** 2
        return min(sizes) >= 4 and math.prod(sizes) >= (24 if machine.dot_products else 12) ** 2


def _last(x: Value) -> Value:
    return a.transpose(x, *_TO_LAST)


def _grid(rounding: Rounding) -> list[int]:
    return [rounding.zero, rounding.low, rounding.high, int(rounding.divides)]


def _window(size: tuple[int, ...], node: Node) -> list[int]:
    settings = node.attributes
    dilations = settings.get("dilations", (1, 1))
    return list(map(int, (*size, *settings["strides"], *dilations, *settings["pads"][:2])))
