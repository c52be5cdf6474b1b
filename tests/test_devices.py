"""The providers beside the CPU's. A test runs where its device is, and skips elsewhere."""

import ctypes
import os
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import dumps
import lite
import megenginelite as ml
import recorded
from command_line import DIGITS, fails, report
from lite.execution.ort import cuda, providers
from lite.execution.ort.probe import ZEROS
from lite.execution.ort.session import Session
from lite.frontends.megengine import params as p
from lite.ir.dtypes import DType
from lite.program import OnnxStage
from lite.settings import Settings
from recorded import MODELS, Case
from routes import GPU, compiled
from sketches import sketched
from test_exact_int8 import differing
from tunings import Layers, noise

HERE = lite.devices()
NETWORKS = recorded.names("networks")
STATIC = [name for name in NETWORKS if "retinanet" not in name]
FUSED = np.ones((8, 8, 1, 1), np.float32), np.ones((1, 8, 1, 1), np.float32)


def on(*names):
    return [
        pytest.param(name, marks=pytest.mark.skipif(name not in HERE, reason=f"there is no {name}"))
        for name in names
    ]


others = pytest.mark.parametrize(
    "device", on("cuda:0", "tensorrt:0", "tensorrt-rtx", "openvino", "webgpu")
)
gpus = pytest.mark.parametrize("device", on("cuda:0", "webgpu"))
on_cuda = pytest.mark.parametrize("device", on("cuda:0"))


def test_the_graph_that_tries_a_device_is_valid_onnx():
    onnx.checker.check_model(ZEROS.model, full_check=True)


def forward(network, feed):
    for name, array in feed.items():
        network.input(name).copy_from(array)
    network.forward()
    network.wait()
    return {info.name: network.output(info.name).numpy(copy=True) for info in network.outputs}


def lowered(model, feed, **traits):
    """The outputs and the nodes of the form for a GPU, run on the CPU."""
    arrays = [feed[info.name] for info in model.inputs]
    program = compiled(model, [a.shape for a in arrays], GPU, **traits).program()
    outputs = dict(zip(model.output_names, Session(program, Settings()).run(arrays), strict=True))
    models = [stage.model for stage in program.stages if isinstance(stage, OnnxStage)]
    return outputs, [n.op_type for m in models for n in onnx.ModelProto.FromString(m).graph.node]


def test_the_devices_that_ci_requires_are_here():
    assert {"cpu", *os.environ.get("LITE_REQUIRE_DEVICES", "").split()} <= set(HERE)


@pytest.mark.parametrize("kind", sorted(providers.PROVIDERS))
def test_a_device_is_used_or_the_load_fails(kind, capfd):
    if any(name.partition(":")[0] == kind for name in HERE):
        assert lite.Network(dumps.affine(), kind).provider == providers.PROVIDERS[kind].name
    else:
        with pytest.raises(lite.DeviceUnavailable, match="needs"):
            lite.Network(dumps.affine(), kind)
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "float16"}, "cpu cannot compute in float16"),
        ({"precision": "half"}, "there is no precision"),
        ({"precision": None}, "there is no precision"),
        ({"cuda_graph": True}, "cuda_graph cannot be used on cpu"),
        ({"stream": 7}, "stream cannot be used on cpu"),
        ({"device": "cuda", "stream": -1}, "stream must be a number"),
        ({"device": "webgpu", "memory_limit": 9}, "memory_limit cannot be used on webgpu"),
        ({"device": "webgpu:1"}, "there is no device"),
        ({"tuning": 5}, "tuning is a Tuning or a path"),
        ({"cache_dir": 5}, "cache_dir is a path"),
    ],
)
def test_an_option_that_a_device_lacks_is_refused(options, message):
    with pytest.raises(lite.InvalidInput, match=message):
        lite.Network(dumps.affine(), **options)


def test_the_flags_of_load_and_run_ask_for_these_options():
    assert "cannot compute in float16" in fails(DIGITS, "--enable_ioc16")
    assert "tensorrt:99" in fails(DIGITS, "--device", "cuda:99", "--tensorrt").replace(
        "cuda", "tensorrt"
    )


@pytest.mark.parametrize(
    "name",
    [
        name
        for family in ("quantized", "reports", "networks", "layouts", "ops")
        for name in recorded.names(family)
    ],
)
def test_the_forms_for_a_gpu_give_the_recorded_results(name):
    case = Case(name)
    for run, feed in enumerate(case.feeds):
        case.check(lowered(case.model(), feed)[0], run)


@pytest.mark.parametrize("name", [name for name in recorded.names("ops") if "psroi" in name])
def test_deformable_pooling_has_no_more_axes_than_cuda_takes(name):
    nodes = compiled(Case(name).model(), None, GPU).optimised().nodes
    assert max(value.rank for node in nodes for value in node.outputs) <= 8


