"""Float models with layers in int8."""

import collections
import dataclasses
import json
import platform
import shutil
import subprocess
import sys

import numpy as np
import pytest

import lite
from lite.compilation import int8_plan
from lite.execution.engine import Engine
from lite.execution.ort.session import Session
from lite.frontends.megengine import params as p
from lite.ir.quantized_layers import CONV
from lite.model import loaded
from lite.observing.tracing import exposed
from lite.settings import Settings
from recorded import ROOT, Case
from routes import compiled, run_compiled
from tunings import Layers, error, in_int8, noise

SAMPLE = ROOT / "tests" / "saved" / "resnet18_int8.v1.tuning.json"
SAMPLE_2 = SAMPLE.with_name("resnet18_int8.v2.tuning.json")


def between(step, channels=16, side=12):
    """A convolution, `step(w, x)`, and another convolution."""
    w = Layers()
    x = w.conv(w.input("x", (2, 3, side, side)), 3, 16)
    return lite.Model(w.v2(y=w.conv(step(w, x), channels, 16)))


def kernels(model, tuning, **settings):
    nodes = compiled(model, int8=tuning.int8, **settings).optimised().nodes
    return collections.Counter(node.op.rpartition(":")[2] for node in nodes)


def batch_norm(w, x):
    vectors = [w.weights(1, 16, 1, 1) for _ in range(3)]
    variance = w.const(w.random.uniform(0.5, 2, (1, 16, 1, 1)))
    return w.op("BatchNorm", p.BN("DIM_1C11", "INFERENCE"), x, *vectors, variance, outputs=4)


def reshaped(w, x, *shape):
    return w.op("Reshape", p.OptionalAxis(), x, w.const(shape))


def shuffle(w, x, split, order):
    moved = w.op("Dimshuffle", p.Dimshuffle(order, 5), reshaped(w, x, *split))
    return reshaped(w, moved, 2, 16, 12, 12)


def transposed(w, x, mode):
    setting = p.Convolution(mode, 0, 0, 2, 3)
    return w.op("ConvolutionBackwardData", setting, w.weights(16, 16, 2, 3, terms=16), x)


def squeeze(w, x):
    mean = w.op("AdaptivePooling", p.AdaptivePooling("AVERAGE"), x, w.const([1, 1]))
    return w.elemwise("MUL", x, w.elemwise("SIGMOID", w.conv(mean, 16, 16, 1)))


def joined(w, x):
    small = w.elemwise("RELU", w.conv(x, 16, 8))
    return w.op("Concat", p.Axis(1), w.conv(x, 16, 8, 1), small)


STEPS = {
    "relu": lambda w, x: w.elemwise("RELU", x),
    "clip": lambda w, x: w.elemwise("CLIP", x, w.const(0.25), w.const(1.0)),
    "leaky": lambda w, x: w.elemwise("PRELU", x, w.const(0.2)),
    "leaky_negative": lambda w, x: w.elemwise("PRELU", x, w.const(-1.5)),
    "leaky_zero": lambda w, x: w.elemwise("PRELU", x, w.const(0.0)),
    "silu": lambda w, x: w.elemwise("SILU", x),
    "scaled": lambda w, x: w.elemwise("MUL", w.weights(1, 16, 1, 1), x),
    "batch_norm": batch_norm,
    "residual": lambda w, x: w.elemwise("FUSE_ADD_RELU", w.conv(x, 16, 16), x),
    "pool_then_relu": lambda w, x: w.elemwise("RELU", w.op("Pooling", p.Pooling("MAX", 1, 1), x)),
    "depthwise": lambda w, x: w.conv(x, 16, 16, groups=16),
    "grouped_flipped": lambda w, x: w.conv(x, 16, 16, groups=2, mode="CONVOLUTION"),
    "transposed": lambda w, x: transposed(w, x, "CROSS_CORRELATION"),
    "transposed_flipped": lambda w, x: transposed(w, x, "CONVOLUTION"),
    "resize": lambda w, x: w.op("Resize", p.Resize("NEAREST", "NCHW"), x, w.const([24, 24])),
    "shuffle": lambda w, x: shuffle(w, x, (2, 2, 8, 12, 12), (0, 2, 1, 3, 4)),
    "rows_into_channels": lambda w, x: shuffle(w, x, (2, 4, 4, 4, 36), (0, 1, 3, 2, 4)),
    "squeeze": squeeze,
    "concat": joined,
}


