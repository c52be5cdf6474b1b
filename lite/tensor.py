"""Defines `Tensor`, a typed and shaped view of memory on the host or a GPU."""

import operator
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from lite.arguments import require_type
from lite.errors import InvalidInput, printable
from lite.execution.ort import cuda
from lite.execution.storage import Storage, checked_shape
from lite.ir.dtypes import PLAIN, Array, is_plain
from lite.settings import Device


def _checked_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        found = np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        found = None
    if found is None or not is_plain(found):
        names = ", ".join(PLAIN)
        raise InvalidInput(f"a tensor cannot hold {found or dtype}; it holds one of {names}")
    return found


def as_array(source: Any) -> Array:
    """Returns a tensor or any library's array as a numpy array. Host memory is not copied."""
    if type(source) is not np.ndarray:
        if _gpu_of(source) is not None:
            source = Tensor.wrap(source).numpy()
        elif hasattr(source, "__dlpack__") and not hasattr(source, "__array__"):
            source = np.from_dlpack(source)
        try:
            source = np.asarray(source)
        except ValueError as error:
            raise InvalidInput(f"this {type(source).__name__} is no array: {error}") from None
    array: Array = source
    return array if array.ndim else array.reshape(1)


def _gpu_of(source: Any) -> int | None:
    if isinstance(source, np.ndarray) or not hasattr(source, "__dlpack_device__"):
        return None
    kind, number = source.__dlpack_device__()
    return int(number) if kind == cuda.DLPACK_CUDA else None


