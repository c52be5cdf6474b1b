"""Converts between the C structs and the records of `lite.compat`."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from lite.compat.config import Config, IoPort
from lite_capi._core import ffi, lib
from lite_capi.entries import Pointer, Struct, text

_DTYPES: dict[int, np.dtype[Any]] = {
    lib.LITE_FLOAT: np.dtype("float32"),
    lib.LITE_HALF: np.dtype("float16"),
    lib.LITE_INT: np.dtype("int32"),
    lib.LITE_INT16: np.dtype("int16"),
    lib.LITE_INT8: np.dtype("int8"),
    lib.LITE_UINT8: np.dtype("uint8"),
    lib.LITE_UINT16: np.dtype("uint16"),
    lib.LITE_BOOL: np.dtype("bool"),
    lib.LITE_UINT: np.dtype("uint32"),
    lib.LITE_INT64: np.dtype("int64"),
    lib.LITE_UINT64: np.dtype("uint64"),
    lib.LITE_DOUBLE: np.dtype("float64"),
}
_NUMBERS = {dtype: number for number, dtype in _DTYPES.items()}
_ENUMS = {
    name: ffi.typeof(name).elements
    for name in ("LiteBackend", "LiteDeviceType", "LiteIOType", "LiteTensorPhase")
}


def member(enum: str, number: int) -> int:
    if number not in _ENUMS[enum]:
        raise ValueError(f"{number} is not a valid {enum}")
    return number


def read_layout(layout: Struct) -> tuple[tuple[int, ...], np.dtype[Any]]:
    if layout.ndim > lib.LAYOUT_MAX_DIM:
        raise ValueError(f"a layout has at most {lib.LAYOUT_MAX_DIM} axes, not {layout.ndim}")
    if layout.data_type not in _DTYPES:
        name = ffi.string(ffi.cast("LiteDataType", layout.data_type))
        raise ValueError(f"a tensor cannot hold the data type {name}")
    return tuple(layout.shapes[0 : layout.ndim]), _DTYPES[layout.data_type]


def layout_fields(shape: Sequence[int], dtype: np.dtype[Any]) -> tuple[tuple[int, ...], int, int]:
    return (*shape, *[0] * (lib.LAYOUT_MAX_DIM - len(shape))), len(shape), _NUMBERS[dtype]


def read_config(config: Struct) -> Config:
    """Reads a LiteConfig, but not `discrete_input_name`, which is garbage before version 1.11."""
    member("LiteBackend", config.backend)
    cipher = text(config.bare_model_cryption_name) if config.bare_model_cryption_name else ""
    kind = member("LiteDeviceType", config.device_type)
    return Config(kind, cipher or None, bool(config.has_compression))


def read_ios(items: Pointer, count: int) -> list[IoPort]:
    ports = []
    for item in (items[index] for index in range(count)):
        if not item.name:
            raise ValueError("the name of a LiteIO is NULL")
        shape_only = member("LiteIOType", item.io_type) == lib.LITE_IO_SHAPE
        shape, dtype = read_layout(item.config_layout)
        ports.append(IoPort(text(item.name), shape, dtype, not item.is_host, shape_only))
    return ports


class Strings(dict[str, Any]):
    """Keeps C copies of strings, which last as long as this object does."""

    def __missing__(self, text: str) -> Pointer:
        return self.setdefault(text, ffi.new("char[]", text.encode("utf-8", "surrogateescape")))


def io_fields(ports: Iterable[IoPort], strings: Strings) -> tuple[Any, ...]:
    """Returns the fields from which cffi makes a C array of LiteIO."""
    return tuple(
        (
            strings[port.name],
            not port.on_device,
            lib.LITE_IO_SHAPE if port.shape_only else lib.LITE_IO_VALUE,
            layout_fields(port.shape, port.dtype),
        )
        for port in ports
    )


def read_bytes(data: Pointer, size: int) -> bytes:
    if size and not data:
        raise ValueError(f"{size} bytes are given at NULL")
    return bytes(ffi.buffer(data, size)) if size else b""


def address(pointer: Pointer) -> int:
    return int(ffi.cast("uintptr_t", pointer))
