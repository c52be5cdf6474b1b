"""LiteGlobal."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import lite
from megenginelite._decryption import LiteDecryptionFunc as LiteDecryptionFunc
from megenginelite._decryption import as_cipher as _as_cipher
from megenginelite._decryption import decryption_func as decryption_func
from megenginelite._loading import cache_folders as _cache_folders
from megenginelite.base import _require, _warn
from megenginelite.struct import LiteBackend, LiteDeviceType

_Path = str | os.PathLike[str]


def _text(name: str | bytes) -> str:
    return name.decode() if isinstance(name, bytes) else name


def _no_memory_pairs() -> RuntimeError:
    return RuntimeError("pairs of virtual and physical memory are not implemented")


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
        if not os.path.isfile(path):
            raise RuntimeError(f"there is no loader library {os.fspath(path)!r}")
        _warn("lite loads no vendor operator library; a model that needs one is refused")

    @staticmethod
    def set_persistent_cache(path: _Path, always_sync: bool = False) -> None:
        """The file stays MegEngine's. Compiled models go into the folder `PATH.lite` beside it."""
        try:
            lite.kernel_cache.load(path)
            _cache_folders["models"] = os.path.abspath(path) + ".lite"
        except lite.InvalidInput as error:
            _warn(str(error))

    @staticmethod
    def dump_persistent_cache(path: _Path) -> None:
        lite.kernel_cache.save(path)

    @staticmethod
    def set_tensorrt_cache(path: _Path) -> None:
        Path(path).mkdir(parents=True, exist_ok=True)
        _cache_folders["tensorrt"] = os.path.abspath(path)

    @staticmethod
    def dump_tensorrt_cache() -> None:
        """Engines are written as they are built, so none waits."""

    @staticmethod
    def get_device_count(device_type: LiteDeviceType) -> int:
        if device_type == LiteDeviceType.LITE_CUDA:
            return lite.device_count("cuda")
        on_cpu = device_type in (LiteDeviceType.LITE_CPU, LiteDeviceType.LITE_DEVICE_DEFAULT)
        return lite.device_count("cpu") if on_cpu else 0

    @staticmethod
    def try_coalesce_all_free_memory() -> None:
        """Memory goes back when its network does."""

    @staticmethod
    def register_memory_pair(
        vir_ptr: Any,
        phy_ptr: Any,
        length: int,
        device: int,
        backend: int = LiteBackend.LITE_DEFAULT,
    ) -> None:
        raise _no_memory_pairs()

    @staticmethod
    def clear_memory_pair(
        vir_ptr: Any, phy_ptr: Any, device: int, backend: int = LiteBackend.LITE_DEFAULT
    ) -> None:
        raise _no_memory_pairs()

    @staticmethod
    def lookup_physic_ptr(
        vir_ptr: Any, device: int, backend: int = LiteBackend.LITE_DEFAULT
    ) -> None:
        raise _no_memory_pairs()
