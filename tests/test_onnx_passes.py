"""The nodes of an ONNX file reach lite's kernels, and keep their meaning on the way."""

import platform

import numpy as np
import pytest

import fuzz_onnx
import lite
from lite.compiler.quantize import recognition
from lite.frontends.onnx import sizes
from lite.frontends.onnx.ops import windows
from onnx_files import File, classifier, floats, ints, node_counts, plainly, port
from routes import compiled, run_compiled

X86 = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="it needs blocks")
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32) / np.float32(np.prod(shape[1:]) ** 0.5)


def counted(data, feed, is_open=False, **settings):
    """Checks the results, and counts the program's nodes. With `is_open`, no size is given."""
    shapes = None if is_open else [x.shape for x in feed.values()]
    got = run_compiled(compiled(lite.Model(data), shapes, **settings), list(feed.values()))
    for y, want in zip(got, plainly(data, feed), strict=True):
        np.testing.assert_allclose(y, want, 1e-4, 1e-5, strict=True)
    return node_counts(data, shapes, **settings)


@pytest.mark.parametrize("first", range(0, 240, 40))
def test_random_graphs(first):
    verdicts = list(fuzz_onnx.check_apart(range(first, first + 40)))
    # Seed 117 takes the mean of nothing. ONNX leaves that undefined: lite gives NaN, as numpy does.
    assert len(verdicts) > 35
    assert [v for v in verdicts if v and not v.startswith("seed 117, ")] == []


def with_halves_away_from_zero(monkeypatch):
    plain = recognition.q.Rounding
    monkeypatch.setattr(recognition.q, "Rounding", lambda d, s, **_: plain(d, 1 / s))


def with_ceil_mode_ignored(monkeypatch):
    plain = windows._pooling_window
    monkeypatch.setattr(windows, "_pooling_window", lambda x, k, _, **how: plain(x, k, 0, **how))


def with_every_size_taken_as_it_is(monkeypatch):
    monkeypatch.setattr(sizes.SizeTables, "is_count", lambda *_: True)


@pytest.mark.parametrize(
    ("fault", "seeds"),
    [
        (with_halves_away_from_zero, range(0, 40, 4)),
        (with_ceil_mode_ignored, [230]),
        (with_every_size_taken_as_it_is, [65]),
    ],
)
def test_the_tester_finds_a_planted_fault(monkeypatch, fault, seeds):
    fault(monkeypatch)
    assert any(map(fuzz_onnx.check, seeds))


@X86
@pytest.mark.parametrize("is_open", [False, True])
def test_a_classifier_runs_on_the_kernels(is_open):
    found = counted(classifier().SerializeToString(), {"data": normal(2, 3, 16, 16)}, is_open)
    assert found["lite.Linear"] == 1 and not found.keys() & {"Conv", "Relu", "MaxPool", "Gemm"}


