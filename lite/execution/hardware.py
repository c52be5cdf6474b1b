"""Finds what this machine can do by running small graphs."""

import contextlib
import functools
import subprocess
import sys
import warnings

import numpy as np

from lite import installation
from lite.errors import DeviceUnavailable, Error, printable
from lite.execution.ort.opening import require
from lite.execution.ort.providers import PROVIDERS, device_count, may_work
from lite.execution.ort.session import Session
from lite.frontends.graph import OperatorGraph
from lite.ir.dtypes import Array
from lite.kernels import libraries
from lite.program import Target
from lite.settings import CPU, Device, Settings

_SIZE = 64


def _square(is_int8: bool, settings: Settings) -> Array:
    """Multiplies two matrices that are full of 127. In int8, the first is stored 128 higher."""
    from lite.compiler.emit import emit
    from lite.ir.builder import Builder
    from lite.ir.graph import Graph

    weight, b = np.full((_SIZE, _SIZE), 127, "int8" if is_int8 else "float32"), Builder()
    data = weight.astype(np.uint8) + 128 if is_int8 else weight
    x = b.input(data.dtype, data.shape)
    zeros = (np.uint8(128), np.int8(0))
    y = b.op("MatMulInteger", x, weight, *zeros) if is_int8 else b.op("MatMul", x, weight)
    return Session(emit(Graph(b, [x], [y])), settings).run([data])[0]


@functools.cache
def signed_weights_are_exact() -> bool:
    """Tells whether ONNX Runtime multiplies uint8 with int8 exactly on this processor.

    Without VNNI, its x86 kernels add pairs of such products in 16 bits, which saturate.
    """
    return bool((_square(True, Settings()) == 127 * 127 * _SIZE).all())


@functools.cache
def channel_block() -> int:
    """Says how many channels ONNX Runtime's blocked kernels take at a time, or 0 without any."""
    from lite.compiler.cpu.nchwc import probe
    from lite.compiler.emit import emit

    try:
        session = Session(emit(probe()), Settings())
        return int(session.run([np.zeros((1, 4, 1, 1), np.float32)])[0].shape[1])
    except Error:
        return 0


def target_for(graph: OperatorGraph, settings: Settings) -> Target:
    """Returns what the device offers. A probe runs only if its answer can matter to the graph."""
    provider, weights = PROVIDERS[settings.device.kind], graph.constants.values()
    # An ONNX file may make its weights from others, or keep them in subgraphs.
    has_int8 = settings.int8 is not None or any(w.value.itemsize == 1 for w in weights)
    has_int8 |= graph.is_onnx
    has_filters = graph.is_onnx or any(weight.value.ndim > 1 for weight in weights)
    library, for_int8 = libraries.chosen(settings), libraries.chosen(settings, untimed=True)
    may_block = has_filters and settings.device.kind == "cpu"
    return Target(
        own_runtime=True,
        signed_weights=has_int8 and not provider.on_gpu and signed_weights_are_exact(),
        on_gpu=provider.on_gpu,
        compiles=provider.compiles,
        has_cudnn=provider.has_cudnn,
        converts_precision=provider.converts_precision,
        extra_ops=frozenset(provider.extra_ops.split()),
        run=lambda program: Session(program, Settings()).run([]),
        channel_block=library.lanes if library else channel_block() if may_block else 0,
        kernels=library.domain if library else "",
        int8_kernels=for_int8.domain if for_int8 else "",
        dot_products=bool(has_int8 and for_int8 and for_int8.has_dot_products()),
    )


@functools.cache
def try_out(device: Device) -> None:
    """Runs a small product on the device, and raises what a load there would.

    TensorRT is tried in TF32, which needs no change to the environment.
    """
    installation.require_device(device)
    require(device)
    precision = "tf32" if PROVIDERS[device.kind].always_tf32 else "float32"
    with warnings.catch_warnings(action="ignore"):
        square = _square(False, Settings(device=device, precision=precision))
    if (square != 127 * 127 * _SIZE).any():
        raise DeviceUnavailable(f"{device} miscomputes a matrix product")


def devices_in_process() -> list[str]:
    """Lists the devices that work. This starts the drivers and loads the plugins."""
    found = [CPU]
    for kind in filter(may_work, list(PROVIDERS)[1:]):
        numbered = PROVIDERS[kind].cuda_memory
        for number in range(device_count(kind)):
            with contextlib.suppress(Error):
                try_out(device := Device(kind, number, numbered))
                found.append(device)
    return list(map(str, found))


_LIST = (
    "import sys; sys.path[:] = sys.argv[1:]; from lite.execution import hardware; "
    "print('\\n', *hardware.devices_in_process())"
)


@functools.cache
def _devices() -> tuple[str, ...]:
    if installation.is_bundle() or not any(map(may_work, list(PROVIDERS)[1:])):
        return (str(CPU),)
    if getattr(sys, "frozen", False):  # such an application has no interpreter to start
        return tuple(devices_in_process())
    command = [sys.executable, "-c", _LIST, *map(str, sys.path)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    if done.returncode:
        said = printable(done.stderr.strip().rpartition("\n")[2], 300)
        raise DeviceUnavailable(f"trying the devices ended with status {done.returncode}: {said}")
    return tuple(done.stdout.splitlines()[-1].split())


def devices() -> list[str]:
    """Lists the devices that a network can run on here, the CPU first.

    A child process tries them, so that this one starts no driver and can still fork.
    """
    return list(_devices())