def test_an_int8_network_keeps_no_integer_kernel_for_a_gpu():
    case = Case("networks/resnet18_int8_fmt1")
    nodes = lowered(case.model(), case.feeds[0])[1]
    assert "Conv" in nodes
    assert not [op for op in nodes if op.startswith("QLinear") or op.endswith("Integer")]


def test_integer_sums_that_float32_cannot_hold_stay_integers():
    rng = np.random.default_rng(0)
    x, weight = (
        rng.integers(120, 128, (2, 3001), np.int8),
        rng.integers(120, 128, (3001, 9), np.int8),
    )
    w = dumps.Writer()
    y = w.op("MatrixMul", p.MatrixMul(), w.input("x", x.shape, "int8"), w.const(weight))
    outputs, _ = lowered(lite.Model(w.v2(y=y)), {"x": x})
    np.testing.assert_array_equal(outputs["y"], x.astype(np.int64) @ weight)


def test_bytes_as_floats_round_halves_away_from_zero():
    w, x = dumps.Writer(), np.arange(-128, 128, dtype=np.int8).reshape(1, 1, 16, 16)
    given = w.input("x", x.shape, DType("qint8", 1.0))
    weight = w.const(np.ones((1, 1, 1, 1), np.int8), DType("qint8", 1.0))
    y = w.op("ConvBiasForward", p.ConvBias(), given, weight, dtype=DType("qint8", 10.0))
    outputs, _ = lowered(lite.Model(w.v2(y=y)), {"x": x})
    np.testing.assert_array_equal(outputs["y"], np.sign(x) * ((np.abs(x.astype(int)) + 5) // 10))


def test_a_sort_for_a_gpu_is_left_to_numpy_and_cast_values_cross_it():
    w, x = dumps.Writer(), np.random.default_rng(0).integers(0, 3, (4, 4)).astype(np.float32)
    same = w.op("MatrixMul", p.MatrixMul(), w.input("x", x.shape), w.const(np.eye(4)))
    places = w.op("Argsort", p.Argsort(), same, outputs=2)
    later = w.op("MatrixMul", p.MatrixMul(), same, places - 1)
    outputs, nodes = lowered(
        lite.Model(w.v2(places=places, y=later)), {"x": x}, precision="float16"
    )
    assert "TopK" not in nodes
    np.testing.assert_array_equal(outputs["places"], np.argsort(x, kind="stable"))
    np.testing.assert_array_equal(outputs["y"], x @ np.sort(x))


def test_float16_leaves_squares_and_huge_weights_in_float32():
    w, x = dumps.Writer(), np.full((1, 4), 300, np.float32)
    given = w.input("x", x.shape)
    same = w.op("MatrixMul", p.MatrixMul(), given, w.const(np.eye(4)))
    huge = w.op("MatrixMul", p.MatrixMul(), given, w.const(np.eye(4) * 1e6))
    model = lite.Model(w.v2(square=w.elemwise("MUL", same, same), huge=huge))
    outputs, nodes = lowered(model, {"x": x}, precision="float16")
    assert "Cast" in nodes
    np.testing.assert_array_equal(outputs["square"], x * x)
    np.testing.assert_array_equal(outputs["huge"], x * 1e6)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (rows := x.conv(8).reshape(8, 6, 6)).matmul(rows, flip=True) * 0.3,
        lambda x: (x + x.conv(8)).conv(8),
        lambda x: x.op("ConvBiasForward", p.ConvBias(), *map(x.w.const, FUSED), x.conv(8).variable),
    ],
)
def test_float16_is_entered_once_and_left_once(function):
    model = sketched(function, (1, 8, 6, 6))
    nodes = compiled(model, None, GPU, precision="float16").optimised().nodes
    assert [node.outputs[0].dtype for node in nodes] == ["float16"] * (len(nodes) - 1) + ["float32"]


@others
@pytest.mark.parametrize("name", NETWORKS)
def test_networks(device, name):
    case = Case(name)
    network = case.network(device=device)
    for run, feed in enumerate(case.feeds):
        case.check(network.run(feed), run)
        case.check(forward(network, feed), run)


@pytest.mark.parametrize("device", on("cpu", "cuda:0"))
def test_passes_are_bound_again_after_a_change_of_size(device, monkeypatch):
    network = lite.Network(dumps.affine(), device)
    for rows in (2, 5, 9, 5):
        x = np.arange(rows * 3, dtype=np.float32).reshape(rows, 3)
        forward(network, {"x": -x})
        with monkeypatch.context() as patch:
            patch.delattr(Session, "run")
            np.testing.assert_array_equal(forward(network, {"x": x})["y"], 2 * x + 1)