class Tensor:
    """A tensor starts as zeros of its shape and type. With the shape `()` it holds nothing yet.

    On a CUDA device, `pinned=True` gives page-locked host memory instead of GPU memory.
    """

    def __init__(
        self,
        shape: Sequence[int] = (),
        dtype: DTypeLike = "float32",
        *,
        device: str = "cpu",
        pinned: bool = False,
    ) -> None:
        self._storage = Storage(Device.named(device), pinned, _checked_dtype(dtype))
        self._storage.resize(checked_shape(shape), self.dtype)

    @classmethod
    def wrap(cls, array: Any) -> Self:
        """Returns a tensor on the memory of a numpy array, or of any array that speaks DLPack."""
        gpu = _gpu_of(array)
        tensor = cls(device="cpu" if gpu is None else f"cuda:{gpu}")
        tensor.share(array)
        return tensor

    @classmethod
    def concat(cls, tensors: Sequence[Any], axis: int = 0, *, device: str | None = None) -> Self:
        """Joins tensors into a new one, by default on the first one's device."""
        require_type("tensors", tensors, Sequence | np.ndarray, "a list")
        parts = [as_array(tensor) for tensor in tensors]
        try:
            joined = np.concatenate(parts, axis, casting="no")
        except (ValueError, TypeError, IndexError, OverflowError) as error:
            raise InvalidInput(f"cannot join the tensors: {error}") from None
        first = tensors[0]
        result = cls(
            (),
            joined.dtype,
            device=device or (first.device if isinstance(first, Tensor) else "cpu"),
        )
        result.copy_from(joined)
        return result

    @property
    def shape(self) -> tuple[int, ...]:
        self._storage.ready()
        return self._storage.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._storage.data.dtype

    @property
    def nbytes(self) -> int:
        return self._storage.ready().nbytes

    @property
    def device(self) -> str:
        return str(self._storage.device)

    @property
    def pinned(self) -> bool:
        return self._storage.pinned

    @property
    def contiguous(self) -> bool:
        return self._storage.ready().flags.c_contiguous

    @property
    def address(self) -> int:
        """Gives the first element's address, in GPU memory if that is where the tensor is."""
        return self._storage.writable().ctypes.data

    def __repr__(self) -> str:
        shape, pinned = self._storage.shape, ", pinned=True" if self.pinned else ""
        return f"lite.Tensor({shape}, {self.dtype.name!r}, device={self.device!r}{pinned})"

    def resize(self, shape: Sequence[int], dtype: DTypeLike | None = None) -> None:
        """Gives the tensor a new shape and type.

        The bytes stay if they suffice. Otherwise new zeros replace them, and earlier views and
        shared arrays no longer follow the tensor.
        """
        self._storage.ready()
        self._storage.resize(
            checked_shape(shape), self.dtype if dtype is None else _checked_dtype(dtype)
        )

    def reshape(self, shape: Sequence[int]) -> None:
        """Gives the tensor another shape of as many elements, in place. One size may be -1."""
        data = self._storage.ready()
        if not data.flags.c_contiguous:
            raise InvalidInput("a strided tensor cannot be reshaped in place; copy it first")
        try:
            sizes = data.reshape(shape).shape
        except (ValueError, TypeError):
            raise InvalidInput(
                f"a tensor of shape {self._storage.shape} cannot become {shape}"
            ) from None
        self._storage.resize(checked_shape(sizes or (1,)), data.dtype)

    def __getitem__(self, index: Any) -> Self:
        """Returns a view, indexed by numbers and slices as in numpy."""
        items = index if isinstance(index, tuple) else (index,)
        try:
            plain = [i if isinstance(i, slice) or i is ... else operator.index(i) for i in items]
            data = self._storage.writable()[(*plain, ...) if ... not in plain else tuple(plain)]
        except (IndexError, TypeError, ValueError) as error:
            raise InvalidInput(
                f"cannot slice a tensor of shape {self._storage.shape}: {error}"
            ) from None
        view = type(self)(device=self.device, pinned=self.pinned)
        storage_of(view).adopt(data if data.ndim else data.reshape(1))
        storage_of(view).gate = self._storage.gate
        return view

    __iter__ = None  # __getitem__ alone would make it look iterable

    def _refuse_dtype(self, wanted: object, given: np.dtype[Any]) -> InvalidInput:
        return InvalidInput(f"{self._storage.label}: expected {wanted}, got {given}")

    def share(self, source: Any) -> None:
        """Uses the memory, shape and type of another tensor or array from now on.

        A read-only array is never written: the tensor takes a copy before its first write.
        """
        self._storage.ready()
        gpu = _gpu_of(source)
        if gpu != (self._storage.device.number if self._storage.on_gpu else None):
            raise InvalidInput(
                f"{self._storage.label} cannot share another device's memory; copy it"
            )
        if isinstance(source, Tensor):
            data = storage_of(source).writable()
            storage_of(source).make_safe(self._storage.gate.stream)
        elif hasattr(source, "__dlpack__") or isinstance(source, memoryview):
            stream = self._storage.gate.stream
            data = as_array(source) if gpu is None else cuda.from_dlpack(source, stream)
        else:
            raise InvalidInput(f"a {type(source).__name__} has no memory to share; copy it")
        if self._storage.required_dtype not in (None, data.dtype.name):
            raise self._refuse_dtype(self._storage.required_dtype, data.dtype)
        _checked_dtype(data.dtype)
        self._storage.adopt(data.reshape(checked_shape(data.shape or (1,))))

    def share_address(self, address: int, nbytes: int, owner: object = None) -> None:
        """Uses raw memory of the tensor's device, and keeps the shape and type.

        The memory must stay valid while anything views it. The tensor and its views keep `owner`
        alive.
        """
        require_type("address", address, int | np.integer, "a number")
        require_type("nbytes", nbytes, int | np.integer, "a number")
        data = self._storage.ready()
        if nbytes < data.nbytes or not 0 < address <= 2**64 - nbytes:
            raise InvalidInput(
                f"{self._storage.label} needs {data.nbytes:,} bytes at a valid address"
            )
        self._storage.adopt_bytes(cuda.at_address(address, nbytes, owner))

    def copy_from(self, source: Any) -> None:
        """Copies the shape and contents of a tensor or array of this type, in place if they fit."""
        data = self._storage.ready()
        if type(source) is np.ndarray and source.ndim:
            values = source
        elif (
            isinstance(source, Tensor)
            and self._storage.on_gpu
            and source.contiguous
            and self.contiguous
        ):
            # The driver's copy is undefined where the two overlap.
            other = storage_of(source)
            other.make_safe()
            values = other.on_host() if np.may_share_memory(other.data, data) else other.data
        else:
            values = as_array(source)
        if values.dtype != data.dtype:
            raise self._refuse_dtype(data.dtype, values.dtype)
        if values.shape != self._storage.shape and not data.flags.c_contiguous:
            raise InvalidInput(f"a strided view of shape {data.shape} cannot take {values.shape}")
        self._storage.store(values)

    def fill(self, number: float) -> None:
        if not self.shape:
            raise InvalidInput("the tensor has no shape yet")
        try:
            with np.errstate(all="raise", under="ignore"):
                # As a Python number: numpy would wrap one of its own around, and read None as NaN.
                element = np.array(np.asarray(number).item() * 1, self.dtype)
        except (ArithmeticError, ValueError, TypeError):
            raise InvalidInput(f"{self.dtype} cannot hold {printable(repr(number))}") from None
        self._storage.store(np.broadcast_to(element, self._storage.shape))

    def numpy(self, copy: bool = False) -> Array:
        """Returns a writable view that keeps its memory alive, or a copy. GPU memory is copied."""
        data = self._storage.ready()
        if self._storage.on_gpu:
            return self._storage.on_host()
        return data.copy() if copy else self._storage.owned().view()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False and self._storage.on_gpu:
            raise ValueError("GPU memory cannot be viewed as a numpy array")
        self._storage.ready()
        return np.array(self._storage.on_host().view(), dtype, copy=copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        storage = self._storage
        return (cuda.DLPACK_CUDA, storage.device.number) if storage.on_gpu else (cuda.DLPACK_CPU, 0)

    def __dlpack__(self, **options: Any) -> Any:
        if not self._storage.on_gpu:
            return self._storage.writable().__dlpack__(**options)
        if options.get("copy") or options.get("dl_device") not in (None, self.__dlpack_device__()):
            raise BufferError("GPU memory is exported only as it is")
        data = self._storage.writable()
        self._storage.make_safe(options.get("stream"))
        return cuda.relabelled(data.__dlpack__(), *self.__dlpack_device__())

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self.numpy(copy=True), self.shape, self.device, self.pinned)


def storage_of(tensor: Tensor) -> Storage:
    """Returns the storage of a public tensor. No other module reads it directly."""
    return tensor._storage  # noqa: SLF001


def _restored(values: Array, shape: tuple[int, ...], device: str, pinned: bool) -> Tensor:
    tensor = Tensor(shape, values.dtype, device=device, pinned=pinned)
    if shape:
        tensor.copy_from(values)
    return tensor
