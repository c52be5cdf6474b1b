"""Seeded networks for data that Gaussian noise does not resemble: masks, sparse values, outliers.

On a mask, a sum of whole numbers is exact, and a graph may compare it or divide by it. On sparse
data, a sum of positive terms is 0 or positive, and may go into a root or a logarithm. An outlier
may spoil only the results that it reaches.
"""

import random

import numpy as np

import lite
from random_graphs import EXACT, Composer

OUTLIERS = (1e10, -3.4e38, -9999, 65535, np.inf, -np.inf, np.nan)
WIDTHS = (8, 12, 16, 16, 24, 32, 40, 64)


class UnevenComposer(Composer):
    def dense(self, image):
        """A layer that suits Winograd's algorithm."""
        dilation = self.dice.choice((1, 1, 1, 2))
        return image.computed(image.x.conv(self.dice.choice(WIDTHS), 3, dilation=dilation))

    def other_window(self, image):
        """Any other layer that suits it: a line, a square, a transposed one or one with groups."""
        x, width = image.x, self.dice.choice(WIDTHS)
        if self.dice.random() < 0.25 and image.pixels < 1000:
            return image.computed(x.deconv(width, 4, 2, 1), lambda n: 2 * n)
        window = self.dice.choice(((1, 3), (5, 1), (1, 5), (7, 1), 5, 3))
        groups = self.dice.choice((1, 2)) if x.channels % 2 == 0 else 1
        return image.computed(x.conv(width, window, groups=groups))

    def filtered(self, image, *kinds):
        """A convolution with a filter that was designed."""
        x, dilation = image.x, self.dice.choice((1, 1, 1, 2))
        shape = (self.dice.choice(WIDTHS), x.channels, 3, 3)
        weight = {
            "ones": np.ones(shape),
            "whole": x.rng.integers(-2, 3, shape),
            "quarters": x.rng.integers(-4, 5, shape) / 4,
            "positive": (x.rng.random(shape) + 0.1) / x.channels,
        }[self.dice.choice(kinds)]
        return x.conv(shape[0], 3, dilation=dilation, weight=weight)

    def count(self, image):
        """The next mask, from an exact sum over this one."""
        sums = self.filtered(image, "ones", "ones", "whole", "quarters")
        level = self.dice.choice((0, 0, 1, image.channels, 9 * image.channels))
        tests = [
            lambda: sums.apply("LT", level, flip=True),
            lambda: sums.apply("LEQ", level),
            lambda: sums.apply("EQ", level),
            lambda: sums.apply("FLOOR").clip(0, 1),
            lambda: sums.apply("CEIL").clip(0, 1),
        ]
        self.tap(image.moved(sums))
        return image.moved(self.dice.choice(tests)())

    def partial(self, image):
        """A partial convolution, which divides by the number of known pixels."""
        known = self.filtered(image, "ones")
        sums = image.x.conv(known.channels, 3) + 1
        self.tapped.append(image.computed(sums * known.clip(0, 1) / (known + 1e-8)))
        return image

    def energy(self, image):
        """A root or a logarithm of a sum of squares."""
        sums = self.filtered(image.computed(image.x * image.x), "positive", "ones")
        forms = (lambda: sums.apply("SQRT"), lambda: (sums + 1e-12).apply("LOG"))
        self.tapped.append(image.computed(self.dice.choice(forms)()))
        return image

    def support(self, image):
        """Where a learned layer has anything to work on."""
        sums = image.x.conv(self.dice.choice(WIDTHS), 3)
        self.tapped.append(image.moved(sums.reduce("SUM_SQR", 1).apply("EQ", 0)))
        self.tapped[-1].accuracy = EXACT
        return image


def mask(rng, shape):
    """Some boxes of ones, which are holes in every other mask, and perhaps stray pixels."""
    x = np.zeros(shape, np.float32)
    for _ in range(rng.integers(1, 5)):
        top, left = rng.integers(shape[2:])
        x[..., top : top + rng.integers(1, 15), left : left + rng.integers(1, 15)] = 1
    x = np.maximum(x, rng.random(shape) < rng.choice((0, 0.001)))
    return 1 - x if rng.random() < 0.5 else x


def binary(rng, shape):
    return (rng.random(shape) < rng.choice((0.01, 0.5))).astype("f")


def sparse(rng, shape):
    keep = rng.random((shape[0], rng.choice((1, shape[1])), *shape[2:])) < 0.01
    return rng.standard_normal(shape, np.float32) * keep * np.float32(rng.choice((1, 255)))


def with_outliers(rng, shape):
    """In one channel or in all, at single pixels or in a block."""
    x = rng.standard_normal(shape, np.float32)
    for _ in range(rng.integers(1, 3)):
        (item, channel, top, left), side = rng.integers(shape), rng.choice((1, 1, 4))
        channels = channel if rng.random() < 0.7 else slice(None)
        x[item, channels, top : top + side, left : left + side] = rng.choice(OUTLIERS)
    return x


ON_MASKS = "count count count partial energy support crop shuffle"
FAMILIES = [
    (mask, ON_MASKS),
    (binary, ON_MASKS),
    (sparse, "energy energy support crop shuffle"),
    (with_outliers, "dense dense dense conv affine activation binary join cut crop"),
    (with_outliers, "other_window other_window dense conv affine activation join cut crop"),
]


def outliers_of(x):
    return ~(abs(x) < 9000)


def uneven_graph(seed):
    """A model, inputs of two sizes for it, and its outputs' images by name."""
    dice, rng = random.Random(f"uneven {seed}"), np.random.default_rng(seed)
    data, layers = dice.choice(FAMILIES)
    channels = dice.choice(WIDTHS)
    shapes = [(dice.choice((1, 2)), channels, *dice.choices(range(7, 45), k=2)) for _ in range(2)]
    composer = UnevenComposer(seed, shapes)
    image = composer.images[0]
    for layer in [layers.split()[0], *dice.choices(layers.split(), k=dice.randint(0, 3))]:
        composer.images.append(image := getattr(composer, layer)(image) or image)
    outputs = {f"y{each.x.variable}": each for each in (image, *composer.tapped)}
    dump = composer.w.v2(**{name: each.x.variable for name, each in outputs.items()})
    return lite.Model(dump), [data(rng, shape) for shape in shapes], outputs
