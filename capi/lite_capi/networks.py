"""The functions of network_c.h that make, load and run a network."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import megenginelite as mge
from lite_capi._core import ffi
from lite_capi.entries import Nullable, Pointer, Struct, entry
from lite_capi.network_handle import NetworkHandle, networks
from lite_capi.structs import Strings, io_fields, read_bytes, read_config, read_ios

# Model IO info has no owner. Equal lists share one array, so asking again costs no memory.
_info_strings = Strings()
_info_arrays: dict[tuple[Any, ...], Pointer] = {}


@entry
def LITE_make_network(network: Pointer, config: Struct, io: Struct) -> None:
    settings = read_config(config)
    settings.discrete_input_name = ffi.string(config.discrete_input_name)  # the front's own copy
    sides = read_ios(io.inputs, io.input_size), read_ios(io.outputs, io.output_size)
    network[0] = networks.add(NetworkHandle(settings, mge.LiteNetworkIO(*sides)))


@entry
def LITE_load_model_from_mem(network: int, model: Pointer, size: int) -> None:
    networks[network].load(read_bytes(model, size))


@entry
def LITE_load_model_from_path(network: int, path: str) -> None:
    networks[network].load(Path(path))


@entry
def LITE_shared_weight_with_network(target: int, source: int) -> None:
    networks[target].share_weights_with(networks[source])


@entry
def LITE_destroy_network(network: int) -> None:
    if (handle := networks.get_unless_destroyed(network)) is not None:
        handle.close()  # first, as a last callback may still use the handle
        networks.pop(network, None)


def _describe(model: Path | bytes, config: Struct, ios: Pointer) -> None:
    info = mge.get_model_io_info(model, read_config(config))
    sides = [io_fields(side, _info_strings) for side in (info.inputs, info.outputs)]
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
    """1 tells the front that a wait would do nothing."""
    return networks[network].start_pass()


@entry
def LITE_wait(network: int) -> None:
    networks[network].wait()


@entry
def LITE_set_async_callback(network: int, callback: Pointer) -> None:
    networks[network].async_with_callback(callback)


@entry
def LITE_set_async_callback_with_userdata(network: int, callback: Pointer, data: Nullable) -> None:
    networks[network].async_with_callback(lambda: callback(data))


@entry
def LITE_set_start_callback(network: int, callback: Pointer) -> None:
    networks[network].set_start_callback(networks[network].with_tensors(callback))


@entry
def LITE_set_start_callback_with_userdata(network: int, callback: Pointer, data: Nullable) -> None:
    networks[network].set_start_callback(networks[network].with_tensors(callback, data))


@entry
def LITE_set_finish_callback(network: int, callback: Pointer) -> None:
    networks[network].set_finish_callback(networks[network].with_tensors(callback))


@entry
def LITE_set_finish_callback_with_userdata(network: int, callback: Pointer, data: Nullable) -> None:
    networks[network].set_finish_callback(networks[network].with_tensors(callback, data))


@entry
def LITE_get_io_tensor(network: int, name: str, phase: int, tensor: Pointer) -> None:
    handle = networks[network]
    tensor[0] = handle.lend(handle.get_io_tensor(name, mge.LiteTensorPhase(phase)))


@entry
def LITE_get_discrete_tensor(
    network: int, name: str, index: int, phase: int, tensor: Pointer
) -> None:
    handle = networks[network]
    tensor[0] = handle.lend(handle.get_discrete_tensor(name, index, mge.LiteTensorPhase(phase)))


@entry
def LITE_get_input_name(network: int, index: int, name: Pointer) -> None:
    handle = networks[network]
    name[0] = handle.strings[handle.get_input_name(index)]


@entry
def LITE_get_output_name(network: int, index: int, name: Pointer) -> None:
    handle = networks[network]
    name[0] = handle.strings[handle.get_output_name(index)]


def _list(handle: NetworkHandle, found: Sequence[str], size: Nullable, names: Nullable) -> None:
    if size:
        size[0] = len(found)
    if names:
        names[0 : len(found)] = [handle.strings[name] for name in found]


@entry
def LITE_get_all_input_name(network: int, size: Nullable, names: Nullable) -> None:
    handle = networks[network]
    _list(handle, handle.get_all_input_name() or (), size, names)


@entry
def LITE_get_all_output_name(network: int, size: Nullable, names: Nullable) -> None:
    handle = networks[network]
    _list(handle, handle.get_all_output_name(), size, names)


@entry
def LITE_get_model_extra_info(network: int, info: Pointer, size: Pointer) -> None:
    handle = networks[network]
    extra = handle.get_model_extra_info()
    text = "" if extra is None else json.dumps(extra, separators=(",", ":"))
    info[0], size[0] = handle.strings[text], len(text)