@pytest.mark.parametrize("device", on("cuda:0", "tensorrt:0"))
@pytest.mark.parametrize("name", ["convolutions", "naive_convolutions", "pools", "products"])
def test_int8_sums_are_exact(device, name):
    assert differing(name, device=providers.device_named(device)) == []


@others
def test_narrow_integers_wrap(device):
    w, x = dumps.Writer(), np.arange(-70000, 70000, 37, dtype=np.float32)
    given, names = w.input("x", x.shape), ("int8", "uint8", "int16")
    whole = w.op("TypeCvt", DType("int32"), given)
    model = w.v2(**{name: w.op("TypeCvt", DType(name), whole) for name in names})
    for name, got in lite.Network(model, device).run({"x": x}).items():
        np.testing.assert_array_equal(got, x.astype(np.int32).astype(name))


@others
def test_equal_values_keep_their_order_in_a_sort(device):
    w, x = dumps.Writer(), np.random.default_rng(0).integers(0, 3, (4, 9)).astype(np.float32)
    model = w.v2(places=w.op("Argsort", p.Argsort(), w.input("x", x.shape), outputs=2))
    places = lite.Network(model, device).run({"x": x})["places"]
    np.testing.assert_array_equal(places, np.argsort(x, kind="stable"))


@others
def test_a_norm_with_one_scale(device):
    w, x = dumps.Writer(), np.random.default_rng(0).standard_normal((3, 8), np.float32)
    given = w.input("x", x.shape)
    mean = w.op("Reduce", p.Reduce("MEAN", 1), w.elemwise("POW", given, w.const([2.0])))
    root = w.op("PowC", p.PowC(0.5), w.elemwise("ADD", mean, w.const([0.01])))
    model = w.v2(y=w.elemwise("MUL", w.elemwise("TRUE_DIV", given, root), w.const([0.9])))
    want = 0.9 * x / np.sqrt((x * x).mean(1, keepdims=True) + 0.01)
    np.testing.assert_allclose(lite.Network(model, device).run({"x": x})["y"], want, 1e-5)


@others
def test_a_bound_run_sees_each_new_input(device):
    network = lite.Network(dumps.affine(), device)
    for number in range(4):
        assert (
            forward(network, {"x": np.full((2, 3), number, np.float32)})["y"] == 2 * number + 1
        ).all()


@others
def test_threads_share_a_device(device):
    case = Case("networks/resnet18_fmt2")
    networks = [case.network(device=device) for _ in range(2)]

    def work(number):
        network = networks[number % 2]
        case.check(network.run(case.feeds[0]))
        case.check(forward(network.clone(), case.feeds[0]))

    with ThreadPoolExecutor(4) as pool:
        assert len(list(pool.map(work, range(16)))) == 16


@others
def test_the_cache_serves_a_device(device, tmp_path):
    case = Case("networks/resnet18_int8_fmt1")
    for _ in range(2):
        case.check(case.network(device=device, cache_dir=tmp_path).run(case.feeds[0]))
    assert len(list(tmp_path.glob("*.litecache"))) == 1


@gpus
@pytest.mark.parametrize("name", STATIC)
def test_nothing_bounces_to_the_cpu(device, name):
    assert Case(name).network(device=device).cpu_nodes() == []


@others
def test_inspect_lists_what_is_left_to_the_cpu(device):
    path = Case("networks/retinanet_fmt1").path
    found = report("inspect", path, "--device", device)
    assert found["device"] == device
    assert any("NMSKeep" in node for node in found["cpu_nodes"])


@pytest.mark.parametrize(
    ("device", "precision"),
    [
        pytest.param(each.values[0], precision, marks=each.marks)
        for each in on("cuda:0", "tensorrt:0", "webgpu")
        for precision in providers.PROVIDERS[each.values[0].partition(":")[0]].precisions[1:]
    ],
)
def test_fewer_bits_on_request(device, precision):
    with np.load(MODELS / "digits_held_out.npz") as held_out:
        feed, digits = {"pixels": held_out["pixels"]}, held_out["digit"]
    exact = lite.Network(DIGITS).run(feed)
    rough = lite.Network(DIGITS, device, precision=precision).run(feed)
    assert (rough["digit"] == digits).mean() > 0.97
    (name,) = exact.keys() - {"digit"}
    assert 1e-6 < np.abs(rough[name] - exact[name]).max() / np.abs(exact[name]).max() < 2e-2


@on_cuda
@pytest.mark.parametrize("resident", [False, True])
@pytest.mark.parametrize("name", STATIC)
def test_cuda_graphs_follow_new_values_and_shapes(device, name, resident):
    case = Case(name)
    names = [*case.facts["inputs"], *case.facts["outputs"]] * resident
    network = case.network(device=device, cuda_graph=True, on_device=names)
    for run, feed in [*enumerate(case.feeds)] * 3:
        forward(network, {key: np.zeros_like(array) for key, array in feed.items()})
        case.check(forward(network, feed), run)
        case.check(network.run(feed), run)


