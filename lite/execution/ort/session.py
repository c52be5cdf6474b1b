"""Opens a program's stages and runs them. Any number of threads may run a session at once."""

import contextlib
import ctypes
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from lite.errors import Error, OutOfMemory, RunFailed, UnsupportedModel
from lite.execution.ort import bound, cuda, forks, origins
from lite.execution.ort.arena import Arena
from lite.execution.ort.checks import Checks
from lite.execution.ort.interrupts import RunWatchdog, stoppable
from lite.execution.ort.opening import open_session
from lite.execution.ort.providers import PROVIDERS
from lite.execution.ort.recording import gate
from lite.execution.ort.replay import Replay, require_recordable, unrecordable
from lite.execution.ort.threads import flushing
from lite.ir.dtypes import Array
from lite.program import HostStage, OnnxStage, Port, Program
from lite.settings import CPU, Settings

Result = TypeVar("Result")

Binder = Callable[[Sequence[Array], Sequence[Array]], Callable[[], None]]

_WORTH_BINDING = 2**19  # bytes


def _large_outputs(program: Program) -> list[tuple[list[int], np.dtype[Any]]] | None:
    """Returns the outputs' shapes and types, if they are known and large enough to bind."""
    forms = [([size or 0 for size in port.shape], port.dtype) for port in program.outputs]
    sizes = [math.prod(shape) * dtype.itemsize for shape, dtype in forms]
    return forms if all(sizes) and sum(sizes) > _WORTH_BINDING else None


def _room(port: Port) -> Array:
    return np.empty([size or 0 for size in port.shape], port.dtype)


