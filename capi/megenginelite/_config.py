"""Defines the records that configure a LiteNetwork."""

import ctypes
from collections.abc import Iterable
from typing import Any

from megenginelite._layout import LiteLayout
from megenginelite.base import _require, _Struct
from megenginelite.struct import LiteDeviceType, LiteIOType


class LiteOptions(_Struct):
    """These options tune MegEngine's own executor.

    None can change a result, and lite reads none.
    """

    _fields_ = tuple(
        (name, ctypes.c_int)
        for name in (
            "weight_preprocess",
            "fuse_preprocess",
            "fake_next_exec",
            "var_sanity_check_first_run",
            "const_shape",
            "force_dynamic_alloc",
            "force_output_dynamic_alloc",
            "force_output_use_user_specified_memory",
            "no_profiling_on_shape_change",
            "jit_level",
            "comp_node_seq_record_level",
            "graph_opt_level",
            "async_exec_level",
            "enable_nchw44",
            "enable_nchw44_dot",
            "enable_nchw88",
            "enable_nhwcd4",
            "enable_nchw4",
            "enable_nchw32",
            "enable_nchw64",
        )
    )

    def __init__(self) -> None:
        super().__init__(var_sanity_check_first_run=1, graph_opt_level=2, async_exec_level=1)


class LiteConfig(_Struct):
    _fields_ = (
        ("has_compression", ctypes.c_int),
        ("device_id", ctypes.c_int),
        ("device_type", ctypes.c_int),
        ("backend", ctypes.c_int),
        ("_bare_model_cryption_name", ctypes.c_char_p),
        ("options", LiteOptions),
        ("auto_optimize_inference", ctypes.c_int),
        ("discrete_input_name", ctypes.c_char_p),
    )

    def __init__(
        self, device_type: int = LiteDeviceType.LITE_CPU, option: LiteOptions | None = None
    ) -> None:
        self.device_type, self.options = device_type, option or LiteOptions()
        self._bare_model_cryption_name = self.discrete_input_name = b""

    @property
    def bare_model_cryption_name(self) -> str:
        return (self._bare_model_cryption_name or b"").decode()

    @bare_model_cryption_name.setter
    def bare_model_cryption_name(self, name: Any) -> None:
        _require(isinstance(name, bytes), "a cipher's name is str or bytes")
        self._bare_model_cryption_name = name


class LiteExtraConfig(_Struct):
    _fields_ = (("disable_configure_by_model_info", ctypes.c_int),)

    def __init__(self, disable_model_config: bool = False) -> None:
        super().__init__(disable_model_config)


class LiteIO(_Struct):
    _fields_ = (
        ("_name", ctypes.c_char_p),
        ("is_host", ctypes.c_int),
        ("io_type", ctypes.c_int),
        ("config_layout", LiteLayout),
    )

    def __init__(
        self,
        name: str | bytes,
        is_host: bool = True,
        io_type: int = LiteIOType.LITE_IO_VALUE,
        layout: LiteLayout | None = None,
    ) -> None:
        self.name = name
        self.is_host, self.io_type, self.config_layout = is_host, io_type, layout or LiteLayout()

    @property
    def name(self) -> str:
        return bytes(self._name).decode()

    @name.setter
    def name(self, name: Any) -> None:
        _require(isinstance(name, bytes), "a name is str or bytes")
        self._name = name

    def __hash__(self) -> int:
        return hash(self.name)


class _LiteNetworkIO(_Struct):
    _fields_ = (
        ("inputs", ctypes.POINTER(LiteIO)),
        ("outputs", ctypes.POINTER(LiteIO)),
        ("input_size", ctypes.c_size_t),
        ("output_size", ctypes.c_size_t),
    )


def _as_io(first: Any, *others: Any) -> LiteIO:
    if isinstance(first, list | tuple):
        return LiteIO(*first)
    return first if isinstance(first, LiteIO) else LiteIO(first, *others)


class LiteNetworkIO:
    def __init__(self, inputs: Iterable[Any] | None = None, outputs: Iterable[Any] | None = None):
        self.inputs = [_as_io(item) for item in inputs or ()]
        self.outputs = [_as_io(item) for item in outputs or ()]

    def add_input(
        self,
        obj: LiteIO | str | bytes,
        is_host: bool = True,
        io_type: int = LiteIOType.LITE_IO_VALUE,
        layout: LiteLayout | None = None,
    ) -> None:
        self.inputs.append(_as_io(obj, is_host, io_type, layout))

    def add_output(
        self,
        obj: LiteIO | str | bytes,
        is_host: bool = True,
        io_type: int = LiteIOType.LITE_IO_VALUE,
        layout: LiteLayout | None = None,
    ) -> None:
        self.outputs.append(_as_io(obj, is_host, io_type, layout))

    def _create_network_io(self) -> _LiteNetworkIO:
        arrays = [(LiteIO * len(items))(*items) for items in (self.inputs, self.outputs)]
        return _LiteNetworkIO(*arrays, len(self.inputs), len(self.outputs))

    def __repr__(self) -> str:
        return repr({"inputs": self.inputs, "outputs": self.outputs})
