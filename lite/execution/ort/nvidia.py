"""Checks what an NVIDIA GPU needs before ONNX Runtime can use it, and reports what is there."""

import contextlib
import ctypes
import functools
import importlib.util
import io
import mmap
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import onnxruntime

from lite.errors import DeviceUnavailable
from lite.execution.ort import cuda, installation
from lite.extras import install_command
from lite.settings import Device

_ON_WINDOWS = sys.platform == "win32"
# The release of CUDA that ONNX Runtime was built for, and the first driver that runs each.
_CUDA = int((getattr(onnxruntime, "cuda_version", "") or "13").partition(".")[0])
_FIRST_DRIVER = {12: 525, 13: 580}


class Dependency(NamedTuple):
    title: str
    linux: str
    windows: str | None  # None: it is not needed there
    extra: str  # of lite, which installs it
    package: str | None = None  # the folder that pip puts it in, where ONNX Runtime does not look

    @property
    def file(self) -> str | None:
        return self.windows if _ON_WINDOWS else self.linux


RUNTIME = Dependency(f"CUDA {_CUDA}", f"libcudart.so.{_CUDA}", f"cudart64_{_CUDA}.dll", "cuda")
CUDNN = Dependency("cuDNN 9", "libcudnn.so.9", "cudnn64_9.dll", "cuda")
TENSORRT = Dependency(
    "TensorRT 10", "libnvinfer.so.10", "nvinfer_10.dll", "tensorrt", "tensorrt_libs"
)
FOR_CUDA = (
    RUNTIME,
    Dependency("cuBLAS", f"libcublas.so.{_CUDA}", f"cublas64_{_CUDA}.dll", "cuda"),
    Dependency("cuRAND", "libcurand.so.10", None, "cuda"),
    CUDNN,
)
FOR_TENSORRT = (
    TENSORRT,
    TENSORRT._replace(
        title="TensorRT 10's ONNX parser",
        linux="libnvonnxparser.so.10",
        windows="nvonnxparser_10.dll",
    ),
    *FOR_CUDA,
)


@functools.cache
def _preload() -> None:
    with contextlib.redirect_stdout(io.StringIO()):  # it prints what it misses
        onnxruntime.preload_dlls()


def load(library: Dependency) -> ctypes.CDLL | None:
    """Loads pip's copy of a library, or else the system's, so that ONNX Runtime finds it loaded."""
    _preload()
    if library.file is None:
        return None
    package = importlib.util.find_spec(library.package) if library.package else None
    folders = (package and package.submodule_search_locations) or ()
    for path in (*(str(Path(folder, library.file)) for folder in folders), library.file):
        with contextlib.suppress(OSError):
            return ctypes.CDLL(path)
    return None


def version(library: Dependency, loaded: ctypes.CDLL) -> str | None:
    if library.title == RUNTIME.title:
        loaded.cudaRuntimeGetVersion(ctypes.byref(number := ctypes.c_int()))
        return cuda.release(number.value)
    if library in (CUDNN, TENSORRT):
        packed = loaded.cudnnGetVersion() if library == CUDNN else loaded.getInferLibVersion()
        return f"{packed // 10000}.{packed // 100 % 100}.{packed % 100}"
    return None


class GpuCode(NamedTuple):
    """Describes code for the GPUs of one compute capability, such as 86 for 8.6."""

    capability: int
    is_ptx: bool = False  # the driver compiles it for any later GPU
    is_specific: bool = False  # such as sm_90a, which runs on no other

    def runs_on(self, capability: int) -> bool:
        if self.is_specific or capability < self.capability:
            return capability == self.capability
        return self.is_ptx or capability // 10 == self.capability // 10


def fat_binaries(library: bytes | mmap.mmap) -> Iterator[dict[tuple[int, int], GpuCode]]:
    """Yields the code of each fat binary in a library, by the offsets of its start and its end."""
    at = 0
    while (start := library.find(struct.pack("<IHH", 0xBA55ED50, 1, 16), at)) >= 0:
        at, found = start + 16, {}
        while at < start + 16 + struct.unpack_from("<Q", library, start + 8)[0]:
            kind, header, size, capability, flags = struct.unpack_from("<H2xIQ12xI8xI", library, at)
            found[at + header, at + header + size] = GpuCode(
                capability, kind == 1, bool(flags & 1 << 20)
            )
            at += max(header + size, 1)
        yield found


@functools.cache
def provider_kernels() -> tuple[GpuCode, ...]:
    """Lists the code in the first fat binary of ONNX Runtime's CUDA provider, if there is one."""
    for path in Path(onnxruntime.__file__).with_name("capi").glob("*onnxruntime_providers_cuda.*"):
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return tuple(next(fat_binaries(data), {}).values())
    return ()


def _dotted(capability: int) -> str:
    return f"{capability // 10}.{capability % 10}"


def require_gpu(device: Device) -> None:
    cuda.require(device.number, str(device))
    if cuda.driver_version() < _CUDA * 1000:
        raise DeviceUnavailable(
            f"{device} needs a driver for CUDA {_CUDA}, and this one is for "
            f"{cuda.release(cuda.driver_version())}. Install NVIDIA's driver "
            f"{_FIRST_DRIVER.get(_CUDA, f'for CUDA {_CUDA}')} or later"
        )


def require_provider(device: Device, name: str) -> None:
    """Raises an error unless onnxruntime-gpu has this provider, with kernels for the GPU."""
    if name not in onnxruntime.get_available_providers():
        raise DeviceUnavailable(
            f"{device} needs onnxruntime-gpu, and {onnxruntime.package_name} is in its place. "
            f"{installation.advice()}"
        )
    gpu, kernels = cuda.describe(device.number), provider_kernels()
    if kernels and not any(each.runs_on(gpu.capability) for each in kernels):
        known = ", ".join(_dotted(each.capability) for each in kernels)
        raise DeviceUnavailable(
            f"{device} needs kernels for the {gpu.name}, of compute capability "
            f"{_dotted(gpu.capability)}, and ONNX Runtime {onnxruntime.__version__} has them for "
            f"{known}. Use the device webgpu, or an ONNX Runtime that is built for this GPU"
        )


def require_libraries(device: Device, libraries: tuple[Dependency, ...]) -> None:
    for library in libraries:
        if library.file is not None and load(library) is None:
            raise DeviceUnavailable(
                f"{device} needs {library.title}, and finds no {library.file}. "
                f"Run `{install_command(library.extra)}`"
            )


def facts(device: Device, libraries: tuple[Dependency, ...]) -> dict[str, str | None]:
    """Describes the driver, the GPU and the libraries for a report. What is missing is None."""
    found: dict[str, str | None] = {"driver": cuda.driver_description()}
    if device.number < cuda.device_count():
        gpu = cuda.describe(device.number)
        found |= {"GPU": gpu.name, "compute capability": _dotted(gpu.capability)}
    for library in libraries:
        if library.file is not None:
            loaded = load(library)
            found[library.title] = version(library, loaded) or library.file if loaded else None
    return found
