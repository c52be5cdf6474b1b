"""LiteNetwork."""

import ctypes
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import lite
from megenginelite._config import LiteConfig as LiteConfig
from megenginelite._config import LiteExtraConfig as LiteExtraConfig
from megenginelite._config import LiteIO as LiteIO
from megenginelite._config import LiteNetworkIO as LiteNetworkIO
from megenginelite._config import LiteOptions as LiteOptions
from megenginelite._loading import Listed as _Listed
from megenginelite._loading import get_model_io_info as get_model_io_info
from megenginelite._loading import open_network as _open_network
from megenginelite._loading import read_model as _read_model
from megenginelite._tensor import wrap as _wrap
from megenginelite.base import _device_name, _require
from megenginelite.struct import LiteIOType, LiteTensorPhase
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
    """No C code lies between a network and its callbacks, so they need no wrapping."""
    return func


def _translated(
    callback: _TensorCallback | None,
    listed: Mapping[str, LiteIO],
    handles: Mapping[str, LiteTensor],
) -> Callable[[object], object] | None:
    def describe(name: str) -> LiteIO:
        known = listed.get(name)
        is_host, io_type = (
            (known.is_host, known.io_type) if known else (True, LiteIOType.LITE_IO_VALUE)
        )
        return LiteIO(name, is_host, io_type, handles[name].layout)

    if callback is None:
        return None
    return lambda _: callback({describe(name): handles[name] for name in handles})


class _Origin(NamedTuple):
    """What a network was opened from."""

    model: lite.Model
    tuning: lite.Tuning | None
    kind: object  # networks of one kind can share their sessions
    network: lite.Network


