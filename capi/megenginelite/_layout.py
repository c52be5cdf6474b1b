"""Defines LiteLayout, and converts among the three ways to name an element type."""

import ctypes
from collections.abc import Iterable
from typing import Any

import numpy as np

from megenginelite.base import _require, _Struct
from megenginelite.struct import LiteDataType

MAX_DIM = 7

_NUMPY: dict[int, type[np.generic]] = {
    LiteDataType.LITE_FLOAT: np.float32,
    LiteDataType.LITE_HALF: np.float16,
    LiteDataType.LITE_INT: np.int32,
    LiteDataType.LITE_INT16: np.int16,
    LiteDataType.LITE_INT8: np.int8,
    LiteDataType.LITE_UINT8: np.uint8,
    LiteDataType.LITE_UINT16: np.uint16,
    LiteDataType.LITE_BOOL: np.bool_,
    LiteDataType.LITE_UINT: np.uint32,
    LiteDataType.LITE_INT64: np.int64,
    LiteDataType.LITE_UINT64: np.uint64,
    LiteDataType.LITE_DOUBLE: np.float64,
}
_ENUMS = {np.dtype(kind): number for number, kind in _NUMPY.items()}

ctype_to_lite_dtypes = {
    ctypes.c_int: LiteDataType.LITE_INT,
    ctypes.c_uint: LiteDataType.LITE_INT,
    ctypes.c_float: LiteDataType.LITE_FLOAT,
    ctypes.c_ubyte: LiteDataType.LITE_UINT8,
    ctypes.c_byte: LiteDataType.LITE_INT8,
    ctypes.c_short: LiteDataType.LITE_INT16,
    ctypes.c_ushort: LiteDataType.LITE_UINT16,
    ctypes.c_bool: LiteDataType.LITE_BOOL,
    ctypes.c_int64: LiteDataType.LITE_INT64,
    ctypes.c_uint64: LiteDataType.LITE_UINT64,
    ctypes.c_double: LiteDataType.LITE_DOUBLE,
}


def lite_dtype_2_numpy(dtype: LiteDataType) -> type[np.generic]:
    _require(isinstance(dtype, LiteDataType), f"{dtype!r} is no LiteDataType")
    return _NUMPY[dtype]


def _data_type(dtype: Any) -> int:
    try:
        return int(LiteDataType(dtype) if isinstance(dtype, int) else _ENUMS[np.dtype(dtype)])
    except (KeyError, TypeError, ValueError):
        given, names = getattr(dtype, "__name__", dtype), ", ".join(d.name for d in _ENUMS)
        raise RuntimeError(f"a tensor cannot hold {given}; it holds one of {names}") from None


class LiteLayout(_Struct):
    _fields_ = (
        ("_shapes", ctypes.c_size_t * MAX_DIM),
        ("ndim", ctypes.c_size_t),
        ("data_type", ctypes.c_int),
    )
    _untyped = False  # made without a dtype: a network's tensor then keeps its own

    def __init__(self, shape: Iterable[int] | None = None, dtype: Any = None) -> None:
        self.shapes = [] if shape is None else list(shape)
        self.data_type = LiteDataType.LITE_FLOAT if dtype is None else _data_type(dtype)
        self._untyped = dtype is None

    @property
    def shapes(self) -> list[int]:
        return list(self._shapes[: self.ndim])

    @shapes.setter
    def shapes(self, shape: Iterable[int]) -> None:
        sizes = list(shape)
        _require(len(sizes) <= MAX_DIM, f"a layout has at most {MAX_DIM} axes")
        _require(all(size >= 0 for size in sizes), f"a layout cannot have the sizes {sizes}")
        self._shapes, self.ndim = (ctypes.c_size_t * MAX_DIM)(*sizes), len(sizes)

    @property
    def dtype(self) -> type[np.generic]:
        return _NUMPY[_data_type(self.data_type)]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, LiteLayout):
            return NotImplemented
        return (self.shapes, self.data_type) == (other.shapes, other.data_type)

    def __repr__(self) -> str:
        return repr({"shapes": self.shapes, "ndim": self.ndim, "data_type": self.dtype})


def is_untyped(layout: LiteLayout) -> bool:
    return layout._untyped  # noqa: SLF001
