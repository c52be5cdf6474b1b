"""int8 as QuantizeLinear and DequantizeLinear pairs, in the form that TensorRT takes."""

import numpy as np
import pytest

import exact_int8
import lite
import recorded
from lite.execution.ort.providers import device_named
from lite.execution.ort.session import Session
from lite.settings import Settings
from recorded import Case
from routes import compiled
from test_int8 import SAMPLE_2, STEPS, between
from tunings import in_int8, noise

DUMPS = [n for n in recorded.names() if n.startswith("quantized/") or "_int8_" in n]
INT8_RESNET = "networks/resnet18_int8_fmt1"
# They have zero points, uint8 inputs, or arithmetic on the stored integers.
OTHER_FORMS = ("casts", "elemwise", "fake_quant", "fuse_preprocess", "uint8", "warp")


def in_pairs(model, feed, int8=None, device="tensorrt", **settings):
    """The nodes that the device would get, and their outputs on the CPU."""
    arrays = [feed[info.name] for info in model.inputs]
    settings |= {"device": device_named(device), "qdq": True, "int8": int8}
    made = compiled(model, [array.shape for array in arrays], **settings)
    results = Session(made.program(), Settings()).run(arrays)
    return made.optimised().nodes, dict(zip(model.output_names, results, strict=True))


def assert_form(nodes):
    makers = {value.name: node for node in nodes for value in node.outputs}
    for node in nodes:
        if node.op in ("QuantizeLinear", "DequantizeLinear"):
            _, scale, zero = node.inputs
            assert (scale.const > 0).all() and zero.dtype == np.int8 and not zero.const.any()
        else:
            assert all(x is None or x.dtype.itemsize > 1 for x in node.inputs), node.op
        if node.op in ("Conv", "ConvTranspose", "Gemm"):
            x, weight = (makers[value.name] for value in node.inputs[:2])
            assert x.op == weight.op == "DequantizeLinear"
            assert weight.inputs[0].const is not None
            assert all(bias.const.dtype == np.float32 for bias in node.inputs[2:])


@pytest.mark.parametrize("name", DUMPS)
def test_a_dump_gives_the_recorded_outputs(name):
    case = Case(name)
    nodes, outputs = in_pairs(case.model(), case.feeds[0])
    case.check(outputs)
    if not any(word in name for word in (*OTHER_FORMS, "batch_conv")):
        assert_form(nodes)


@pytest.mark.parametrize("path", sorted(exact_int8.FOLDER.glob("*.mge")), ids=lambda p: p.stem)
def test_one_operator_is_at_most_a_step_from_megengine(path):
    model = lite.Model(path)
    feed = exact_int8.feed({info.name: info.shape for info in model.inputs})
    _, outputs = in_pairs(model, feed, verify_passes=False)
    for name, exact in lite.Network(model).run(feed).items():
        assert abs(outputs[name].astype(float) - exact).max() <= 1, name


def assert_near_float(model, feed, int8, bound):
    nodes, outputs = in_pairs(model, feed, int8)
    assert_form(nodes)
    for name, wanted in lite.Network(model).run(feed).items():
        assert 0 < np.linalg.norm(outputs[name] - wanted) < bound * np.linalg.norm(wanted)
    return nodes


@pytest.mark.parametrize("name", STEPS)
def test_a_tuning_stays_near_float(name):
    model = between(STEPS[name])
    feeds = noise(model, 3)
    assert_near_float(model, feeds[0], in_int8(model, feeds).int8, 0.06)


def test_a_tuned_residual_joins_its_convolution_unrounded():
    case, int8 = Case("networks/resnet18_fmt2"), lite.Tuning.load(SAMPLE_2).int8
    nodes = assert_near_float(case.model(), case.feeds[0], int8, 2 * int8.error)
    makers = {value.name: node.op for node in nodes for value in node.outputs}
    sums = {tuple(makers[x.name] for x in node.inputs) for node in nodes if node.op == "Add"}
    assert sums == {("Conv", "DequantizeLinear")}


@pytest.mark.parametrize(
    ("device", "precision"),
    [("tensorrt", "float16"), ("tensorrt-rtx", "float16"), ("openvino", "float32")],
)
def test_each_device_gets_every_convolution_in_that_form(device, precision):
    dump, tuned = Case(INT8_RESNET), Case("networks/resnet18_fmt2")
    for case, int8 in ((dump, None), (tuned, lite.Tuning.load(SAMPLE_2).int8)):
        nodes, _ = in_pairs(case.model(), case.feeds[0], int8, device, precision=precision)
        assert_form(nodes)
        counts = lite.inspect(case.model()).operators
        wanted = sum(count for name, count in counts.items() if name.startswith("Conv"))
        assert sum(node.op == "Conv" for node in nodes) == wanted > 10


def test_a_gpu_gets_no_pairs_unless_asked():
    int8 = lite.Tuning.load(SAMPLE_2).int8
    for name, tuning in ((INT8_RESNET, None), ("networks/resnet18_fmt2", int8)):
        made = compiled(Case(name).model(), device=device_named("tensorrt"), int8=tuning)
        assert not any(node.op == "QuantizeLinear" for node in made.optimised().nodes)
