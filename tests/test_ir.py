"""The front end says what is computed, and only the passes know the target."""

import collections

import numpy as np
import pytest

import lite
import recorded
from dumps import Writer
from lite.compiler.cpu.blocking import Blocking
from lite.compiler.pipeline import EXPORT_PASSES
from lite.compiler.quantize.forms import Int8Form, preferred_form
from lite.execution.ort.providers import device_named
from lite.frontends.megengine import params as p
from lite.ir import composites, schema
from lite.ir.dtypes import DType
from recorded import Case
from routes import GPU, compiled, run_compiled
from sketches import same_results, sketched
from test_blocking import SHAPE, excite, int8_stem, step
from test_blocking import pytestmark as needs_blocks
from test_pixel_shuffle import shuffled

NO_KERNELS = {"kernels": "", "int8_kernels": "", "signed_weights": False}
FORMS = {
    Int8Form.PAIRS: (None, {"device": device_named("tensorrt"), "qdq": True}, "QuantizeLinear"),
    Int8Form.NATIVE: ({"int8_kernels": "lite.avx2"}, {}, "Int8Conv"),
    Int8Form.QLINEAR: (NO_KERNELS | {"own_runtime": False}, {}, "QLinearConv"),
    Int8Form.SUMS: (NO_KERNELS, {}, "ConvInteger"),
    Int8Form.FLOATS: (GPU, {}, "Floor"),
}


def counted(graph):
    return collections.Counter(node.op.rpartition(":")[2] for node in graph.nodes)


def test_the_lowered_nodes_are_the_same_for_every_target():
    words = ("quantized/", "_int8_", "remap", "nms", "sliding", "resize")
    names = [name for name in recorded.names() if any(word in name for word in words)]
    assert len(names) > 30
    for model in (Case(name).model() for name in names):
        texts = {compiled(model, None, on, **how).lowered.text() for on, how, _ in FORMS.values()}
        assert len(texts) == 1


@pytest.mark.parametrize("form", Int8Form)
def test_each_form_of_int8_has_its_own_nodes(form):
    target, settings, _ = FORMS[form]
    made = compiled(sketched(lambda x: int8_stem(x, 3, 1, 1), SHAPE), None, target, **settings)
    assert preferred_form(made.context) is form and counted(made.lowered)["QuantizedConv"] == 1
    found = counted(made.optimised())
    assert [other for other, (*_, op) in FORMS.items() if found[op]] == [form]


@pytest.mark.parametrize(
    ("mode", "op"),
    [("SILU", "Silu"), ("SIGMOID", "Logistic"), ("TANH", "Tanh"), ("H_SWISH", "HardSwish")],
)
def test_an_activation_is_one_node_until_it_is_expanded(mode, op):
    made = compiled(sketched(lambda x: x.apply(mode), SHAPE))
    assert counted(made.lowered) == {op: 1}
    exported = made.optimised(EXPORT_PASSES).nodes
    assert len(exported) > 1 and not any(":" in node.op for node in exported)


def test_each_node_that_onnx_lacks_has_an_expansion():
    own = {op for op in schema.FORMS if op.startswith("lite:")} - composites.EXPANSIONS.keys()
    # These have several, among which `kernels` and `int8_fallback` choose.
    assert own == {"lite:Layer", "lite:BlockedLayer", "lite:QuantizedConv", "lite:QuantizedMatMul"}


def test_the_guard_against_an_empty_image_comes_last():
    made = compiled(sketched(lambda x: x.cut(2, 1).conv(24, 3), SHAPE), [(2, 32, None, 12)])
    assert (counted(made.lowered)["Reshape"], counted(made.optimised())["Reshape"]) == (0, 1)


@needs_blocks
def test_each_step_towards_a_kernel_can_be_printed(capsys):
    model = sketched(lambda x: (x.conv(32, 3).batch_norm() + x).apply("RELU"), SHAPE)
    texts = {}
    for name in ("affine", "epilogues", "blocking", "kernels"):
        lite.Network(model, print_after=name)
        texts[name] = capsys.readouterr().err
    assert "= lite:Layer(" in texts["affine"] and "= Relu(" in texts["affine"]
    assert "BatchNormalization" not in texts["affine"]
    assert texts["epilogues"].count(" = ") == 1 and "('Relu', ())" in texts["epilogues"]
    assert "= lite:BlockedLayer(" in texts["blocking"] and "Layer" not in texts["kernels"]


@needs_blocks
@pytest.mark.parametrize("seed", range(8))
def test_a_layer_that_no_kernel_takes_is_expanded(seed, monkeypatch):
    monkeypatch.setattr(Blocking, "visit", lambda *_: None)
    rng = np.random.default_rng(seed)

    def function(x):
        made = [x, excite(shuffled(x.conv(80, 3), 2).batch_norm().apply("GELU").conv(32, 1, 2))]
        made.append(made[-1].conv(32).apply("SIGMOID") + made[-1])
        for _ in range(10):
            made.append(step(made[-1], made, rng))
        return made[-1]

    assert not any("blocked" in op for op in same_results(sketched(function, (2, 18, 6, 8), seed)))


@pytest.mark.parametrize("dtype", [DType("qint8", 0.1), DType("quint8", 0.1, 77), DType("int8")])
@pytest.mark.parametrize(
    ("groups", "size", "stride", "dilation"),
    [(1, 3, 1, 1), (1, 1, 2, 1), (1, 3, 2, 2), (4, 3, 1, 1), (64, 3, 1, 1)],
)
def test_the_sums_of_a_convolution_are_exact_in_every_form(dtype, groups, size, stride, dilation):
    rng, w, limits = np.random.default_rng(0), Writer(), np.iinfo(dtype.numpy)
    x, weight = (
        rng.choice([limits.min, limits.max, 3], shape).astype(dtype.numpy)
        for shape in ((2, 64, 26, 25), (groups, 64 // groups, 64 // groups, size, size))
    )
    how = p.Convolution("CROSS_CORRELATION", 0, 0, stride, stride, dilation, dilation, "GROUP")
    y = w.op("Convolution", how, w.input("x", x.shape, dtype), w.const(weight, dtype))
    reach, zero = (size - 1) * dilation + 1, dtype.zero_point
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(float) - zero, (reach,) * 2, (2, 3))
    windows = windows[:, :, ::stride, ::stride, ::dilation, ::dilation]
    windows = windows.reshape(2, groups, -1, *windows.shape[2:])
    want = np.einsum("ngchwij,gocij->ngohw", windows, weight.astype(float) - zero, optimize=True)
    for target in (None, {"dot_products": False}, NO_KERNELS):
        (got,) = run_compiled(compiled(lite.Model(w.v2(y=y)), None, target), [x])
        assert got.dtype == np.int32 and np.array_equal(got, want.reshape(got.shape))