class LiteNetwork:
    def __init__(self, config: LiteConfig | None = None, io: LiteNetworkIO | None = None) -> None:
        self.config, self.network_io = config or LiteConfig(), io or LiteNetworkIO()
        self.model_bytes: bytes | None = None
        self._network: lite.Network | None = None
        self._device_id, self._stream_id, self._threads = max(self.config.device_id, 0), 0, 1
        self._in_place = self._transforms_layouts = self._tensorrt = False
        self._tuning: lite.Tuning | None = None
        self._use_settings = True
        self._on_start: _TensorCallback | None = None
        self._on_finish: _TensorCallback | None = None
        self._on_done: Callable[[], object] | None = None
        self._profile_path: _Path | None = None
        self._dump_paths: dict[str, _Path] = {}

    def __repr__(self) -> str:
        return repr({"config": self.config, "IOs": self.network_io})

    def _loaded(self) -> lite.Network:
        if self._network is None:
            raise RuntimeError("the network has no model yet: call load first")
        return self._network

    def _before_load(self, what: str) -> None:
        if self._network is not None:
            raise RuntimeError(f"{what} needs a network that has not loaded a model yet")

    def load(self, file: Any) -> None:
        self._before_load("load")
        self._open(_read_model(file, self.config, self._use_settings))

    def share_weights_with(self, src_network: "LiteNetwork") -> None:
        _require(isinstance(src_network, LiteNetwork), "weights are shared with a LiteNetwork")
        self._before_load("share_weights_with")
        source = src_network._shared()  # noqa: SLF001
        self._open(source.model, source)

    def _shared(self) -> _Origin:
        self._loaded()
        return self._origin

    def _open(self, model: lite.Model, source: _Origin | None = None) -> None:
        listed = _Listed(self.network_io, model)
        # A packed model's settings come before the program's.
        device = model.device or _device_name(self.config.device_type, self._device_id)
        threads = model.threads or self._threads
        tuning = self._tuning or (source.tuning if source else None)
        place = (
            {"device": None, "threads": None} if tuning else {"device": device, "threads": threads}
        )
        choices: dict[str, Any] = {**place, "tuning": tuning, "tensorrt": self._tensorrt}
        kind = (choices, set(listed.shape_only))
        if source is not None and source.kind == kind:
            network = source.network.clone(on_device=listed.on_device)
            for name, shape in listed.shapes.items():
                network.input(name).resize(shape)
        else:
            configured = model.with_io(listed.shapes, listed.shape_only)
            network = _open_network(configured, on_device=listed.on_device, **choices)
            listed.check_outputs(network.outputs)
        self._inputs = {i.name: _wrap(network.input(i.name), i.dtype) for i in network.inputs}
        self._outputs = {o.name: _wrap(network.output(o.name), o.dtype) for o in network.outputs}
        self._network, self._listed, self.model_bytes = network, listed, model.data
        self._origin: _Origin = _Origin(model, tuning, kind, network)
        self._device_id = int(network.device.partition(":")[2] or self._device_id)
        self._threads, self._tuning = network.threads, tuning
        self._connect_callbacks()

    def _connect_callbacks(self) -> None:
        if self._network is not None:
            self._network.on_start = _translated(self._on_start, self._listed.inputs, self._inputs)
            self._network.on_finish = _translated(
                self._on_finish, self._listed.outputs, self._outputs
            )
            self._network.on_done = self._on_done

    def forward(self) -> None:
        network = self._network or self._loaded()
        network.forward(self._in_place)
        if self._dump_paths:
            trace = network.trace()
            if "binary" in self._dump_paths:
                trace.save_binary(self._dump_paths["binary"])
            if "text" in self._dump_paths:
                with open(self._dump_paths["text"], "a", encoding="utf-8") as file:
                    file.write(trace.text())

    def wait(self) -> None:
        network = self._network or self._loaded()
        network.wait()
        if self._profile_path is not None:
            network.profile(runs=1).save(self._profile_path)

    def get_io_tensor(self, name: str | bytes, phase: int = LiteTensorPhase.LITE_IO) -> LiteTensor:
        self._loaded()
        _require(isinstance(name, str | bytes), "a tensor's name is str or bytes")
        name = name.decode() if isinstance(name, bytes) else name
        sides = [self._inputs] * (phase != LiteTensorPhase.LITE_OUTPUT)
        sides += [self._outputs] * (phase != LiteTensorPhase.LITE_INPUT)
        for side in sides:
            if name in side:
                return side[name]
        raise RuntimeError(
            f"there is no tensor {name!r}; there are {[n for s in sides for n in s]}"
        )

    def get_discrete_tensor(
        self, name: str | bytes, n_idx: int, phase: int = LiteTensorPhase.LITE_INPUT
    ) -> LiteTensor:
        name = name.decode() if isinstance(name, bytes) else name
        if name.encode() != self.config.discrete_input_name or phase == LiteTensorPhase.LITE_OUTPUT:
            raise RuntimeError(f"{name!r} is not the input that config.discrete_input_name names")
        item = _at(self._loaded().input_items(name), n_idx, "items")
        return _wrap(item, next(info.dtype for info in self._loaded().inputs if info.name == name))

    def get_input_name(self, index: int) -> str:
        return str(_at(self._loaded().inputs, index, "inputs").name)

    def get_output_name(self, index: int) -> str:
        return str(_at(self._loaded().outputs, index, "outputs").name)

    def get_all_input_name(self) -> list[str] | None:
        return [info.name for info in self._loaded().inputs] or None

    def get_all_output_name(self) -> list[str]:
        names = [info.name for info in self._loaded().outputs]
        return list(dict.fromkeys([*self._listed.outputs, *names]))

    def get_model_extra_info(self) -> Any:
        """The `extra_info` of a packed model's JSON, parsed; None without one."""
        return self._loaded().model.extra_info

    @property
    def device_id(self) -> int:
        return self._device_id

    @device_id.setter
    def device_id(self, device_id: int) -> None:
        self._before_load("setting device_id")
        self._device_id = device_id

    @property
    def stream_id(self) -> int:
        return self._stream_id

    @stream_id.setter
    def stream_id(self, stream_id: int) -> None:
        self._before_load("setting stream_id")
        self._stream_id = stream_id

    @property
    def threads_number(self) -> int:
        return self._threads

    @threads_number.setter
    def threads_number(self, nr_threads: int) -> None:
        self._before_load("setting threads_number")
        self._threads = max(int(nr_threads), 1)

    def enable_cpu_inplace_mode(self) -> None:
        self._before_load("enable_cpu_inplace_mode")
        self._in_place = True

    def is_cpu_inplace_mode(self) -> bool:
        return self._in_place

    def use_tensorrt(self) -> None:
        self._before_load("use_tensorrt")
        self._tensorrt = True

    def set_tuning(self, path: _Path) -> None:
        """Load with what `lite-run tune` found. Its device and threads come before any others."""
        self._before_load("set_tuning")
        self._tuning = lite.Tuning.load(path)

    def enable_global_layout_transform(self) -> None:
        self._before_load("enable_global_layout_transform")
        self._transforms_layouts = True

    def dump_layout_transform_model(self, model_file: _Path) -> None:
        """lite chooses layouts when it loads, so the best file for it is the model as it is."""
        if not self._transforms_layouts:
            raise RuntimeError("call enable_global_layout_transform before load")
        self._loaded().model.save(model_file)

    def share_runtime_memroy(self, src_network: "LiteNetwork") -> None:
        _require(isinstance(src_network, LiteNetwork), "memory is shared with a LiteNetwork")
        self._before_load("share_runtime_memroy")

    def extra_configure(self, extra_config: LiteExtraConfig) -> None:
        self._use_settings = not extra_config.disable_configure_by_model_info

    def async_with_callback(self, async_callback: Callable[[], object]) -> None:
        if self._in_place:
            raise RuntimeError("a network in CPU in-place mode cannot have an async callback")
        self._on_done = async_callback
        self._connect_callbacks()

    def set_start_callback(self, start_callback: _TensorCallback) -> None:
        self._on_start = start_callback
        self._connect_callbacks()

    def set_finish_callback(self, finish_callback: _TensorCallback) -> None:
        self._on_finish = finish_callback
        self._connect_callbacks()

    def set_network_algo_policy(
        self, policy: int, shared_batch_size: int = 0, binary_equal_between_batch: bool = False
    ) -> None:
        """ONNX Runtime chooses its own algorithms."""

    def set_network_algo_workspace_limit(self, size_limit: int) -> None:
        self._loaded()

    def enable_profile_performance(self, profile_file: _Path) -> None:
        self._profile_path = profile_file

    def io_txt_dump(self, txt_file: _Path) -> None:
        open(txt_file, "w").close()
        self._dump_paths["text"] = txt_file

    def io_bin_dump(self, bin_dir: _Path) -> None:
        os.makedirs(bin_dir, exist_ok=True)
        self._dump_paths["binary"] = bin_dir

    def get_static_memory_alloc_info(self, log_dir: _Path = "logs/test") -> None:
        raise RuntimeError("there is no static memory plan to write")


def _at(items: Sequence[Any], index: int, what: str) -> Any:
    if not 0 <= index < len(items):
        raise RuntimeError(f"there is no index {index} among {len(items)} {what}")
    return items[index]
