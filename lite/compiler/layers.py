"""Represents a convolution and the steps after it as one node, called a layer.

`affine` and `epilogues` move steps into such a layer, `blocking` gives it blocked images, and
`kernels` picks what computes it. A layer that no kernel takes is expanded into plain nodes again.
"""

import dataclasses
import enum
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from lite.ir import arrays as a
from lite.ir.activations import Activation, activated
from lite.ir.dtypes import Array
from lite.ir.graph import operands
from lite.ir.protos import Node
from lite.ir.resizing import onnx_resize
from lite.ir.rewriter import constants
from lite.ir.value import FLOAT, Sizes, Value

_OPERANDS = 7  # So many of a layer's fields come before its node's attributes.


class Role(enum.IntEnum):
    """A layer either applies its weights, or has ones and works on each channel by itself."""

    FILTER = 0
    IDENTITY = 1  # It passes each channel on, times the gate if it has one.
    MAXIMUM = 2  # It takes each window's greatest number.
    MEAN = 3  # It takes each window's mean.
    MEAN_WITHOUT_PADDING = 4
    NORM = 5  # It is a group norm. Its geometry has `groups` and `epsilon`.
    RESIZE = 6  # Its geometry has the attributes of ONNX's Resize.


def is_image(x: Value) -> bool:
    """Tells whether a value has floats of the shape (N, C, H, W), with a known C."""
    return x.rank == 4 and x.dtype == FLOAT and isinstance(x.shape[1], int) and 0 not in x.shape


def for_phases(activation: Activation | None, phases: int) -> Activation | None:
    """Gives a PReLU's slope to each of the filters that a channel has."""
    if activation and activation[0] == "PRelu":
        return "PRelu", tuple(np.repeat(activation[1], phases).tolist())
    return activation


