"""Seeded networks of realistic width, made of the layers that the passes look for.

Values have several readers, inner ones are outputs too, int8 and float mix, and each network comes
with inputs of several sizes.
"""

import dataclasses
import math
import random

import numpy as np

import lite
from dumps import Writer
from lite.frontends.megengine import params as p
from lite.ir.dtypes import DType
from sketches import Sketch

CHANNELS = (1, 3, 4, 7, 8, 12, 16, 16, 24, 29, 32, 32, 40, 48, 64, 64, 72, 96, 128)
MOST_NUMBERS = 600_000  # in a value, but for the large pictures

# How far the optimised program may be from the plain one. Rounding to int8 turns a float's last
# bit into a whole step, which later layers spread.
EXACT, CLOSE, ROUNDED = range(3)


@dataclasses.dataclass
class Image:
    x: Sketch
    sizes: list  # (height, width) for each of the network's inputs
    accuracy: int = EXACT
    scale: float | None = None  # of an int8 value
    bounds: tuple = (-math.inf, math.inf)

    @property
    def channels(self):
        return self.x.channels

    @property
    def least(self):
        return min(map(min, self.sizes))

    @property
    def pixels(self):
        return max(map(math.prod, self.sizes))

    def moved(self, x, resize=lambda n: n):
        sizes = [tuple(map(resize, pair)) for pair in self.sizes]
        return dataclasses.replace(self, x=x, sizes=sizes)

    def computed(self, x, resize=lambda n: n, *others, bounds=(-math.inf, math.inf)):
        accuracy = max(CLOSE, *(image.accuracy for image in (self, *others)))
        return dataclasses.replace(self.moved(x, resize), accuracy=accuracy, bounds=bounds)


def norm(x, *axes):
    centred = x - x.mean(*axes)
    return centred / ((centred * centred).mean(*axes) + 0.05) ** 0.5


def softmax(x, axis):
    power = (x - x.reduce("MAX", axis)).apply("EXP")
    return power / power.reduce("SUM", axis)


# Each with the bounds of its results, if it has any.
ACTIVATIONS = [
    (lambda x: x.apply("RELU"), (0, math.inf)),
    (lambda x: x.clip(0, 6), (0, 6)),
    (lambda x: x.apply("SIGMOID"), (0, 1)),
    (lambda x: (x * 4).apply("TANH"), (-1, 1)),
    (lambda x: x.apply("TANH"), (-1, 1)),
    (lambda x: (x + 3).clip(0, 6) / 6, (0, 1)),
    (lambda x: x.apply("SILU"),),
    (lambda x: x * x.apply("SIGMOID"),),
    (lambda x: x * (x * 1.702).apply("SIGMOID"),),
    (lambda x: x.apply("H_SWISH"),),
    (lambda x: x * (x + 3).clip(0, 6) / 6,),
    (lambda x: x.apply("GELU"),),
    (lambda x: x * 0.5 * (1 + (x / 2**0.5).apply("ERF")),),
    (lambda x: x.apply("MAX", x * 0.1),),
    (lambda x: x.apply("PRELU", x.random() * 0.3),),
]


