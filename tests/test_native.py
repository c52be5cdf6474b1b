"""lite's own kernels inside programs: what they fuse, and how a build is chosen."""

import numpy as np
import onnx
import pytest

import lite
from c import missing
from dumps import Writer
from family_graphs import pixel_shuffle, repeated, spelled_prelu
from lite.frontends.megengine import params
from lite.kernels import libraries
from lite.kernels.builds import BUILDS
from lite.model import loaded
from random_graphs import norm
from routes import compiled
from sketches import same_results, sketched
from test_blocking import doubled, excite, unit

SHAPE = (2, 24, 10, 12)
FEED = {"x": np.random.default_rng(0).standard_normal(SHAPE, np.float32)}


@pytest.fixture(autouse=True)
def best(monkeypatch):
    if not libraries.usable():
        missing("the kernels are not built, or not for this processor")
    monkeypatch.setenv("LITE_KERNELS", name := next(iter(libraries.usable())))
    return name


def inverted_residual(x, size=3, stride=1, activation="H_SWISH"):
    wide = x.conv(70).batch_norm().apply(activation)
    return wide.conv(70, size, stride, groups=70).batch_norm().apply(activation).conv(x.channels)


def shifted_in_time(x):
    early = x.cut(1, 0, 4)
    variables = (early.cut(0, 1).variable, early.cut(0, -1).variable)
    early.variable = x.w.op("Concat", params.Axis(0), *variables)
    return early.join(x.cut(1, 4))


def shared_expansion(x):
    wide = x.conv(48)
    return wide.conv(48, 3, groups=48) + wide


# Each with its operators, besides one convolution before it and the changes of layout.
FUSED = {
    "inverted residual": (lambda x: inverted_residual(x) + x, "Depthwise"),
    "5x5, strided": (lambda x: inverted_residual(x, 5, 2, "SILU"), "Depthwise"),
    "shared expansion": (shared_expansion, "Conv Depthwise"),
    "pooled": (lambda x: x.conv(40).apply("RELU").pool("MAX", 3, 2), "Depthwise"),
    "large maximum": (lambda x: x.pool("MAX", 9), "Depthwise Depthwise"),
    "residual after SiLU": (lambda x: x.conv(24, 3).apply("SILU") + x, "Conv"),
    "SiLU of a sum": (lambda x: (x.conv(24, 3) + x).apply("SILU"), "Conv"),
    "SiLU of a join": (lambda x: x.join(x.conv(9)).apply("SILU"), "Conv Depthwise"),
    "GELU": (lambda x: x.conv(24, 3, dilation=2).apply("GELU"), "Conv"),
    "tanh": (lambda x: x.conv(5, 3).apply("TANH"), "Conv"),
    "sigmoid": (lambda x: x.conv(5, 5).apply("SIGMOID"), "Conv"),
    "join": (lambda x: x.conv(5).join(x.cut(1, 3, 20), x).conv(24, 3), "Conv Conv"),
    "shuffles": (lambda x: unit(unit(x)).conv(8), "Depthwise Depthwise Conv"),
    "transposed": (lambda x: x.deconv(20, 4, 2, 1).apply("SILU"), "Conv"),
    "gate": (lambda x: excite(x).conv(24) + x, "Mean Conv Depthwise"),
    "gate, scaled": (lambda x: excite(x) * x.random(), "Mean Conv Depthwise Depthwise"),
    "mean": (lambda x: x.mean(3, 2), "Mean"),
    "PReLU": (lambda x: x.conv(20, 3).apply("PRELU", x.random(1, 20, 1, 1)), "Conv"),
    "PReLU, spelled": (lambda x: spelled_prelu(x.deconv(20, 4, 2, 1)), "Conv"),
    "PReLU before a shuffle": (lambda x: pixel_shuffle(spelled_prelu(x.conv(80, 3))), "Conv"),
    "PReLU after a shuffle": (lambda x: spelled_prelu(pixel_shuffle(x.conv(80, 3))), "Conv"),
    "PReLU of a join": (lambda x: spelled_prelu(x.join(x.conv(9))), "Conv Depthwise"),
    "PReLUs in bands": (
        lambda x: spelled_prelu(spelled_prelu(x.conv(40)).conv(40, 3, groups=40)),
        "Depthwise",
    ),
    "wide groups": (lambda x: x.conv(64, 3, groups=2).apply("SILU"), "Conv"),
    "padded groups": (lambda x: x.conv(36, 3, groups=2).apply("RELU").conv(24) + x, "Conv Conv"),
    "narrow groups": (lambda x: (x.conv(24, 3, groups=6) + x).apply("RELU"), "NarrowGroups"),
    "a depth multiplier": (lambda x: x.conv(48, 3, 2, groups=24), "NarrowGroups"),
    "average": (lambda x: x.conv(40).pool("AVERAGE_COUNT_EXCLUDE_PADDING", 3, 2), "Depthwise"),
    "group norm": (lambda x: x.group_norm(4).apply("SILU") + x, "Norm"),
    "instance norm": (lambda x: (norm(x, 3, 2) * x.random()).apply("RELU"), "Norm"),
    "resize": (lambda x: doubled(x, "LINEAR").batch_norm().apply("RELU"), "Resize"),
    "repeats": (lambda x: repeated(repeated(x, 2, 3), 3, 2), "Resize"),
    "repeats, columns first": (lambda x: repeated(repeated(x, 3, 2), 2, 2), "Resize"),
}


