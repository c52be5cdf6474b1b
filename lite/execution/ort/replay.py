"""Runs a session whose kernels are recorded as a CUDA graph, and replayed from then on.

A graph holds addresses. So it has inputs and outputs of its own, and runs take turns. ONNX Runtime
keeps a graph for each thread, and would record anew on any other, at a time that no caller expects.
So there are two from the start: the opening thread's, and that of a thread which serves the rest.
"""

import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import onnxruntime

from lite.errors import UnsupportedModel
from lite.execution.ort import bound, cuda
from lite.execution.ort.recording import gate
from lite.ir.dtypes import Array
from lite.program import HostStage, Port, Program
from lite.settings import Settings


def unrecordable(reason: str) -> UnsupportedModel:
    return UnsupportedModel(
        f"{reason}, which a CUDA graph cannot hold. Run it without `cuda_graph`"
    )


def require_recordable(program: Program) -> None:
    for stage in program.stages:
        if isinstance(stage, HostStage):
            raise unrecordable(f"{stage.origin} runs in numpy")
    if not all(all(port.shape) for port in (*program.inputs, *program.outputs)):
        raise unrecordable("it has an empty tensor, or a size that depends on values")
    if program.is_random:
        raise unrecordable("it may draw random numbers")


class Replay:
    def __init__(
        self, session: Any, program: Program, results: Sequence[Port], settings: Settings
    ) -> None:
        """Records a session that works on `settings.stream`, and is to give the `results`."""
        from concurrent.futures import ThreadPoolExecutor

        assert settings.stream is not None
        self._number, self._stream = settings.device.number, settings.stream
        self._inputs, self._results = (list(map(self._room, s)) for s in (program.inputs, results))
        inputs = zip(program.inputs, self._inputs, strict=True)
        self._start = bound.bind(
            session,
            settings,
            {port.name: room for port, room in inputs if port.name in program.stages[0].inputs},
            {port.name: room for port, room in zip(results, self._results, strict=True)},
        )
        self._unawaited = onnxruntime.RunOptions()  # A pass waits once, after its last copy.
        self._unawaited.add_run_config_entry("disable_synchronize_execution_providers", "1")
        self._turn, self._here = threading.Lock(), threading.local()
        self._server = ThreadPoolExecutor(1, "lite-graph")
        self._record()
        self._server.submit(self._record).result()

    def _room(self, port: Port) -> Array:
        shape = [size or 0 for size in port.shape]
        memory = cuda.allocate(self._number, math.prod(shape) * port.dtype.itemsize, pinned=False)
        return memory.view(port.dtype).reshape(shape)

    def _record(self) -> None:
        with gate.alone():
            self._start(None)
        self._here.has_graph = True

    def bind(
        self, inputs: Sequence[Array], results: Sequence[Array], before: Callable[[], None] | None
    ) -> Callable[[], None]:
        """Returns a function that replays the graph between contiguous arrays, anywhere.

        The caller keeps them alive. `before` may queue work that the copies are to follow.
        """
        into = cuda.queued_copies(self._stream, zip(self._inputs, inputs, strict=True))
        out_of = cuda.queued_copies(self._stream, zip(results, self._results, strict=True))
        current = cuda.Current(self._number)

        def replay() -> None:
            with self._turn, current:
                if before:
                    before()
                into()
                self._start(self._unawaited)
                out_of()
                cuda.synchronize(self._stream)

        def on_a_thread_with_a_graph() -> None:
            if hasattr(self._here, "has_graph"):
                replay()
            else:
                self._server.submit(replay).result()

        return on_a_thread_with_a_graph
