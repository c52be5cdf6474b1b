"""Images stay blocked, channels are not shuffled, and the results are those of the plain nodes."""

import functools
import platform

import numpy as np
import pytest

import lite
from lite.execution.hardware import channel_block, signed_weights_are_exact
from lite.frontends.megengine import params as p
from lite.ir.dtypes import DType
from lite.kernels import libraries
from routes import compiled
from sketches import same_results, sketched

pytestmark = pytest.mark.skipif(
    platform.machine() not in ("x86_64", "AMD64") and not channel_block(),
    reason="no blocked kernels on this processor",
)
FREE_AXES = pytest.mark.parametrize("free", [(), (0,), (2, 3), (0, 2, 3)])
SHAPE = (2, 32, 10, 12)


CHOICES = ["onnxruntime", *libraries.usable()]


@pytest.fixture(params=CHOICES[:2])
def kernels(request, monkeypatch):
    """ONNX Runtime's, then the best of lite's own."""
    monkeypatch.setenv("LITE_KERNELS", request.param)
    return libraries.usable().get(request.param)


def reorders(found):
    names = ("ReorderInput", "ReorderOutput", "Block", "Unblock")
    return sum(found[f"blocked {name}"] for name in names)


def doubled(x, mode):
    return x.resize(mode, *(x.size(axis) + x.size(axis) for axis in (2, 3)))


def excite(x):
    return x * (x.mean(3, 2).conv(x.channels) + 3).clip(0, 6) / 6


def halves(x):
    return x.cut(1, 0, 16).conv(16).join(x.cut(1, 16, 32))


# Between two convolutions, each is to cost no change of layout.
BLOCKED = {
    "odd channels": lambda x: x.conv(29).apply("RELU").conv(29, 3, groups=29),
    "uneven join": lambda x: x.conv(24).join(x.conv(24, 3)).apply("GELU").pool(),
    "many parts": lambda x: x.join(*(x.conv(16) for _ in range(5))),
    "whole blocks cut": halves,
    "groups": lambda x: x.conv(64, 3, 2, groups=2, dilation=2),
    "transposed": lambda x: (x.deconv(20, 2, 2) + x.random(1, 20, 1, 1)).apply("RELU"),
    "transposed, overlapping": lambda x: x.deconv(32, 4, 2, 1).batch_norm(),
    "transposed, unstrided": lambda x: x.deconv(32, 3, 1, 1),
    "pools": lambda x: x.pool("AVERAGE").pool("AVERAGE_COUNT_EXCLUDE_PADDING", 3, 2),
    "norm first": lambda x: x.batch_norm().apply("RELU").conv(32) + x,
    "prelu": lambda x: x.apply("PRELU", x.random()),
    "sigmoid": lambda x: x.apply("SIGMOID"),
    "excitation": excite,
    "nearest": lambda x: doubled(x, "NEAREST"),
    "nearest, uneven": lambda x: x.resize("NEAREST", 13, 17),
}


@FREE_AXES
@pytest.mark.parametrize("name", BLOCKED)
def test_the_layout_changes_only_at_the_ends(name, free, kernels):
    found = same_results(sketched(lambda x: BLOCKED[name](x.conv(32)).conv(32), SHAPE), free)
    assert reorders(found) == 2 and not found["Conv"]


@FREE_AXES
def test_a_convolution_takes_in_what_follows_it(free, kernels):
    def function(x):
        y = (x.conv(32, 3).batch_norm() * x.random() / 3 - x.random() + x).clip(0, 6)
        z = y.conv(32, 3, 2) + y.conv(32, 1, 2)
        return z * (z + 3).clip(0, 6) / 6

    found = same_results(sketched(function, SHAPE), free)
    assert found.total() == found["blocked Conv"] + 2 == 5 or free
    assert not found.keys() & {"Clip", "BatchNormalization", "HardSwish", "Sum"}


