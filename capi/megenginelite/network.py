"""Defines LiteNetwork and the types of its callbacks."""

import ctypes
import os
from collections.abc import Callable
from typing import Any

import lite
from lite.compat import process as _process
from lite.compat.config import Config as _Config
from lite.compat.network import PortCallback as _PortCallback
from lite.compat.network import StagedNetwork as _StagedNetwork
from megenginelite._config import LiteConfig as LiteConfig
from megenginelite._config import LiteExtraConfig as LiteExtraConfig
from megenginelite._config import LiteIO as LiteIO
from megenginelite._config import LiteNetworkIO as LiteNetworkIO
from megenginelite._config import LiteOptions as LiteOptions
from megenginelite._loading import config_of as _config_of
from megenginelite._loading import get_model_io_info as get_model_io_info
from megenginelite._loading import io_of as _io_of
from megenginelite._loading import source_of as _source_of
from megenginelite._tensor import wrap as _wrap
from megenginelite.base import _require
from megenginelite.struct import LiteIOType as LiteIOType
from megenginelite.struct import LiteTensorPhase
from megenginelite.tensor import LiteTensor

_Path = str | os.PathLike[str]
_TensorCallback = Callable[[dict[LiteIO, LiteTensor]], object]

LiteAsyncCallback = ctypes.CFUNCTYPE(ctypes.c_int)
LiteStartCallback = LiteFinishCallback = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.POINTER(LiteIO), ctypes.POINTER(ctypes.c_void_p), ctypes.c_size_t
)


def wrap_async_callback(func: Callable[[], Any]) -> Any:
    return LiteAsyncCallback(lambda: func() or 0)


def start_finish_callback(func: _TensorCallback) -> _TensorCallback:
    """Returns `func` unchanged, since no C code lies between a network and its callbacks."""
    return func


def _translated(
    callback: _TensorCallback | None, handles: dict[lite.Tensor, LiteTensor]
) -> _PortCallback | None:
    if callback is None:
        return None
    return lambda ports: callback({_io_of(port): handles[tensor] for port, tensor in ports})


def _text(name: str | bytes) -> str:
    _require(isinstance(name, str | bytes), "a tensor's name is str or bytes")
    return name.decode() if isinstance(name, bytes) else name


