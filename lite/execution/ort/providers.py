"""Lists the kinds of device, with ONNX Runtime's provider for each. A new one is a row here."""

import functools
import importlib
import importlib.util
import json
import os
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import onnxruntime

from lite.errors import DeviceUnavailable, printable
from lite.execution.ort import allowlist, cuda, nvidia
from lite.execution.ort.cpus import usable_cpus
from lite.execution.ort.forks import Lock
from lite.extras import install_command
from lite.settings import CPU, Device, Settings

PRECISIONS = ("float32", "tf32", "float16")
_TF32 = "NVIDIA_TF32_OVERRIDE"


class Provider(NamedTuple):
    name: str  # ONNX Runtime's
    options: Callable[[Settings], dict[str, Any]] = lambda _: {}
    hardware: str = ""  # ends the sentence "The device needs ..."
    plugin: str | None = None  # the package that brings it, and that the device's extra installs
    libraries: tuple[nvidia.Dependency, ...] = ()  # NVIDIA's, which it loads
    behind: tuple[str, ...] = ()  # kinds that take the nodes it leaves, before the CPU does
    on_gpu: bool = False
    cuda_memory: bool = False  # it reads and writes tensors on the CUDA device of its number
    compiles: bool = False  # it takes whole graphs, and makes int8 kernels of Q/DQ nodes
    has_cudnn: bool = False  # its convolutions are whichever kernels cuDNN ranks first
    converts_precision: bool = False  # it turns a graph into float16 by itself
    always_tf32: bool = False  # only the process's environment can switch that off
    keeps_engines: bool = False  # it saves what it compiles in `Settings.engine_folder`
    serialized: bool = False  # one thread of the process at a time may be inside it
    precisions: tuple[str, ...] = ("float32",)
    extra_ops: str = ""  # those of ONNX Runtime's own operators that lite gives it
    allows: allowlist.Rule | None = None  # which nodes it may have; None: all that it takes


def _stream(settings: Settings) -> dict[str, Any]:
    return {} if settings.stream is None else {"user_compute_stream": settings.stream}


def _cuda(settings: Settings) -> dict[str, Any]:
    # Float16 was 5 to 15% faster on an H100 with the channels last. But with that option the
    # provider also takes the arithmetic on sizes, and then stops a pass to fetch each result.
    is_fixed = "Shape" not in settings.ops and settings.device.kind == "cuda"
    channels_last = settings.precision == "float16" and is_fixed and "Conv" in settings.ops
    # A fused bias would bring TF32 into float32, gains no launch with the channels first, and
    # fails on a transposed convolution, which an opaque node may be.
    is_plain = "plain_convolutions" in settings.variants or "Opaque" in settings.ops
    return {
        "device_id": settings.device.number,
        # TF32 keeps 10 bits of each factor, which is coarser than MegEngine's results on a CPU.
        "use_tf32": int(settings.precision != "float32"),
        # The first times only a FusedConv's kernels. For the others it is a slower heuristic.
        "cudnn_conv_algo_search": "EXHAUSTIVE" if settings.search_kernels else "HEURISTIC",
        "prefer_nhwc": int(channels_last),
        "fuse_conv_bias": int(channels_last and not is_plain),
        "enable_cuda_graph": int(settings.cuda_graph),
        "has_user_compute_stream": int(settings.stream is not None),  # TensorRT refuses this name
        **_stream(settings),
    }


def _profile(settings: Settings, prefix: str) -> dict[str, str]:
    """Returns the shape ranges as TensorRT's optimisation profile.

    Without one, TensorRT builds its engine again for each size outside those it has seen.
    """
    ranges = settings.shape_ranges
    return {
        f"{prefix}_profile_{end}_shapes": ",".join(
            f"{each.name}:{'x'.join(map(str, getattr(each, end)))}" for each in ranges
        )
        for end in (("min", "opt", "max") if ranges else ())
    }


def _tensorrt(settings: Settings) -> dict[str, Any]:
    folder = settings.engine_folder
    cache = {"trt_engine_cache_enable": True, "trt_engine_cache_path": folder} if folder else {}
    return {
        "device_id": settings.device.number,
        "trt_fp16_enable": settings.precision == "float16",
        "trt_int8_enable": settings.qdq,
        **cache,
        **_profile(settings, "trt"),
        **_stream(settings),
    }


def _tensorrt_rtx(settings: Settings) -> dict[str, Any]:
    return {"enable_cuda_graph": "0", **_profile(settings, "nv")}


def _openvino(settings: Settings) -> dict[str, Any]:
    properties = {
        "INFERENCE_PRECISION_HINT": "f32",  # its default is bfloat16, where the processor has it
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": str(settings.threads),
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0",
    }
    return {"load_config": json.dumps({"CPU": properties})}


