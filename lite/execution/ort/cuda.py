"""Manages GPU memory and page-locked memory, through the CUDA driver.

GPU memory is described by a numpy array that must never be read or written: numpy does the
arithmetic of shapes and strides, and the driver moves the bytes.
"""

import contextlib
import ctypes
import functools
import os
import sys
import types
import weakref
from collections.abc import Callable, Iterable
from ctypes import byref, c_int, c_size_t, c_void_p
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lite.errors import DeviceUnavailable, OutOfMemory, RunFailed
from lite.execution.ort.recording import gate

DLPACK_CPU, DLPACK_CUDA = 1, 2
DEFAULT_STREAM, ANY_STREAM = 1, -1  # in DLPack; with the second, the consumer waits by itself
_OUT_OF_MEMORY, _NOT_INITIALIZED, _NO_DEVICE = 2, 3, 100
_NON_BLOCKING, _UNTIMED = 1, 2  # flags of a stream and of an event
_CAPABILITY = (75, 76)  # the attributes of a device for its major and minor number


class DeviceArray(np.ndarray[Any, Any]):
    def __repr__(self) -> str:
        return f"<{self.dtype}{list(self.shape)} in GPU memory>"

    __str__ = __repr__


def at_address(address: int, size: int, owner: object = None) -> NDArray[np.uint8]:
    """Returns an array of the bytes at an address. The array and its views keep `owner` alive."""
    interface = {"data": (address, False), "shape": (size,), "typestr": "|u1"}
    region = types.SimpleNamespace(__array_interface__=interface, owner=owner)
    return np.asarray(region) if size else np.empty(0, np.uint8)


@functools.cache
def _library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


def has_driver() -> bool:
    """Tells whether the driver is installed, without starting it."""
    return _library() is not None


@functools.cache
def _driver() -> ctypes.CDLL | None:
    """Starts and returns the driver, or None. After that, a forked child cannot use a GPU."""
    driver = _library()
    return driver if driver is not None and driver.cuInit(0) == 0 else None


def _call(function: str, *arguments: Any) -> None:
    if status := getattr(_driver(), function)(*arguments):
        if status == _OUT_OF_MEMORY:
            raise OutOfMemory("the GPU has no more memory")
        raise RunFailed(f"the CUDA driver's {function} failed with status {status}")


def device_count() -> int:
    count = c_int()
    if _driver() is not None:
        _call("cuDeviceGetCount", byref(count))
    return count.value


def require(number: int, name: str | None = None) -> None:
    name, library = name or f"cuda:{number}", _library()
    if _driver() is not None:
        if number >= device_count():
            raise DeviceUnavailable(f"there is no {name} among {device_count()} GPUs")
        return
    if library is None:
        cause = "finds no driver. Install it; in a container, pass the GPU in"
    elif (status := library.cuInit(0)) == _NO_DEVICE:
        cause = "the driver shows no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES"
    elif status == _NOT_INITIALIZED:
        cause = "the driver cannot start here. If this process was forked, spawn it instead"
    else:
        cause = f"the driver fails with status {status}. Reboot, or install it again"
    raise DeviceUnavailable(f"{name} needs an NVIDIA GPU and its driver, and {cause}")


