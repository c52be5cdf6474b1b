"""Converts LiteConfig, LiteNetworkIO and LiteIO to and from the records of `lite.compat`."""

import importlib
from typing import Any

import numpy as np

from lite.compat.config import Config, IoPort
from megenginelite._config import LiteConfig, LiteIO, LiteNetworkIO
from megenginelite._layout import LiteLayout
from megenginelite.base import _require
from megenginelite.struct import LiteIOType


def source_of(file: Any) -> Any:
    if isinstance(file, str) and "://" in file:
        try:
            megfile = importlib.import_module("megfile")
        except ImportError:
            raise FileNotFoundError(f"install megfile to load the URL {file!r}") from None
        with megfile.smart_open(file, "rb") as remote:
            file = remote.read()
    _require(not hasattr(file, "encoding"), 'open the model file with "rb"')
    return file


def _port(io: LiteIO) -> IoPort:
    layout, shape_only = io.config_layout, io.io_type == LiteIOType.LITE_IO_SHAPE
    return IoPort(io.name, tuple(layout.shapes), np.dtype(layout.dtype), not io.is_host, shape_only)


def io_of(port: IoPort) -> LiteIO:
    kind = LiteIOType.LITE_IO_SHAPE if port.shape_only else LiteIOType.LITE_IO_VALUE
    return LiteIO(port.name, not port.on_device, kind, LiteLayout(port.shape, port.dtype))


def config_of(config: LiteConfig, io: LiteNetworkIO) -> Config:
    return Config(
        config.device_type,
        config.bare_model_cryption_name or None,
        bool(config.has_compression),
        (config.discrete_input_name or b"").decode(),
        list(map(_port, io.inputs)),
        list(map(_port, io.outputs)),
    )


def get_model_io_info(
    model_path: Any, config: LiteConfig | None = None, *, writer: str | None = None
) -> LiteNetworkIO:
    """Returns a model's inputs and outputs. `writer` is as for `lite.Model`."""
    reader = config_of(config or LiteConfig(), LiteNetworkIO())
    model = reader.read(source_of(model_path), writer=writer)
    sides = (model.inputs, model.outputs)
    return LiteNetworkIO(*([io_of(IoPort.of(info)) for info in side] for side in sides))