PROVIDERS = {
    "cpu": Provider(
        "CPUExecutionProvider",
        extra_ops="FusedConv FusedGemm FusedMatMul QLinearConv QuickGelu",
    ),
    "cuda": Provider(
        "CUDAExecutionProvider",
        _cuda,
        libraries=nvidia.FOR_CUDA,
        on_gpu=True,
        cuda_memory=True,
        precisions=PRECISIONS,
        has_cudnn=True,
        extra_ops="Attention FusedMatMul QuickGelu",
    ),
    "tensorrt": Provider(
        "TensorrtExecutionProvider",
        _tensorrt,
        libraries=nvidia.FOR_TENSORRT,
        behind=("cuda",),
        on_gpu=True,
        cuda_memory=True,
        compiles=True,
        converts_precision=True,
        always_tf32=True,
        keeps_engines=True,
        precisions=PRECISIONS,
    ),
    "tensorrt-rtx": Provider(
        "NvTensorRTRTXExecutionProvider",
        _tensorrt_rtx,
        "an RTX GPU of compute capability 8.6, 8.9 or 12",
        plugin="onnxruntime_ep_nv_tensorrt_rtx",
        libraries=(nvidia.RUNTIME._replace(extra="tensorrt-rtx"),),
        on_gpu=True,
        compiles=True,
        always_tf32=True,
        precisions=PRECISIONS,
    ),
    "openvino": Provider(
        "OpenVINOExecutionProvider",
        _openvino,
        "an Intel processor",
        plugin="onnxruntime_ep_openvino",
        compiles=True,
        allows=allowlist.on_openvino,
    ),
    "webgpu": Provider(
        "WebGpuExecutionProvider",
        hardware="a GPU with a Vulkan, Metal or Direct3D driver",
        plugin="onnxruntime_ep_webgpu",
        on_gpu=True,
        serialized=True,
        precisions=("float32", "float16"),
        allows=allowlist.on_webgpu,
    ),
}

_FORMS = [f"{kind}:N" if provider.cuda_memory else kind for kind, provider in PROVIDERS.items()]
_registering = Lock()


def device_named(name: str) -> Device:
    return Device.named(name, _FORMS)


def memory_of(device: Device) -> Device:
    """Returns the device on which a network on `device` keeps its tensors."""
    return device._replace(kind="cuda") if PROVIDERS[device.kind].cuda_memory else CPU


def unavailable(device: Device, cause: object = None) -> DeviceUnavailable:
    """Makes the error for a device that has all its software, and still does not start."""
    provider = PROVIDERS[device.kind]
    if provider.hardware and (provider.on_gpu or cause is None):  # a GPU is sought on opening
        return DeviceUnavailable(f"{device} needs {provider.hardware}, and finds none")
    said = f": {printable(' '.join(str(cause).split()), 300)}" if cause else ""
    return DeviceUnavailable(f"{device} needs a provider that ONNX Runtime cannot start{said}")


def may_work(kind: str) -> bool:
    """Tells whether a kind of device has its driver and its plugin, without starting either."""
    provider = PROVIDERS[kind]
    has_plugin = provider.plugin is None or importlib.util.find_spec(provider.plugin) is not None
    return has_plugin and (not provider.libraries or cuda.has_driver())


@functools.cache
def require(device: Device) -> None:
    """Loads what a device needs, or names the first thing that is missing and its remedy."""
    provider = PROVIDERS[device.kind]
    if provider.libraries:
        nvidia.require_gpu(device)
        if provider.plugin is None:
            nvidia.require_provider(device, provider.name)
        nvidia.require_libraries(device, provider.libraries)
    if provider.plugin is not None and not _plugin_devices(device):
        raise unavailable(device)


@functools.cache
def _register(device: Device, package: str) -> None:
    if importlib.util.find_spec(package) is None:
        raise DeviceUnavailable(f"{device} needs its plugin. Run `{install_command(device.kind)}`")
    try:
        library = importlib.import_module(package).get_library_path()
        onnxruntime.register_execution_provider_library(package, library)
    except Exception as error:
        raise DeviceUnavailable(
            f"{device} needs its plugin, which does not load: {printable(error, 400)}"
        ) from None


def _plugin_devices(device: Device) -> list[Any]:
    provider = PROVIDERS[device.kind]
    with _registering:
        _register(device, provider.plugin)
    found = [d for d in onnxruntime.get_ep_devices() if d.ep_name == provider.name]
    kinds = onnxruntime.OrtHardwareDeviceType
    return [d for d in found if provider.on_gpu or d.device.type == kinds.CPU][:1]


def _settle_tf32(settings: Settings) -> None:
    if settings.precision == "float32" and PROVIDERS[settings.device.kind].always_tf32:
        os.environ[_TF32] = "0"
    elif settings.precision == "tf32" and os.environ.get(_TF32) == "0":
        warnings.warn(
            f"{settings.device} computes in float32, not tf32: {_TF32} is 0, as a float32 network "
            "on TensorRT sets it for its process",
            stacklevel=1,
        )


def choose(options: Any, settings: Settings) -> list[Any] | None:
    """Returns the `providers` of a session, or None for a plugin, which it adds to `options`."""
    device, provider = settings.device, PROVIDERS[settings.device.kind]
    if device != CPU:
        onnxruntime.set_default_logger_severity(4)  # lite's own error says it once
        require(device)
        _settle_tf32(settings)
    if provider.plugin is not None:
        options.add_provider_for_devices(_plugin_devices(device), provider.options(settings))
        return None
    chain = [PROVIDERS[kind] for kind in dict.fromkeys((device.kind, *provider.behind, "cpu"))]
    return [(link.name, link.options(settings)) for link in chain]


def device_count(kind: str) -> int:
    """Returns how many devices of a kind, such as "cpu" or "cuda", the process may use."""
    device = device_named(kind)
    if device == CPU:
        return usable_cpus()
    if PROVIDERS[device.kind].cuda_memory:
        return cuda.device_count()
    try:
        require(device)
    except DeviceUnavailable:
        return 0
    return 1


def runtime_version() -> dict[str, str]:
    return {onnxruntime.package_name or "onnxruntime": onnxruntime.__version__}
