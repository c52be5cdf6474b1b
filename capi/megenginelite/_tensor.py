"""Defines LiteTensor, which wraps a `lite.Tensor`."""

import ctypes
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import lite
from lite.compat import devices
from lite.compat.tensors import sliced
from megenginelite._layout import LiteLayout, is_untyped
from megenginelite.base import _require
from megenginelite.struct import LiteDeviceType

_NOT_CONTIGUOUS = "the array is not contiguous: pass np.ascontiguousarray(array)"
_Place = tuple[LiteDeviceType, int]


def _address(data: Any, needed: int) -> int:
    """Returns the address that an int, bytes, or a ctypes pointer or array stands for."""
    if isinstance(data, ctypes.Array):
        size = ctypes.sizeof(data)
        _require(size >= needed, f"the data has {size} bytes, and the tensor needs {needed}")
    _require(not isinstance(data, str), "a str is no array and no address")
    if isinstance(data, bytes):
        _require(
            len(data) >= needed, f"the data has {len(data)} bytes, and the tensor needs {needed}"
        )
    try:
        address = ctypes.cast(int(data) if isinstance(data, np.integer) else data, ctypes.c_void_p)
    except ctypes.ArgumentError:
        raise AssertionError(f"a {type(data).__name__} is no array and no address") from None
    return address.value or 0


