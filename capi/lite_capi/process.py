"""Implements the functions of global_c.h."""

from collections.abc import Callable

import numpy as np

import lite
from lite.compat import devices, process
from lite_capi._core import ffi
from lite_capi.entries import Nullable, Pointer, entry
from lite_capi.structs import member, read_bytes


def _cipher(function: Pointer) -> Callable[[memoryview, bytes], memoryview]:
    def decrypt(data: memoryview, key: bytes) -> memoryview:
        copy = ffi.from_buffer(bytearray(data))  # some ciphers work in place
        arguments = copy, len(copy), ffi.new("uint8_t[]", key), len(key)
        plain = np.zeros(function(*arguments, ffi.NULL), np.uint8)
        function(*arguments, ffi.from_buffer(plain))
        return plain.data

    return decrypt


@entry
def LITE_get_device_count(device_type: int, count: Pointer) -> None:
    count[0] = devices.count(member("LiteDeviceType", device_type))


@entry
def LITE_set_log_level(level: int) -> None:
    process.set_log_level(level)


@entry
def LITE_get_log_level(level: Pointer) -> None:
    level[0] = process.log_level


@entry
def LITE_register_decryption_and_key(
    name: str, function: Pointer, key: Nullable, key_size: int
) -> None:
    lite.register_cipher(name, _cipher(function), read_bytes(key, key_size))


@entry
def LITE_update_decryption_or_key(
    name: str, function: Nullable, key: Nullable, key_size: int
) -> None:
    decrypt = _cipher(function) if function else None
    lite.update_cipher(name, decrypt=decrypt, key=read_bytes(key, key_size) or None)


@entry
def LITE_set_persistent_cache(path: str, always_sync: int) -> None:
    process.set_persistent_cache(path)


@entry
def LITE_dump_persistent_cache(path: str) -> None:
    lite.kernel_cache.save(path)


@entry
def LITE_set_tensor_rt_cache(path: str) -> None:
    process.set_tensorrt_cache(path)


@entry
def LITE_dump_tensor_rt_cache() -> None:
    """Does nothing, since engines are written as they are built."""


@entry
def LITE_try_coalesce_all_free_memory() -> None:
    """Does nothing, since memory is freed with its network."""


@entry
def LITE_set_loader_lib_path(path: str) -> None:
    process.set_loader_library(path)


@entry
def LITE_register_parse_info_func(info_type: str, function: Nullable) -> None:
    raise NotImplementedError(
        f"lite reads a packed model's settings only as JSON, not with the parser {info_type!r}. "
        "Skip them with LITE_extra_configure, and configure the network yourself"
    )


@entry
def LITE_register_memory_pair(
    virtual: Nullable, physical: Nullable, length: int, device_type: int, backend: int
) -> None:
    process.refuse_memory_pairs()


@entry
def LITE_clear_memory_pair(
    virtual: Nullable, physical: Nullable, device_type: int, backend: int
) -> None:
    process.refuse_memory_pairs()


@entry
def LITE_lookup_physic_ptr(
    virtual: Nullable, physical: Nullable, device_type: int, backend: int
) -> None:
    process.refuse_memory_pairs()