@FREE_AXES
def test_a_result_that_others_read_takes_in_nothing(free):
    def function(x):
        y = x.conv(32)
        return [y, y.apply("RELU"), y * x.random(), y + x]

    assert same_results(sketched(function, SHAPE), free)["Relu"] == 1


def test_layers_that_share_a_filter_share_its_blocked_copy(kernels):
    def function(x):
        weight, how = x.w.const(x.random(32, 32, 3, 3) / 17), p.Convolution(pad_h=1, pad_w=1)
        y = x.op("Convolution", how, weight).op("Convolution", how, weight)
        return y.op("Convolution", how, weight) * x.random()

    model = sketched(function, SHAPE)
    same_results(model)
    (stage,) = compiled(model).program().stages
    forms = 2 if kernels else 1  # lite's kernels also get it transformed for Winograd
    assert len(stage.weights) == 2 * forms  # the scale makes the last one another


PLANAR = {
    "a logarithm in the channel padding": lambda x: x.conv(20).apply("ABS").apply("LOG"),
    "a division in the channel padding": lambda x: (
        1 / (x.conv(20).apply("ABS") + x.conv(20).apply("EXP"))
    ),
    "an infinite bound in the channel padding": lambda x: (x.conv(20) + np.inf).apply("MIN", 1),
    "part of a block": lambda x: x.conv(32).cut(1, 3, 19),
    "narrow groups": lambda x: x.conv(32).conv(32, 3, groups=8),
    "a window that its stride does not divide": lambda x: x.conv(32).deconv(32, 3, 2),
    "a scale for each pixel": lambda x: x.conv(32) * x.random(1, 1, 10, 12),
}


@pytest.mark.parametrize("name", PLANAR)
def test_what_blocks_cannot_hold_is_done_in_planes(name, kernels):
    found = same_results(sketched(lambda x: PLANAR[name](x).conv(32), SHAPE))
    is_native = kernels and ("padding" in name or name in ("part of a block", "narrow groups"))
    assert reorders(found) == 2 if is_native else reorders(found) > 2


def test_a_nan_stays_out_of_the_channels_that_do_not_read_it(kernels):
    x = np.ones(SHAPE, np.float32)
    x[:, 3] = np.nan
    model = sketched(lambda x: x.conv(32, groups=32).cut(1, 4).conv(8), SHAPE)
    same_results(model, x=x)
    assert np.isfinite(lite.Network(model).run({"x": x})["y0"]).all()


def unit(x):
    half = x.channels // 2
    right = x.cut(1, half).conv(half).conv(half, 3, groups=half).conv(half)
    return x.cut(1, 0, half).join(right).shuffle()


@FREE_AXES
@pytest.mark.parametrize("target", [{"channel_block": 0}, {}])
def test_shuffles_move_into_filters(target, free, kernels):
    def function(x):
        y = unit(unit(unit(x.conv(58))))
        return y.conv(58, 3, 2, groups=58).conv(20).join(y.conv(20, 1, 2))

    found = same_results(sketched(function, SHAPE), free, target=target)
    assert not found["Transpose"] and (free or not found["Gather"])


def test_a_shuffle_by_way_of_the_batch_moves_into_filters():
    def function(x):
        pairs = x.reshape(32, 2, 120).transpose(1, 0, 2)
        return pairs.cut(0, 1).reshape(2, 16, 10, 12, channels=16).conv(8)

    assert not same_results(sketched(function, SHAPE))["Transpose"]


@pytest.mark.parametrize(
    "move",
    [
        lambda x: x.transpose(0, 1, 3, 2),
        lambda x: x.reshape(2, 16, 2, 4, 4).transpose(0, 1, 3, 2, 4).reshape(2, 32, 4, 4),
        lambda x: x.transpose(1, 0, 2, 3).reshape(2, 32, 4, 4),
    ],
)
def test_moving_pixels_or_items_is_no_shuffle(move):
    assert same_results(sketched(lambda x: move(x).conv(8), (2, 32, 4, 4)))["Transpose"] == 1


