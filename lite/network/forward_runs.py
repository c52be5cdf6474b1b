"""Runs a network on its bound tensors, with `forward`, `wait` and the callbacks.

`forward` wraps a run in a `Job`, hands that to the network's one worker thread, and closes the
gates of the tensors, so that touching one waits for the run. Whichever thread first needs the
result computes it. The next `forward` or `wait` opens the gates again and raises any error. Once
a run has proved too short for a thread, later ones on the same memory take place inside `forward`.
"""

import collections
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from lite.execution.ort import forks
from lite.network.binding import Binding, lookup
from lite.network.jobs import Job
from lite.tensor import Tensor

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

TensorCallback = Callable[[dict[str, Tensor]], object]

_WORTH_A_THREAD = 0.0005  # seconds; a shorter run takes place inside `forward`


class ForwardRuns:
    """This is the stateful half of `Network`, which inherits it to spare `forward` a call."""

    def __init__(self) -> None:
        self.on_start: TensorCallback | None = None
        self.on_finish: TensorCallback | None = None
        self.on_done: Callable[[], object] | None = None
        self._binding: Binding | None = None
        self._lock = threading.RLock()
        self._worker: ThreadPoolExecutor | None = None
        self._worker_id: int | None = None
        self._job: Job | None = None
        self._callbacks: Future[None] | None = None  # the last to be queued; they run in order
        self._callback_errors = collections.deque[BaseException]()  # not yet raised to a caller
        self._is_quick = self._unfinished = False  # unfinished: `wait` has yet to call `on_finish`
        forks.watch(self._after_fork)

    def _after_fork(self) -> None:
        self._lock, self._worker = threading.RLock(), None
        self._worker_id = self._callbacks = None
        if self._job is not None:
            self._job.after_fork()

    def _new_binding(self) -> Binding:
        raise NotImplementedError

    def _release(self) -> None:
        """Lets the last run end, and drops the tensors and the worker. The lock must be held."""
        self._settle()
        self._binding = self._job = self._callbacks = None
        self._is_quick = False
        if self._worker is not None:
            self._worker.shutdown(wait=False)
            self._worker = None

    def _tensors(self) -> Binding:
        with self._lock:
            if self._binding is None:
                self._binding = self._new_binding()
            return self._binding

    def input(self, name: str) -> Tensor:
        """Returns the bound tensor that `forward` reads. It starts as zeros of the dumped shape."""
        return lookup("input", self._tensors().inputs, name)

    def output(self, name: str) -> Tensor:
        """Returns the bound tensor that `forward` writes. Reading it waits for the run."""
        return lookup("output", self._tensors().outputs, name)

    def input_items(self, name: str) -> tuple[Tensor, ...]:
        """Returns a tensor for each item on the input's first axis. From now on they feed it."""
        return tuple(self._tensors().split(name))

    def forward(self, block: bool = False) -> bool:
        """Starts a run from the input tensors to the output tensors. Runs take place one at a time.

        With `block` the run is computed on this thread, before the call returns. A very short run
        always is, and then gives True: there is nothing to wait for but `on_finish`. An error of an
        earlier run or callback that nobody has seen is raised, and no run starts.
        """
        with self._lock:
            binding = self._binding or self._tensors()
            if (job := self._job) is not None:
                self._settle()
                if job.unreported:
                    self._raise_errors(job)
            if self._callback_errors:
                self._raise_errors(None)
            if self.on_start is not None:
                self.on_start(dict(binding.inputs))
            if binding.items:
                binding.gather()
            shapes_fit = True
            if not binding.is_current():
                self._is_quick, shapes_fit = False, binding.renew()
            self._unfinished = False
            if self._is_quick and self.on_done is None:
                binding.compute()
            else:
                self._launch(binding, at_once=block or not shapes_fit)
            self._unfinished = self.on_done is None
            return self._job is None

    def _launch(self, binding: Binding, at_once: bool) -> None:
        compute, on_done = binding.compute, self.on_done

        def timed() -> None:
            start = time.perf_counter()
            compute()
            self._is_quick = time.perf_counter() - start < _WORTH_A_THREAD

        def in_background() -> None:
            self._worker_id = threading.get_ident()
            job.complete()
            if on_done is None:
                return
            try:
                on_done()
                if self.on_finish is not None and job.error is None:
                    self.on_finish(dict(binding.outputs))
            except BaseException as error:
                self._callback_errors.append(error)

        job = Job(timed)
        if at_once:  # so that a wrong shape raises here
            job.result()
        binding.input_gate.wait, binding.output_gate.wait = job.complete, job.result
        self._job = job
        if self._worker is None:
            from concurrent.futures import ThreadPoolExecutor

            self._worker = ThreadPoolExecutor(1, "lite")
        future = self._worker.submit(in_background)
        if on_done is not None:
            self._callbacks = future

    def _settle(self) -> None:
        """Lets the last run end, and opens the gates of the tensors."""
        job, self._job = self._job, None
        if job is not None and self._binding is not None:
            job.complete()
            self._binding.input_gate.wait = self._binding.output_gate.wait = None
            self._unfinished &= job.error is None

    def _raise_errors(self, job: Job | None) -> None:
        """Raises the run's error, or else the callbacks' first, with the others as its notes."""
        errors = [job.error] if job is not None and job.error is not None else []
        with self._lock:
            errors += [self._callback_errors.popleft() for _ in range(len(self._callback_errors))]
        for other in errors:
            if other is not errors[0]:
                errors[0].add_note(f"a callback also raised {other!r}")
        if errors:
            raise errors[0]

    def wait(self) -> None:
        """Returns once the last run and its callbacks have ended, or raises their error."""
        job, callbacks = self._job, self._callbacks
        if callbacks is not None and self._worker_id != threading.get_ident():
            callbacks.exception()  # without the lock: a callback may use the network
        if job is not None:
            with self._lock:
                if self._job is job:
                    self._settle()
        if self._callback_errors or (job is not None and job.error is not None):
            self._raise_errors(job)
        if self.on_finish is not None and self._unfinished:
            self._unfinished = False
            self.on_finish(dict(self._tensors().outputs))