def release(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


def driver_version() -> int:
    """Returns the newest version of CUDA that the driver runs, such as 13000."""
    _call("cuDriverGetVersion", byref(version := c_int()))
    return version.value


def driver_description() -> str | None:
    if _driver() is None:
        return "it does not start" if has_driver() else None
    text = ctypes.create_string_buffer(80)
    with contextlib.suppress(OSError):  # only the management library knows its own release
        nvml = ctypes.CDLL("nvml.dll" if sys.platform == "win32" else "libnvidia-ml.so.1")
        nvml.nvmlInit_v2()
        nvml.nvmlSystemGetDriverVersion(text, len(text))
        nvml.nvmlShutdown()
    return f"{text.value.decode()} for CUDA {release(driver_version())}".strip()


class Gpu(NamedTuple):
    name: str
    capability: int  # 86 for 8.6


def describe(number: int) -> Gpu:
    device, name, parts = c_int(), ctypes.create_string_buffer(256), (c_int(), c_int())
    _call("cuDeviceGet", byref(device), number)
    _call("cuDeviceGetName", name, len(name), device)
    for part, attribute in zip(parts, _CAPABILITY, strict=True):
        _call("cuDeviceGetAttribute", byref(part), attribute, device)
    return Gpu(name.value.decode(), parts[0].value * 10 + parts[1].value)


@functools.cache
def _context(number: int) -> c_void_p:
    """Returns the device's primary context, which ONNX Runtime and other libraries use too."""
    require(number)
    device, context = c_int(), c_void_p()
    _call("cuDeviceGet", byref(device), number)
    _call("cuDevicePrimaryCtxRetain", byref(context), device)
    return context


class Current:
    """Makes a device this thread's current one within a `with` block, which passes the gate."""

    def __init__(self, number: int) -> None:
        self._context, self._popped = _context(number), byref(c_void_p())

    def __enter__(self) -> None:
        gate.__enter__()
        try:
            _call("cuCtxPushCurrent_v2", self._context)
        except BaseException:
            gate.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        try:
            _call("cuCtxPopCurrent_v2", self._popped)
        finally:
            gate.__exit__()


def _free(number: int, function: str, address: c_void_p, process: int) -> None:
    if os.getpid() == process:
        with Current(number):
            _call(function, address)


class _Allocation:
    pass


def allocate(number: int, size: int, pinned: bool) -> NDArray[np.uint8]:
    """Allocates zeroed bytes on the GPU, or page-locked ones on the host."""
    address, owner, length = c_void_p(), _Allocation(), c_size_t(max(size, 1))
    with Current(number):
        if pinned:
            _call("cuMemHostAlloc", byref(address), length, 1)  # usable from every context
            ctypes.memset(address, 0, size)
        else:
            _call("cuMemAlloc_v2", byref(address), length)
            _call("cuMemsetD8_v2", address, 0, length)
            _call("cuStreamSynchronize", None)
    release = "cuMemFreeHost" if pinned else "cuMemFree_v2"
    weakref.finalize(owner, _free, number, release, address, os.getpid()).atexit = False
    memory = at_address(address.value or 0, size, owner)
    return memory if pinned else memory.view(DeviceArray)


class Stream:
    """Owns a new CUDA stream, which waits for the default one only when it is told to."""

    def __init__(self, number: int) -> None:
        self._stream = self._own(number, "cuStreamCreate", _NON_BLOCKING, "cuStreamDestroy_v2")
        self._event = self._own(number, "cuEventCreate", _UNTIMED, "cuEventDestroy_v2")
        self.handle = self._stream.value or 0

    def _own(self, number: int, create: str, flag: int, destroy: str) -> c_void_p:
        with Current(number):
            _call(create, byref(handle := c_void_p()), flag)
        weakref.finalize(self, _free, number, destroy, handle, os.getpid()).atexit = False
        return handle

    def follow_default(self) -> None:
        """Holds its later work back until the default stream's has ended. The host does not wait.

        Its device must be current.
        """
        _call("cuEventRecord", self._event, None)
        _call("cuStreamWaitEvent", self._stream, self._event, 0)


def synchronize(stream: int | None) -> None:
    """Waits for the work on a stream of the current device. None stands for the default stream."""
    _call("cuStreamSynchronize", c_void_p(stream))


def finish(number: int, stream: int | None) -> None:
    """Waits for the work on a stream of this device."""
    with Current(number):
        synchronize(stream)


def queued_copies(
    stream: int, pairs: Iterable[tuple[NDArray[Any], NDArray[Any]]]
) -> Callable[[], None]:
    """Returns a function that queues a copy to each contiguous target from its source.

    The stream's device must be current then.
    """
    calls = [
        (c_void_p(to.ctypes.data), c_void_p(of.ctypes.data), c_size_t(to.nbytes), c_void_p(stream))
        for to, of in pairs
    ]

    def queue() -> None:
        for arguments in calls:
            _call("cuMemcpyAsync", *arguments)

    return queue


def _copy(number: int, target: int, source: int, size: int) -> None:
    with Current(number):
        _call("cuMemcpy", c_void_p(target), c_void_p(source), c_size_t(size))
        _call("cuStreamSynchronize", None)


def _mirror(number: int, array: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.uint8], int]:
    """Copies all bytes that a GPU array spans to the host.

    Returns a view of the copy with the array's shape and strides, its raw bytes, and their address
    on the GPU.
    """
    low, high = np.lib.array_utils.byte_bounds(array)
    raw = np.empty(high - low, np.uint8)
    _copy(number, raw.ctypes.data, low, raw.size)
    view = np.ndarray(array.shape, array.dtype, raw, array.ctypes.data - low, array.strides)
    return view, raw, low


def download(number: int, array: NDArray[Any]) -> NDArray[Any]:
    if array.size == 0:
        return np.empty(array.shape, array.dtype)
    return np.ascontiguousarray(_mirror(number, array)[0])


def upload(number: int, target: NDArray[Any], source: NDArray[Any]) -> None:
    """Copies `source` into a GPU array of its shape and type.

    If `source` is on a GPU too, both must be contiguous.
    """
    if target.size and target.flags.c_contiguous:
        source = source if source.flags.c_contiguous else source.copy()
        _copy(number, target.ctypes.data, source.ctypes.data, target.nbytes)
    elif target.size:
        view, raw, address = _mirror(number, target)
        view[...] = source
        _copy(number, address, raw.ctypes.data, raw.size)


def relabelled(capsule: Any, kind: int, number: int) -> Any:
    """Changes the device in an unversioned DLPack capsule. That field follows the data pointer."""
    pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)
    tensor = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    (ctypes.c_int32 * 2).from_address(tensor + ctypes.sizeof(c_void_p))[:] = [kind, number]
    return capsule


def from_dlpack(source: Any, stream: int | None) -> NDArray[Any]:
    """Describes another library's GPU array, which that library makes safe to use on `stream`."""
    capsule = relabelled(source.__dlpack__(stream=stream or DEFAULT_STREAM), DLPACK_CPU, 0)
    host = np.from_dlpack(types.SimpleNamespace(__dlpack__=lambda **_: capsule))
    low, high = np.lib.array_utils.byte_bounds(host)
    memory = at_address(low, high - low, host)  # numpy holds such an import read-only
    return DeviceArray(host.shape, host.dtype, memory, host.ctypes.data - low, host.strides)