@pytest.mark.parametrize("name", FUSED)
def test_what_one_kernel_takes_in(name):
    function, ops = FUSED[name]
    model = sketched(lambda x: function(x.conv(24, 3)), SHAPE)
    wanted = sorted(f"blocked {op}" for op in f"Block Conv {ops} Unblock".split())
    assert sorted(same_results(model).elements()) == wanted
    assert sorted(op for op in same_results(model, (0, 2, 3)).elements() if " " in op) == wanted


@pytest.mark.parametrize("free", [(), (0, 2, 3)])
def test_a_shift_along_the_batch_stays_blocked(free):
    found = same_results(sketched(lambda x: shifted_in_time(x.conv(32)).conv(8, 3), SHAPE), free)
    assert found["blocked Block"] == found["blocked Unblock"] == 1


@pytest.mark.parametrize("free", [(), (0, 2, 3)])
@pytest.mark.parametrize(("size", "stride", "pad"), [(4, 2, 1), (3, 3, 0)])
def test_a_transposed_convolution_to_few_channels_shares_blocks(size, stride, pad, free):
    found = same_results(sketched(lambda x: x.deconv(2, size, stride, pad), SHAPE), free)
    assert found["blocked Conv"] == found["DepthToSpace"] == 1


@pytest.mark.parametrize("free", [(), (0, 2, 3)])
@pytest.mark.parametrize("outputs", [1, 2])
def test_a_last_layer_of_few_outputs_makes_planes_itself(outputs, free):
    def function(x):
        return spelled_prelu(x.conv(32).join(x.conv(20)).conv(outputs, 3).batch_norm())

    found = same_results(sketched(function, SHAPE), free)
    assert found["blocked FewOutputs"] == 1 and not found["blocked Unblock"]


NO_RESIZES = {
    "a tiled image": lambda x: (
        x.reshape(2, 24, 1, 10, 12).broadcast(2, 24, 2, 10, 12).reshape(2, 24, 20, 12)
    ),
    "tiled rows": lambda x: (
        x.reshape(2, 24, 10, 1, 12).broadcast(2, 24, 10, 2, 12).reshape(2, 24, 10, 24)
    ),
    "other rows": lambda x: (
        x.reshape(2, 24, 12, 1, 10).broadcast(2, 24, 12, 2, 10).reshape(2, 24, 20, 12)
    ),
}


@pytest.mark.parametrize("name", NO_RESIZES)
def test_other_copies_are_no_resize(name):
    assert same_results(sketched(lambda x: NO_RESIZES[name](x.conv(24)), SHAPE))["Expand"] == 1


def test_a_norm_over_parts_of_planes_or_several_items_is_no_group_norm():
    for rows in (96, 3, 1):
        model = sketched(lambda x, n=rows: norm(x.reshape(n, -1), 1).reshape(*SHAPE), SHAPE)
        assert not same_results(model)["blocked Norm"]


def test_no_blocked_operator_of_onnx_runtime_runs_beside_them():
    def function(x):
        y = x.conv(32).conv(32, 3, groups=2).pool("AVERAGE")
        return doubled(y, "NEAREST").mean(3, 2).conv(16)

    nodes = compiled(sketched(function, SHAPE)).optimised().nodes
    assert all(node.op.startswith("lite.") for node in nodes)


def test_a_detector_is_one_cached_stage(tmp_path):
    w = Writer()
    kept = w.op("NMSKeepMGB", params.NMSKeep(0.5, 3), w.input("x", (1, 4, 4)), outputs=2)
    model = lite.Model(w.v2(y=kept - 1, count=kept))
    boxes = np.array([[[0, 0, 4, 4], [0, 0, 4, 3], [5, 5, 6, 6], [9, 9, 7, 7]]], "f")
    assert len(compiled(model).program().stages) == 1
    for _ in "12":
        assert lite.Network(model, cache_dir=tmp_path).run({"x": boxes})["y"].tolist() == [
            [0, 2, 3]
        ]
    assert len(list(tmp_path.glob("*.litecache"))) == 1


