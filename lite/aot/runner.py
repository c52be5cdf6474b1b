"""Runs a compiled file on the C runtime, through its C API."""

import ctypes
import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from lite import errors
from lite.ir.dtypes import Array

# This build of the runtime has every width of vectors, so it runs any file, if slowly.
CHECKER = Path(__file__).with_name("liblite_checker.so")

_INPUT, _OUTPUT = 1, 2
# These are in the order of LiteDataType and of LiteErrorKind.
_DTYPES = "float32 float16 int32 int16 int8 uint8 uint32 uint16 int64 bool float64 uint64".split()
_ERRORS = (
    *(
        errors.Error,
        errors.Error,
        errors.InvalidModel,
        errors.UnsupportedModel,
        errors.InvalidInput,
    ),
    *(errors.DeviceUnavailable, errors.RunFailed, errors.OutOfMemory, errors.Error),
)


class _Layout(ctypes.Structure):
    _fields_ = (("shape", ctypes.c_size_t * 7), ("rank", ctypes.c_size_t), ("type", ctypes.c_int))


@functools.cache
def library(path: Path = CHECKER) -> ctypes.CDLL:
    if not path.is_file():
        raise errors.Error(
            "this installation has no C runtime to check a compiled file on: that is built only on "
            "64-bit Linux, with a C compiler. Compile there; the file can still serve other systems"
        )
    opened = ctypes.CDLL(os.fspath(path))
    opened.LITE_get_last_error.restype = ctypes.c_char_p
    return opened


class RuntimeNetwork:
    """Holds a network of the runtime. `options` are those of LITE_set_option."""

    def __init__(self, file: bytes | bytearray, path: Path = CHECKER, **options: object) -> None:
        self._library, self._network = library(path), ctypes.c_void_p()
        self._call("make_default_network", ctypes.byref(self._network))
        try:
            for name, value in options.items():
                self._call("set_option", self._network, name.encode(), str(value).encode())
            start = ctypes.c_void_p(np.frombuffer(file, np.uint8).ctypes.data)
            self._call("load_model_from_mem", self._network, start, ctypes.c_size_t(len(file)))
        except BaseException:
            self.__exit__()
            raise

    def _call(self, name: str, *arguments: Any) -> None:
        if getattr(self._library, f"LITE_{name}")(*arguments):
            message = self._library.LITE_get_last_error().decode(errors="replace")
            raise _ERRORS[self._library.LITE_get_last_error_kind()](message.partition(": ")[2])

    def _tensor(self, name: bytes, phase: int) -> ctypes.c_void_p:
        tensor = ctypes.c_void_p()
        self._call("get_io_tensor", self._network, name, phase, ctypes.byref(tensor))
        return tensor

    def _view(self, tensor: ctypes.c_void_p) -> Array:
        layout, data = _Layout(), ctypes.c_void_p()
        self._call("get_tensor_layout", tensor, ctypes.byref(layout))
        self._call("get_tensor_memory", tensor, ctypes.byref(data))
        shape, dtype = layout.shape[: layout.rank], np.dtype(_DTYPES[layout.type])
        memory = (ctypes.c_char * int(np.prod(shape) * dtype.itemsize)).from_address(
            data.value or 0
        )
        return np.ndarray(shape, dtype, memoryview(memory))

    def forward(self) -> None:
        """Runs the network on its inputs as they are."""
        self._call("forward", self._network)
        self._call("wait", self._network)

    def run(self, feed: Mapping[str, Array]) -> dict[str, Array]:
        """Returns copies of the outputs. A scalar has the shape (1,)."""
        for name, values in feed.items():
            tensor = self._tensor(name.encode(errors="surrogateescape"), _INPUT)
            shape = values.shape or (1,)
            sizes = (ctypes.c_size_t * 7)(*shape)
            layout = _Layout(sizes, len(shape), _DTYPES.index(values.dtype.name))
            self._call("set_tensor_layout", tensor, layout)
            self._view(tensor)[...] = values
        self.forward()
        count = ctypes.c_size_t()
        self._call("get_all_output_name", self._network, ctypes.byref(count), None)
        names = (ctypes.c_char_p * count.value)()
        self._call("get_all_output_name", self._network, None, names)
        return {
            name.decode(errors="surrogateescape"): self._view(self._tensor(name, _OUTPUT)).copy()
            for name in (name or b"" for name in names)
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._call("destroy_network", self._network)