@on_cuda
def test_threads_share_a_cuda_graph(device):
    networks = [
        lite.Network(dumps.affine(), device, cuda_graph=graph) for graph in (True, True, False)
    ]

    def work(number):
        y = networks[number % 3].run({"x": np.full((2, 3), number, np.float32)})["y"]
        lite.Tensor((number + 1,), device=device)
        return y[0, 0]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(300))) == list(range(1, 600, 2))


@on_cuda
def test_a_cuda_graph_is_refused_where_it_would_be_wrong(device):
    with pytest.raises(lite.UnsupportedModel, match="without `cuda_graph`"):
        Case("networks/retinanet_fmt1").network(device=device, cuda_graph=True)


@on_cuda
@pytest.mark.parametrize("graph", [False, True])
def test_a_stream_of_the_caller_orders_its_writes_before_the_run(device, graph):
    stream, size = cuda.Stream(0), 2**24
    network = lite.Network(
        dumps.affine((size,)), device, stream=stream.handle, cuda_graph=graph, on_device=["x"]
    )
    assert pickle.loads(pickle.dumps(network)).device == device
    x = network.input("x")
    for number in map(np.float32, range(4)):
        with cuda.Current(0):
            for bits in [0] * 50 + [int(number.view(np.uint32))]:
                place, handle = ctypes.c_void_p(x.address), ctypes.c_void_p(stream.handle)
                cuda._call("cuMemsetD32Async", place, bits, ctypes.c_size_t(size), handle)
        network.forward()
        assert (network.output("y").numpy() == 2 * number + 1).all()


@on_cuda
def test_tensors_stay_on_the_gpu_after_a_change_of_size(device, monkeypatch):
    network = lite.Network(dumps.affine(), device, on_device=["x", "y"])
    for rows in (2, 5, 9, 0, 3):
        x = np.arange(rows * 3, dtype=np.float32).reshape(rows, 3)
        network.input("x").copy_from(x)
        with monkeypatch.context() as patch:
            if rows:
                patch.delattr(cuda, "download")
            network.forward()
            network.wait()
        np.testing.assert_array_equal(network.output("y").numpy(), 2 * x + 1)


@on_cuda
def test_old_programs_that_ask_for_tensorrt_run_without_it(device):
    case, config = Case("networks/resnet18_fmt2"), ml.LiteConfig(ml.LiteDeviceType.LITE_CUDA)
    network = ml.LiteNetwork(config, ml.LiteNetworkIO([ml.LiteIO("data", is_host=False)]))
    network.use_tensorrt()
    with warnings.catch_warnings(action="ignore"):
        network.load(str(case.path))
    network.get_io_tensor("data").set_data_by_copy(case.feeds[0]["data"])
    network.forward()
    network.wait()
    case.check({"logits": network.get_io_tensor("logits").to_numpy()})


@on_cuda
@pytest.mark.parametrize("stream_is_given", [False, True])
def test_a_tensor_of_pytorch_is_awaited_on_its_stream(device, stream_is_given):
    torch = pytest.importorskip("torch")
    theirs, ours = torch.cuda.Stream(), torch.cuda.Stream()
    stream = ours.cuda_stream if stream_is_given else torch.cuda.current_stream().cuda_stream
    network = lite.Network(dumps.affine((4096, 4096)), device, stream=stream, on_device=["x"])
    for number in range(1, 4):
        with torch.cuda.stream(theirs):
            x = torch.zeros(4096, 4096, device="cuda")
            for _ in range(300 * number):  # still at work when the pass starts
                x += 1
            network.input("x").share(x)
        network.forward()
        assert (network.output("y").numpy() == 600 * number + 1).all()


@on_cuda
def test_memory_is_shared_with_pytorch(device):
    torch = pytest.importorskip("torch")
    network = lite.Network(dumps.affine((4096, 4096)), device, on_device=["x", "y"])
    x = torch.zeros(4096, 4096, device="cuda")
    network.input("x").share(x)
    for number in range(1, 4):
        for _ in range(100):  # still at work when the pass starts
            x += 1
        network.forward()
        assert (torch.from_dlpack(network.output("y")) == 200 * number + 1).all()


@others
@pytest.mark.parametrize(("groups", "outputs"), [(4, 6), (2, 5), (4, 7), (2, 8), (4, 3)])
def test_groups_of_any_width(device, groups, outputs):
    w = Layers()
    x = w.input("x", (1, 2 * groups, 5, 6))
    model = lite.Model(w.v2(y=w.conv(x, 2 * groups, groups * outputs, groups=groups)))
    (feed,) = noise(model, 1)
    got, wanted = (lite.Network(model, each).run(feed)["y"] for each in (device, "cpu"))
    np.testing.assert_allclose(got, wanted, atol=1e-5)