@pytest.mark.parametrize("name", STEPS)
def test_values_stay_in_uint8_between_layers(name):
    model = between(STEPS[name])
    tuning = in_int8(model, feeds := noise(model))
    assert 0 < error(model, tuning, feeds[0]) < 0.06
    found = kernels(model, tuning)
    assert (found["Int8Quantize"], found["DequantizeLinear"], found["Conv"]) == (1, 1, 0)
    on_runtime = dataclasses.replace(tuning, variants=("onnxruntime_kernels",))
    assert 0 < error(model, on_runtime, feeds[0]) < 0.06
    found = kernels(model, tuning, variants=on_runtime.variants)
    assert (found["QuantizeLinear"], found["DequantizeLinear"], found["Conv"]) == (1, 1, 0)


@pytest.mark.parametrize("name", STEPS)
def test_seven_bits_let_products_be_paired(name):
    """Even for inputs far beyond the ranges, it is near what ONNX Runtime's kernels give."""
    w = Layers()
    x = w.conv(w.input("x", (2, 16, 12, 12)), 16, 16, 1)
    model = lite.Model(w.v2(y=w.conv(STEPS[name](w, x), 16, 16, 1)))
    int8 = in_int8(model, feeds := noise(model)).int8._replace(reduced=True)
    native = compiled(model, None, {"dot_products": False}, int8=int8)
    last = [node for node in native.optimised().nodes if node.op.endswith("Int8Conv")][-1]
    steps, paired = last.inputs[3].const.sum(0)
    assert paired == steps
    x, plain = 3 * feeds[0]["x"], compiled(model, int8=int8, kernels="onnxruntime")
    (got,), (want,) = (run_compiled(each, [x]) for each in (native, plain))
    assert np.linalg.norm(got - want) < 0.04 * np.linalg.norm(want)


def test_the_file_of_version_2_keeps_its_meaning():
    case, tuning = Case("networks/resnet18_fmt2"), lite.Tuning.load(SAMPLE_2)
    nodes = compiled(case.model(), int8=tuning.int8).lowered.nodes
    highs = [
        n.attributes["requantization"].rounding.limits[1]
        for n in nodes
        if n.op == CONV and n.outputs[0].rank == 4
    ]
    assert "".join("7" if high == 127 else "8" for high in highs) == "7787878878878788"
    assert all(0 < error(case.model(), tuning, feed) <= tuning.int8.error for feed in case.feeds)


@pytest.mark.parametrize("name", ["leaky", "silu", "residual"])
def test_a_convolution_takes_in_what_follows_it(name):
    model = between(STEPS[name])
    tuning = in_int8(model, feeds := noise(model))
    fused, apart = (
        compiled(model, int8=tuning.int8, skip_passes=s) for s in ((), ("int8_fusion",))
    )
    counts = [sum(":Int8" in node.op for node in c.optimised().nodes) for c in (fused, apart)]
    assert counts[0] == counts[1] - 1
    (got,), (want,) = (run_compiled(each, [2 * feeds[0]["x"]]) for each in (fused, apart))
    assert np.linalg.norm(got - want) < 0.03 * np.linalg.norm(want)


@pytest.mark.parametrize("mode", ["TANH", "H_SWISH"])
def test_other_operators_run_in_float_between_layers(mode):
    model = between(lambda w, x: w.elemwise(mode, x))
    tuning = in_int8(model, feeds := noise(model))
    assert error(model, tuning, feeds[0]) < 0.04 and kernels(model, tuning)["Int8Conv"] == 2


@pytest.mark.parametrize(
    ("reads", "makes", "size", "stride", "pad", "dilate"),
    [
        (3, 24, 7, 2, 3, 1),
        (1, 5, 3, 1, 1, 1),
        (16, 1, 3, 1, 2, 2),
        (6, 40, 4, 4, 0, 1),
        (2, 3, 2, 2, 0, 1),
        (3, 3, 3, 1, 2, 1),
    ],
)
def test_narrow_convolutions_give_the_bits_of_the_plain_kernel(
    reads, makes, size, stride, pad, dilate
):
    w = Layers()
    x = w.input("x", (1, reads, 9, 16))
    model = lite.Model(w.v2(y=w.conv(x, reads, makes, size, stride, pad, dilate=dilate)))
    tuning = in_int8(model, noise(model))
    for width in (16, 13, 5):
        (feed,) = noise(model, 1, shape=(2, reads, 9, width))
        forms = [
            ({"signed_weights": False}, feed["x"].shape),
            ({}, feed["x"].shape),
            ({}, (None, reads, None, None)),
        ]
        programs = [
            compiled(model, [shape], target, int8=tuning.int8, kernels="onnxruntime").program()
            for target, shape in forms
        ]
        plain, *others = (Session(program, Settings()).run([feed["x"]])[0] for program in programs)
        assert all(np.array_equal(plain, other) for other in others)


