"""Implements the functions of network_c.h that make, load and run a network."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lite.compat.config import IoPort
from lite_capi import environment
from lite_capi._core import ffi
from lite_capi.entries import DONE, Nullable, Pointer, Struct, entry, text
from lite_capi.network_handle import NetworkHandle, networks
from lite_capi.structs import Strings, io_fields, member, read_bytes, read_config, read_ios

# Model IO info has no owner. Equal lists share one array, so asking again costs no memory.
_info_strings = Strings()
_info_arrays: dict[tuple[Any, ...], Pointer] = {}


@entry
def LITE_make_network(network: Pointer, config: Struct, io: Struct) -> None:
    settings = read_config(config)._replace(
        discrete_input=text(config.discrete_input_name),  # the front's own copy
        inputs=read_ios(io.inputs, io.input_size),
        outputs=read_ios(io.outputs, io.output_size),
    )
    network[0] = networks.add(NetworkHandle(settings, config.device_id))


def _load(handle: NetworkHandle, source: Path | bytes) -> None:
    """Loads a model, and takes back the lent tensors if they are replaced.

    C programs may load a network again, most often after sharing the same model's weights.
    """
    with environment.guarded():
        if handle.load(source):
            handle.take_back()


@entry
def LITE_load_model_from_mem(network: int, model: Pointer, size: int) -> None:
    _load(networks[network], read_bytes(model, size))


@entry
def LITE_load_model_from_path(network: int, path: str) -> None:
    _load(networks[network], Path(path))


@entry
def LITE_shared_weight_with_network(target: int, source: int) -> None:
    with environment.guarded():
        networks[target].share_weights(networks[source])


@entry
def LITE_destroy_network(network: int) -> None:
    if (handle := networks.get_unless_destroyed(network)) is not None:
        handle.close()  # first, as a last callback may still use the handle
        handle.take_back()
        networks.pop(network, None)


def _describe(model: Path | bytes, config: Struct, ios: Pointer) -> None:
    info = read_config(config).read(model)
    sides = [io_fields(map(IoPort.of, side), _info_strings) for side in (info.inputs, info.outputs)]
    arrays = [_info_arrays.setdefault(side, ffi.new("LiteIO[]", side)) for side in sides]
    ios[0] = (*arrays, *map(len, sides))


@entry
def LITE_get_model_io_info_by_path(path: str, config: Struct, ios: Pointer) -> None:
    _describe(Path(path), config, ios)


@entry
def LITE_get_model_io_info_by_memory(
    model: Pointer, size: int, config: Struct, ios: Pointer
) -> None:
    _describe(read_bytes(model, size), config, ios)


@entry
def LITE_forward(network: int) -> int:
    """Gives DONE + 1 if the run has ended already, so that the C side can skip the next wait."""
    return DONE + networks[network].forward()


@entry
def LITE_wait(network: int) -> None:
    networks[network].wait()


@entry
def LITE_set_async_callback(network: int, callback: Pointer) -> None:
    networks[network].on_done(callback)


@entry
def LITE_set_async_callback_with_userdata(network: int, callback: Pointer, data: Nullable) -> None:
    networks[network].on_done(lambda: callback(data))


@entry
def LITE_set_start_callback(network: int, callback: Pointer) -> None:
    networks[network].on_start(networks[network].with_tensors(callback))


@entry
def LITE_set_start_callback_with_userdata(network: int, callback: Pointer, data: Nullable) -> None:
    networks[network].on_start(networks[network].with_tensors(callback, data))


@entry
def LITE_set_finish_callback(network: int, callback: Pointer) -> None:
    networks[network].on_finish(networks[network].with_tensors(callback))


@entry
def LITE_set_finish_callback_with_userdata(network: int, callback: Pointer, data: Nullable) -> None:
    networks[network].on_finish(networks[network].with_tensors(callback, data))


@entry
def LITE_get_io_tensor(network: int, name: str, phase: int, tensor: Pointer) -> None:
    handle = networks[network]
    tensor[0] = handle.lend(handle.tensor(name, member("LiteTensorPhase", phase)))


@entry
def LITE_get_discrete_tensor(
    network: int, name: str, index: int, phase: int, tensor: Pointer
) -> None:
    handle = networks[network]
    tensor[0] = handle.lend(handle.discrete_tensor(name, index, member("LiteTensorPhase", phase)))


@entry
def LITE_get_input_name(network: int, index: int, name: Pointer) -> None:
    handle = networks[network]
    name[0] = handle.strings[handle.input_name(index)]


@entry
def LITE_get_output_name(network: int, index: int, name: Pointer) -> None:
    handle = networks[network]
    name[0] = handle.strings[handle.output_name(index)]


def _list(handle: NetworkHandle, found: Sequence[str], size: Nullable, names: Nullable) -> None:
    if size:
        size[0] = len(found)
    if names:
        names[0 : len(found)] = [handle.strings[name] for name in found]


@entry
def LITE_get_all_input_name(network: int, size: Nullable, names: Nullable) -> None:
    handle = networks[network]
    _list(handle, handle.input_names(), size, names)


@entry
def LITE_get_all_output_name(network: int, size: Nullable, names: Nullable) -> None:
    handle = networks[network]
    _list(handle, handle.output_names(), size, names)


@entry
def LITE_get_model_extra_info(network: int, info: Pointer, size: Pointer) -> None:
    handle = networks[network]
    extra = handle.loaded().model.extra_info
    found = "" if extra is None else json.dumps(extra, separators=(",", ":"))
    info[0], size[0] = handle.strings[found], len(found)


@entry
def LITE_get_model_labels(network: int, size: Nullable, labels: Nullable) -> None:
    handle = networks[network]
    _list(handle, handle.labels(), size, labels)


@entry
def LITE_get_model_preprocessing(network: int, options: Pointer) -> None:
    handle = networks[network]
    options[0] = handle.strings[handle.preprocessing()]
