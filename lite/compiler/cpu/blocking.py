"""Keeps images in the blocked layout from one convolution to the next.

A convolution waits for its result to be read, and until then takes in the scales, shifts, residual
and activation that follow it. The kernels are lite's own where the target has them, and else ONNX
Runtime's.

The pass visits the nodes in order, and records for each image how its blocked form would be made.
Nothing is built until a reader asks. A reader that has a rule here asks for the blocked form, and
any other gets the planar one through `from_blocked`.

For example, take `Relu(Add(Conv(x), r))`. The Conv leaves a `Convolution` record. The Add is that
result's only reader, so it leaves a copy of the record with the residual `r`, and the Relu leaves
another with the activation. Only the last is ever asked for, so one kernel computes all three.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lite.compiler.cpu import blocks, epilogue, exactness, native, nchwc
from lite.compiler.cpu.blocks import Convolution, Image
from lite.compiler.formulas import Matcher
from lite.ir import arrays as a
from lite.ir.dtypes import Array
from lite.ir.operator import Operator
from lite.ir.protos import Node
from lite.ir.rewriter import Draft, Lazy, constants, operands, sliced
from lite.ir.value import FLOAT, Size, Value

_FEW_CHANNELS = 7  # lite's kernels read up to so many from planes
# These leave the numbers in padding finite; the others need an image that has none.
_PADDING_SAFE = {*nchwc.ACTIVATIONS, "Sigmoid", "Gelu", "Erf", "Softplus", "Neg", "Abs"}
_PADDING_SAFE |= {"Add", "Sub", "Mul", "Max", "Min"}
_ELEMENTWISE = _PADDING_SAFE | {"Div", "Exp", "Log", "Pow", "Reciprocal", "Sqrt"}


def _is_image(x: Value) -> bool:
    return x.rank == 4 and x.dtype == FLOAT and isinstance(x.shape[1], int) and 0 not in x.shape


class Blocking(Matcher):
    needs = ("Conv", "ConvTranspose")

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._block = self.b.target.channel_block
        self._is_native = bool(self.b.target.kernels)
        self._kernels: blocks.Kernels = native if self._is_native else nchwc
        # Whether ONNX Runtime's kernels can take the same images.
        self._may_mix = self._block == self.b.target.runtime_block
        self._images: dict[str, Callable[[], Image]] = {}  # of the values that are made blocked
        self._entered: dict[str, Image] = {}  # of the planar ones that were needed blocked
        self._waiting: dict[str, Convolution] = {}
        self._timed_as: dict[str, Operator] = {}  # the operator of each waiting convolution
        self._exposed = exactness.exposed_values(draft.nodes, self.b.settings.int8 is not None)

    def visit(self, node: Node) -> None:
        y, inputs = node.outputs[0], operands(node)
        if node.op == "Transpose":
            if inputs[0].name in self._images and node.attributes["perm"] == (0, 2, 3, 1):
                self.replace(y, lambda: self._kernels.from_blocked(self._image(inputs[0]), True))
        elif self._average(node, inputs[0]) or not _is_image(y):
            return
        elif node.op in ("Conv", "ConvTranspose"):
            x, known = inputs[0], constants(inputs[1:])
            if _is_image(x) and known is not None:
                rule = self._convolution if node.op == "Conv" else self._transposed
                rule(node, x, *known)
        elif activated := self._formula(node):
            self._defer(y, *activated)
        elif node.op == "Reshape" and (same := self._reshaped_back(inputs[0], y)):
            self._define(y, self._images[same[0].name])
        elif not any(x.name in self._images for x in inputs):
            return
        elif node.op == "Concat":
            self._concat(node, inputs)
        elif node.op in _ELEMENTWISE or node.op == "BatchNormalization":
            if convolution := self._absorbed(node, inputs) or self._gated(node, inputs):
                self._defer(y, *convolution)
            elif node.op in _ELEMENTWISE:
                self._elementwise(node, inputs)
        elif inputs[0].name in self._images and (spatial := self._spatial_rule(node.op)):
            spatial(node, inputs[0])

    def _spatial_rule(self, op: str) -> Callable[[Node, Value], None] | None:
        return {
            "MaxPool": self._pool,
            "AveragePool": self._pool,
            "GlobalAveragePool": self._global_pool,
            "Reshape": self._reshape,
            "DepthToSpace": self._pixel_shuffle,
            "Resize": self._resize,
            "Gather": self._gather,
            "Slice": self._slice,
            "Split": self._split,
        }.get(op)

    def _define(self, y: Value, make: Callable[[], Image]) -> None:
        image = self._images[y.name] = Lazy(self.b, make)
        self.draft.size_sources[y.name] = lambda: image().parts[0]
        self.replace(y, lambda: self._kernels.from_blocked(image()))

    def _defer(self, y: Value, convolution: Convolution, origin: Operator | None = None) -> None:
        self.b.operator = self._timed_as[y.name] = origin or self.b.operator
        self._waiting[y.name] = convolution
        kernels = self._kernels if convolution.groups == 1 or convolution.is_depthwise else nchwc
        self._define(y, lambda: kernels.convolve(convolution))

    def _sole_source(self, x: Value, reads: int = 1) -> Convolution | None:
        """The waiting convolution that makes `x`, if nothing else reads that."""
        return self._waiting.get(x.name) if self.uses[x.name] == reads else None

    def _merged(self, x: Value) -> Image:
        return self._kernels.merged(self._image(x))

    def _by_channel(self, x: Value) -> tuple[Image, Convolution | None]:
        """The input of a depthwise kernel, and the convolution that it may take in."""
        image = self._image(x)
        if not self._is_native:
            return image, None
        compacted = native.compacted(image)
        return compacted, self._sole_source(x) if compacted is image else None

    def _image(self, x: Value) -> Image:
        if x.name in self._images:
            return self._images[x.name]()
        if x.name not in self._entered:
            self._entered[x.name] = self._to_blocked(x)
        return self._entered[x.name]

    def _to_blocked(self, x: Value) -> Image:
        reshape = self.source(x, "Reshape")
        before = operands(reshape)[0] if reshape else x
        # A Reshape may be there only to fail the run on an empty image.
        if reshape and self._regroups(before, x) and self.is_nonempty(before):
            return _regrouped(self._merged(before), x)
        turn, join = self.source(x, "Transpose"), self.source(x, "Concat")
        if turn and turn.attributes["perm"] == (0, 3, 1, 2):
            return self._kernels.to_blocked([operands(turn)[0]], channels_last=True)
        alone = join and join.attributes["axis"] == 1 and self.uses[x.name] == 1
        return self._kernels.to_blocked(operands(join) if join and alone else [x])

    def _regroups(self, x: Value, y: Value) -> bool:
        """Whether reshaping `x` to `y` keeps the planes, and whole blocks of them together."""
        if not _is_image(x) or self.has_data_dependent_shape(y):
            return False
        if x.shape[:2] != y.shape[:2] and x.shape[2:] != y.shape[2:]:
            return False
        whole = int(x.shape[1]) % self._block == int(y.shape[1]) % self._block == 0
        return whole and (x.name not in self._images or self._merged(x).is_packed)

    def _reshape(self, node: Node, x: Value) -> None:
        (y,) = node.outputs
        if x.shape == y.shape:  # a test for emptiness, which a blocked image has passed
            self._define(y, lambda: self._image(x))
        elif self._regroups(x, y):
            self._define(y, lambda: _regrouped(self._merged(x), y))

    def _convolution(self, node: Node, x: Value, weight: Array, bias: Array | None = None) -> None:
        (y,), geometry = node.outputs, dict(node.attributes)
        groups, (outputs, inputs) = geometry.pop("group", 1), weight.shape[:2]
        image: Image | Value
        source = self._sole_source(x)
        if groups == 1:
            image = x if inputs <= self._most_planes(x) else self._image(x)
            source = source if isinstance(image, Image) else None
        elif (outputs, inputs) == (groups, 1) and self._fills_blocks(x):
            image, source = self._by_channel(x)
        elif inputs % self._block == outputs // groups % self._block == 0 and self._may_mix:
            image = self._merged(x)
            if not image.is_packed:
                return
        else:
            return
        made = Convolution(image, weight, geometry, y.shape[2:], groups, bias=bias, source=source)
        self._defer(y, made._replace(is_exposed=y.name in self._exposed))

    def _most_planes(self, x: Value) -> int:
        """Up to how many channels a convolution reads `x` planar."""
        if self._is_native:
            return 0 if x.name in self._images else _FEW_CHANNELS
        return self._block * 5 // 8 if x.name in self._images else self._block - 1

    def _transposed(self, node: Node, x: Value, weight: Array, bias: Array | None = None) -> None:
        settings = node.attributes
        strides, pads = settings["strides"], settings.get("pads", (0,) * 4)
        fits = all(size % step == 0 for size, step in zip(weight.shape[2:], strides, strict=True))
        if not (fits and settings["group"] == 1 and set(settings["dilations"]) == {1}):
            return
        (y,), geometry = node.outputs, {"strides": strides, "pads": pads}
        is_square = strides[0] == strides[1] > 1 and not any(settings.get("output_padding", ()))
        if self._fills_blocks(x) and (self._fills_blocks(y) or (self._is_native and is_square)):
            turned = Convolution(self._image(x), weight.swapaxes(0, 1), geometry, y.shape[2:])
            turned = turned._replace(bias=bias, transposed=True)
            if self._fills_blocks(y):
                self._defer(y, turned)
            else:
                self.replace(y, lambda: native.transposed_to_planes(turned))

    def _reshaped_back(self, x: Value, y: Value) -> list[Value]:
        """The blocked image that `x` is a reshape of, if `y` has its shape again."""
        node = self.source(x, "Reshape")
        return (
            [v for v in operands(node)[:1] if v.name in self._images and v.shape == y.shape]
            if node
            else []
        )

    def _pixel_shuffle(self, node: Node, x: Value) -> None:
        (y,), source = node.outputs, self._sole_source(x)
        if source is None or not self._fills_blocks(y):
            return
        image = source.x if isinstance(source.x, Image) else self._image(source.x)
        if made := source.shuffled(image, node.attributes["blocksize"], y.shape[2:]):
            self._defer(y, made, self._timed_as[x.name])

    def _concat(self, node: Node, inputs: list[Value]) -> None:
        """The planar form stays the join of the planar parts."""
        (y,) = node.outputs
        if not all(map(_is_image, inputs)):
            return
        are_blocked = all(x.name in self._images for x in inputs)
        if node.attributes["axis"] == 0 and are_blocked and self._is_native:
            made = a.concat([self._merged(x).whole() for x in inputs], 0)
            self._images[y.name] = lambda: blocks.packed(made, int(y.shape[1]))
        if node.attributes["axis"] != 1:
            return
        slots = sum(blocks.rounded(int(x.shape[1]), self._block) for x in inputs)
        # Padding costs ONNX Runtime's kernels time. That is worth it only to avoid all reordering.
        allowance = 4 / 3 if are_blocked else 1
        fits = slots <= blocks.rounded(int(y.shape[1]), self._block) * allowance
        if not (fits or (self._is_native and (are_blocked or slots <= 2 * int(y.shape[1])))):
            return
        joined, *others = map(self._image, inputs)
        for image in others:
            if len(joined.parts) + len(image.parts) > self._kernels.MOST_PARTS:
                joined, image = map(self._kernels.merged, (joined, image))
            joined = blocks.joined([joined, image])
        self._images[y.name] = lambda: joined

    def _takes_more(self, c: Convolution | None) -> bool:
        """Whether lite's kernel computes it, which has more epilogues."""
        return self._is_native and c is not None and (c.groups == 1 or c.is_depthwise)

    def _formula(self, node: Node) -> tuple[Convolution, Operator | None] | None:
        found = epilogue.formula(self, node) if self._is_native else None
        if found is None or found.x.name not in self._images:
            return None
        x, activation, reads = found
        if x.shape != node.outputs[0].shape:
            return None
        waiting = self._sole_source(x, reads)
        if waiting and self._takes_more(waiting) and not waiting.activation:
            return waiting._replace(activation=activation), self._timed_as[x.name]
        if not self._fills_blocks(x):
            return None
        return blocks.identity(native.compacted(self._image(x)))._replace(
            activation=activation
        ), None

    def _absorbed(
        self, node: Node, inputs: list[Value]
    ) -> tuple[Convolution, Operator | None] | None:
        """The node as part of a convolution, and the operator that this is timed as."""
        for place, x in enumerate(inputs[:2]):
            if x.name not in self._images or x.shape != node.outputs[0].shape:
                continue
            others, source = inputs[:place] + inputs[place + 1 :], self._sole_source(x)
            waiting = None if source is None or source.activation else source
            origin = self._timed_as[x.name] if source else None
            if affine := epilogue.affine(node, place, others, int(x.shape[1])):
                scale, shift = affine
                if waiting and (
                    scale is None or (waiting.residual is None and waiting.gate is None)
                ):
                    return epilogue.rescaled(waiting, scale, shift), origin
                if self._fills_blocks(x) and any(other.scalar is None for other in others):
                    identity = blocks.identity(self._by_channel(x)[0])
                    return epilogue.rescaled(identity, scale, shift), None
            elif waiting and (activation := epilogue.activation(node, others)):
                if activation[0] in (native if self._takes_more(waiting) else nchwc).ACTIVATIONS:
                    return waiting._replace(activation=activation), origin
            elif source and self._takes_more(source) and epilogue.is_idle(node, others, source):
                return source, origin
            elif source and node.op == "Add" and (waiting or self._takes_more(source)):
                added = others[0].shape == x.shape and self._with_residual(source, others[0])
                if added:
                    return added, origin
        return None

    def _gated(self, node: Node, inputs: list[Value]) -> tuple[Convolution, None] | None:
        """An image times one number for each of its planes, which a projection can take in."""
        for x, gate in (inputs, inputs[::-1]) if node.op == "Mul" and self._is_native else ():
            is_gate = gate.shape == (*x.shape[:2], 1, 1) != x.shape and gate.const is None
            if x.name in self._images and is_gate and self._fills_blocks(x):
                return blocks.identity(self._merged(x))._replace(
                    gate=self._merged(gate).whole()
                ), None
        return None

    def _with_residual(self, c: Convolution, other: Value) -> Convolution | None:
        turned = self.source(other, "Transpose")  # it is copied anyway
        if c.residual or c.transposed or not (self._is_at_hand(other) or turned):
            return None
        residual = self._merged(other)
        if not np.array_equal(residual.slots, c.slots):
            return None
        return c._replace(residual=residual, adds_last=c.activation is not None)

    def _fills_blocks(self, x: Value) -> bool:
        """Whether most of the work on its slots would be of use."""
        return int(x.shape[1]) * 2 > self._block

    def _is_at_hand(self, x: Value) -> bool:
        return x.name in self._images or x.name in self._entered

    def _elementwise(self, node: Node, inputs: list[Value]) -> None:
        (y,), tensors = node.outputs, [x for x in inputs if x.scalar is None]
        if not self._fills_blocks(y):
            return
        if not all(_is_image(x) and x.shape[1] == y.shape[1] for x in tensors):
            return
        gates = [x for x in tensors if x.shape[2:] == (1, 1) != y.shape[2:]]
        if not all(self._is_at_hand(x) or x in gates for x in tensors):
            return
        images = {x.name: self._merged(x) for x in tensors}
        first, *others = images.values()
        numbers = [x.scalar for x in inputs if x.scalar is not None]
        tame = node.op in _PADDING_SAFE or (node.op == "Div" and bool(inputs[1].scalar))
        tame = self._is_native or (tame and all(map(math.isfinite, numbers)))
        if len(first.slots) < first.width and not tame:
            return
        if not all(np.array_equal(first.slots, other.slots) for other in others):
            return
        values = [images[x.name].whole() if x.name in images else a.reshape(x, ()) for x in inputs]
        if len({x.shape for x in tensors}) == 1:
            shape = (y.shape[0], first.width, *y.shape[2:])
            made = self.b.op(node.op, *values, shape=shape, **node.attributes)
        else:
            made = blocks.broadcast(node.op, *values)
        self._define(y, lambda: first.holding(made))

    def _average(self, node: Node, x: Value) -> bool:
        """A mean over whole planes, which MegEngine takes axis by axis."""
        y = node.outputs[0]
        mean = self.mean(y) if node.op in ("ReduceMean", "Div") else None
        if mean and mean.axes == {2} and (squeeze := self.source(x, "Reshape")):
            inner = self.mean(operands(squeeze)[0])  # the first mean's axis was dropped
            if inner and inner.axes in ({2}, {3}) and x.shape[:-1] == inner.x.shape[:2]:
                mean = inner._replace(axes=frozenset({2, 3}))
        if not (mean and mean.axes == {2, 3} and mean.x.name in self._images):
            return False
        made = self._kernels.plane_means(self._image(mean.x))
        if y.rank == 4:
            self._define(y, lambda: made)
        else:
            self.replace(y, lambda: a.squeeze(self._kernels.from_blocked(made), 3))
        return True

    def _global_pool(self, node: Node, x: Value) -> None:
        self._define(node.outputs[0], lambda: self._kernels.plane_means(self._image(x)))

    def _pool(self, node: Node, x: Value) -> None:
        if not (node.op == "MaxPool" and self._is_native):
            return self._apply(node, x, node.op, **node.attributes)
        (y,), (image, source) = node.outputs, self._by_channel(x)
        if native.expansion_of(source):  # the kernel takes it in, and spends its time there
            self.b.operator = self._timed_as[x.name]
        self._define(y, lambda: native.max_pool(image, source, y.shape[2:], node.attributes))

    def _resize(self, node: Node, x: Value) -> None:
        settings = dict(node.attributes)
        settings.pop("nearest_mode", None)  # the lowering's is the kernel's
        settings.setdefault("coordinate_transformation_mode", "half_pixel")
        scales = list(map(self._factor, x.shape[2:], node.outputs[0].shape[2:]))
        if all(scales):
            self._apply(node, x, "Upsample", scales=[1, 1, *scales], **settings)

    def _factor(self, old: Size, new: Size) -> int:
        """How many times `old` the size `new` is; 0 unless that is known and whole."""
        if isinstance(old, int) and isinstance(new, int):
            return 0 if new % old else new // old
        product = self.source(new, "Mul") if isinstance(new, Value) else None
        if product and operands(product)[0] == old:
            return max(operands(product)[1].scalar or 0, 0)
        return int(old == new)

    def _apply(self, node: Node, x: Value, op: str, **attributes: Any) -> None:
        if self._may_mix:
            (y,) = node.outputs
            self._define(y, lambda: nchwc.apply(op, self._merged(x), y.shape[2:], **attributes))

    def _gather(self, node: Node, x: Value) -> None:
        (y,), axis, index = node.outputs, node.attributes["axis"], operands(node)[1]
        if index.rank != 1:
            return
        if axis != 1 and not self.b.guards(index.shape):
            image = self._merged(x)
            made = blocks.closed(a.take(blocks.opened(image.whole()), axis, index))
            self._define(y, lambda: image.holding(made))
        elif axis == 1 and index.const is not None and self._is_native:
            picked = self._image(x).picked(index.const)
            if len(picked.spans()) * 4 <= len(picked.slots):  # short spans are slow
                self._define(y, lambda: picked)

    def _slice(self, node: Node, x: Value) -> None:
        (y,), bounds = node.outputs, sliced(node)
        if bounds and bounds[0] == 1 and bounds[1].step == 1:
            self._channels(y, x, bounds[1].indices(int(x.shape[1]))[0])
        elif bounds and bounds[0] == 0 and self._is_native:
            image = self._merged(x)
            rest = operands(node)[1:]
            batch = y.shape[0] if isinstance(y.shape[0], int) else None
            made = self.b.op(
                "Slice", image.whole(), *rest, shape=(batch, image.width, *y.shape[2:])
            )
            self._define(y, lambda: image.holding(made))

    def _split(self, node: Node, x: Value) -> None:
        if node.attributes["axis"] == 1 and all(map(_is_image, node.outputs)):
            start = 0
            for y in node.outputs:
                self._channels(y, x, start)
                start += int(y.shape[1])

    def _channels(self, y: Value, x: Value, start: int) -> None:
        """`y` is channels of `x`. For ONNX Runtime's kernels, only whole blocks can be cut out."""
        image, count = self._image(x), int(y.shape[1])
        slots = image.slots[start : start + count]
        if self._is_native:
            self._define(y, lambda: image.picked(slice(start, start + count)))
        elif slots[0] % self._block == count % self._block == 0 and slots[-1] - slots[0] < count:
            first = int(slots[0])
            self._define(y, lambda: blocks.packed(a.window(image.whole(), 1, first, count), count))


def _regrouped(image: Image, like: Value) -> Image:
    return blocks.packed(a.reshape(image.whole(), like.shape), int(like.shape[1]))
