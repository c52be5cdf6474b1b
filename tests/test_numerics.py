"""Results that a plain translation to ONNX gets wrong, and operators with no recorded case."""

import math

import numpy as np
import onnxruntime
import pytest

import lite
from dumps import Writer
from lite.frontends.megengine import params as p
from lite.ir.dtypes import DType
from routes import run_dynamic


def run(kind, params, *arrays, outputs=1, constants=(), needs_sizes=False):
    """One operator, with static and with dynamic shapes."""
    w, feed = Writer(), {f"x{i}": array for i, array in enumerate(arrays)}
    inputs = [w.input(name, array.shape, array.dtype) for name, array in feed.items()]
    last = w.op(kind, params, *inputs, *map(w.const, constants), outputs=outputs)
    network = lite.Network(w.v2(**{f"y{i}": last - outputs + 1 + i for i in range(outputs)}))
    results = list(network.run(feed).values())
    dynamic = run_dynamic(network, feed)
    assert (dynamic is None) == needs_sizes
    for got, want in zip(dynamic.values(), results, strict=True) if dynamic else ():
        np.testing.assert_array_equal(got, want, strict=True)
    return results if outputs > 1 else results[0]


@pytest.mark.parametrize(
    ("mode", "x", "exact"),
    [
        ("SIGMOID", np.linspace(-80, 20), lambda x: 1 / (1 + math.exp(-x))),
        ("ERFC", np.linspace(-3, 8), math.erfc),
        ("EXPM1", np.geomspace(1e-30, 3), math.expm1),
        ("LOG1P", np.geomspace(1e-30, 1e30), math.log1p),
    ],
)
def test_small_results_keep_their_digits(mode, x, exact):
    x = x.astype(np.float32)
    np.testing.assert_allclose(
        run("Elemwise", p.Elemwise(mode), x), [exact(float(v)) for v in x], 2e-5
    )


def test_the_inverse_error_function_far_out():
    y = np.geomspace(1e-36, 0.999).astype(np.float32)
    x = run("Elemwise", p.Elemwise("ERFCINV"), y)
    np.testing.assert_allclose([math.erfc(v) for v in x], y, 2e-3)  # erfc magnifies by 2x*x


def test_nan_wins_wherever_it_stands():
    x = np.where(np.eye(40), np.nan, 1).astype(np.float32)
    assert np.isnan(run("Reduce", p.Reduce("MAX", 1), x)).all()
    assert run("Argmin", p.Axis(1), x).ravel().tolist() == list(range(40))


def test_integer_reductions_wrap():
    x = np.random.default_rng(0).integers(2**29, 2**31, (3, 11), np.int32) | 1
    for mode, exact in (("SUM", np.sum), ("PRODUCT", np.prod)):
        assert (run("Reduce", p.Reduce(mode, 1), x) == exact(x, 1, np.int32, keepdims=True)).all()


def test_integer_division_never_traps():
    least = np.int32([-(2**31)])
    assert run("Elemwise", p.Elemwise("FLOOR_DIV"), least, np.int32([-1])) == least
    with pytest.raises(lite.RunFailed, match="by zero"):
        run("Elemwise", p.Elemwise("MOD"), least, np.int32([0]))


def test_quantized_halves_round_away_from_zero():
    """With scales that are powers of two, every second value here is a half."""
    w, x = Writer(), np.arange(-100, 100, dtype=np.float32).reshape(1, 1, 1, -1)
    ones, twos = DType("qint8", 1.0), DType("qint8", 2.0)
    source = w.input("x", x.shape)
    q = w.op("TypeCvt", ones, source)
    weight, zero = (w.const(np.full((1,) * 4, n, np.int8), ones) for n in (1, 0))
    outputs = {
        "cast": w.op("TypeCvt", twos, source),
        "conv": w.op("ConvBiasForward", p.ConvBias(), q, weight, dtype=twos),
        "add": w.op("ElemwiseMultiType", p.ElemwiseMultiType("QADD"), q, zero, dtype=twos),
    }
    for name, result in lite.Network(w.v2(**outputs)).run({"x": x}).items():
        assert (result == np.trunc(x / 2 + np.copysign(0.5, x))).all(), name


def test_zeros_in_front_of_a_max_pool_count():
    w = Writer()
    padded = w.op("Padding", p.Padding(front_2=1, front_3=1), w.input("x", (1, 1, 1, 1)))
    network = lite.Network(w.v2(y=w.op("Pooling", p.Pooling(), padded)))
    assert network.run({"x": np.full((1,) * 4, -5, np.float32)})["y"] == 0


@pytest.mark.parametrize("item", [-1, 1, np.nan])
@pytest.mark.parametrize("kind", ["ROIAlign", "ROIPooling"])
def test_a_region_of_no_image_fails_the_run(kind, item):
    x, rois = np.ones((1, 1, 4, 4), np.float32), np.float32([[item, 0, 0, 2, 2]])
    with pytest.raises(lite.RunFailed, match=r"out of range|not finite"):
        run(
            kind,
            getattr(p, kind)(),
            x,
            rois,
            outputs=2,
            constants=[[2, 2]] * (kind == "ROIPooling"),
        )


