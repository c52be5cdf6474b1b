"""Runs one of ONNX Runtime's sessions on memory that is given by its address."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lite.execution.ort import cuda
from lite.execution.ort.cuda import DeviceArray
from lite.execution.ort.recording import gate
from lite.execution.ort.threads import flushing
from lite.ir.dtypes import Array
from lite.program import Port
from lite.settings import CPU, Settings


def can_bind(inputs: Sequence[Array], outputs: Sequence[Array]) -> bool:
    plain = (a.flags.c_contiguous and a.flags.aligned and a.size for a in (*inputs, *outputs))
    return all(plain) and not _overlap(inputs, outputs)


def _overlap(inputs: Sequence[Array], outputs: Sequence[Array]) -> bool:
    """Tells whether an output shares memory with an input or with another output."""
    bounds = np.lib.array_utils.byte_bounds
    spans = sorted([(*bounds(a), False) for a in inputs] + [(*bounds(a), True) for a in outputs])
    end = written_end = 0
    for low, high, written in spans:
        if low < (end if written else written_end):
            return True
        end, written_end = max(end, high), max(written_end, high * written)
    return False


def _place(settings: Settings, name: str, array: Array) -> tuple[Any, ...]:
    device = ("cuda", settings.device.number) if isinstance(array, DeviceArray) else ("cpu", 0)
    return name, *device, array.dtype.type, array.shape, array.ctypes.data


def _starter(session: Any, binding: Any) -> Callable[[Any], None]:
    """Returns a function that runs the session on the binding.

    ONNX Runtime's Python wrapper checks for WebGPU on each run, which takes a tenth of a tiny
    model's time. So the function skips the wrapper, as long as its private names are there.
    """
    try:
        return functools.partial(flushing, session._sess.run_with_iobinding, binding._iobinding)  # noqa: SLF001
    except AttributeError:
        return functools.partial(flushing, session.run_with_iobinding, binding)


def runner(session: Any, is_wrapped: bool) -> Callable[..., Any]:
    """Returns a session's `run`. Like `_starter`, it skips ONNX Runtime's Python wrapper."""
    run: Callable[..., Any] = (session if is_wrapped else getattr(session, "_sess", session)).run
    return run


def has_producers(settings: Settings, arrays: Sequence[Array]) -> bool:
    """Tells whether other libraries may be writing these arrays on the default stream.

    A network's own stream does not wait for that one.
    """
    return settings.stream is None and any(isinstance(array, DeviceArray) for array in arrays)


def _await_producers(settings: Settings, arrays: Sequence[Array]) -> None:
    if has_producers(settings, arrays):
        cuda.finish(settings.device.number, None)


def bind(
    session: Any, settings: Settings, inputs: Mapping[str, Array], outputs: Mapping[str, Array]
) -> Callable[[Any], None]:
    """Returns a function of RunOptions that runs from `inputs` straight into `outputs`.

    The caller keeps the arrays alive.
    """
    binding = session.io_binding()
    sources = [_place(settings, *pair) for pair in inputs.items()]
    for source in sources:
        binding.bind_input(*source)
    for pair in outputs.items():
        binding.bind_output(*_place(settings, *pair))
    start, arrays = _starter(session, binding), [*inputs.values(), *outputs.values()]
    if settings.device == CPU or settings.cuda_graph:
        return start

    def copy_and_start(run_options: Any) -> None:
        with gate:
            _await_producers(settings, arrays)
            for source in sources:  # binding is what copies an input to where its readers run
                binding.bind_input(*source)
            start(run_options)

    return copy_and_start


def run_on_gpu(
    session: Any, settings: Settings, inputs: Mapping[str, Array], outputs: Sequence[Port]
) -> list[Array]:
    """Runs the session, and returns new outputs of any shapes, which stay in GPU memory."""
    binding = session.io_binding()
    _await_producers(settings, list(inputs.values()))
    for pair in inputs.items():
        binding.bind_input(*_place(settings, *pair))
    for port in outputs:
        binding.bind_output(port.name, "cuda", settings.device.number)
    flushing(session.run_with_iobinding, binding)

    def described(port: Port, value: Any) -> Array:
        size = value.tensor_size_in_bytes()
        if size == 0:
            return np.empty(value.shape(), port.dtype)
        memory = cuda.at_address(value.data_ptr(), size, (value, binding, session))
        return memory.view(port.dtype).reshape(value.shape()).view(DeviceArray)

    return list(map(described, outputs, binding.get_outputs()))
