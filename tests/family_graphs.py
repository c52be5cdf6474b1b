"""Seeded networks of layers with kernels of their own: groups, lines, norms and attention."""

import random

import numpy as np

import lite
from lite.frontends.megengine import params as p
from random_graphs import CHANNELS, MOST_NUMBERS, Composer, norm, softmax
from sketches import Sketch


def times(size, factor):
    return Sketch(
        size.w, size.rng, size.w.elemwise("MUL", size.variable, size.w.const([factor])), 1
    )


def spelled_prelu(x):
    """As MegEngine's `prelu` dumps it."""
    return x.apply("MAX", 0) + x.random() * x.apply("MIN", 0)


def repeated(x, axis, count):
    """As MegEngine's `repeat` dumps it."""
    sizes = [x.size(0), x.channels, x.size(2), x.size(3)]
    before, after = sizes[: axis + 1], sizes[axis + 1 :]
    copies = x.reshape(*before, 1, *after).broadcast(*before, count, *after)
    return copies.reshape(*before[:-1], times(sizes[axis], count), *after)


def pixel_shuffle(x):
    count, height, width = x.channels // 4, x.size(2), x.size(3)
    split = x.reshape(x.size(0), count, 2, 2, height, width).transpose(0, 1, 4, 2, 5, 3)
    return split.reshape(x.size(0), count, times(height, 2), times(width, 2), channels=count)


def attention(x, width, heads, masks=(), packed=False, spelled=False):
    """Self-attention on (batch, length, width), as MegEngine dumps it."""
    batch, length, depth = x.size(0), x.size(1), width // heads
    rows, count = x.reshape(-1, width), times(batch, heads)
    if packed:
        whole = rows.linear(width, 3 * width).reshape(batch, length, 3, heads, depth)
        parts = [whole.transpose(2, 0, 3, 1, 4).item(i) for i in range(3)]
    else:
        parts = [rows.linear(width, width).reshape(batch, length, heads, depth) for _ in range(3)]
        parts = [part.transpose(0, 2, 1, 3) for part in parts]
    parts[0] = parts[0] * depth**-0.25
    query, key, value = (part.reshape(count, length, depth) for part in parts)
    scores = query.matmul(key, flip=True).reshape(batch, heads, length, length) / depth**0.25
    for mask in masks:
        scores = scores + mask
    shares = softmax(scores, 3) if spelled else scores.op("Softmax", p.Softmax(3))
    mixed = shares.reshape(count, length, length).matmul(value).reshape(batch, heads, length, depth)
    joined = mixed.transpose(0, 2, 1, 3).reshape(-1, width)
    return joined.linear(width, width).reshape(batch, length, width)


class FamilyComposer(Composer):
    def after(self, image):
        """Adds any of the steps that a kernel's epilogue takes."""
        for step in (self.affine, self.binary, self.dice.choice((self.activation, self.prelu))):
            if self.dice.random() < 0.5:
                image = step(self.tap(image) if self.dice.random() < 0.2 else image)
        return image

    def prelu(self, image):
        return image.computed(spelled_prelu(image.x))

    def slid(self, image, outputs, window, groups):
        stride, dilation = self.dice.choice((1, 1, 1, 2)), self.dice.choice((1, 1, 1, 2, 6))
        x = image.x.conv(outputs, window, stride, groups, dilation=dilation)
        return self.after(image.computed(x, lambda n: (n - 1) // stride + 1))

    def grouped(self, image):
        groups = self.dice.choice([n for n in range(1, 33) if image.channels % n == 0])
        outputs = self.dice.choice((image.channels, groups * self.dice.choice((1, 2, 4, 9, 24))))
        fits = outputs * image.pixels <= MOST_NUMBERS
        return self.slid(image, outputs, self.dice.choice((1, 3, 3, 5)), groups) if fits else None

    def line(self, image):
        window = self.dice.choice(((1, 3), (1, 5), (1, 7), (1, 9), (3, 5)))
        return self.slid(image, self.width(image), window[:: self.dice.choice((1, -1))], 1)

    def large_window(self, image):
        window = self.dice.choice((9, 13, 31, (1, 21), (11, 1)))
        return self.slid(image, image.channels, window, image.channels)

    def few_outputs(self, image):
        return self.tap(self.slid(image, self.dice.randint(1, 4), self.dice.choice((1, 3, 7)), 1))

    def grown(self, image, x, factor):
        fits = x.channels * image.pixels * factor**2 <= MOST_NUMBERS
        return self.after(image.computed(x, lambda n: n * factor)) if fits else None

    def spread(self, image):
        size, stride, pad = self.dice.choice(((4, 2, 1), (6, 2, 2), (5, 1, 2), (9, 3, 3)))
        x = image.x.deconv(self.width(image, stride**2), size, stride, pad) * (stride / size)
        return self.grown(image, x, stride)

    def upscale(self, image):
        x = image.x.conv(4 * self.dice.choice((3, 12, 16, 20)), 3)
        return self.grown(image, pixel_shuffle(self.dice.choice((x, spelled_prelu(x)))), 2)

    def repeat(self, image):
        first, factor = self.dice.choice((2, 3)), self.dice.choice((2, 3))
        return self.grown(
            image, repeated(repeated(image.x, first, factor), 5 - first, factor), factor
        )

    def group_norm(self, image):
        x = image.x
        groups = self.dice.choice([n for n in (1, 2, 3, 8, x.channels) if x.channels % n == 0])
        rows = norm(x.reshape(x.size(0), groups, -1), 2)
        spelled = rows.reshape(x.size(0), x.channels, x.size(2), x.size(3))
        is_steady = (
            image.least > 2
        )  # With a tiny epsilon, a few numbers make rounding errors large.
        return self.after(
            image.computed(
                self.dice.choice((spelled, x.group_norm(groups) if is_steady else spelled))
            )
        )

    def encoder(self, image):
        if image.pixels > 500 or image.channels < 4:
            return None
        x, width, toss = image.x, image.channels, lambda: self.dice.random() < 0.5
        heads = self.dice.choice([n for n in (1, 2, 3, 4) if width % n == 0])
        rows = x.reshape(x.size(0), width, -1).transpose(0, 2, 1)
        by_key = rows.mean(2).apply("TANH").reshape(x.size(0), 1, 1, -1)
        masks = [mask for mask in (by_key, x.random(1, heads, 1, 1)) if toss()]
        rows = rows + attention(rows.layer_norm(width), width, heads, masks, toss(), toss())
        return image.computed(
            rows.transpose(0, 2, 1).reshape(x.size(0), width, x.size(2), x.size(3))
        )


LAYERS = (
    "grouped grouped grouped line line large_window few_outputs spread upscale repeat group_norm "
    "group_norm encoder encoder conv bottleneck pool upsample join cut linear gate"
)


def family_graph(seed):
    """A model, inputs of several sizes for it, and its outputs' images by name."""
    dice, rng = random.Random(f"families {seed}"), np.random.default_rng(seed)
    batch, most = dice.choice(((1, 40), (2, 20), (2, 20), (33, 5)))
    channels = dice.choice(CHANNELS[2:])
    shapes = [(n, channels, dice.randint(1, most), dice.randint(1, most)) for n in (batch, 2)]
    composer = FamilyComposer(seed, shapes)
    for _ in range(dice.randint(2, 6)):
        composer.grow(LAYERS, "")
    outputs = {f"y{each.x.variable}": each for each in (composer.images[-1], *composer.tapped)}
    dump = composer.w.v2(**{name: each.x.variable for name, each in outputs.items()})
    return lite.Model(dump), [rng.standard_normal(shape, np.float32) for shape in shapes], outputs