class Composer:
    """Each layer is a method that gives a new image, or None if it does not suit the old one."""

    def __init__(self, seed, shapes):
        self.dice, self.w = random.Random(seed), Writer()
        x = Sketch(self.w, np.random.default_rng(seed), self.w.input("x", shapes[0]), shapes[0][1])
        self.images = [Image(x, [shape[2:] for shape in shapes])]
        self.tapped = []  # inner values that are outputs too

    def width(self, image, growth=1):
        fits = [n for n in CHANNELS if n * image.pixels * growth <= MOST_NUMBERS]
        return self.dice.choice(fits or [3])

    def peers(self, image, same_channels=True):
        return [
            other
            for other in self.images
            if other.sizes == image.sizes and (other.scale is None) == (image.scale is None)
            if other.channels == image.channels or not same_channels
        ]

    def window(self, image, depthwise=False):
        """Channels, size, stride, groups, padding and dilation, and what they do to a size."""
        pick, inputs = self.dice.choice, image.channels
        size, stride = (
            pick((3, 3, 5) if depthwise else (1, 1, 1, 3, 3, 3, 5, 7)),
            pick((1, 1, 1, 2)),
        )
        size = min(size, 3) if inputs > 32 and not depthwise else size
        dilation, outputs = pick((1, 1, 1, 1, 2)), pick((inputs, self.width(image)))
        groups = pick([1] * 6 + [n for n in (2, 4) if inputs % n == outputs % n == 0])
        groups, outputs = (inputs, inputs) if depthwise else (groups, outputs)
        reach = (size - 1) * dilation + 1
        pad = 0 if image.least > reach and self.dice.random() < 0.15 else reach // 2
        return (outputs, size, stride, groups, pad, dilation), (
            lambda n: (n + 2 * pad - reach) // stride + 1
        )

    def conv(self, image, depthwise=False):
        """With any of what follows one in a network. Each step's value can get more readers."""
        geometry, resize = self.window(image, depthwise)
        image = image.computed(image.x.conv(*geometry), resize)
        for step, chance in ((self.affine, 0.7), (self.binary, 0.3), (self.activation, 0.7)):
            if self.dice.random() < chance:
                self.images.append(image)
                image = step(image)
        return image

    def depthwise(self, image):
        return self.conv(image, depthwise=True)

    def bottleneck(self, image):
        wide = image.x.conv(self.width(image)).batch_norm().clip(0, 6)
        self.images.append(image.computed(wide))
        middle = self.depthwise(self.images[-1])
        self.images.append(middle)
        return self.binary(middle.computed(middle.x.conv(image.channels).batch_norm()))

    def tap(self, image):
        self.images.append(image)
        self.tapped += [image] * (self.dice.random() < 0.5)
        return image

    def branches(self, image):
        """Two convolutions and their input, added up."""
        x, groups = image.x, self.dice.choice([n for n in (1, 4) if image.channels % n == 0])
        first, second = (x.conv(x.channels, 3, groups=groups) + x.random() for _ in range(2))
        self.tap(image.computed(first))
        return image.computed((x + (first + second)).apply("RELU"))

    def transposed(self, image):
        size, stride, pad = self.dice.choice(((2, 2, 0), (4, 2, 1), (3, 1, 1), (3, 2, 1)))
        x = image.x.deconv(self.width(image, 4), size, stride, pad) * (stride / size)
        return image.computed(x, lambda n: (n - 1) * stride + size - 2 * pad)

    def computed_weights(self, image):
        x, outputs = image.x, self.width(image)
        weight = Sketch(self.w, x.rng, self.w.const(x.random(outputs, x.channels, 1, 1)), 0)
        weight = weight.apply("TANH") / x.channels**0.5
        return image.computed(
            x.op("Convolution", p.Convolution(), weight.variable, channels=outputs)
        )

    def affine(self, image):
        x = image.x
        forms = (x.batch_norm, lambda: x + x.random(), lambda: x * x.random() - 0.5, lambda: 1 - x)
        return image.computed(self.dice.choice(forms)())

    def activation(self, image):
        function, *bounds = self.dice.choice(ACTIVATIONS)
        return image.computed(function(image.x), bounds=[*bounds, (-math.inf, math.inf)][0])

    def binary(self, image):
        other = self.dice.choice([*self.peers(image), image][-4:])
        mode = self.dice.choice(("ADD", "ADD", "ADD", "FUSE_ADD_RELU", "SUB", "MAX"))
        x = image.x.apply(mode, other.x, flip=self.dice.random() < 0.5)
        return image.computed(x, lambda n: n, other)

    def gate(self, image):
        squeezed = self.mean(image)
        self.images.append(squeezed)
        gate = squeezed.x.conv(8).apply("RELU").conv(image.channels).apply("SIGMOID")
        return image.computed(image.x * gate)

    def mean(self, image):
        x = image.x
        if self.dice.random() < 0.5:
            return image.computed(x.mean(3, 2), lambda _: 1)
        pooled = x.op("AdaptivePooling", p.AdaptivePooling("AVERAGE"), x.sizes(1, 1))
        return image.computed(pooled, lambda _: 1)

    def normalise(self, image):
        x, axes = image.x, self.dice.choice(((3, 2), (3,), (1,), (3, 2, 1)))
        if self.dice.random() < 0.3:
            return image.computed(softmax(x, axes[-1]), bounds=(0, 1))
        return image.computed(norm(x, *axes) * x.random() + x.random())

    def linear(self, image):
        """A feed-forward block of a transformer, on each pixel."""
        if image.pixels > 400:
            return None
        x, count = image.x, image.channels
        rows = x.transpose(0, 2, 3, 1).reshape(-1, count).linear(count, 320)
        rows = rows + self.dice.choice(ACTIVATIONS[:-1])[0](rows.linear(320, 320))
        rows = rows.linear(320, count).reshape(x.size(0), x.size(2), x.size(3), count)
        return image.computed(rows.transpose(0, 3, 1, 2))

    def attention(self, image):
        if image.pixels > 400:
            return None
        x, count = image.x, image.channels
        rows = norm(x, 1).reshape(x.size(0), count, -1)
        scores = rows.transpose(0, 2, 1).matmul(rows) / count
        mixed = rows.matmul(softmax(scores, 2), flip=True)
        return image.computed(mixed.reshape(x.size(0), count, x.size(2), x.size(3)))

    def product_sum(self, image):
        """A shifted plane of a cost volume, or a matrix product that is spelled out."""
        x, other = image.x, self.dice.choice(self.peers(image))
        if self.dice.random() < 0.5 and image.least > 2:
            y = (x.cut(2, 1).cut(3, 0, -1) * other.x.cut(2, 0, -1).cut(3, 1)).mean(1)
            y.channels = 1
            return image.computed(y, lambda n: n - 1, other)
        if image.pixels * image.channels * 8 > MOST_NUMBERS:
            return None
        spread = x.reshape(x.size(0), x.channels, 1, x.size(2), x.size(3))
        y = (spread * x.random(x.channels, 8, 1, 1)).mean(1)
        return image.computed(y.reshape(x.size(0), 8, x.size(2), x.size(3), channels=8))

    def focus(self, image):
        """Space to depth, by slices that stop at the end or before an odd size's last row."""
        even = all(n % 2 == 0 for pair in image.sizes for n in pair)
        if image.least < 2 or image.channels > 32:
            return None
        stops = (self.dice.choice((-1, 2**31 - 1)) if even else -1, 2**31 - 1)
        first, *others = (
            image.x.cut(2, i, stops[i], 2).cut(3, j, stops[j], 2) for j in (0, 1) for i in (0, 1)
        )
        return image.computed(first.join(*others).conv(self.width(image), 3), lambda n: n // 2)

    def pixel_shuffle(self, image):
        if image.channels % 4 or self.dice.random() < 0.5:
            image = self.conv(image)
        if image.channels % 4:
            return None
        x, count = image.x, image.channels // 4
        split = x.reshape(x.size(0), count, 2, 2, x.size(2), x.size(3)).transpose(0, 1, 4, 2, 5, 3)
        wide = split.reshape(x.size(0), count, doubled(x, 2), doubled(x, 3), channels=count)
        return image.moved(wide, lambda n: 2 * n)

    def upsample(self, image):
        if image.pixels * image.channels * 4 > MOST_NUMBERS:
            return None
        mode = self.dice.choice(("NEAREST", "LINEAR"))
        x = image.x.resize(mode, doubled(image.x, 2), doubled(image.x, 3))
        return (image.moved if mode == "NEAREST" else image.computed)(x, lambda n: 2 * n)

    def pool(self, image):
        modes = ("MAX", "MAX", "AVERAGE", "AVERAGE_COUNT_EXCLUDE_PADDING")
        mode, stride = self.dice.choice(modes), self.dice.choice((1, 2))
        keep = image.moved if mode == "MAX" or image.scale else image.computed
        return keep(image.x.pool(mode, 3, stride), lambda n: (n - 1) // stride + 1)

    def join(self, image):
        peers = [other for other in self.peers(image, False) if other.scale == image.scale]
        parts = [image, *self.dice.choices([*peers, image], k=self.dice.choice((1, 1, 2, 4)))]
        self.dice.shuffle(parts)
        if sum(part.channels for part in parts) > 256:
            return None
        x = parts[0].x.join(*(part.x for part in parts[1:]))
        return Image(x, image.sizes, max(part.accuracy for part in parts), image.scale)

    def cut(self, image):
        count = image.channels
        if count < 2:
            return None
        edge = self.dice.choice((count // 2, self.dice.randrange(1, count)))
        self.images.append(image.moved(image.x.cut(1, 0, edge)))
        return image.moved(image.x.cut(1, edge, count))

    def crop(self, image):
        x = image.x.cut(2, 1).cut(3, 0, -1)
        return image.moved(x, lambda n: n - 1) if image.least > 2 else None

    def shuffle(self, image):
        return image.moved(image.x.shuffle()) if image.channels % 2 == 0 else None

    def quantize(self, image):
        scale = self.dice.choice((1 / 32, 0.03, 0.047))
        x = image.x.op("TypeCvt", DType("qint8", scale))
        return Image(x, image.sizes, image.accuracy and ROUNDED, scale)

    def dequantize(self, image):
        return Image(image.x.op("TypeCvt", DType("float32")), image.sizes, image.accuracy)

    def int8_conv(self, image, pointwise=False):
        geometry, resize = self.window(image, depthwise=self.dice.random() < 0.25)
        if pointwise:
            geometry, resize = (image.channels, 1, 1, 1, 0, 1), int
        outputs, size, stride, groups, pad, dilation = geometry
        x, inputs = image.x, image.channels // groups
        shape = (*((groups, outputs // groups) if groups > 1 else (outputs,)), inputs, size, size)
        step = float(np.float32(1 / (64 * size * inputs**0.5)))
        sums = DType("qint32", float(np.float32(image.scale) * np.float32(step)))
        operands = [
            x.variable,
            self.w.const(x.rng.integers(-127, 128, shape, np.int8), DType("qint8", step)),
            self.w.const(x.rng.integers(-999, 999, (1, outputs, 1, 1), np.int32), sums),
        ]
        made = image.moved(Sketch(self.w, x.rng, None, outputs), resize)
        made.scale = self.dice.choice((1 / 32, 0.041, 0.06))
        if (peers := self.peers(made)) and self.dice.random() < 0.3:
            operands.append(peers[-1].x.variable)
            made.accuracy = max(made.accuracy, peers[-1].accuracy)
        activation = self.dice.choice(("IDENTITY", "RELU", "RELU", "H_SWISH"))
        how = p.ConvBias(activation, sparse="GROUP" if groups > 1 else "DENSE")
        how = how._replace(pad_h=pad, pad_w=pad, stride_h=stride, stride_w=stride)
        how = how._replace(dilate_h=dilation, dilate_w=dilation)
        dtype = DType("qint8", made.scale)
        made.x.variable = self.w.op("ConvBiasForward", how, *operands, dtype=dtype)
        return made

    def int8_add(self, image):
        other, scale = self.dice.choice(self.peers(image)), self.dice.choice((1 / 16, 0.071))
        how = p.ElemwiseMultiType(self.dice.choice(("QADD", "QFUSE_ADD_RELU")))
        operands = image.x.variable, other.x.variable
        variable = self.w.op("ElemwiseMultiType", how, *operands, dtype=DType("qint8", scale))
        x = Sketch(self.w, image.x.rng, variable, image.channels)
        return Image(x, image.sizes, max(image.accuracy, other.accuracy), scale)

    def float_merge(self, image):
        """An addition or a join in float, between int8 convolutions."""
        first = self.int8_conv(image)
        parts = [self.dequantize(each) for each in (first, self.int8_conv(first, pointwise=True))]
        x, other = parts[0].x, self.tap(parts[1]).x
        merged = parts[0].computed(self.dice.choice((x + other, x.join(other))), int, parts[1])
        return self.int8_conv(self.quantize(merged)) if merged.channels <= 256 else merged

    def grow(self, floats, integers):
        dice = self.dice
        image = self.images[-1] if dice.random() < 0.7 else dice.choice(self.images)
        layer = dice.choice((floats if image.scale is None else integers).split())
        if made := getattr(self, layer)(image):
            self.images.append(made)


def doubled(x, axis):
    size = x.size(axis)
    return Sketch(x.w, x.rng, x.w.elemwise("MUL", size.variable, x.w.const([2])), 1)


MOVES = "pool join cut crop shuffle "
FLOATS = MOVES + (
    "conv conv conv conv conv conv depthwise depthwise bottleneck bottleneck transposed affine "
    "computed_weights activation binary binary gate normalise linear attention focus pixel_shuffle "
    "upsample join branches product_sum"
)
INTEGERS = MOVES + "int8_conv int8_conv int8_conv int8_add float_merge dequantize dequantize"
ON_PICTURES = "mean mean gate normalise activation affine"


def random_graph(seed):
    """A model, inputs of several sizes for it, and its outputs' images by name."""
    dice, rng = random.Random(f"sizes {seed}"), np.random.default_rng(seed)
    if seed % 25 == 24:  # a large and nearly flat picture, where running sums drift
        shapes = [(1, 3, 540, 960), (1, 3, 361, 641)]
        inputs = [(0.9 + 1e-4 * rng.random(shape)).astype("f") for shape in shapes]
        composer = Composer(seed, shapes)
        first = composer.images[0]
        composer.images.append(first.computed(first.x.conv(16)))
        layers = [ON_PICTURES] * 3
    else:
        batch, channels = dice.choice((1, 1, 2)), dice.choice((3, 3, 3, *CHANNELS))
        step = dice.choice((1, 2, 8))
        height, width, *other = (dice.randint(7, 44) // step * step + step for _ in range(4))
        other = [n + dice.choice((0, 0, 1)) for n in other]
        shapes = [(batch, channels, height, width)]
        shapes += [dice.choice(((3, channels, height, width), (batch, channels, *other)))]
        shapes += [(1, channels, *other)] * (dice.random() < 0.3)
        inputs = [rng.standard_normal(shape, np.float32) for shape in shapes]
        composer = Composer(seed, shapes)
        mixed = dice.random() < 0.35
        layers = ["quantize"] * (mixed and dice.random() < 0.6)
        layers += [FLOATS + " quantize" * 6 * mixed] * dice.randint(3, 12)
    for floats in layers:
        composer.grow(floats, INTEGERS)
    images = composer.images
    chosen = [images[-1], *composer.tapped, *dice.choices(images, k=dice.choice((0, 0, 1, 2, 3)))]
    outputs = {f"y{image.x.variable}": image for image in chosen}
    dump = composer.w.v2(**{name: image.x.variable for name, image in outputs.items()})
    return lite.Model(dump), inputs, outputs
