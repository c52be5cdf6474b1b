"""What can be known of CUDA and TensorRT without a GPU: requirements, options, streams, graphs."""

import ctypes
import dataclasses
import functools
import os
import types
from pathlib import Path

import onnxruntime
import pytest

import dumps
import lite
from command_line import lite_run, report
from lite.execution import hardware
from lite.execution.ort import arena, cuda, nvidia, opening, providers
from lite.execution.ort.nvidia import GpuCode
from lite.execution.ort.providers import PROVIDERS, device_named
from lite.frontends.megengine import params as p
from lite.network.binding import Binding
from lite.settings import Settings, ShapeRange
from lite.tools import doctor
from lite.workers.worker_spec import WorkerSpec
from recorded import Case
from routes import compiled

CAPI = Path(onnxruntime.__file__).with_name("capi")
gpu_build = pytest.mark.skipif(
    not (CAPI / "libonnxruntime_providers_cuda.so").exists(), reason="onnxruntime-gpu is not here"
)
pytestmark = pytest.mark.skipif(cuda.has_driver(), reason="there is a real driver")


@pytest.fixture(autouse=True)
def nothing_is_remembered(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    yield
    for function in (providers.require, opening.require, hardware.try_out):
        function.cache_clear()


@pytest.fixture
def libraries(monkeypatch):
    """The files that are missing. All others load."""
    missing = set()
    monkeypatch.setattr(nvidia, "load", lambda each: None if each.file in missing else object())
    monkeypatch.setattr(nvidia, "version", lambda *_: None)
    return missing


@gpu_build
@pytest.mark.parametrize(
    ("device", "state", "missing", "words"),
    [
        ("cuda", {"version": 12080}, "", "CUDA 13, and this one is for 12.8. Install .* 580 or"),
        ("cuda", {"capability": (7, 0)}, "", "Stand-in, of compute capability 7.0, .* for 7.5, 8"),
        ("tensorrt", {"capability": (10, 0)}, "", "compute capability 10.0"),
        ("cuda", {"capability": (8, 7)}, "libcudnn.so.9", r"cuDNN 9, .*`pip install .*\[cuda,cud"),
        ("tensorrt", {}, "libnvinfer.so.10", "TensorRT 10, and finds no libnvinfer.so.10. Run"),
        ("tensorrt-rtx", {}, "libcudart.so.13", "CUDA 13, and finds no libcudart"),
    ],
)
def test_a_load_fails_at_once_in_the_doctors_words(
    driver, libraries, monkeypatch, device, state, missing, words
):
    vars(driver).update(state)
    libraries.add(missing)
    monkeypatch.delattr("lite.network.Engine")
    with pytest.raises(lite.DeviceUnavailable, match=words) as refusal:
        lite.Network(dumps.affine(), device)
    (finding,) = doctor.examine(device)
    assert finding.problem == str(refusal.value)
    assert finding.facts["compute capability"] == "{}.{}".format(*driver.capability)
    assert "NVIDIA_TF32_OVERRIDE" not in os.environ


@pytest.mark.parametrize(
    ("status", "words"), [(100, "CUDA_VISIBLE_DEVICES"), (3, "forked"), (803, "status 803")]
)
def test_a_driver_that_does_not_start_is_not_called_missing(monkeypatch, status, words):
    monkeypatch.setattr(cuda, "_library", lambda: types.SimpleNamespace(cuInit=lambda _: status))
    monkeypatch.setattr(cuda, "_driver", cuda._driver.__wrapped__)
    with pytest.raises(lite.DeviceUnavailable, match=words):
        lite.Network(dumps.affine(), "cuda")


def test_kernels_run_within_their_major_version_unless_they_are_ptx_or_specific():
    def gpus(kernels):
        return list(filter(kernels.runs_on, (75, 80, 87, 90, 120, 121)))

    assert gpus(GpuCode(80)) == [80, 87]
    assert gpus(GpuCode(90, is_ptx=True)) == [90, 120, 121]
    assert gpus(GpuCode(120, is_specific=True)) == [120]


def test_the_doctor_reports_every_device():
    found = {each["device"].partition(":")[0]: each for each in report("doctor")["devices"]}
    assert list(found) == list(PROVIDERS)
    assert found["cpu"]["problem"] is None and "float kernels" in found["cpu"]["facts"]
    done = lite_run("doctor", "--device", "cuda")
    assert done.returncode == 1 and found["cuda"]["problem"] in done.stdout


def test_listing_devices_changes_nothing_in_the_process(python):
    python(
        "import os, sys, lite, onnxruntime\n"
        "from lite.execution.ort import cuda\n"
        "cuda.has_driver, cuda._driver = lambda: True, None\n"
        "state = lambda: (dict(os.environ), len(onnxruntime.get_ep_devices()), set(sys.modules))\n"
        "before = state()\n"
        "assert lite.devices()[0] == 'cpu' and state() == before"
    )


def test_pips_tensorrt_comes_before_the_systems(tmp_path, monkeypatch):
    (folder := tmp_path / "tensorrt_libs").mkdir()
    (folder / "__init__.py").write_text("raise ImportError")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(nvidia, "_preload", lambda: None)
    monkeypatch.setattr(ctypes, "CDLL", str)
    assert nvidia.load(nvidia.TENSORRT) == str(folder / nvidia.TENSORRT.file)


EVERYTHING = {
    "stream": 7,
    "qdq": True,
    "engine_folder": "engines",
    "shape_ranges": (ShapeRange("a", (1, 3), (2, 3), (8, 3)), ShapeRange("b", (1,), (2,), (8,))),
}


@gpu_build
@pytest.mark.parametrize(
    ("kind", "file"),
    [("cuda", "libonnxruntime_providers_cuda.so"), ("tensorrt", "onnxruntime_pybind11_state*")],
)
def test_options_have_the_names_that_their_reader_holds(kind, file):
    binary = next(CAPI.glob(file)).read_bytes()
    for name in PROVIDERS[kind].options(Settings(device_named(kind), **EVERYTHING)):
        assert f"{name}\0".encode() in binary, name


def test_tensorrt_gets_its_ranges_and_int8():
    options = PROVIDERS["tensorrt"].options(Settings(device_named("tensorrt"), **EVERYTHING))
    assert options["trt_int8_enable"] and options["user_compute_stream"] == 7
    profile = [options[f"trt_profile_{end}_shapes"] for end in ("min", "opt", "max")]
    assert profile == ["a:1x3,b:1", "a:2x3,b:2", "a:8x3,b:8"]


def test_only_a_float32_load_on_tensorrt_switches_tf32_off(monkeypatch):
    monkeypatch.setattr(providers, "require", functools.cache(lambda _: None))
    for device, precision in (("cuda", "float32"), ("tensorrt", "tf32"), ("tensorrt", "float32")):
        assert "NVIDIA_TF32_OVERRIDE" not in os.environ
        providers.choose(None, Settings(device_named(device), precision))
    with pytest.warns(UserWarning, match="float32, not tf32"):
        providers.choose(None, Settings(device_named("cuda"), "tf32"))


def test_tensorrt_refuses_float16_where_whole_numbers_matter():
    def on_tensorrt(model, precision="float16", shapes=None):
        return compiled(
            model, shapes, device=device_named("tensorrt"), precision=precision
        ).program()

    on_tensorrt(Case("networks/resnet18_fmt2").model(), shapes=[(None, 3, None, None)])
    int8 = Case("networks/resnet18_int8_fmt1").model()
    on_tensorrt(int8, "tf32")
    w = dumps.Writer()
    operands = w.input("x", (1, 1, 8, 8)), w.input("map", (1, 8, 8, 2))
    warp = lite.Model(w.v2(y=w.op("Remap", p.Remap(format="NCHW"), *operands)))
    for model in (int8, warp):
        with pytest.raises(lite.UnsupportedModel, match="may spoil in float16"):
            on_tensorrt(model)


def test_tensorrt_does_without_the_ranges_of_a_model_that_it_splits(monkeypatch):
    def opened(stage, settings, options):
        if settings.shape_ranges:
            raise RuntimeError("User needs to provide all the dynamic shape inputs with profiles")
        return "a session"

    monkeypatch.setattr(opening, "_open", opened)
    settings = Settings(device_named("tensorrt"), shape_ranges=EVERYTHING["shape_ranges"])
    with pytest.warns(UserWarning, match="an engine for each new size.*dynamic shape inputs"):
        assert opening.open_session(None, settings) == "a session"
    with pytest.raises(RuntimeError):
        opening.open_session(None, dataclasses.replace(settings, device=device_named("cuda")))


@pytest.mark.parametrize("kind", PROVIDERS)
def test_a_worker_asks_ray_for_a_gpu_if_its_device_is_one(kind):
    spec = WorkerSpec(dumps.affine(), None, None, {"device": kind})
    assert spec.for_worker() == (1, int(kind not in ("cpu", "openvino")))


def test_a_limit_on_a_gpu_gives_its_sessions_a_host_arena_of_their_own(monkeypatch):
    registered = []
    monkeypatch.setattr(
        onnxruntime, "create_and_register_allocator_v2", lambda name, *_: registered.append(name)
    )
    arena._register(device_named("cuda"), 2**20)
    assert registered == ["CPUExecutionProvider", "CUDAExecutionProvider"]


def test_stream_0_is_the_default_stream(monkeypatch):
    seen = []

    def opened(model, settings, cache_dir):
        seen.append(settings.stream)
        raise LookupError

    monkeypatch.setattr("lite.network._opened", opened)
    for stream in (0, 5):
        with pytest.raises(LookupError):
            lite.Network(dumps.affine(), "cuda", stream=stream)
    assert seen == [None, 5]


class Producer:
    """Another library's GPU array, which records the streams that it is asked for."""

    def __init__(self):
        self.streams, self._memory = [], lite.Tensor((2, 3), device="cuda")
        self.__dlpack_device__ = self._memory.__dlpack_device__

    def __dlpack__(self, *, stream=None):
        self.streams.append(stream)
        return self._memory.__dlpack__(stream=-1)


def bound_input(stream):
    """With its owner, for a network whose passes run on `stream`."""
    model = lite.Model(dumps.affine())
    settings = Settings(device_named("cuda"), stream=stream)
    graph = types.SimpleNamespace(inputs=(), has_open_sizes=False)
    engine = types.SimpleNamespace(settings=settings, graph=graph)
    binding = Binding(engine, model.inputs, (), ["x"])
    return binding.inputs["x"], binding


@pytest.mark.parametrize(("stream", "told"), [(None, 1), (77, 77)])
def test_an_import_names_the_stream_that_will_read_it(driver, stream, told):
    (x, _binding), producer = bound_input(stream), Producer()
    x.share(producer)
    x[:1].share(producer)
    assert producer.streams == [told, told]


def test_memory_that_changes_streams_is_awaited(driver):
    (x, binding), wrapped = bound_input(77), lite.Tensor.wrap(Producer())

    def awaited(action):
        driver.awaited.clear()
        action()
        return driver.awaited[:1]

    assert awaited(lambda: x.share(wrapped)) == [None]
    assert awaited(lambda: wrapped.__dlpack__(stream=5)) == [None]
    for action in (x.numpy, x.__dlpack__, lambda: x.fill(1), lambda: x.__dlpack__(stream=5)):
        assert awaited(action) == [77]
    assert awaited(lambda: lite.Tensor((2, 3), device="cuda").share(x))[-1:] == [None]
    assert driver.awaited[-1] == 77
    for stream in (77, -1):
        assert awaited(functools.partial(x.__dlpack__, stream=stream)) == []
    del binding
    assert awaited(x.numpy) == [None]