class LiteNetwork:
    def __init__(self, config: LiteConfig | None = None, io: LiteNetworkIO | None = None) -> None:
        self.config, self.network_io = config or LiteConfig(), io or LiteNetworkIO()
        self.model_bytes: bytes | None = None
        self._staged = _StagedNetwork(_Config(), self.config.device_id)
        self._handles: dict[lite.Tensor, LiteTensor] = {}

    def __repr__(self) -> str:
        return repr({"config": self.config, "IOs": self.network_io})

    def _configured(self) -> _StagedNetwork:
        """Reads `config` and `network_io` anew, since a program may change them at any time."""
        self._staged.config = _config_of(self.config, self.network_io)
        return self._staged

    def load(self, file: Any) -> None:
        self._staged.before_load("load")
        self._configured().load(_source_of(file))
        self._wrap_tensors()

    def share_weights_with(self, src_network: "LiteNetwork") -> None:
        _require(isinstance(src_network, LiteNetwork), "weights are shared with a LiteNetwork")
        self._staged.before_load("share_weights_with")
        self._configured().share_weights(src_network._staged)  # noqa: SLF001
        self._wrap_tensors()

    def _wrap_tensors(self) -> None:
        network = self._staged.loaded().network
        tensors = [network.input(info.name) for info in network.inputs]
        tensors += [network.output(info.name) for info in network.outputs]
        self._handles.update({tensor: _wrap(tensor, tensor.dtype) for tensor in tensors})
        self.model_bytes = network.model.data

    def forward(self) -> None:
        self._staged.forward()

    def wait(self) -> None:
        self._staged.wait()

    def get_io_tensor(self, name: str | bytes, phase: int = LiteTensorPhase.LITE_IO) -> LiteTensor:
        self._staged.loaded()
        return self._handles[self._staged.tensor(_text(name), phase)]

    def get_discrete_tensor(
        self, name: str | bytes, n_idx: int, phase: int = LiteTensorPhase.LITE_INPUT
    ) -> LiteTensor:
        item = self._configured().discrete_tensor(name := _text(name), n_idx, phase)
        inputs = self._staged.loaded().network.inputs
        return _wrap(item, next(info.dtype for info in inputs if info.name == name))

    def get_input_name(self, index: int) -> str:
        return self._staged.input_name(index)

    def get_output_name(self, index: int) -> str:
        return self._staged.output_name(index)

    def get_all_input_name(self) -> list[str] | None:
        return self._staged.input_names() or None

    def get_all_output_name(self) -> list[str]:
        return self._staged.output_names()

    def get_model_extra_info(self) -> Any:
        """Returns the parsed `extra_info` of a packed model's JSON, or None without one."""
        return self._staged.loaded().model.extra_info

    @property
    def device_id(self) -> int:
        return self._staged.device_id

    @device_id.setter
    def device_id(self, device_id: int) -> None:
        self._staged.before_load("setting device_id").device_id = device_id

    @property
    def stream_id(self) -> int:
        return self._staged.stream_id

    @stream_id.setter
    def stream_id(self, stream_id: int) -> None:
        self._staged.before_load("setting stream_id").stream_id = stream_id

    @property
    def threads_number(self) -> int:
        return self._staged.threads

    @threads_number.setter
    def threads_number(self, nr_threads: int) -> None:
        self._staged.before_load("setting threads_number").set_threads(nr_threads)

    def enable_cpu_inplace_mode(self) -> None:
        self._staged.before_load("enable_cpu_inplace_mode").in_place = True

    def is_cpu_inplace_mode(self) -> bool:
        return self._staged.in_place

    def use_tensorrt(self) -> None:
        self._staged.before_load("use_tensorrt").tensorrt = True

    def set_option(self, name: str, value: Any) -> None:
        """Sets a keyword argument of `lite.Network` or `lite.Model` for the load."""
        self._staged.set_option(name, value)

    def set_tuning(self, path: _Path) -> None:
        """Uses what `lite-run tune` found. Its device and threads override the config's."""
        self._staged.before_load("set_tuning").set_option("tuning", lite.Tuning.load(path))

    def enable_global_layout_transform(self) -> None:
        self._staged.before_load("enable_global_layout_transform").transforms_layouts = True

    def dump_layout_transform_model(self, model_file: _Path) -> None:
        self._staged.save_model(model_file)

    def share_runtime_memroy(self, src_network: "LiteNetwork") -> None:
        _require(isinstance(src_network, LiteNetwork), "memory is shared with a LiteNetwork")
        self._staged.before_load("share_runtime_memroy")

    def extra_configure(self, extra_config: LiteExtraConfig) -> None:
        self._staged.use_model_settings(not extra_config.disable_configure_by_model_info)

    def async_with_callback(self, async_callback: Callable[[], object]) -> None:
        self._staged.on_done(async_callback)

    def set_start_callback(self, start_callback: _TensorCallback) -> None:
        self._staged.on_start(_translated(start_callback, self._handles))

    def set_finish_callback(self, finish_callback: _TensorCallback) -> None:
        self._staged.on_finish(_translated(finish_callback, self._handles))

    def set_network_algo_policy(
        self, policy: int, shared_batch_size: int = 0, binary_equal_between_batch: bool = False
    ) -> None:
        """Sets the option `deterministic` for REPRODUCIBLE, and `search_kernels` for PROFILE."""
        self._staged.set_policy(policy)

    def set_network_algo_workspace_limit(self, size_limit: int) -> None:
        self._staged.loaded()

    def enable_profile_performance(self, profile_file: _Path) -> None:
        self._staged.profile_path = profile_file

    def io_txt_dump(self, txt_file: _Path) -> None:
        self._staged.dump_text(txt_file)

    def io_bin_dump(self, bin_dir: _Path) -> None:
        self._staged.dump_binary(bin_dir)

    def get_static_memory_alloc_info(self, log_dir: _Path = "logs/test") -> None:
        _process.refuse_memory_plan()