class Session:
    def __init__(self, program: Program, settings: Settings) -> None:
        self.program, self.settings = program, settings
        self.input_names = [port.name for port in program.inputs]
        self._output_names = [port.name for port in program.outputs]
        self._is_simple, self._checks = len(program.stages) == 1, Checks(program, settings)
        self._results = [*program.outputs, *self._checks.verdicts]
        self._watchdog = RunWatchdog()
        self._large_outputs = _large_outputs(program) if settings.device == CPU else None
        self._on_cuda = PROVIDERS[settings.device.kind].cuda_memory
        self._gate = gate if self._on_cuda else contextlib.nullcontext()
        self._direct: Callable[..., list[Array]] | None = None  # ONNX Runtime's own `run`
        self._arena: Arena | None = None
        self._replay: Replay | None = None
        try:
            self._open_graph() if settings.cuda_graph else self._open(settings)
        except Error:
            raise
        except Exception as error:
            if isinstance(failure := self._failure(error), OutOfMemory):
                raise failure from None
            raise UnsupportedModel(f"ONNX Runtime refuses it: {failure}") from None
        (first, *_), on_gpu = program.stages, PROVIDERS[settings.device.kind].on_gpu
        is_plain = self._is_simple and not (program.checks or on_gpu)
        if is_plain and set(first.inputs) == set(self.input_names):
            self._direct = bound.runner(
                self.ort_sessions[0], PROVIDERS[settings.device.kind].serialized
            )
        forks.watch(self._after_fork)

    def _open(self, settings: Settings) -> None:
        def open_all() -> list[Any]:
            return [
                open_session(stage, self._for_stage(stage, settings))
                if isinstance(stage, OnnxStage)
                else None
                for stage in self.program.stages
            ]

        with self._gate:
            self._arena = None if settings.memory_limit is None else Arena(settings, open_all)
            self.ort_sessions = self._arena.sessions if self._arena else open_all()

    def _for_stage(self, stage: OnnxStage, settings: Settings) -> Settings:
        """Returns settings with the stage's nodes, and the ranges of its dynamic inputs.

        They hold no ranges if the stage also reads a value that has no range.
        """
        ranges = dict(zip(self.input_names, settings.shape_ranges, strict=False))
        dynamic = [port.name for port in self.program.inputs if None in port.shape]
        known = [n for n in dynamic if n in stage.inputs and ranges.keys() >= set(stage.inputs)]
        named = tuple(ranges[name]._replace(name=name) for name in known)
        return replace(settings, shape_ranges=named, ops=stage.ops)

    def _open_graph(self) -> None:
        require_recordable(self.program)
        self._stream = cuda.Stream(self.settings.device.number)
        stream = self.settings.stream or self._stream.handle
        settings = replace(self.settings, stream=stream, record_placement=True)
        try:
            self._open(settings)
        except Exception:  # ONNX Runtime refuses a copy to the CPU first, and names no node.
            self._open(replace(settings, cuda_graph=False))
            self._require_gpu_alone()
            raise
        self._require_gpu_alone()
        self._replay = Replay(self.ort_sessions[0], self.program, self._results, settings)

    def _require_gpu_alone(self) -> None:
        if left := origins.cpu_nodes(self.program, self.ort_sessions):  # a replay would skip them
            raise unrecordable(f"{left[0]}, runs on the CPU")

    @property
    def provider(self) -> str:
        return PROVIDERS[self.settings.device.kind].name if any(self.ort_sessions) else "numpy"

    def __del__(self) -> None:
        with self._gate:  # freeing GPU memory must wait for a recording too
            self.ort_sessions = []
            self._arena = self._replay = self._direct = None

    def _after_fork(self) -> None:
        """Leaks the session in a forked child, where freeing it would wait for lost threads."""
        if self.settings.threads > 1:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def _failure(self, error: Exception, origin: str = "") -> RunFailed:
        return origins.explained(error, self.program, self.settings, origin)

    def _recovered(self, error: Exception, action: Callable[[], Result]) -> Result:
        """Tries `action` again if a bounded arena ran out, and else raises lite's error.

        Earlier runs may have left the arena in blocks that are too small for this one.
        """
        if self._arena is not None and isinstance(self._failure(error), OutOfMemory):
            self._arena.release()
            try:
                return action()
            except Exception as again:
                error = again
                self._arena.release()
        raise self._failure(error) from None

    def _tried(self, action: Callable[[], Result]) -> Result:
        try:
            if self._on_cuda and self._replay is None:  # a replay passes the gate by itself
                with gate:
                    return action()
            return action()
        except Exception as error:
            return self._recovered(error, action)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """Runs the program from arrays on the host to new ones.

        The results are copies, since ONNX Runtime's own arrays would keep its arena alive.
        """
        if self._replay is not None:
            given = [np.require(array, requirements=["C", "A"]) for array in inputs]
            outputs = [_room(port) for port in self.program.outputs]
            self._checked(self._replayed, given, outputs)()
            return outputs
        if self._large_outputs is not None:
            outputs = self._tried(lambda: [np.empty(*form) for form in self._large_outputs or ()])
            if run := self.bind(inputs, outputs):
                run()
                return outputs
        size = sum([array.nbytes for array in inputs])
        if size > self._watchdog.quick_up_to or stoppable:
            return self._watchdog.watch(size, functools.partial(self._run, inputs))
        results = self.run_quickly(dict(zip(self.input_names, inputs, strict=True)), size)
        return results or self._run(inputs, self._watchdog.unwatched)

    def run_quickly(self, feed: dict[str, Array], size: int) -> list[Array] | None:
        """Runs a short and simple program on inputs of `size` bytes, by the program's names.

        It returns None for any other, and if the run fails. `run` then tells the cause.
        """
        watchdog = self._watchdog
        if self._direct is None or size > watchdog.quick_up_to or stoppable or self._large_outputs:
            return None
        try:
            results = flushing(self._direct, self._output_names, feed, watchdog.unwatched)
            return list(map(np.ndarray.copy, results))
        except Exception:
            return None

    def _run(self, inputs: Sequence[Array], run_options: Any) -> list[Array]:
        self._checks.require_inputs(inputs)
        values = dict(zip(self.input_names, inputs, strict=True))
        for stage, session in zip(self.program.stages, self.ort_sessions, strict=True):
            try:
                if isinstance(stage, HostStage):
                    results = self._on_host(stage, values)
                else:
                    feed = {name: values[name] for name in stage.inputs}
                    run = functools.partial(flushing, session.run, stage.outputs, feed, run_options)
                    results = self._tried(run)
            except RunFailed as error:
                raise self._checks.failure(values) or error from None
            values.update(zip(stage.outputs, results, strict=True))
        if self.program.checks and (failure := self._checks.failure(values)):
            raise failure
        try:
            return [values[name].copy() for name in self._output_names]
        except MemoryError as error:
            raise self._failure(error) from None

    def _on_host(self, stage: HostStage, values: dict[str, Array]) -> Sequence[Array]:
        try:
            with np.errstate(all="ignore"):
                return stage.function(*(values[name] for name in stage.inputs))
        except Exception as error:
            raise self._failure(error, stage.origin) from None

    def _read(self, inputs: Sequence[Array]) -> dict[str, Array]:
        pairs = zip(self.input_names, inputs, strict=True)
        return {name: array for name, array in pairs if name in self.program.stages[0].inputs}

    def bind(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Callable[[], None] | None:
        """Returns a function that runs from `inputs` straight into `outputs`, or None if none can.

        The caller keeps the arrays alive. A DeviceArray is on the session's device.
        """
        # A binding would run the session without the lock that such a provider needs.
        serialized = PROVIDERS[self.settings.device.kind].serialized
        if serialized or not (self._is_simple and bound.can_bind(inputs, outputs)):
            return None
        return self._checked(self._replayed if self._replay else self._bound, inputs, outputs)

    def _checked(
        self, bind: Binder, inputs: Sequence[Array], outputs: Sequence[Array]
    ) -> Callable[[], None]:
        """Binds the outputs and the checks' verdicts, and has each run judged."""
        checks, verdicts = self._checks, [_room(port) for port in self._checks.verdicts]
        run = bind(inputs, [*outputs, *verdicts])

        def judged() -> None:
            checks.require_inputs(inputs)
            run()
            checks.require(verdicts)

        return judged if self.program.checks else run

    def _replayed(self, inputs: Sequence[Array], results: Sequence[Array]) -> Callable[[], None]:
        assert self._replay is not None
        waits = bound.has_producers(self.settings, [*inputs, *results])
        replay = self._replay.bind(inputs, results, self._stream.follow_default if waits else None)
        return functools.partial(self._tried, replay)

    def _bound(self, inputs: Sequence[Array], results: Sequence[Array]) -> Callable[[], None]:
        names = [port.name for port in self._results]
        sides = self._read(inputs), dict(zip(names, results, strict=True))
        start = self._tried(lambda: bound.bind(self.ort_sessions[0], self.settings, *sides))
        size, watchdog = float(sum(array.nbytes for array in inputs)), self._watchdog

        def run() -> None:
            try:
                if size > watchdog.quick_up_to or stoppable:
                    watchdog.watch(size, start)
                else:
                    start(watchdog.unwatched)
            except Exception as error:
                self._recovered(error, functools.partial(watchdog.watch, size, start))

        return run

    def run_on_gpu(self, inputs: Sequence[Array]) -> list[Array] | None:
        """Runs the program from and to CUDA memory, or returns None if it cannot run that way."""
        if self._replay is not None or not (self._is_simple and bound.can_bind(inputs, [])):
            return None
        self._checks.require_inputs(inputs)
        arguments = (self.ort_sessions[0], self.settings, self._read(inputs), self._results)
        results, count = self._tried(lambda: bound.run_on_gpu(*arguments)), len(self._output_names)
        self._checks.require(results[count:])
        return results[:count]
