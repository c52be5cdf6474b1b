"""Defines the two forms of a decryption function, and turns either into a cipher of `lite`."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Bytes = NDArray[np.uint8]
_Decrypt = Callable[[_Bytes, _Bytes, _Bytes | None], int]
_KEY = ctypes.POINTER(ctypes.c_uint8)

LiteDecryptionFunc = ctypes.CFUNCTYPE(
    ctypes.c_size_t, ctypes.c_void_p, ctypes.c_size_t, _KEY, ctypes.c_size_t, ctypes.c_void_p
)


def _array_at(pointer: Any, size: int) -> _Bytes:
    return (
        np.ctypeslib.as_array(ctypes.cast(pointer, _KEY), (size,))
        if size
        else np.empty(0, np.uint8)
    )


def decryption_func(func: _Decrypt) -> Any:
    """Decorates `func(in_arr, key_arr, out_arr)`, which returns the plain length.

    The function is called twice: with `out_arr` None, and then to fill that array.
    """

    def raw(data: int, size: int, key: Any, key_size: int, plain: int | None) -> int:
        arrays = _array_at(data, size), _array_at(key, key_size)
        length = func(*arrays, None)
        return func(*arrays, _array_at(plain, length)) if plain else length

    wrapped = LiteDecryptionFunc(raw)
    wrapped.on_arrays = func  # type: ignore[attr-defined]  # ctypes would swallow its errors
    return wrapped


def as_cipher(function: Any) -> Callable[[memoryview, bytes], memoryview]:
    def through_pointers(data: _Bytes, key: _Bytes, plain: _Bytes | None) -> int:
        target = None if plain is None else plain.ctypes.data
        return int(
            function(data.ctypes.data, data.size, key.ctypes.data_as(_KEY), key.size, target)
        )

    is_raw = isinstance(function, LiteDecryptionFunc)
    call: _Decrypt = getattr(function, "on_arrays", through_pointers if is_raw else function)

    def decrypt(data: memoryview, key: bytes) -> memoryview:
        arrays = np.array(data, np.uint8), np.array(list(key), np.uint8)
        plain = np.zeros(call(*arrays, None), np.uint8)
        call(*arrays, plain)
        return plain.data

    return decrypt
