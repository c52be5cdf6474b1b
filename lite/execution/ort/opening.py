"""Opens an ONNX Runtime session on the requested device, or says what is missing."""

import functools
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import onnxruntime

from lite.errors import printable
from lite.execution.ort import allowlist, providers, threads
from lite.execution.ort.forks import Lock
from lite.execution.ort.probe import ZEROS
from lite.kernels import libraries
from lite.program import OnnxStage
from lite.settings import CPU, Device, Settings


class _SerializedSession:
    """Wraps a session of a provider that crashes when two threads are in any of its sessions."""

    _turn = Lock()
    _session: Any = None

    def __init__(self, open_session: Callable[[], Any]) -> None:
        with self._turn:
            self._session = open_session()

    def __getattr__(self, method: str) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            with self._turn:
                return getattr(self._session, method)(*arguments)

        return call

    def __del__(self) -> None:
        with self._turn:
            self._session = None


def _session_options(settings: Settings) -> Any:
    options, provider = onnxruntime.SessionOptions(), providers.PROVIDERS[settings.device.kind]
    options.log_severity_level = 4
    # Several of its rewrites give wrong results, and a release can add more. lite has its own.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = settings.threads
    options.inter_op_num_threads = 1
    options.use_deterministic_compute = settings.deterministic
    options.enable_mem_reuse = settings.reuse_memory
    # A pattern takes one more block beside the first run's, and gains no time on the CPU.
    options.enable_mem_pattern = settings.reuse_memory and provider.on_gpu
    if settings.profile_prefix is not None:
        options.enable_profiling, options.profile_file_prefix = True, settings.profile_prefix
    switches = {
        "session.use_external_initializer_file_buffers_directly": True,
        "session.record_ep_graph_assignment_info": settings.record_placement,
        "session.use_env_allocators": settings.memory_limit is not None,
        "session.disable_prepacking": settings.low_memory,
    }
    entries = {name: "1" for name, on in switches.items() if on}
    for entry in (entries | threads.POOL_CONFIG).items():
        options.add_session_config_entry(*entry)
    return options


@functools.cache
def require(device: Device) -> None:
    """Raises an error if the device cannot work, so that no model is compiled for it in vain."""
    provider = providers.PROVIDERS[device.kind]
    providers.require(device)
    if provider.plugin is not None and not provider.always_tf32:  # it seeks its hardware only now
        open_session(ZEROS, Settings(device=device))


def open_session(stage: OnnxStage, settings: Settings) -> Any:
    options, provider = _session_options(settings), providers.PROVIDERS[settings.device.kind]
    if provider.serialized:
        return _SerializedSession(lambda: _open(stage, settings, options))
    try:
        return _open(stage, settings, options)
    except Exception as error:
        if not (provider.on_gpu and provider.compiles and settings.shape_ranges):
            raise
        # Given any ranges, TensorRT wants them for each part of a graph that it has to split.
        session = open_session(stage, replace(settings, shape_ranges=()))
        warnings.warn(
            f"{settings.device} builds an engine for each new size, since it refuses the "
            f"`shape_ranges` of this model: {printable(' '.join(str(error).split()), 200)}",
            stacklevel=1,
        )
        return session


def open_file(path: str | bytes, settings: Settings) -> Any:
    """Opens a session of a whole ONNX file or of its bytes, on the CPU."""
    threads.require(settings.threads)
    chosen = [providers.PROVIDERS["cpu"].name]
    return threads.flushing(onnxruntime.InferenceSession, path, _session_options(settings), chosen)


def _open(stage: OnnxStage, settings: Settings, options: Any) -> Any:
    provider = providers.PROVIDERS[settings.device.kind]
    if stage.weights:
        buffers = [array.reshape(-1).view("uint8") for array in stage.weights.values()]
        sizes = [buffer.size for buffer in buffers]
        options.add_external_initializers_from_files_in_memory(list(stage.weights), buffers, sizes)
    for library in libraries.named_in(stage.model):
        options.add_session_config_entry("lite.threads", str(options.intra_op_num_threads))
        options.register_custom_ops_library(str(library.path))
    allows = None if stage is ZEROS else provider.allows
    marked = allowlist.marked(stage, allows) if allows else None
    if marked and provider.compiles:  # such a provider takes even the nodes that are marked
        settings, provider = replace(settings, device=CPU), providers.PROVIDERS[CPU.kind]
    elif marked:
        rule = f"cpu({allowlist.MARK})"
        options.add_session_config_entry("session.name_based_layer_assignment", rule)
    chosen, model = providers.choose(options, settings), marked or stage.model
    threads.require(settings.threads)
    try:  # the process's first session sets the flags of the thread that opens it
        create = functools.partial(onnxruntime.InferenceSession, enable_fallback=0)
        session = threads.flushing(create, model, options, chosen)
    except Exception as error:
        if settings.device != CPU and stage is ZEROS:
            raise providers.unavailable(settings.device, error) from None
        if settings.device != CPU:  # is it the model's fault, or the device's?
            open_session(ZEROS, Settings(device=settings.device, precision=settings.precision))
        raise
    if provider.name not in session.get_providers():
        raise providers.unavailable(settings.device)
    return session
