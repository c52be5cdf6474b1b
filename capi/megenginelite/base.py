"""The version, the log level, and how this package reports."""

import ctypes
import warnings
from typing import Any

from megenginelite.struct import LiteDeviceType, LiteLogLevel

version = "1.13.0"  # of the API that this package provides

_level = LiteLogLevel.WARN


def set_log_level(level: int) -> None:
    """At ERROR, this package gives no warnings."""
    global _level
    _level = LiteLogLevel(level)


def get_log_level() -> LiteLogLevel:
    return _level


def _warn(message: str) -> None:
    if _level <= LiteLogLevel.WARN:
        warnings.warn(message, stacklevel=3)


def _require(condition: object, message: str) -> None:
    """Programs catch AssertionError for a wrong argument, also under `python -O`."""
    if not condition:
        raise AssertionError(message)


def _device_name(kind: int, number: int) -> str:
    if kind in (LiteDeviceType.LITE_CPU, LiteDeviceType.LITE_DEVICE_DEFAULT):
        return "cpu"
    if kind != LiteDeviceType.LITE_CUDA:
        raise RuntimeError(f"lite runs on the CPU and on CUDA, not on the device type {kind!r}")
    return f"cuda:{max(number, 0)}"


class _Struct(ctypes.Structure):
    """Prints as a dict of its fields, takes str for bytes, and warns of a misspelt field."""

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_") and not hasattr(type(self), name):
            _warn(f"{type(self).__name__} has no field {name!r}, so setting it has no effect")
        elif isinstance(value, str):
            value = value.encode()
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        names = [field[0].lstrip("_") for field in self._fields_]
        return repr({name: getattr(self, name) for name in names})
