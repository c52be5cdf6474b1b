"""Spelled-out formulas become one node, and formulas that only resemble them do not."""

import numpy as np
import pytest

import lite
from lite.frontends.megengine import params as p
from sketches import same_results, sketched

SHAPE = (2, 4, 6, 8)
ROOT = (2 / np.pi) ** 0.5


def erf_gelu(x, inner=2**-0.5, one=1, other=None):
    return (other or x) * 0.5 * (one + (x * inner).apply("ERF"))


def tanh_gelu(x, cube=0.044715):
    return 0.5 * x * (1 + (ROOT * (x + cube * x**3)).apply("TANH"))


def softmax(x, top=3, total=3):
    power = (x - x.reduce("MAX", top)).apply("EXP")
    return power / power.reduce("SUM", total)


def norm(x, axes=(3,), spread=None, eps=1e-5):
    centred = x - x.mean(*axes)
    return centred / ((centred**2).mean(*(spread or axes)) + eps) ** 0.5


def norm_by_squares(x, other=None):
    mean, y = x.mean(3), other or x
    return x.random(8) * (x - mean) * ((y * y).mean(3) - mean * mean + 1e-5) ** -0.5 + x.random(8)


def norm_by_sums(x, count=8):
    centred = x - x.reduce("SUM", 3) / count
    return centred / ((centred * centred).reduce("SUM", 3) * (1 / count) + 1e-5) ** 0.5


def pixel_shuffle(x, down=2, across=2):
    return x.reshape(x.size(0), 1, down, across, x.size(2), 8).transpose(0, 1, 4, 2, 5, 3)


# The node, a spelling of it, and the node that the spelling no longer needs.
PLAIN = {"channel_block": 0, "kernels": ""}  # a machine with none of the blocked kernels
SPELLINGS = {
    "hsigmoid": ("HardSigmoid", lambda x: (x + 3).clip(0, 6) / 6, "Clip"),
    "hsigmoid, scaled first": ("HardSigmoid", lambda x: (x * 0.2 + 0.5).clip(0, 1), "Clip"),
    "hswish": ("HardSigmoid", lambda x: x * (x + 3).clip(0, 6) / 6, "Div"),
    "hswish, reordered": ("HardSigmoid", lambda x: (x * (1 / 6)) * (3 + x).clip(0, 6), "Clip"),
    "gelu": ("Gelu", erf_gelu, "Mul"),
    "gelu, divided": ("Gelu", lambda x: ((x / 2**0.5).apply("ERF") + 1) * x / 2, "Erf"),
    "gelu, in halves": ("Gelu", lambda x: x * (0.5 + 0.5 * (x / 2**0.5).apply("ERF")), "Mul"),
    "gelu, gating": ("Gelu", lambda x: erf_gelu(x) * 3 * x.apply("COS"), "Erf"),
    "gelu by tanh": ("Gelu", tanh_gelu, "Tanh"),
    "gelu by tanh, factored": (
        "Gelu",
        lambda x: x * (1 + (x * ROOT * (1 + 0.044715 * x * x)).apply("TANH")) * 0.5,
        "Tanh",
    ),
    "silu": ("Sigmoid", lambda x: x / (1 + x.apply("NEGATE").apply("EXP")), "Exp"),
    "quick gelu": ("Sigmoid", lambda x: x * (1.702 * x).apply("SIGMOID"), "Exp"),
    "leaky": ("LeakyRelu", lambda x: x.apply("MAX", 0.1 * x), "Max"),
    "leaky by parts": ("LeakyRelu", lambda x: x.apply("MAX", 0) + x.apply("MIN", 0) * 3, "Min"),
    "softmax": ("Softmax", softmax, "Exp"),
    "softmax of channels": ("Softmax", lambda x: softmax(x, 1, 1), "Exp"),
    "layer norm": ("LayerNormalization", lambda x: norm(x) * x.random(8) + x.random(8), "Add"),
    "layer norm by squares": ("LayerNormalization", norm_by_squares, "Add"),
    "layer norm by sums": ("InstanceNormalization", norm_by_sums, "Sub"),
    "instance norm": ("InstanceNormalization", lambda x: norm(x, (3, 2)) * x.random(), "Sub"),
    "group norm": (
        "InstanceNormalization",
        lambda x: norm(x.reshape(x.size(0), 2, -1), (2,)),
        "Sub",
    ),
    "pixel shuffle": ("DepthToSpace", pixel_shuffle, "Transpose"),
}

NEAR_MISSES = {
    "hsigmoid from -1": lambda x: (x + 3).clip(-1, 6) / 6,
    "hsigmoid over 5": lambda x: (x + 3).clip(0, 6) / 5,
    "gelu of another width": lambda x: erf_gelu(x, inner=0.707),
    "gelu of another offset": lambda x: erf_gelu(x, one=2),
    "gelu of another value": lambda x: erf_gelu(x, other=x.apply("COS")),
    "gelu of another cube": lambda x: tanh_gelu(x, 0.045),
    "a sigmoid alone": lambda x: 2 / (1 + x.apply("NEGATE").apply("EXP")),
    "silu over 2": lambda x: x / (2 + x.apply("NEGATE").apply("EXP")),
    "steep leaky": lambda x: x.apply("MAX", 2 * x),
    "leaky of another value": lambda x: x.apply("MAX", 0.1 * x.apply("COS")),
    "leaky from 1": lambda x: x.apply("MAX", 0) + x.apply("MIN", 1) * 3,
    "leaky of two values": lambda x: x.apply("MAX", 0) + x.apply("COS").apply("MIN", 0) * 3,
    "softmax of two axes": lambda x: softmax(x, 2, 3),
    "norm of two axes": lambda x: norm(x, (3,), (2,)),
    "norm of channels": lambda x: norm(x, (1,)),
    "norm without eps": lambda x: norm(x, eps=-1e-5),
    "norm of other squares": lambda x: norm_by_squares(x, x * 2),
    "norm of another count": lambda x: norm_by_sums(x, 7),
    "uneven pixel shuffle": lambda x: pixel_shuffle(x, 4, 1),
}


