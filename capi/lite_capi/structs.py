"""Between the C structs and `megenginelite`'s records."""

from collections.abc import Iterable
from typing import Any

import megenginelite as mge
from lite_capi._core import ffi, lib
from lite_capi.entries import Pointer, Struct

# The two APIs number uint16 differently, so types go by name.
_TO_C = {int(kind): getattr(lib, kind.name) for kind in mge.LiteDataType}
_FROM_C = {number: kind for kind, number in _TO_C.items()}


def read_layout(layout: Struct) -> mge.LiteLayout:
    if layout.ndim > lib.LAYOUT_MAX_DIM:
        raise ValueError(f"a layout has at most {lib.LAYOUT_MAX_DIM} axes, not {layout.ndim}")
    if layout.data_type not in _FROM_C:
        name = ffi.string(ffi.cast("LiteDataType", layout.data_type))
        raise ValueError(f"a tensor cannot hold the data type {name}")
    return mge.LiteLayout(layout.shapes[0 : layout.ndim], _FROM_C[layout.data_type])


def layout_fields(layout: mge.LiteLayout) -> tuple[tuple[int, ...], int, int]:
    padding = [0] * (lib.LAYOUT_MAX_DIM - layout.ndim)
    return (*layout.shapes, *padding), layout.ndim, _TO_C[layout.data_type]


def read_config(config: Struct) -> mge.LiteConfig:
    """All but `discrete_input_name`, which is garbage from callers older than 1.11."""
    result = mge.LiteConfig(mge.LiteDeviceType(config.device_type))
    result.has_compression, result.device_id = config.has_compression, config.device_id
    result.backend = mge.LiteBackend(config.backend)
    if config.bare_model_cryption_name:
        result.bare_model_cryption_name = ffi.string(config.bare_model_cryption_name)
    return result


def read_ios(items: Pointer, count: int) -> list[mge.LiteIO]:
    ios = []
    for item in (items[index] for index in range(count)):
        if not item.name:
            raise ValueError("the name of a LiteIO is NULL")
        kind, layout = mge.LiteIOType(item.io_type), read_layout(item.config_layout)
        ios.append(mge.LiteIO(ffi.string(item.name), bool(item.is_host), kind, layout))
    return ios


class Strings(dict[str, Any]):
    """C copies of strings, which last as long as this does."""

    def __missing__(self, text: str) -> Pointer:
        return self.setdefault(text, ffi.new("char[]", text.encode("utf-8", "surrogateescape")))


def io_fields(ios: Iterable[mge.LiteIO], strings: Strings) -> tuple[Any, ...]:
    """What a C array of LiteIO is made from."""
    return tuple(
        (strings[io.name], io.is_host, io.io_type, layout_fields(io.config_layout)) for io in ios
    )


def read_bytes(data: Pointer, size: int) -> bytes:
    if size and not data:
        raise ValueError(f"{size} bytes are given at NULL")
    return bytes(ffi.buffer(data, size)) if size else b""


def address(pointer: Pointer) -> int:
    return int(ffi.cast("uintptr_t", pointer))