U, V = np.random.default_rng(1).integers(-9, 9, (2, 2, 3, 4, 3)).astype(np.float32)


def test_operators_of_the_last_releases():
    crossed = run("Cross", p.Cross(1, 1, -1), U, V, needs_sizes=True)
    assert (crossed == np.cross(U, V, 1, 1, -1)).all()
    assert (run("Where", None, U > 0, U, V) == np.where(U > 0, U, V)).all()
    assert (sum(run("WhereBackward", None, V, U > 0, outputs=2)) == V).all()
    assert (run("NonZero", None, U) == np.nonzero(U)).all()
    assert (run("Flip", p.Flip(vertical=True), U) == U[:, ::-1]).all()
    assert (run("Rotate", p.Rotate(clockwise=True), U) == np.rot90(U, -1, (1, 2))).all()


@pytest.mark.parametrize("mode", ["CONSTANT", "REFLECT", "REPLICATE"])
def test_the_gradient_of_padding_is_its_adjoint(mode):
    params = p.Padding(front_2=2, back_3=1, padding_mode=mode)
    y = run("Padding", params, U)
    dy = np.arange(y.size, dtype=np.float32).reshape(y.shape)
    assert (run("PaddingBackward", params, dy, U) * U).sum() == (y * dy).sum()


@pytest.mark.parametrize("mode", ["MAX", "AVERAGE"])
def test_the_gradient_of_roi_align_is_its_adjoint(mode):
    params = p.ROIAlign(mode, "NCHW", 0.5, 0.5, 2, 3, 2, 1)
    rois = np.float32([[1, -1, 0.5, 5, 7], [0, 2, 2, 9, 4]])
    y, best = run("ROIAlign", params, U, rois, outputs=2)
    dy = np.arange(y.size, dtype=np.float32).reshape(y.shape)
    dx = run("ROIAlignBackward", params, dy, U, rois, best)
    assert (dx * U).sum() == pytest.approx((y * dy).sum(), rel=1e-4)


@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf])
def test_an_odd_pixel_stays_in_its_own_bin(odd):
    x = np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4)
    x[0, 0, 1, 1] = odd
    region, pool = np.float32([[0, 0, 0, 3, 3]]), p.ROIPooling("AVERAGE")
    means = run("ROIPooling", pool, x, region, outputs=2, constants=[[2, 2]])[0]
    np.testing.assert_array_equal(means[0, 0], x.reshape(2, 2, 2, 2).mean((1, 3)))


def test_a_nan_reaches_the_later_steps_of_its_own_sequence():
    x, state = np.ones((4, 2, 3), np.float32), np.zeros((2, 2, 1), np.float32)
    x[1, 0, 2] = np.nan
    lstm, weights = p.LSTM(bidirectional=True, bias=False, hidden_size=1), np.full((8, 4), 0.1)
    y, *ends, _ = run("LSTMForward", lstm, x, state, state, outputs=4, constants=[weights])
    assert np.isnan(y[:, 0]).T.tolist() == [[0, 1, 1, 1], [1, 1, 0, 0]]
    assert np.isnan(ends)[:, :, 0].all() and not np.isnan([*y[:, 1].flat, *ends[0][:, 1, 0]]).any()


def test_a_product_with_a_reciprocal_rounds_twice():
    w, x = Writer(), np.arange(1, 200, dtype=np.float32)
    given = w.input("x", x.shape)
    inverse = w.elemwise("TRUE_DIV", w.const(np.float32([1])), given)
    network = lite.Network(w.v2(y=w.elemwise("FLOOR", w.elemwise("MUL", inverse, given))))
    wanted = np.floor(1 / x * x)
    assert wanted.min() == 0
    np.testing.assert_array_equal(network.run({"x": x})["y"], wanted)


@pytest.mark.parametrize("interpolation", ["NEAREST", "LINEAR", "CUBIC"])
def test_a_resize_reads_the_same_pixels_with_its_sizes_unknown(interpolation, tmp_path):
    w, random = Writer(), np.random.default_rng(0)
    operands = w.input("x", (1, 4, 4, 1), np.uint8), w.const(np.int32([21, 27]))
    model = lite.Model(w.v2(y=w.op("Resize", p.Resize(interpolation, "NHWC"), *operands)))
    lite.export(model, tmp_path / "m.onnx")
    exported = onnxruntime.InferenceSession(tmp_path / "m.onnx", None, ["CPUExecutionProvider"])
    changing = lite.Network(model)
    for side in range(2, 40):
        feed = {"x": random.integers(256, size=(1, side, side, 1), dtype=np.uint8)}
        wanted = lite.Network(model).run(feed)["y"]
        np.testing.assert_array_equal(changing.run(feed)["y"], wanted)
        np.testing.assert_array_equal(exported.run(None, feed)[0], wanted)
