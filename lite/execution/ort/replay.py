"""Runs a session whose kernels are recorded once as a CUDA graph, and replayed from then on.

A graph holds addresses. So it has inputs and outputs of its own, and runs take turns. ONNX Runtime
keeps a graph for each thread, so one thread of its own does them all.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lite.errors import UnsupportedModel
from lite.execution.ort import bound, cuda
from lite.execution.ort.recording import gate
from lite.ir.dtypes import Array
from lite.program import Port, Program
from lite.settings import Settings


def require_recordable(program: Program) -> None:
    has_sizes = all(all(port.shape) for port in (*program.inputs, *program.outputs))
    if len(program.stages) != 1 or program.checks or program.is_random or not has_sizes:
        raise UnsupportedModel(
            "a CUDA graph cannot hold sizes that depend on values, empty tensors, random "
            "numbers or checks of values. Run it without cuda_graph"
        )


class Replay:
    def __init__(self, session: Any, program: Program, settings: Settings, stream: int) -> None:
        from concurrent.futures import ThreadPoolExecutor

        self._settings, self._stream = settings, stream
        self._thread = ThreadPoolExecutor(1, "lite-graph")
        self._inputs = [self._room(port) for port in program.inputs]
        self._outputs = [self._room(port) for port in program.outputs]
        inputs = zip(program.inputs, self._inputs, strict=True)
        self._start = bound.bind(
            session,
            settings,
            {port.name: room for port, room in inputs if port.name in program.stages[0].inputs},
            {port.name: room for port, room in zip(program.outputs, self._outputs, strict=True)},
        )
        self._thread.submit(self._record).result()

    def _record(self) -> None:
        with gate.alone():
            self._start(None)

    def _room(self, port: Port) -> Array:
        shape = [size or 0 for size in port.shape]
        size = math.prod(shape) * port.dtype.itemsize
        memory = cuda.allocate(self._settings.device.number, size, pinned=False)
        return memory.view(port.dtype).reshape(shape)

    def run_into(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        """Replays the graph between contiguous arrays, which are on the host or the GPU."""
        self._thread.submit(self._replay, inputs, outputs).result()

    def _replay(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        number = self._settings.device.number
        with gate:
            bound.await_producers(self._settings, [*inputs, *outputs])
            cuda.copy_on(number, self._stream, zip(self._inputs, inputs, strict=True))
            self._start(None)
            cuda.copy_on(number, self._stream, zip(outputs, self._outputs, strict=True))
            cuda.finish(number, self._stream)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        outputs = [np.empty(room.shape, room.dtype) for room in self._outputs]
        self.run_into([np.ascontiguousarray(array) for array in inputs], outputs)
        return outputs
