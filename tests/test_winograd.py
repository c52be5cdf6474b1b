"""Which convolutions take Winograd's algorithm, and that it changes results by rounding only."""

import numpy as np
import pytest

import lite
from c import missing
from family_graphs import pixel_shuffle
from kernels import plain
from lite.frontends.megengine import params as p
from lite.ir.dtypes import DType
from lite.ir.kernel_choices import (
    ConvAlgorithm,
)
from lite.kernels import libraries
from random_graphs import norm, softmax
from routes import compiled
from sketches import sketched

SHAPE = (1, 32, 24, 28)
RNG = np.random.default_rng(0)
LEARNED = RNG.standard_normal((32, 32, 3, 3)).astype("f") / 17


@pytest.fixture(autouse=True)
def best(monkeypatch):
    if not libraries.usable():
        missing("the kernels are not built, or not for this processor")
    monkeypatch.setenv("LITE_KERNELS", next(iter(libraries.usable())))


def takes_winograd(function):
    """For each 3x3 convolution, in order."""
    nodes = compiled(sketched(function, SHAPE)).optimised().nodes
    layers = [n.attributes for n in nodes if n.op.endswith(":Conv")]
    return [a["algorithm"] != [ConvAlgorithm.DIRECT] for a in layers if a["window"][:2] == [3, 3]]


def run(weight, x, then=lambda y: y):
    model = sketched(lambda x: then(x.conv(len(weight), 3, weight=weight)), x.shape)
    return lite.Network(model).run({"x": x})["y0"]


def sums(weight, x):
    with np.errstate(all="ignore"):
        return plain.convolve(x, weight, 0, pads=(1,) * 4)


def with_one_output(weight):
    return np.concatenate([LEARNED[1:], np.broadcast_to(weight, (1, 32, 3, 3))])


def argmax(x):
    return x.op("Argmax", p.Axis(1))


FILTERS = {
    "ones": (1, False),
    "negative": (-abs(LEARNED[0]), False),
    "whole": (RNG.integers(-9, 9, (32, 3, 3)), False),
    "eighths of Sobel's": (np.outer([1, 2, 1], [-1, 0, 1]) / 8 + np.eye(3), False),
    "causal": (LEARNED[0] * [[1, 1, 1], [1, 1, 1], [1, 1, 0]], False),
    "of few channels": (LEARNED[0] * (np.arange(32) < 8)[:, None, None], False),
    "infinite": (np.where(LEARNED[0] > 0.1, np.inf, LEARNED[0]), False),
    "switched off": (0, True),
    "decayed": (abs(LEARNED[0]) * 1e-20, True),
    "stored in float16": (LEARNED[0].astype("e"), True),
    "a little pruned": (LEARNED[0] * (abs(LEARNED[0]) > 0.02), True),
}


@pytest.mark.parametrize("name", FILTERS)
def test_a_designed_filter_takes_the_direct_sum(name):
    weight, is_learned = FILTERS[name]
    assert takes_winograd(lambda x: x.conv(32, 3, weight=with_one_output(weight))) == [is_learned]


EXPOSING = {
    "compared": lambda y: y.apply("LT", 0.5),
    "a peak": lambda y: y.apply("EQ", y.pool()),
    "rounded": lambda y: (y.clip(0, 1) * 255).apply("ROUND"),
    "cast": lambda y: y.op("TypeCvt", DType("uint8")),
    "quantized": lambda y: y.op("TypeCvt", DType("qint8", 0.1)),
    "divided by": lambda y: 1 / (y.apply("ABS") + 1e-8),
    "a root": lambda y: y.apply("RELU").transpose(0, 2, 3, 1).apply("SQRT"),
    "a power": lambda y: y.apply("RELU") ** (1 / 2.2),
    "a logarithm": lambda y: y.batch_norm().join(y).apply("LOG"),
    "an argmax": lambda y: argmax(softmax(y, 1)),
    "by its second reader": lambda y: [y.conv(8), y.apply("FLOOR")],
    "after a designed filter": lambda y: y.conv(8, weight=np.ones((8, 32, 1, 1))).apply("CEIL"),
}
HARMLESS = {
    "an output": lambda y: y,
    "a dividend": lambda y: y / 3,
    "a cube": lambda y: y**3,
    "a sigmoid": lambda y: y.apply("SIGMOID"),
    "Mish": lambda y: y * (y.apply("EXP") + 1).apply("LOG").apply("TANH"),
    "a softmax": lambda y: softmax(y, 1),
    "an instance norm": lambda y: norm(y, 3, 2),
    "a norm of its own make": lambda y: y / y.reduce("SUM_SQR", 1).apply("SQRT").apply("MAX", 1e-9),
    "a local response norm": lambda y: y.op("LRN", p.LRN(5, 2, 1e-4, 0.75)),
    "a classifier": lambda y: argmax(y.apply("RELU").mean(3, 2).conv(10)),
    "a segmenter": lambda y: argmax(y.apply("RELU").conv(10)),
}


