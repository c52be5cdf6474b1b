"""Reads the JSON settings of a packed model."""

import json
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from lite.errors import InvalidModel, quoted


class PackSettings(NamedTuple):
    """Holds the packed settings that can matter to lite. `document` has all of them."""

    compressed: bool | None = None
    device_type: str | None = None
    device_id: int = 0
    threads: int | None = None
    input_shapes: Mapping[str, tuple[int, ...]] = MappingProxyType({})
    first_outputs: tuple[str, ...] = ()
    extra_info: Any = None
    document: Mapping[str, Any] = MappingProxyType({})


def _get(table: Mapping[str, Any], key: str, kind: type[Any], default: Any = None) -> Any:
    value = table.get(key)
    if value is None:
        return default
    if kind is bool and value in (0, 1):
        return bool(value)
    if kind is int and isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, kind) or (kind is int and not 0 <= value < 2**31):
        raise InvalidModel(f"its settings have a wrong value for {quoted(key)}")
    return value


def _named(io: Mapping[str, Any], key: str) -> dict[str, dict[str, Any]]:
    items = _get(io, key, list, [])
    if not all(isinstance(item, dict) for item in items):
        raise InvalidModel(f"its settings have a wrong value for {quoted(key)}")
    return {_get(item, "name", str, ""): item for item in items}


def _shape(item: Mapping[str, Any]) -> tuple[int, ...]:
    table, sizes = _get(item, "shape", dict, {}), list[int]()
    while (size := _get(table, f"dim{len(sizes)}", int)) is not None and len(sizes) < 7:
        sizes.append(size)
    return tuple(sizes)


def parsed(text: bytes) -> dict[str, Any]:
    try:
        document = json.loads(text.rstrip(b"\0"))
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict):
        raise InvalidModel("its settings are no JSON object: the key is wrong, or they are damaged")
    return document


def read_settings(text: bytes, model_name: str) -> PackSettings:
    document = parsed(text)
    if not document.get("valid"):
        return PackSettings()
    if document.get("name") != model_name:
        raise InvalidModel(
            f"it is named {quoted(model_name)}, and its settings are those of "
            f"{quoted(document.get('name'))}"
        )
    device, io = _get(document, "device", dict, {}), _get(document, "IO", dict, {})
    shapes = {name: _shape(item) for name, item in _named(io, "inputs").items()}
    outputs = _named(io, "outputs")
    return PackSettings(
        compressed=_get(document, "has_compression", bool),
        device_type=_get(device, "type", str),
        device_id=_get(device, "device_id", int, 0),
        threads=_get(device, "number_threads", int) or None,
        input_shapes={name: shape for name, shape in shapes.items() if shape},
        first_outputs=tuple(outputs),
        extra_info=document.get("extra_info"),
        document=document,
    )