class LiteTensor:
    def __init__(
        self,
        layout: LiteLayout | None = None,
        device_type: LiteDeviceType = LiteDeviceType.LITE_CPU,
        device_id: int = 0,
        is_pinned_host: bool = False,
        shapes: Iterable[int] | None = None,
        dtype: Any = None,
        physic_construct: bool = True,
    ) -> None:
        layout = LiteLayout(shapes, dtype) if layout is None else layout
        device, pinned = devices.device_name(device_type, device_id), bool(is_pinned_host)
        self._tensor = lite.Tensor(layout.shapes, layout.dtype, device=device, pinned=pinned)
        self._place = (LiteDeviceType(device_type), device_id)
        self._model_dtype: np.dtype[Any] | None = None  # of a network's input or output

    @classmethod
    def _of(
        cls, tensor: lite.Tensor, model_dtype: np.dtype[Any] | None, place: _Place
    ) -> "LiteTensor":
        handle = object.__new__(cls)
        handle._tensor, handle._model_dtype, handle._place = tensor, model_dtype, place
        return handle

    @property
    def layout(self) -> LiteLayout:
        return LiteLayout(self._tensor.shape, self._tensor.dtype)

    @layout.setter
    def layout(self, layout: LiteLayout | Sequence[int]) -> None:
        if not isinstance(layout, LiteLayout):
            self._tensor.resize(layout)
        elif is_untyped(layout) and layout.dtype is np.float32 and self._model_dtype is not None:
            self._tensor.resize(layout.shapes, self._model_dtype)
        else:
            self._tensor.resize(layout.shapes, layout.dtype)

    @property
    def nbytes(self) -> int:
        return self._tensor.nbytes

    @property
    def is_continue(self) -> bool:
        return self._tensor.contiguous

    @property
    def is_pinned_host(self) -> bool:
        return self._tensor.pinned

    @property
    def device_type(self) -> LiteDeviceType:
        return self._place[0]

    @property
    def device_id(self) -> int:
        return self._place[1]

    @property
    def _on_host(self) -> bool:
        return self._tensor.device == "cpu" or self._tensor.pinned

    def update(self) -> None:
        """Does nothing, since the tensor caches nothing that could be out of date."""

    def set_data_by_copy(
        self, data: Any, data_length: int = 0, layout: LiteLayout | None = None
    ) -> None:
        tensor = self._tensor
        if layout is not None:
            self.layout = layout
        _require(tensor.contiguous, "set_data_by_copy needs a contiguous tensor")
        if isinstance(data, np.ndarray | np.generic):
            _require(data.flags.c_contiguous, _NOT_CONTIGUOUS)
            if data.dtype != tensor.dtype:
                tensor.resize(data.shape or (1,), data.dtype)
        elif isinstance(data, list | tuple):
            data = self._from_list(data)
        else:
            given = data_length == self.nbytes or layout is not None
            _require(given, f"data_length is {data_length}, and the tensor has {self.nbytes} bytes")
            source = lite.Tensor(tensor.shape, tensor.dtype)
            source.share_address(_address(data, self.nbytes), self.nbytes)
            data = source
        tensor.copy_from(data)

    def _from_list(self, data: Sequence[Any]) -> NDArray[Any]:
        shape, dtype = self._tensor.shape, self._tensor.dtype
        values = np.asarray(data)
        count = self.nbytes // dtype.itemsize
        _require(values.size == count, f"the list has {values.size} values, and the tensor {count}")
        converted = values.astype(dtype)
        exact = dtype.kind == "f" or np.array_equal(converted, values)
        _require(exact, f"the list has values that {dtype} cannot hold")
        return converted.reshape(shape or (0,))

    def set_data_by_share(
        self, data: Any, length: int = 0, layout: LiteLayout | None = None
    ) -> None:
        tensor = self._tensor
        is_array = isinstance(data, np.ndarray)
        if is_array:
            _require(data.flags.c_contiguous, _NOT_CONTIGUOUS)
            _require(tensor.contiguous, "set_data_by_share needs a contiguous tensor")
            _require(self._on_host, "an array can be shared only with a CPU or pinned tensor")
        if layout is not None:
            self.layout = layout
        if is_array:
            data = self._as_layout(data, keep_shape=layout is not None)
        needed = data.nbytes if is_array else self.nbytes
        fits = layout is not None or length in (0, needed)
        _require(fits, f"length is {length}, and the tensor has {needed} bytes")
        if is_array:
            tensor.share(data)
        else:
            tensor.share_address(_address(data, needed), needed, owner=data)

    def _as_layout(self, array: NDArray[Any], keep_shape: bool) -> NDArray[Any]:
        """Views the array's bytes in the shape and type that the tensor is to have."""
        shape, dtype = self._tensor.shape, self._tensor.dtype
        if array.dtype != dtype and (self._model_dtype is not None or not shape):
            return array  # a network's tensor refuses another type
        same_rank = array.ndim == len(shape) and array.dtype == dtype
        if not keep_shape and (array.nbytes != self.nbytes or same_rank):
            shape = array.shape or (1,)
        size = int(np.prod(shape)) * dtype.itemsize
        if size > array.nbytes:
            raise RuntimeError(
                f"the array has {array.nbytes} bytes, and {dtype}{list(shape)} {size}"
            )
        return array.reshape(-1).view(np.uint8)[:size].view(dtype).reshape(shape)

    def to_numpy(self) -> NDArray[Any]:
        return self._tensor.numpy(True)

    def get_data_by_share(self) -> NDArray[Any]:
        _require(self._on_host, "only a CPU or pinned tensor can be viewed as an array")
        return self._tensor.numpy()

    def get_ctypes_memory(self) -> ctypes.c_void_p:
        pointer = ctypes.c_void_p(self._tensor.address)
        pointer.owner = self._tensor[...]  # type: ignore[attr-defined]  # keeps it alive
        return pointer

    def slice(
        self, start: Iterable[int], end: Iterable[int], step: Iterable[int] | None = None
    ) -> "LiteTensor":
        starts, ends = list(start), list(end)
        steps = list(step or [1] * len(starts))
        _require(len(starts) == len(ends) == len(steps), "start, end and step differ in length")
        return LiteTensor._of(sliced(self._tensor, starts, ends, steps), None, self._place)

    def reshape(self, shape: Iterable[int]) -> None:
        self._tensor.reshape(list(shape))

    def fill_zero(self) -> None:
        self._tensor.fill(0)

    def copy_from(self, src_tensor: "LiteTensor") -> None:
        _require(isinstance(src_tensor, LiteTensor), "copy_from takes a LiteTensor")
        if not self._tensor.shape:
            self._tensor.resize((), unwrap(src_tensor).dtype)
        self._tensor.copy_from(unwrap(src_tensor))

    def share_memory_with(self, src_tensor: "LiteTensor") -> None:
        _require(isinstance(src_tensor, LiteTensor), "share_memory_with takes a LiteTensor")
        self._tensor.share(unwrap(src_tensor))

    def __repr__(self) -> str:
        names = ("layout", "device_type", "device_id", "is_pinned_host")
        return repr({name: getattr(self, name) for name in names})


def wrap(tensor: lite.Tensor, model_dtype: np.dtype[Any] | None = None) -> LiteTensor:
    """Wraps a tensor. `model_dtype` is that of the network's input or output, if it is one."""
    kind, number = devices.place(tensor.device)
    place = LiteDeviceType(kind), number
    return LiteTensor._of(tensor, model_dtype, place)  # noqa: SLF001


def unwrap(tensor: LiteTensor) -> lite.Tensor:
    return tensor._tensor  # noqa: SLF001
