"""The kinds of device, and ONNX Runtime's provider for each. A new provider is one row here."""

import contextlib
import functools
import importlib
import io
import json
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import onnxruntime

from lite.errors import DeviceUnavailable
from lite.execution.ort import allowlist, cuda, installation
from lite.execution.ort.cpus import usable_cpus
from lite.execution.ort.locks import Lock
from lite.settings import CPU, Device, Settings

PRECISIONS = ("float32", "tf32", "float16")


class Provider(NamedTuple):
    name: str  # ONNX Runtime's
    options: Callable[[Settings], dict[str, Any]] = lambda _: {}
    needs: str = ""  # ends the sentence "The device needs ..."
    plugin: str | None = None  # the package that brings it; None: it is built in
    behind: tuple[str, ...] = ()  # kinds that take the nodes it leaves, before the CPU does
    on_gpu: bool = False
    cuda_memory: bool = False  # it reads and writes tensors on the CUDA device of its number
    compiles: bool = False  # it takes whole graphs, and converts them to float16 by itself
    keeps_engines: bool = False  # it saves what it compiles in `Settings.engine_folder`
    serialized: bool = False  # one thread of the process at a time may be inside it
    precisions: tuple[str, ...] = ("float32",)
    extra_ops: str = ""  # those of ONNX Runtime's own operators that lite gives it
    allows: allowlist.Rule | None = None  # which nodes it may have; None: all that it takes


def _stream(settings: Settings) -> dict[str, Any]:
    if settings.stream is None:
        return {}
    return {"has_user_compute_stream": 1, "user_compute_stream": settings.stream}


def _cuda(settings: Settings) -> dict[str, Any]:
    return {
        "device_id": settings.device.number,
        # TF32 keeps 10 bits of each factor, which is coarser than MegEngine's results on a CPU.
        "use_tf32": int(settings.precision != "float32"),
        # The exhaustive search times every kernel again for each new shape.
        "cudnn_conv_algo_search": "EXHAUSTIVE" if settings.search_kernels else "HEURISTIC",
        "prefer_nhwc": int(settings.precision == "float16"),  # 5 to 15% faster on an H100
        "enable_cuda_graph": int(settings.cuda_graph),
        **_stream(settings),
    }


def _tensorrt(settings: Settings) -> dict[str, Any]:
    if settings.precision == "float32":  # the provider has no switch for TF32
        os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
    folder = settings.engine_folder
    cache = {"trt_engine_cache_enable": True, "trt_engine_cache_path": folder} if folder else {}
    return {
        "device_id": settings.device.number,
        "trt_fp16_enable": settings.precision == "float16",
        **cache,
        **_stream(settings),
    }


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
        "the CUDA 13 and cuDNN 9 libraries, which lite's `cuda` extra installs",
        on_gpu=True,
        cuda_memory=True,
        precisions=PRECISIONS,
        extra_ops="FusedMatMul QuickGelu",
    ),
    "tensorrt": Provider(
        "TensorrtExecutionProvider",
        _tensorrt,
        "the TensorRT 10 libraries on the library path, and those of lite's `cuda` extra",
        behind=("cuda",),
        on_gpu=True,
        cuda_memory=True,
        compiles=True,
        keeps_engines=True,
        precisions=PRECISIONS,
    ),
    "openvino": Provider(
        "OpenVINOExecutionProvider",
        _openvino,
        "an Intel processor, and lite's `openvino` extra",
        plugin="onnxruntime_ep_openvino",
        compiles=True,
    ),
    "webgpu": Provider(
        "WebGpuExecutionProvider",
        needs="a GPU with a Vulkan, Metal or Direct3D driver, and lite's `webgpu` extra",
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
    """Where a network on `device` keeps its tensors."""
    return device._replace(kind="cuda") if PROVIDERS[device.kind].cuda_memory else CPU


def unavailable(device: Device) -> DeviceUnavailable:
    return DeviceUnavailable(f"{device} needs {PROVIDERS[device.kind].needs}")


@functools.cache
def load_libraries(device: Device) -> None:
    if not PROVIDERS[device.kind].cuda_memory:
        return
    cuda.require(device.number)
    if PROVIDERS[device.kind].name not in onnxruntime.get_available_providers():
        raise DeviceUnavailable(
            f"{device} needs onnxruntime-gpu, and {onnxruntime.package_name} is in its place. "
            f"{installation.advice()}"
        )
    with contextlib.redirect_stdout(io.StringIO()):  # it prints what it misses
        onnxruntime.preload_dlls()


@functools.cache
def _registered(package: str) -> bool:
    try:
        library = importlib.import_module(package).get_library_path()
        onnxruntime.register_execution_provider_library(package, library)
    except Exception:  # not installed, or not for this system
        return False
    return True


def _plugin_devices(provider: Provider) -> list[Any]:
    with _registering:
        if provider.plugin is None or not _registered(provider.plugin):
            return []
    found = [d for d in onnxruntime.get_ep_devices() if d.ep_name == provider.name]
    kinds = onnxruntime.OrtHardwareDeviceType
    return [d for d in found if provider.on_gpu or d.device.type == kinds.CPU][:1]


def choose(options: Any, settings: Settings) -> list[Any] | None:
    """The `providers` of a session; None for a plugin, which goes into `options` instead."""
    device, provider = settings.device, PROVIDERS[settings.device.kind]
    if device != CPU:
        onnxruntime.set_default_logger_severity(4)  # lite's own error says it once
    if provider.plugin is not None:
        if not (found := _plugin_devices(provider)):
            raise unavailable(device)
        options.add_provider_for_devices(found, provider.options(settings))
        return None
    load_libraries(device)
    chain = [PROVIDERS[kind] for kind in dict.fromkeys((device.kind, *provider.behind, "cpu"))]
    return [(link.name, link.options(settings)) for link in chain]


def device_count(kind: str) -> int:
    """How many of a kind, such as "cpu" or "cuda", the process may use."""
    device = device_named(kind)
    if device == CPU:
        return usable_cpus()
    provider = PROVIDERS[device.kind]
    return cuda.device_count() if provider.cuda_memory else len(_plugin_devices(provider))