def encoder():
    """One layer of BERT, as PyTorch spells it in opset 11."""
    f, one = File(11), np.float32(1)
    x, mask = f.input("x", ["n", "length", 32]), f.input("mask", ["n", "length"], "int64")
    mask = f.op("Cast", f.op("Unsqueeze", mask, axes=[1, 2]), to=1)
    mask = f.op("Mul", f.op("Sub", one, mask), np.float32(-1e4))

    def linear(y):
        return f.op("Add", f.op("MatMul", y, normal(32, 32)), normal(32))

    def reshaped(y, *last):
        lead = (f.op("Gather", f.op("Shape", y), np.int64(axis)) for axis in (0, 1))
        parts = [f.op("Unsqueeze", size, axes=[0]) for size in lead]
        return f.op("Reshape", y, f.op("Concat", *parts, ints(*last), axis=0))

    q, k, v = (
        f.op("Transpose", reshaped(linear(x), 4, 8), perm=order)
        for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    scores = f.op("Add", f.op("Div", f.op("MatMul", q, k), np.float32(8**0.5)), mask)
    mixed = f.op("MatMul", f.op("Softmax", scores, axis=-1), v)
    y = f.op("Add", linear(reshaped(f.op("Transpose", mixed, perm=[0, 2, 1, 3]), 32)), x)
    centred = f.op("Sub", y, f.op("ReduceMean", y, axes=[-1]))
    variance = f.op("ReduceMean", f.op("Pow", centred, np.float32(2)), axes=[-1])
    y = f.op("Div", centred, f.op("Sqrt", f.op("Add", variance, np.float32(1e-12))))
    y = linear(f.op("Add", f.op("Mul", y, normal(32)), normal(32)))
    gate = f.op("Add", f.op("Erf", f.op("Div", y, np.float32(2**0.5))), one)
    return f.bytes(y=f.op("Mul", f.op("Mul", y, gate), one / 2))


@X86
@pytest.mark.parametrize("is_open", [False, True])
def test_a_transformer_runs_on_the_kernels(is_open):
    feed = {"x": normal(2, 32, 32) * 30, "mask": (RANDOM.random((2, 32)) < 0.8).astype(np.int64)}
    found = counted(encoder(), feed, is_open)
    assert [found[f"lite.{op}"] for op in ("Linear", "Attention", "LayerNorm")] == [5, 1, 1]
    assert not found.keys() & {"Erf", "Gelu", "Transpose", "Softmax", "Where"}


@X86
def test_sequences_run_on_the_kernels_for_images():
    f = File()
    x = f.op("Conv", f.input("x", [1, 16, None]), normal(16, 16, 5), pads=[4, 0])
    y = f.op("Conv", f.op("LeakyRelu", x), normal(16, 16, 3), pads=[2, 2], dilations=[2])
    y = f.op("ConvTranspose", f.op("Add", x, y), normal(16, 16, 4), strides=[2], pads=[1, 1])
    data, feed = f.bytes(y), {"x": normal(1, 16, 50)}
    for is_open in (False, True):
        found = counted(data, feed, is_open)
        assert (found["lite.Conv"], found["lite.Block"], found["lite.Unblock"]) == (3, 1, 1)
    assert counted(data, feed, skip_passes=("sequences",))["Conv"] == 2


def test_a_convolution_takes_in_the_padding_before_it():
    f = File()
    x = f.op("Pad", f.input("x", [1, 16, 9, 9]), ints(0, 0, 0, 0, 0, 0, 1, 1))
    data = f.bytes(f.op("Conv", x, normal(16, 16, 3, 3), strides=[2, 2]))
    assert "Pad" not in counted(data, {"x": normal(1, 16, 9, 9)})


def branching(condition, first, second):
    """`condition` and the branches are functions of a file and of its input."""
    f = File()
    x, graphs = f.input("x", [1, 16, None, None]), {}
    for key, function in (("then_branch", first), ("else_branch", second)):
        inner = f.inner()
        graphs[key] = inner.graph(port(function(inner, x), "float32"))
    return f.bytes(y=f.op("If", condition(f, x), **graphs))


def layer(f, x):
    return f.op("Relu", f.op("Conv", x, normal(16, 16, 3, 3)))


def flag(f, x):
    return f.input("flag", [], "bool")


@X86
def test_the_passes_reach_into_branches():
    data, x = branching(flag, layer, lambda f, x: f.op("Neg", x)), normal(1, 16, 8, 8)
    for taken in (True, False):
        found = counted(data, {"x": x, "flag": np.array(taken)})
        assert (found["If"], found["lite.Conv"], found["Relu"]) == (1, 1, 0)


def test_a_branch_that_the_shapes_decide_is_gone():
    def is_large(f, x):
        return f.op("Greater", f.op("Size", x), np.int64(500))

    data = branching(is_large, lambda f, x: f.op("Abs", x), lambda f, x: f.op("Neg", x))
    assert set(counted(data, {"x": normal(1, 16, 8, 8)})) == {"Abs"}
    assert set(counted(data, {"x": normal(1, 16, 2, 2)})) == {"Neg"}


def test_a_branch_for_other_shapes_fails_only_the_runs_that_take_it():
    data = branching(flag, lambda f, x: f.op("Reshape", x, ints(1, 7)), lambda f, x: f.op("Neg", x))
    network, x = lite.Network(data), normal(1, 16, 2, 2)
    assert (network.run({"x": x, "flag": False})["y"] == -x).all()
    with pytest.raises(
        lite.RunFailed, match=r"If: it takes a branch that these shapes do not suit"
    ):
        network.run({"x": x, "flag": True})


@X86
def test_the_passes_reach_into_a_loop_whose_value_shrinks():
    f = File()
    x, body = f.input("x", [1, 16, 9, 9]), f.inner()
    body.input(None, [], "int64")
    going = body.op("Identity", body.input(None, [], "bool"))
    graph = body.graph(port(going, "bool"), port(layer(body, body.input(None, None)), "float32"))
    data = f.bytes(f.op("Loop", f.input("count", [], "int64"), np.True_, x, body=graph))
    for count in (0, 3):
        found = counted(data, {"x": normal(1, 16, 9, 9), "count": np.array(count)})
        assert (found["Loop"], found["lite.Conv"]) == (1, 1)


def test_the_resize_of_opset_10_rounds_up_where_it_shrinks():
    f = File(10)
    data = f.bytes(f.op("Resize", f.input("x", [1, 1, 2, 4]), floats(1, 1, 1.5, 0.6)))
    (y,) = lite.Network(data).run({"x": np.arange(8, dtype="f").reshape(1, 1, 2, 4)}).values()
    assert y.tolist() == [[[[0, 2], [0, 2], [4, 6]]]]


def paired(f, x, scale, zero):
    grid = np.float32(scale), zero
    return f.op("DequantizeLinear", f.op("QuantizeLinear", x, *grid), *grid)


@pytest.mark.parametrize("kernels", ["auto", "onnxruntime"])
@pytest.mark.parametrize("zero", [np.int8(0), np.int8(-3), np.uint8(101)])
def test_pairs_reach_the_int8_kernels_and_take_halves_to_the_even_side(zero, kernels):
    f = File()
    x = paired(f, f.input("x", [1, 16, 1, 3]), 1, zero)
    ones = f.op("DequantizeLinear", np.eye(16, dtype=np.int8)[..., None, None], np.float32(1))
    halved = paired(f, f.op("Conv", x, ones), 2, zero)
    data = f.bytes(x, halved, paired(f, f.op("Add", x, halved), 2, zero))
    feed = {"x": np.arange(-12, 12, 0.5, np.float32).reshape(1, 16, 1, 3)}
    first = np.rint(feed["x"])
    second = np.rint(first / 2) * 2
    got = run_compiled(compiled(lite.Model(data), kernels=kernels), [feed["x"]])
    np.testing.assert_array_equal(got, [first, second, np.rint((first + second) / 2) * 2])
    found = node_counts(data, kernels=kernels)
    if kernels == "auto":
        assert [found[f"lite.Int8{op}"] for op in ("Quantize", "Conv", "Add")] == [1, 1, 1]
        assert not node_counts(data, skip_passes=("int8_recognition",))["lite.Int8Conv"]
    else:
        assert found["QLinearConv"] == 1


def test_qlinear_operators_reach_the_int8_kernels():
    f, grid = File(), (np.float32(2**-4), np.uint8(120))
    weight, scales = RANDOM.integers(-9, 9, (16, 16, 3, 3), np.int8), np.full(16, 2**-6, "f")
    x, bias = f.input("x", [1, 16, 6, 6], "uint8"), RANDOM.integers(-99, 99, 16, np.int32)
    y = f.op("QLinearConv", x, *grid, weight, scales, np.zeros(16, np.int8), *grid, bias)
    y = f.op("QLinearMatMul", y, *grid, weight[0, :4, 0], scales[0], np.int8(0), *grid)
    found = counted(f.bytes(y), {"x": RANDOM.integers(0, 256, (1, 16, 6, 6), np.uint8)})
    assert (found["lite.Int8Conv"], found["lite.Int8ConvToFloat"]) == (1, 1)


@pytest.mark.parametrize("largest", [64, 127])
def test_dynamic_quantization_is_fused_and_never_saturates(largest):
    f, weight = File(), np.full((64, 8), largest, np.int8)
    stored, scale, zero = f.op("DynamicQuantizeLinear", f.input("x", [None, 64]), results=3)
    sums = f.op("Cast", f.op("MatMulInteger", stored, weight, zero, np.int8(0)), to=1)
    data = f.bytes(
        f.op("Add", f.op("Mul", sums, f.op("Mul", scale, np.float32(0.5))), np.ones(8, "f"))
    )
    without_vnni = compiled(lite.Model(data), None, {"signed_weights": False})
    (got,) = run_compiled(without_vnni, [np.full((3, 64), 255, np.float32)])
    np.testing.assert_array_equal(got, np.full((3, 8), 255 * largest * 32 + 1))
    (product,) = (n for n in without_vnni.optimised().nodes if n.op.endswith("IntegerToFloat"))
    assert product.inputs[1].dtype == (np.int8 if largest == 64 else np.uint8)
    assert not node_counts(data).keys() & {"Cast", "Add"}
    assert node_counts(data, skip_passes=("int8_dynamic",))["Cast"]


def test_integer_convolutions_reach_the_int8_kernels_and_stay_in_their_layout():
    f = File()
    x = f.input("x", [1, 16, None, None])
    for _ in range(2):
        stored, scale, zero = f.op("DynamicQuantizeLinear", x, results=3)
        weight = RANDOM.integers(0, 256, (16, 16, 3, 3), np.uint8)
        sums = f.op("ConvInteger", stored, weight, zero, np.uint8(131), pads=[1, 0, 2, 1])
        x = f.op("Mul", f.op("Cast", sums, to=1), scale)
    data, feed = f.bytes(x), {"x": normal(1, 16, 9, 9)}
    found = counted(data, feed)
    assert found["lite.Int8ConvToSums"] == 2 and found["Transpose"] <= 3
    assert counted(data, feed, skip_passes=("int8_convolutions",))["ConvInteger"] == 2