def test_other_readers_of_a_shuffle_get_its_order():
    def function(x):
        y = x.shuffle(4)
        return [y, y.conv(8), y.conv(32, groups=2), y.conv(32, groups=32)]

    assert not same_results(sketched(function, SHAPE))["Transpose"]


def focus(x, corners=((0, 0), (1, 0), (0, 1), (1, 1))):
    first, *others = (x.cut(2, i, step=2).cut(3, j, step=2) for i, j in corners)
    return first.join(*others)


@FREE_AXES
@pytest.mark.parametrize(("size", "stride"), [(3, 1), (1, 1), (3, 2)])
def test_space_to_depth_moves_into_the_filter(size, stride, free):
    model = sketched(lambda x: doubled(focus(x).conv(24, size, stride), "NEAREST"), (2, 3, 10, 12))
    assert not same_results(model, free)["Slice"]


def test_space_to_depth_still_refuses_an_odd_size():
    network = lite.Network(sketched(lambda x: focus(x).conv(24, 3), (2, 3, 10, 12)))
    for height in (10, 12):
        network.run({"x": np.zeros((2, 3, height, 12), np.float32)})
    with pytest.raises(lite.InvalidInput):
        network.run({"x": np.zeros((2, 3, 11, 12), np.float32)})


@pytest.mark.parametrize(
    "function",
    [
        lambda x: focus(x, [(0, 0), (1, 0), (0, 1), (0, 1)]).conv(24, 3),
        lambda x: focus(x).conv(24, 3, dilation=2),
        lambda x: focus(x).conv(24, 3, groups=2),
    ],
)
def test_other_strided_joins_stay(function):
    assert same_results(sketched(function, (2, 3, 10, 12)))["Slice"]


@pytest.mark.parametrize(
    "target",
    [{"low_memory": True}, {"variants": ("plain_layout",)}, {"target": {"channel_block": 0}}],
)
def test_some_targets_get_no_blocks(target):
    for model in (
        sketched(lambda x: x.linear(320, 320), (37, 320)),
        sketched(lambda x: x.conv(32), SHAPE),
    ):
        assert not any("blocked" in op for op in same_results(model, **target))


def test_a_batch_may_turn_out_empty(kernels):
    def function(x):
        y = excite(x.cut(0, 2).conv(64).conv(64, 3).pool()).deconv(32, 4, 2, 1)
        return [y, unit(unit(y)).conv(8)]

    same_results(sketched(function, SHAPE), (0, 2, 3))


def test_an_image_that_turns_out_empty_fails_the_run(kernels):
    with pytest.raises(lite.RunFailed):
        same_results(sketched(lambda x: x.cut(2, 10).conv(32, 3).conv(32, 3), SHAPE), (2,))


def test_a_cut_image_is_tested_for_emptiness_once():
    model = sketched(lambda x: x.cut(2, 1).conv(24, 3).conv(24, 3).pool().conv(24, 3), SHAPE)
    assert reorders(same_results(model, (2,))) == 2


def int8_stem(x, size, stride, pad):
    weight = x.rng.integers(-127, 128, (16, x.channels, size, size), np.int8)
    how = p.ConvBias("RELU", pad_h=pad, pad_w=pad, stride_h=stride, stride_w=stride)
    inputs = x.op("TypeCvt", DType("qint8", 0.03)).variable, x.w.const(weight, DType("qint8", 0.01))
    x.variable = x.w.op("ConvBiasForward", how, *inputs, dtype=DType("qint8", 0.11))
    return x