@dataclasses.dataclass(frozen=True)
class Layer:
    """A layer computes `activation(convolve(x, weight) * scale + bias + residual)`.

    With a `shuffle`, each channel of the result comes from several filters, one for each pixel of
    a small rectangle, as after a pixel shuffle. `scale`, `bias` and PReLU's slopes have an entry
    for each filter.
    """

    OP: ClassVar[str] = "lite:Layer"

    parts: tuple[Value, ...]  # A planar input has one part.
    shape: Sizes  # of the result
    weight: Array  # (filters, inputs of a group, height, width), also if it is transposed
    scale: Array | None = None
    bias: Array | None = None
    residual: Value | None = None
    gate: Value | None = None  # It has one number for each plane of the input.
    geometry: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # ONNX's attributes
    groups: int = 1
    transposed: bool = False
    activation: Activation | None = None
    adds_last: bool = False  # The residual comes after the activation.
    shuffle: tuple[int, int] = (1, 1)
    crop: tuple[int, ...] = (0, 0, 0, 0)  # after the shuffle: top, left, bottom and right
    role: Role = Role.FILTER
    is_exposed: bool = False  # A later step can make much of a small error in the result.

    @classmethod
    def of(cls, node: Node) -> Self | None:
        """Reads a layer's node, or a convolution of an image with known weights."""
        shape, settings = node.outputs[0].shape, dict(node.attributes)
        if node.op == cls.OP:
            weight, scale, bias = (x if x is None else x.const for x in node.inputs[:3])
            residual, gate = node.inputs[3:5]
            parts = [x for x in node.inputs[5:] if x is not None]
            assert weight is not None
            return cls(tuple(parts), shape, weight, scale, bias, residual, gate, **settings)
        if node.op not in ("Conv", "ConvTranspose"):
            return None
        x, *weights = operands(node)
        if not (is_image(node.outputs[0]) and (known := constants(weights))):
            return None
        weight, bias, groups = known[0], (*known, None)[1], settings.pop("group", 1)
        layer = cls((x,), shape, weight, bias=bias, geometry=settings, groups=groups)
        if node.op == "Conv":
            return layer
        return layer.changed(weight=weight.swapaxes(0, 1), transposed=True) if groups == 1 else None

    @classmethod
    def by_channel(cls, x: Value, role: Role = Role.IDENTITY, **geometry: Any) -> Self:
        """Returns a layer that has no filter. By default it changes nothing, until it gets a scale,
        a gate or an activation.
        """
        ones = np.ones((int(x.shape[1]), 1, 1, 1), FLOAT)
        return cls((x,), x.shape, ones, geometry=geometry, groups=len(ones), role=role)

    def changed(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def add(self) -> Value:
        """Adds the layer's node. It leaves out the attributes that have their default values."""
        given = (
            (field, getattr(self, field.name)) for field in dataclasses.fields(self)[_OPERANDS:]
        )
        settings = {field.name: value for field, value in given if value != field.default}
        inputs = (self.weight, self.scale, self.bias, self.residual, self.gate, *self.parts)
        return self.x.b.op(self.OP, *inputs, shape=self.shape, dtype=FLOAT, **settings)

    @property
    def x(self) -> Value:
        """Returns a tensor with the input's batch, height and width."""
        return self.parts[0]

    @property
    def phases(self) -> int:
        """Counts the filters that each channel of the result has."""
        return self.shuffle[0] * self.shuffle[1]

    @property
    def is_shuffled(self) -> bool:
        return self.phases > 1 or any(self.crop)

    @property
    def has_unit_steps(self) -> bool:
        """Tells whether the layer's strides and dilations are all 1."""
        return all(n == 1 for key in ("strides", "dilations") for n in self.geometry.get(key, ()))

    def rescaled(self, scale: Array | None, shift: Array | None) -> Self | None:
        """Returns the layer with a further scale and shift by channel, or None if it cannot be."""
        if self.activation or (scale is not None and (self.residual, self.gate) != (None, None)):
            return None
        own, bias = self.scale, self.bias
        if scale is not None:
            scale = scale.repeat(self.phases)
            own = scale if own is None else own * scale
            bias = None if bias is None else bias * scale
        if shift is not None:
            bias = shift.repeat(self.phases) + (0 if bias is None else bias)
        return self.changed(scale=own, bias=bias)

    def scaled_weight(self) -> Array:
        return self.weight if self.scale is None else self.weight * self.scale[:, None, None, None]

    def untransposed(self) -> Self:
        """Turns a transposed convolution whose strides divide its window into a plain one.

        Each pixel within a stride gets a filter of its own, and a shuffle puts them in place. So a
        4x4 window with the stride 2 becomes four 2x2 filters.
        """
        outputs, inputs, height, width = self.weight.shape
        down, across = self.geometry["strides"]
        rows, columns = height // down, width // across
        split = self.scaled_weight().reshape(outputs, inputs, rows, down, columns, across)
        by_phase = split[:, :, ::-1, :, ::-1].transpose(0, 3, 5, 1, 2, 4)
        # Results that the crop would drop whole are not computed.
        crop, steps = self.geometry.get("pads", (0,) * 4), (down, across) * 2
        full = (rows - 1, columns - 1) * 2
        cuts = [min(n // step, most) for n, step, most in zip(crop, steps, full, strict=True)]
        return self.changed(
            weight=by_phase.reshape(-1, inputs, rows, columns),
            scale=None,
            bias=None if self.bias is None else self.bias.repeat(down * across),
            activation=for_phases(self.activation, down * across),
            geometry={"pads": tuple(most - cut for most, cut in zip(full, cuts, strict=True))},
            transposed=False,
            shuffle=(down, across),
            crop=tuple(n - cut * step for n, cut, step in zip(crop, cuts, steps, strict=True)),
        )

    def unshuffled(self) -> Self:
        """Returns the layer without its shuffle and crop. Strides and dilations must be 1."""
        pads, window = self.geometry.get("pads", (0,) * 4), self.weight.shape[2:]
        sizes = (self.x.shape[2 + i] + (pads[i] + pads[2 + i] - window[i] + 1) for i in (0, 1))
        shape = (self.shape[0], len(self.weight), *sizes)
        return self.changed(shape=shape, shuffle=(1, 1), crop=(0,) * 4)

    def cropped(self, y: Value) -> Value:
        """Cuts a shuffled image down to the layer's result."""
        for axis in (2, 3):
            if any(self.crop[axis - 2 :: 2]):
                y = a.window(y, axis, self.crop[axis - 2], self.shape[axis])
        return y

    def shuffled(self, deep: Value) -> Value:
        """Makes the result from the planar one of `unshuffled()`. The shuffle must be square."""
        step = self.shuffle[0]
        shape = (*self.shape[:2], *(size * step for size in deep.shape[2:]))
        wide = deep.b.op("DepthToSpace", deep, blocksize=step, mode="CRD", shape=shape)
        return self.cropped(wide)

    def expanded(self) -> Value:
        """Computes a planar layer with plain nodes."""
        if self.phases > 1:
            return self.shuffled(self.unshuffled().expanded())
        y = self._convolved() if self.role == Role.FILTER else self._scaled(self._by_channel())
        if self.residual is None:
            return activated(y, self.activation)
        if self.adds_last:
            return activated(y, self.activation) + self.residual
        return activated(y + self.residual, self.activation)

    def _convolved(self) -> Value:
        b, op = self.x.b, "ConvTranspose" if self.transposed else "Conv"

        def make() -> Array:
            return self.scaled_weight().swapaxes(0, 1) if self.transposed else self.scaled_weight()

        scale = None if self.scale is None else self.scale.tobytes()
        weight = b.derived(self.weight, (op, scale), make)  # Layers may share their filter.
        settings = {**self.geometry, "group": self.groups}
        return b.op(op, self.x, weight, self.bias, shape=self.shape, **settings)

    def _by_channel(self) -> Value:
        x, b = self.x, self.x.b
        if self.role == Role.RESIZE:
            return onnx_resize(x, self.shape[2:], **self.geometry)
        if self.role == Role.NORM:
            rows = a.rearrange(x, "n gc h w -> n g chw", g=self.geometry["groups"])
            vectors = (a.full(b, rows.shape[1:2], fill, FLOAT) for fill in (1, 0))
            settings = {"epsilon": self.geometry["epsilon"], "shape": rows.shape}
            return a.reshape(b.op("InstanceNormalization", rows, *vectors, **settings), x.shape)
        return x if self.gate is None else x * self.gate

    def _scaled(self, x: Value) -> Value:
        b, ones = x.b, self.weight.ravel()
        if self.scale is None and self.bias is None:
            return x
        scale = ones if self.scale is None else self.scale
        bias = ones * 0 if self.bias is None else self.bias
        vectors = scale, bias, ones * 0, ones  # The mean is 0, and the variance 1.
        return b.op("BatchNormalization", x, *vectors, epsilon=0.0, shape=x.shape)
