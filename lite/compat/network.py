"""Provides MegEngine Lite's kind of network: made empty, configured call by call, then loaded."""

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from lite.arguments import name_list
from lite.compat import devices, options
from lite.compat.config import Config, IoPort, Listed
from lite.compat.process import FilePath, cache_folders, warn
from lite.errors import DeviceUnavailable, Error, InvalidInput
from lite.inputs.labels import labels_for
from lite.inputs.preprocessing import preprocessing_text
from lite.model import Model, Source, loaded
from lite.network import Network, reopen
from lite.tensor import Tensor
from lite.tuning.record import as_tuning

PortCallback = Callable[[list[tuple[IoPort, Tensor]]], object]
_Item = TypeVar("_Item")

_INPUT, _OUTPUT = 1, 2  # LiteTensorPhase; its other value stands for both
_POLICY_BITS = {"search_kernels": 2, "deterministic": 4}  # LITE_ALGO_PROFILE and _REPRODUCIBLE


class _Loaded(NamedTuple):
    network: Network
    model: Model  # as it was read, with all its outputs
    listed: Listed
    keywords: dict[str, Any]  # networks with equal ones can share their sessions


class StagedNetwork:
    """Collects settings, and opens a `Network` with them once a model is loaded.

    An option overrides a tuning, a tuning overrides a packed model's settings, and those override
    the config and the attributes.
    """

    def __init__(self, config: Config, device_id: int = 0) -> None:
        self.config, self.options = config, dict[str, Any]()
        self.device_id, self.stream_id, self.threads = max(device_id, 0), 0, 1
        self.in_place = self.tensorrt = self.transforms_layouts = False
        self.profile_path: FilePath | None = None
        self._policy = 0
        self._text_dump: FilePath | None = None
        self._binary_dump: FilePath | None = None
        self._on_start: PortCallback | None = None
        self._on_finish: PortCallback | None = None
        self._on_done: Callable[[], object] | None = None
        self._loaded: _Loaded | None = None

    def loaded(self) -> _Loaded:
        if self._loaded is None:
            raise InvalidInput("the network has no model yet: call load first")
        return self._loaded

    def before_load(self, what: str) -> "StagedNetwork":
        if self._loaded is not None:
            raise InvalidInput(f"{what} needs a network that has not loaded a model yet")
        return self

    # Settings

    def set_option(self, name: str, value: Any) -> None:
        """Sets a keyword argument of `Network` or `Model`. None stands for its default."""
        options.type_of(name)
        self.before_load(f"setting `{name}`")
        if value is None:
            self.options.pop(name, None)
        else:
            self.options[name] = as_tuning(value) if name == "tuning" else value

    def set_threads(self, threads: int) -> None:
        self.before_load("setting the number of threads").threads = max(int(threads), 1)

    def use_model_settings(self, use: bool) -> None:
        self.options["use_settings"] = use

    def set_policy(self, policy: int) -> None:
        """Sets the algorithm policy, before or after the load.

        A policy of 0 keeps the present one.
        """
        policy = int(policy) or self._policy
        if (opened := self._loaded) is not None:
            switches = self._switches(policy)
            if not switches.items() <= opened.keywords.items():
                reopen(opened.network, **switches)
                opened.keywords.update(switches)
        self._policy = policy

    def _switches(self, policy: int) -> dict[str, bool]:
        return {
            name: bool(policy & bit or self.options.get(name)) for name, bit in _POLICY_BITS.items()
        }

    @property
    def device_type(self) -> int:
        """Gives the config's device type or, after the load, the one that is really in use."""
        if self._loaded is None:
            return self.config.device_type
        return devices.place(self._loaded.network.device)[0]

    def labels(self) -> list[str]:
        return labels_for(self.loaded().network.model, None) or []

    def preprocessing(self) -> str:
        return preprocessing_text(self.loaded().model)

    # Loading

    def load(self, source: Source) -> bool:
        """Loads a model, and tells whether the tensors are new.

        Loading the same one changes nothing.
        """
        model = self.config.read(source, **options.accepted_by(Model, self.options))
        if (earlier := self._loaded) is not None:
            if loaded(model).sha256 == loaded(earlier.model).sha256:
                return False
            _finish(earlier.network)
        self._open(model)
        if earlier is not None:
            _release(earlier.network)
        return True

    def share_weights(self, source: "StagedNetwork") -> None:
        self.before_load("sharing weights")
        self._open(source.loaded().model, source.loaded())

    def _keywords(self, model: Model, source: _Loaded | None) -> dict[str, Any]:
        given = options.accepted_by(Network, self.options) | self._switches(self._policy)
        given.setdefault("tuning", source.keywords["tuning"] if source else None)
        if given["tuning"] is None and model.tuning is None:
            given.setdefault("threads", model.threads or self.threads)
            if "device" not in given:
                kind = self.config.device_type
                given["device"] = model.device or devices.device_name(kind, self.device_id)
        return given | {"tensorrt": self.tensorrt}

    def _open(self, model: Model, source: _Loaded | None = None) -> None:
        keywords = self._keywords(model, source)
        wanted = name_list("outputs", keywords.get("outputs", model.output_names))
        listed = Listed(self.config, model, wanted)
        on_device = [*listed.on_device, *name_list("on_device", keywords.pop("on_device", ()))]
        alike = source is not None and set(source.listed.shape_only) == set(listed.shape_only)
        if source is not None and alike and source.keywords == keywords:
            network = source.network.clone(on_device=on_device)
            for name, shape in listed.shapes.items():
                network.input(name).resize(shape)
        else:
            configured = model.with_io(listed.shapes, listed.shape_only)
            network = _open_network(configured, on_device=on_device, **keywords)
            listed.check_outputs(network.outputs)
        self._inputs = {info.name: network.input(info.name) for info in network.inputs}
        self._outputs = {info.name: network.output(info.name) for info in network.outputs}
        self._loaded = _Loaded(network, model, listed, keywords)
        self.device_id = int(network.device.partition(":")[2] or self.device_id)
        self.threads = network.threads
        self._connect_callbacks()

    def close(self) -> None:
        if self._loaded is not None:
            _finish(self._loaded.network)
            _release(self._loaded.network)
        self._loaded = self._on_start = self._on_finish = self._on_done = None
        self._inputs = self._outputs = {}

    def save_model(self, path: FilePath) -> None:
        """Writes the model unchanged, since lite chooses its layouts anew at each load."""
        if not self.transforms_layouts:
            raise InvalidInput("call enable_global_layout_transform before load")
        self.loaded().model.save(path)

    # Inputs and outputs

    def tensor(self, name: str, phase: int) -> Tensor:
        self.loaded()
        sides = [self._inputs] * (phase != _OUTPUT) + [self._outputs] * (phase != _INPUT)
        for side in sides:
            if name in side:
                return side[name]
        raise InvalidInput(
            f"there is no tensor {name!r}; there are {[n for s in sides for n in s]}"
        )

    def discrete_tensor(self, name: str, index: int, phase: int) -> Tensor:
        if name != self.config.discrete_input or phase == _OUTPUT:
            raise InvalidInput(f"{name!r} is not the input that config.discrete_input_name names")
        return _at(self.loaded().network.input_items(name), index, "items")

    def input_name(self, index: int) -> str:
        return _at(self.input_names(), index, "inputs")

    def output_name(self, index: int) -> str:
        """Returns the name of the dump's output at `index`, whichever outputs are computed."""
        return _at(self.loaded().model.output_names, index, "outputs")

    def input_names(self) -> list[str]:
        return [info.name for info in self.loaded().network.inputs]

    def output_names(self) -> list[str]:
        """Returns the outputs that are computed, with those that the config lists first."""
        return list(dict.fromkeys([*self.loaded().listed.outputs, *self._outputs]))

    # Running

    def on_start(self, callback: PortCallback | None) -> None:
        self._on_start = callback
        self._connect_callbacks()

    def on_finish(self, callback: PortCallback | None) -> None:
        self._on_finish = callback
        self._connect_callbacks()

    def on_done(self, callback: Callable[[], object] | None) -> None:
        if self.in_place:
            raise InvalidInput("a network in CPU in-place mode cannot have an async callback")
        self._on_done = callback
        self._connect_callbacks()

    def _connect_callbacks(self) -> None:
        if self._loaded is not None:
            network, listed = self._loaded.network, self._loaded.listed
            network.on_start = _with_ports(self._on_start, listed.inputs)
            network.on_finish = _with_ports(self._on_finish, listed.outputs)
            network.on_done = self._on_done

    def dump_text(self, path: FilePath) -> None:
        open(path, "w").close()
        self._text_dump = path

    def dump_binary(self, folder: FilePath) -> None:
        os.makedirs(folder, exist_ok=True)
        self._binary_dump = folder

    def forward(self) -> bool:
        """Starts a run, and tells whether it leaves nothing for `wait` to do."""
        network = (self._loaded or self.loaded()).network
        ended = network.forward(self.in_place)
        if self._binary_dump is not None or self._text_dump is not None:
            trace = network.trace()
            if self._binary_dump is not None:
                trace.save_binary(self._binary_dump)
            if self._text_dump is not None:
                with open(self._text_dump, "a", encoding="utf-8") as file:
                    file.write(trace.text())
        return ended and self._on_finish is None and self.profile_path is None

    def wait(self) -> None:
        network = (self._loaded or self.loaded()).network
        network.wait()
        if self.profile_path is not None:
            network.profile(runs=1).save(self.profile_path)

    def settle(self) -> None:
        """Lets the current run end, without waiting for any callback."""
        if self._loaded is not None:
            with contextlib.suppress(Error):  # an input leaves a failure for the caller to see
                _ = next(iter((self._inputs or self._outputs).values())).shape


