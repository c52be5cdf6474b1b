"""Opens an ONNX Runtime session on the requested device, or says what is missing."""

import contextlib
import functools
import io
from typing import Any, NamedTuple

import onnxruntime

from lite.errors import DeviceUnavailable
from lite.program import OnnxStage
from lite.runtime import cuda
from lite.runtime.devices import CPU, Device

_CUDA = "CUDAExecutionProvider"

# Rewrites of ONNX Runtime that change results.
_UNSOUND = (
    "Pad_Fusion",  # turns zeros in front of a pooling into padding that it ignores
)
_SLOW_ON_CPU = ("SkipLayerNormFusion",)  # five times the time of Add and LayerNormalization


class Options(NamedTuple):
    device: Device = CPU
    threads: int = 1
    deterministic: bool = False
    search_kernels: bool = False
    reuse_memory: bool = True
    assertions: bool = True
    profile_prefix: str | None = None


@functools.cache
def _load_cuda_libraries() -> None:
    with contextlib.redirect_stdout(io.StringIO()):  # it prints what it misses
        onnxruntime.preload_dlls()


def _cuda_provider(device: Device, search_kernels: bool) -> tuple[str, dict[str, Any]]:
    cuda.require(device.number)
    if _CUDA not in onnxruntime.get_available_providers():
        raise DeviceUnavailable(
            f"{device} needs onnxruntime-gpu, and {onnxruntime.package_name} is in its place. "
            "Uninstall both onnxruntime packages, then install onnxruntime-gpu"
        )
    _load_cuda_libraries()
    # TF32 keeps 10 bits of each factor, which is coarser than MegEngine's results on a CPU.
    search = "EXHAUSTIVE" if search_kernels else "HEURISTIC"
    return _CUDA, {"device_id": device.number, "use_tf32": 0, "cudnn_conv_algo_search": search}


def open_session(stage: OnnxStage, options: Options) -> Any:
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 4
    settings.intra_op_num_threads = options.threads
    settings.inter_op_num_threads = 1
    settings.use_deterministic_compute = options.deterministic
    settings.enable_mem_reuse = options.reuse_memory
    # A pattern takes one more block beside the first run's, and gains no time on the CPU.
    settings.enable_mem_pattern = options.reuse_memory and options.device.kind != "cpu"
    # The lowering has chosen its integer kernels; this rewrite would choose inexact ones.
    settings.add_session_config_entry("session.disable_quant_qdq", "1")
    settings.add_session_config_entry("session.use_external_initializer_file_buffers_directly", "1")
    if stage.weights:
        buffers = [array.reshape(-1).view("uint8") for array in stage.weights.values()]
        sizes = [buffer.size for buffer in buffers]
        settings.add_external_initializers_from_files_in_memory(list(stage.weights), buffers, sizes)
    if options.profile_prefix is not None:
        settings.enable_profiling, settings.profile_file_prefix = True, options.profile_prefix
    on_gpu = options.device.kind == "cuda"
    providers: list[Any] = ["CPUExecutionProvider"]
    if on_gpu:
        providers.insert(0, _cuda_provider(options.device, options.search_kernels))
        onnxruntime.set_default_logger_severity(4)  # the error below says it once
    disabled = {*_UNSOUND, *(() if on_gpu else _SLOW_ON_CPU)}
    session = onnxruntime.InferenceSession(
        stage.model, settings, providers, disabled_optimizers=disabled, enable_fallback=0
    )
    if on_gpu and _CUDA not in session.get_providers():
        raise DeviceUnavailable(
            f"{options.device} needs the CUDA 13 and cuDNN 9 libraries, which did not load. "
            "Install lite with its `cuda` extra"
        )
    return session
