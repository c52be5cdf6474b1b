"""Holds the version and the log level, and the helpers that warn and raise for this package."""

import ctypes
from typing import Any

from lite.compat import process as _process
from megenginelite.struct import LiteDeviceType as LiteDeviceType
from megenginelite.struct import LiteLogLevel

version = "1.13.0"  # of the API that this package provides


def set_log_level(level: int) -> None:
    """Sets the log level. At ERROR, only warnings of a wrong result or of lost data are given."""
    _process.set_log_level(LiteLogLevel(level))


def get_log_level() -> LiteLogLevel:
    return LiteLogLevel(_process.log_level)


def config_env() -> None:
    """Makes CUDA load its kernels on demand, unless the user has chosen how it loads them."""
    _process.load_cuda_lazily()


def _warn(message: str) -> None:
    _process.alert(message, stacklevel=4)


def _require(condition: object, message: str) -> None:
    """Raises AssertionError for a wrong argument, as programs expect, also under `python -O`."""
    if not condition:
        raise AssertionError(message)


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