@pytest.mark.skipif(not signed_weights_are_exact(), reason="int8 weights saturate here")
@pytest.mark.parametrize(
    ("shape", "stride", "free", "channels"),
    [
        ((2, 3, 8, 10), 2, (), 12),
        ((2, 1, 8, 10), 2, (0,), 4),
        ((2, 3, 8, 10), 2, (2, 3), 4),
        ((2, 3, 9, 10), 2, (), 4),
        ((2, 6, 8, 10), 1, (), 8),
        ((2, 4, 8, 10), 2, (), 4),
    ],
)
def test_an_int8_stem_gets_channels_in_fours(shape, stride, free, channels):
    on_runtime = {"signed_weights": True, "own_runtime": False, "int8_kernels": ""}
    for size, pad in [(1, 0), (1, 1), (2, 0), (3, 0), (3, 1), (4, 1), (5, 2), (7, 3)]:
        model = sketched(functools.partial(int8_stem, size=size, stride=stride, pad=pad), shape)
        same_results(model, free)
        known = [None if axis in free else size for axis, size in enumerate(shape)]
        draft = compiled(model, [known], on_runtime, skip_passes=("channels_last",)).optimised()
        (node,) = (node for node in draft.nodes if node.op == "QLinearConv")
        assert node.inputs[0].shape[1] == channels


def step(x, earlier, rng):
    """A random layer, which keeps the image's size."""
    width, other = int(rng.choice([3, 8, 12, 16, 24, 30, 32, 48])), rng.choice(earlier)
    alike = rng.choice([y for y in earlier if y.channels == x.channels])
    start = int(rng.choice([0, 4, 16, 32])) % x.channels
    return rng.choice(
        [
            lambda: x.conv(width, int(rng.choice([1, 3]))),
            lambda: x.conv(x.channels, 3),
            lambda: x.conv(x.channels, 3, groups=x.channels),
            lambda: x.conv(width, 3, 2).deconv(x.channels, 4, 2, 1),
            lambda: doubled(x.pool("MAX", 3, 2), rng.choice(["NEAREST", "LINEAR"])),
            lambda: x.apply(rng.choice(["RELU", "TANH", "SIGMOID", "H_SWISH", "SILU", "GELU"])),
            lambda: x.apply(rng.choice(["ADD", "SUB", "MUL", "MAX"]), x.random(), flip=start > 0),
            lambda: x.apply(rng.choice(["ADD", "ADD", "SUB", "MIN"]), alike),
            lambda: x.join(other),
            lambda: x.cut(1, start, start + width),
            lambda: x.shuffle(2 - x.channels % 2),
            x.batch_norm,
            lambda: excite(x),
        ]
    )()


@pytest.mark.parametrize("seed", range(45))
def test_random_networks(seed, monkeypatch):
    monkeypatch.setenv("LITE_KERNELS", CHOICES[seed % len(CHOICES)])
    rng = np.random.default_rng(seed)

    def function(x):
        made = [x, x.conv(32, 3)]
        for _ in range(14):
            made.append(step(made[-1], made, rng))
        return [made[-1], rng.choice(made[1:-1]).apply("NEGATE")]

    model = sketched(function, (1 + seed % 2, int(rng.choice([3, 18])), 6, 8), seed)
    for free in ((), (0, 2, 3)):
        same_results(model, free)


@pytest.mark.parametrize(
    "layer",
    [lambda x: x.conv(21), lambda x: x.conv(21).conv(21, groups=21), lambda x: x.deconv(21, 2, 2)],
)
def test_an_infinity_that_is_clipped_leaves_no_nan_in_the_padding(kernels, layer):
    x = np.ones(SHAPE, "f")
    x[0, 3, 4, 5] = np.inf
    model = sketched(lambda x: layer(x).clip(0, 6).conv(16), SHAPE)
    assert np.isfinite(lite.Network(model).run({"x": x})["y0"]).all()
    same_results(model, x=x)


def test_planar_layers_that_take_in_a_shift_still_share_their_filter():
    def function(x):
        weight = x.w.const(x.random(32, 32, 1, 1) / 6)
        for _ in range(3):
            x = x.op("Convolution", p.Convolution(), weight) + x.random() - x.random()
        return x

    model = sketched(function, SHAPE)
    assert same_results(model, target={"channel_block": 0}) == {"Conv": 3}
    assert len(compiled(model, target={"channel_block": 0}).program().stages[0].weights) == 1
