"""The functions of global_c.h."""

import lite
import megenginelite as mge
from lite_capi.entries import Nullable, Pointer, entry
from lite_capi.structs import address, read_bytes
from megenginelite._decryption import as_cipher


@entry
def LITE_get_device_count(device_type: int, count: Pointer) -> None:
    count[0] = mge.LiteGlobal.get_device_count(mge.LiteDeviceType(device_type))


@entry
def LITE_set_log_level(level: int) -> None:
    mge.set_log_level(level)


@entry
def LITE_get_log_level(level: Pointer) -> None:
    level[0] = mge.get_log_level()


@entry
def LITE_register_decryption_and_key(
    name: str, function: Pointer, key: Nullable, key_size: int
) -> None:
    decrypt = mge.LiteDecryptionFunc(address(function))
    mge.LiteGlobal.register_decryption_and_key(name, decrypt, read_bytes(key, key_size))


@entry
def LITE_update_decryption_or_key(
    name: str, function: Nullable, key: Nullable, key_size: int
) -> None:
    decrypt = as_cipher(mge.LiteDecryptionFunc(address(function))) if function else None
    lite.update_cipher(name, decrypt=decrypt, key=read_bytes(key, key_size) or None)


@entry
def LITE_set_persistent_cache(path: str, always_sync: int) -> None:
    mge.LiteGlobal.set_persistent_cache(path, bool(always_sync))


@entry
def LITE_dump_persistent_cache(path: str) -> None:
    mge.LiteGlobal.dump_persistent_cache(path)


@entry
def LITE_set_tensor_rt_cache(path: str) -> None:
    mge.LiteGlobal.set_tensorrt_cache(path)


@entry
def LITE_dump_tensor_rt_cache() -> None:
    mge.LiteGlobal.dump_tensorrt_cache()


@entry
def LITE_try_coalesce_all_free_memory() -> None:
    mge.LiteGlobal.try_coalesce_all_free_memory()


@entry
def LITE_set_loader_lib_path(path: str) -> None:
    mge.LiteGlobal.set_loader_lib_path(path)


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
    mge.LiteGlobal.register_memory_pair(virtual, physical, length, device_type, backend)


@entry
def LITE_clear_memory_pair(
    virtual: Nullable, physical: Nullable, device_type: int, backend: int
) -> None:
    mge.LiteGlobal.clear_memory_pair(virtual, physical, device_type, backend)


@entry
def LITE_lookup_physic_ptr(
    virtual: Nullable, physical: Nullable, device_type: int, backend: int
) -> None:
    mge.LiteGlobal.lookup_physic_ptr(virtual, device_type, backend)