@pytest.mark.parametrize("free", [(), (0, 2)])
@pytest.mark.parametrize("name", SPELLINGS)
def test_a_spelling_is_recognised(name, free):
    op, function, gone = SPELLINGS[name]
    model = sketched(function, SHAPE)
    same_results(model, free)
    found = same_results(model, free, target=PLAIN, skip_passes=("extra_ops",))
    if free and op == "InstanceNormalization" and not found[op]:  # a long sum, for all lite knows
        op = "BatchNormalization"
    assert found[op] == 1 and (free or not found[gone])


@pytest.mark.parametrize("name", SPELLINGS)
def test_nans_and_infinities_end_where_they_did(name):
    x = np.random.default_rng(0).standard_normal(SHAPE).astype(np.float32)
    x[0, 0, 0, 0], x[0, 1, 1, 1], x[0, 2, 2, 2] = np.nan, np.inf, -np.inf
    same_results(sketched(SPELLINGS[name][1], SHAPE), x=x)


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_a_near_miss_is_left(name):
    found = same_results(sketched(NEAR_MISSES[name], SHAPE), target=PLAIN)
    assert found.keys().isdisjoint(op for op, *_ in SPELLINGS.values())


def test_other_readers_keep_their_values():
    def function(x):
        gate, plain = (x + 3).clip(0, 6), norm(x) * x.random(8)
        return [gate, x * gate / 6, plain, plain + x.random(8)]

    assert same_results(sketched(function, SHAPE), target=PLAIN)["LayerNormalization"] == 1


def test_a_scale_that_varies_by_row_stays_outside_the_norm():
    found = same_results(
        sketched(lambda x: norm(x) * x.random(6, 8) + x.random(8), SHAPE), target=PLAIN
    )
    assert not found["LayerNormalization"] and found["Mul"] == found["Add"] == 1


@pytest.mark.parametrize("soft", [("SOFTPLUS",), ("EXP", "LOG1P")])
def test_mish_takes_one_exponential(soft):
    def function(x):
        y = x
        for mode in (*soft, "TANH"):
            y = y.apply(mode)
        return x * y

    x = np.array([[-np.inf, -90, -20, -1, 0, 1e-3, 3, 19, 21, 90, np.inf, np.nan]], np.float32)
    model = sketched(function, x.shape)
    with np.errstate(invalid="ignore"):
        want = x * np.tanh(np.logaddexp(0, x.astype(np.float64)))
    np.testing.assert_allclose(lite.Network(model).run({"x": x})["y0"], want, 1e-6, 1e-30)
    assert same_results(model, x=x).keys().isdisjoint({"Tanh", "Softplus", "Log"})


@pytest.mark.parametrize("slopes", [(0.5, -2), (0.5, np.inf)])
def test_prelu_branches_only_for_an_infinite_slope(slopes):
    x = np.array([[-2, -1], [3, 4], [np.nan, np.inf], [-np.inf, 1]], np.float32)
    model = sketched(lambda x: x.apply("PRELU", [slopes]), x.shape)
    got = lite.Network(model).run({"x": x})["y0"]
    np.testing.assert_array_equal(got, np.where(x > 0, x, x * np.float32(slopes)))
    assert same_results(model, x=x)["Where"] == np.isinf(slopes).any()


@pytest.mark.parametrize("shared", [False, True])
def test_a_scale_moves_next_to_its_product_unless_others_read_that(shared):
    def function(x):
        scores = x.matmul(x, flip=True).reshape(1, 2, 4, 4)
        return [scores / 8, *[scores] * shared]

    found = same_results(sketched(function, (2, 4, 6)))
    assert found["FusedMatMul"] == 1 and found["Div"] + found["Mul"] == shared


@pytest.mark.parametrize(
    ("change", "border", "resizes"),
    [(0, "REPLICATE", 1), (1e-4, "REPLICATE", 0), (0, "WRAP", 0)],
)
def test_a_warp_from_corner_to_corner_is_a_resize(change, border, resizes):
    def function(x):
        matrix = x.w.const(np.tile(np.diag([7 / 14, 5 / 8 + change, 1]), (2, 1, 1)))
        return x.op("WarpPerspective", p.WarpPerspective(border=border), matrix, x.sizes(9, 15))

    rows, columns = np.mgrid[:6, :8].astype(np.float32)
    model, x = sketched(function, SHAPE), np.tile(rows * 10 + columns, (2, 4, 1, 1))
    assert same_results(model)["Resize"] == resizes
    want = np.linspace(0, 50, 9)[:, None] + np.linspace(0, 7, 15)
    got = lite.Network(model).run({"x": x})["y0"]
    np.testing.assert_allclose(got[1, 3], want, atol=1e-5 + change * 100)