@pytest.mark.parametrize("name", EXPOSING | HARMLESS)
def test_a_result_whose_exactness_shows_takes_the_direct_sum(name):
    then = (EXPOSING | HARMLESS)[name]
    found = takes_winograd(lambda x: then(x.conv(32, 3).apply("RELU").conv(32, 3)))
    assert found == [True, name in HARMLESS]


def test_a_grown_mask_is_exact():
    x, ones = (RNG.random(SHAPE) < 0.002).astype("f"), np.ones((32, 32, 3, 3))
    np.testing.assert_array_equal(run(ones, x), sums(ones, x))


def test_a_window_of_zeros_gives_zero_with_any_filter():
    x = RNG.standard_normal(SHAPE, np.float32)
    x[..., 5:14, 7:18] = 0
    np.testing.assert_array_equal(run(LEARNED, x) == 0, sums(LEARNED, x) == 0)


@pytest.mark.parametrize("outlier", [np.nan, np.inf, -np.inf, 3e38, 1e10, -9999, 999, 300])
def test_an_outlier_spoils_nothing_beyond_its_reach(outlier):
    x = RNG.standard_normal(SHAPE, np.float32)
    x[0, 5, 16, 18] = x[0, 31, 0, 27] = outlier
    np.testing.assert_allclose(run(LEARNED, x), sums(LEARNED, x), 1e-5, 1e-4)


def test_a_channel_in_other_units_hides_no_outlier():
    units = np.where(np.arange(32) == 0, 1e6, 1).astype("f")[:, None, None]
    x = RNG.standard_normal(SHAPE, np.float32) * units
    x[0, 5, 16, 18] = 1e6
    np.testing.assert_allclose(run(LEARNED / units, x), sums(LEARNED / units, x), 1e-5, 1e-4)


OTHER_WINDOWS = {
    "a row": lambda x: x.conv(64, (1, 5)),
    "a column": lambda x: x.conv(64, (5, 1)),
    "5x5": lambda x: x.conv(64, 5),
    "groups": lambda x: x.conv(64, 3, groups=2),
    "transposed": lambda x: x.deconv(32, 4, 2, 1),
    "before a pixel shuffle": lambda x: pixel_shuffle(x.conv(128, 3)),
}


@pytest.mark.parametrize("name", OTHER_WINDOWS)
def test_other_windows_take_it_behind_the_same_guard(name):
    def algorithm(then):
        model = sketched(lambda x: then(OTHER_WINDOWS[name](x)), shape)
        (node,) = (n for n in compiled(model).optimised().nodes if n.op.endswith(":Conv"))
        return node.attributes["algorithm"]

    shape = (1, 64, 48, 48)
    assert algorithm(lambda y: y) == [ConvAlgorithm.TRANSFORMED]
    assert algorithm(lambda y: y.apply("LT", 0.5)) == [ConvAlgorithm.DIRECT]
    x, model = RNG.standard_normal(shape, np.float32), sketched(OTHER_WINDOWS[name], shape)
    x[..., 5:14, 7:18], x[0, 5, 26, 28], x[0, 9, 40, 3] = 0, 1e10, np.nan
    got, want = (lite.Network(model, skip_passes=s).run({"x": x})["y0"] for s in ((), "all"))
    np.testing.assert_array_equal(got == 0, want == 0)
    np.testing.assert_allclose(got, want, 1e-5, 1e-4)


@pytest.mark.parametrize(("outputs", "size", "stride"), [(32, 3, 1), (4, 6, 2), (32, 4, 2)])
def test_a_transposed_convolution_before_a_comparison_takes_the_direct_sum(outputs, size, stride):
    def function(x):
        y = x.deconv(outputs, size, stride)
        return y.cut(3, 6, 20).apply("EQ", y.cut(3, 8, 22))

    model = sketched(function, (1, 32, 24, 24))
    x = np.random.default_rng(0).standard_normal((1, 32, 24, 1), "f").repeat(24, 3)
    assert lite.Network(model).run({"x": x})["y0"].all()