def _open_network(model: Model, tensorrt: bool, **keywords: Any) -> Network:
    plain = {"cache_dir": cache_folders.get("models"), **keywords}
    device = keywords.get("device")
    if not (tensorrt and isinstance(device, str) and device.startswith("cuda")):
        return Network(model, **plain)
    folder = keywords.get("cache_dir", cache_folders.get("tensorrt", plain["cache_dir"]))
    try:
        engines = {"device": device.replace("cuda", "tensorrt"), "cache_dir": folder}
        return Network(model, **keywords | engines)
    except DeviceUnavailable as error:
        network = Network(model, **plain)
        warn(f"{error}. It runs on {device} without TensorRT")
        return network


def _finish(network: Network) -> None:
    """Waits until the library no longer uses the caller's async callback."""
    if network.on_done is not None:
        with contextlib.suppress(Error):  # nobody has asked for the result
            network.wait()


def _release(network: Network) -> None:
    network.close()
    network.on_start = network.on_finish = network.on_done = None


def _with_ports(
    callback: PortCallback | None, listed: Mapping[str, IoPort]
) -> Callable[[dict[str, Tensor]], object] | None:
    def port(name: str, tensor: Tensor) -> IoPort:
        now = IoPort(name, tensor.shape, tensor.dtype)
        return listed.get(name, now)._replace(shape=now.shape, dtype=now.dtype)

    if callback is None:
        return None
    return lambda tensors: callback([(port(name, t), t) for name, t in tensors.items()])


def _at(items: Sequence[_Item], index: int, what: str) -> _Item:
    if not 0 <= index < len(items):
        raise InvalidInput(f"there is no index {index} among {len(items)} {what}")
    return items[index]