def test_sizes_may_change():
    model = between(lambda w, x: transposed(w, squeeze(w, joined(w, x)), "CONVOLUTION"))
    network = lite.Network(model, tuning=(tuning := in_int8(model, noise(model))))
    for shape in [(2, 3, 12, 12), (1, 3, 7, 10), (3, 3, 16, 9), (0, 3, 8, 8)]:
        (feed,) = noise(model, 1, shape=shape)
        fixed = lite.Network(model.with_io({"x": shape}), tuning=tuning)
        assert np.array_equal(network.run(feed)["y"], fixed.run(feed)["y"])
        assert 0 in shape or error(model, tuning, feed) < 0.08
    with pytest.raises(lite.InvalidInput, match="takes 3 channels"):
        network.run({"x": np.zeros((1, 4, 8, 8), np.float32)})


def test_a_dead_channel_keeps_its_bias():
    w = Layers()
    weight = w.const(np.array([[1e-12, 0.0, 1.0]] * 4))
    y = w.op("MatrixMul", p.MatrixMul(), w.input("x", (8, 4)), weight)
    model = lite.Model(w.v2(y=w.elemwise("ADD", y, w.const([500.0, -3.0, 0.0]))))
    feeds = noise(model)
    got = lite.Network(model, tuning=in_int8(model, feeds)).run(feeds[0])["y"]
    np.testing.assert_allclose(got[:, :2], [[500, -3]] * 8, 1e-5)


def test_no_steps_go_to_where_an_activation_is_flat():
    model = between(lambda w, x: w.elemwise("SILU", w.elemwise("MUL", x, w.const(20.0))))
    tuning = in_int8(model, feeds := noise(model))
    assert any(low == -8 and high > 40 for low, high in tuning.int8.ranges.values())
    assert error(model, tuning, feeds[0]) < 0.03


def test_a_transformer():
    case = Case("networks/bert_fmt2")
    tuning = in_int8(case.model(), case.feeds)
    assert len(tuning.int8.layers) > 10 and error(case.model(), tuning, case.feeds[0]) < 0.05


def test_the_file_of_version_1_keeps_its_meaning():
    """Its ranges are the least and greatest numbers of the recorded runs."""
    case, tuning = Case("networks/resnet18_fmt2"), lite.Tuning.load(SAMPLE)
    model, (layers, ranges, *_) = case.model(), tuning.int8
    plan = int8_plan(loaded(model).graph)
    held = plan.held(layers, ranges)
    assert held.keys() == ranges.keys() and {name[:2] for name in held} == {"va", "op"}
    engine = Engine(exposed(plan.graph, list(held.values())), Settings())
    runs = [engine.run(list(feed.values())) for feed in case.feeds]
    for name, values in zip(held, zip(*runs, strict=True), strict=True):
        found = min(map(np.min, values)), max(map(np.max, values))
        np.testing.assert_allclose(found, ranges[name], 1e-3, 1e-4, err_msg=name)
    found = kernels(model, tuning)
    assert found["Int8Conv"] + found["Int8ConvToFloat"] == len(layers) == 17
    assert all(0 < error(model, SAMPLE, feed) < 0.04 for feed in case.feeds)


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-user"
)
@pytest.mark.parametrize("choice", ["auto", "onnxruntime"])
def test_sums_do_not_saturate_without_vnni(tmp_path, monkeypatch, choice):
    monkeypatch.setenv("LITE_KERNELS", choice)
    w = Layers()
    y = w.op(
        "Convolution",
        p.Convolution(),
        w.input("x", (1, 64, 4, 4)),
        w.const(np.ones((16, 64, 3, 3))),
    )
    y = w.op("MatrixMul", p.MatrixMul(), reshaped(w, y, 1, 64), w.const(np.ones((64, 16))))
    (model := lite.Model(w.v2(y=y))).save(tmp_path / "m.mge")
    in_int8(model, [{"x": np.ones((1, 64, 4, 4), np.float32)}]).save(tmp_path / "t.json")
    script = (
        "import lite, numpy; network = lite.Network('m.mge', tuning='t.json');"
        "print(network.run({'x': numpy.ones((1, 64, 4, 4), 'f')})['y'].tolist())"
    )
    command = ["qemu-x86_64", "-cpu", "Haswell", sys.executable, "-c", script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=300, check=True)
    np.testing.assert_allclose(json.loads(done.stdout), np.full((1, 16), 576 * 64), 1e-2)
