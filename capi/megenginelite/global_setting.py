"""Defines LiteGlobal, whose functions apply to the whole process."""

import os
from collections.abc import Iterable
from typing import Any

import lite
from lite.compat import devices as _devices
from lite.compat import process as _process
from megenginelite._decryption import LiteDecryptionFunc as LiteDecryptionFunc
from megenginelite._decryption import as_cipher as _as_cipher
from megenginelite._decryption import decryption_func as decryption_func
from megenginelite.base import _require
from megenginelite.struct import LiteBackend, LiteDeviceType

_Path = str | os.PathLike[str]


def _text(name: str | bytes) -> str:
    return name.decode() if isinstance(name, bytes) else name


class LiteGlobal:
    @staticmethod
    def register_decryption_and_key(
        decryption_name: str | bytes, decryption_func: Any, key: Iterable[int]
    ) -> None:
        _require(callable(decryption_func), "the decryption function is not callable")
        lite.register_cipher(_text(decryption_name), _as_cipher(decryption_func), bytes(list(key)))

    @staticmethod
    def update_decryption_key(decryption_name: str | bytes, key: Iterable[int]) -> None:
        lite.update_cipher(_text(decryption_name), key=bytes(list(key)))

    @staticmethod
    def set_loader_lib_path(path: _Path) -> None:
        _process.set_loader_library(path)

    @staticmethod
    def set_persistent_cache(path: _Path, always_sync: bool = False) -> None:
        """Loads MegEngine's kernel cache, and keeps compiled models in the folder `PATH.lite`."""
        _process.set_persistent_cache(path)

    @staticmethod
    def dump_persistent_cache(path: _Path) -> None:
        lite.kernel_cache.save(path)

    @staticmethod
    def set_tensorrt_cache(path: _Path) -> None:
        _process.set_tensorrt_cache(path)

    @staticmethod
    def dump_tensorrt_cache() -> None:
        """Does nothing, since engines are written as they are built."""

    @staticmethod
    def get_device_count(device_type: LiteDeviceType) -> int:
        return _devices.count(device_type)

    @staticmethod
    def try_coalesce_all_free_memory() -> None:
        """Does nothing, since memory is freed with its network."""

    @staticmethod
    def register_memory_pair(
        vir_ptr: Any,
        phy_ptr: Any,
        length: int,
        device: int,
        backend: int = LiteBackend.LITE_DEFAULT,
    ) -> None:
        _process.refuse_memory_pairs()

    @staticmethod
    def clear_memory_pair(
        vir_ptr: Any, phy_ptr: Any, device: int, backend: int = LiteBackend.LITE_DEFAULT
    ) -> None:
        _process.refuse_memory_pairs()

    @staticmethod
    def lookup_physic_ptr(
        vir_ptr: Any, device: int, backend: int = LiteBackend.LITE_DEFAULT
    ) -> None:
        _process.refuse_memory_pairs()
