"""Holds the memory behind a `Tensor`, which a network's runs read and write directly."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lite.errors import InvalidInput, OutOfMemory
from lite.execution.ort import cuda
from lite.ir.dtypes import Array
from lite.program import MAX_RANK
from lite.settings import Device


def checked_shape(shape: Sequence[int]) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, shape))
    except TypeError:
        sizes = (-1,)
    if len(sizes) > MAX_RANK or any(size < 0 for size in sizes):
        raise InvalidInput(f"{shape!r} is no shape: it has up to {MAX_RANK} sizes, none negative")
    return sizes


class Gate:
    """Links a network to its tensors. While `wait` is set, a run may be using them."""

    wait: Callable[[], None] | None = None
    stream: int | None = None  # the network's; other libraries' work on the memory queues there


class Storage:
    """Holds a tensor's memory.

    Only `ready` and `writable` wait at the gate: a run uses the rest.
    """

    def __init__(self, device: Device, pinned: bool, dtype: np.dtype[Any]) -> None:
        self.device, self.pinned = device, pinned
        self.on_gpu = device.kind != "cpu" and not pinned
        self.gate = Gate()
        # A network's tensors have a name, and the one type that may be shared with them.
        self.label = "the tensor"
        self.required_dtype: str | None = None
        self._buffer = self._allocate(0)  # the bytes that a new shape may use
        self.data: Array = self._buffer.view(dtype)
        self.shape: tuple[int, ...] = ()

    def _allocate(self, size: int) -> Array:
        if self.device.kind != "cpu":
            return cuda.allocate(self.device.number, size, self.pinned)
        try:
            padded = np.zeros(size + 63, np.uint8)
        except (MemoryError, ValueError, OverflowError):
            raise OutOfMemory(f"there is no memory for {size:,} bytes of {self.label}") from None
        start = -padded.ctypes.data % 64
        return padded[start : start + size]

    def ready(self) -> Array:
        if self.gate.wait is not None:
            self.gate.wait()
        return self.data

    def writable(self) -> Array:
        self.ready()
        return self.owned()

    def owned(self) -> Array:
        """Returns the data for writing, after copying it if it belongs to a read-only array."""
        if not self.data.flags.writeable:
            values = self.data
            self.adopt(self._allocate(values.nbytes).view(values.dtype).reshape(values.shape))
            self.data[...] = values
        return self.data

    def resize(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        if shape == self.shape and dtype == self.data.dtype:
            return
        size = math.prod(shape) * dtype.itemsize if shape else 0
        buffer = self._buffer if size <= self._buffer.size else self._allocate(size)
        try:
            self.data = buffer[:size].view(dtype).reshape(shape or (0,))
        except ValueError:
            raise InvalidInput(f"{shape} is too large for a shape") from None
        self._buffer, self.shape = buffer, shape

    def adopt(self, data: Array) -> None:
        """Uses an array's memory, shape and type."""
        self.data, self.shape = data, data.shape
        self._buffer = (
            data.reshape(-1).view(np.uint8) if data.flags.c_contiguous else self._allocate(0)
        )

    def adopt_bytes(self, buffer: Array) -> None:
        """Uses other memory, and keeps the shape and type."""
        data = self.data
        self._buffer = buffer.view(cuda.DeviceArray) if self.on_gpu else buffer
        self.data = self._buffer[: data.nbytes].view(data.dtype).reshape(data.shape)

    def make_safe(self, stream: int | None = None) -> None:
        """Waits for other libraries' work on this memory, unless `stream` comes after it anyway."""
        own, other = (each or cuda.DEFAULT_STREAM for each in (self.gate.stream, stream))
        if self.on_gpu and other not in (own, cuda.ANY_STREAM):
            cuda.finish(self.device.number, self.gate.stream)

    def store(self, values: Array) -> None:
        """Takes the shape and contents of an array."""
        if values.shape != self.shape or values.dtype != self.data.dtype:
            self.resize(checked_shape(values.shape), values.dtype)
        if self.on_gpu:
            self.make_safe()
            cuda.upload(self.device.number, self.data, values)
        else:
            self.owned()[...] = values

    def on_host(self) -> Array:
        if not self.on_gpu:
            return self.data
        self.make_safe()
        return cuda.download(self.device.number, self.data)