def picture_model(side=32):
    return sketched(lambda x: x.conv(64, 3).apply("RELU").conv(64, 3), (1, 64, side, side))


def tuned(model, *variants):
    return lite.Network(model, tuning=lite.Tuning(loaded(model).sha256, variants=variants))


def test_winograd_is_accurate_on_a_bright_smooth_picture():
    ramp = np.linspace(200, 255, 32, dtype="f")
    x = (ramp[:, None] + ramp) / 2 + np.random.default_rng(0).random((1, 64, 32, 32), "f")
    same_results(picture_model(), x=x)


def test_results_do_not_depend_on_threads():
    model = sketched(lambda x: inverted_residual(x.conv(48, 3), 3, 2).conv(64, 3), (1, 32, 40, 44))
    feed = {"x": np.random.default_rng(0).standard_normal((1, 32, 40, 44), np.float32)}
    results = {lite.Network(model, threads=n).run(feed)["y0"].tobytes() for n in (1, 2, 3, 4)}
    assert len(results) == 1


MODEL = sketched(lambda x: x.conv(24, 3), SHAPE)


def test_a_profile_names_the_kernels_that_ran(monkeypatch):
    for name in ("onnxruntime", *libraries.usable()):
        monkeypatch.setenv("LITE_KERNELS", name)
        assert lite.Network(MODEL).profile(FEED, 1).kernels == name


def test_an_untimed_build_runs_only_when_tuning_chose_it(best, monkeypatch):
    monkeypatch.delenv("LITE_KERNELS")
    monkeypatch.setitem(BUILDS, best, BUILDS[best]._replace(is_timed=False))
    assert tuned(MODEL).profile(FEED, 1).kernels == "onnxruntime"
    assert tuned(MODEL, "untimed_kernels").profile(FEED, 1).kernels == best
    monkeypatch.setitem(BUILDS, best, BUILDS[best]._replace(is_timed=True))
    assert tuned(MODEL).profile(FEED, 1).kernels == best
    assert tuned(MODEL, "onnxruntime_kernels").profile(FEED, 1).kernels == "onnxruntime"


def test_without_a_library_onnx_runtime_does_everything(monkeypatch):
    want = lite.Network(MODEL).run(FEED)["y0"]
    monkeypatch.setattr(libraries, "usable", dict)
    with pytest.raises(lite.DeviceUnavailable, match="LITE_KERNELS asks for"):
        lite.Network(MODEL)
    monkeypatch.delenv("LITE_KERNELS")
    assert lite.Network(MODEL).profile(FEED, 1).kernels == "onnxruntime"
    np.testing.assert_allclose(lite.Network(MODEL).run(FEED)["y0"], want, atol=1e-5)


def test_an_unknown_choice_is_refused(monkeypatch):
    monkeypatch.setenv("LITE_KERNELS", "avx3")
    with pytest.raises(lite.InvalidInput, match="avx3"):
        lite.Network(MODEL)


def test_exports_and_gpu_programs_hold_none_of_them(tmp_path):
    lite.export(MODEL, tmp_path / "model.onnx", fixed=True)
    assert {node.domain for node in onnx.load(tmp_path / "model.onnx").graph.node} == {""}
    nodes = compiled(MODEL, device=lite.settings.Device("cuda", 0, True)).optimised().nodes
    assert [node.op for node in nodes] == ["Conv"]


def test_each_choice_has_a_cache_entry_of_its_own(tmp_path, monkeypatch):
    names = ["onnxruntime", *libraries.usable()]
    for name in names:
        monkeypatch.setenv("LITE_KERNELS", name)
        fresh, cached = (lite.Network(MODEL, cache_dir=tmp_path).run(FEED)["y0"] for _ in "12")
        assert np.array_equal(fresh, cached)
    assert len(list(tmp_path.glob("*.litecache"))) == len(names)


def test_memory_limit_counts_the_scratch():
    """Its three images take 48 KiB, and Winograd's transforms several times that."""
    model = sketched(lambda x: x.conv(64, 3), (1, 64, 8, 8))
    feed = {"x": np.ones((1, 64, 8, 8), "f")}
    wide = sketched(lambda x: x.conv(64), (1, 64, 8, 8))
    lite.Network(wide, threads=1, memory_limit=64 << 10).run(feed)
    network = lite.Network(model, threads=1, memory_limit=64 << 10)
    with pytest.raises(lite.OutOfMemory):
        network.run(feed)
