"""One model's queue of requests, and the threads that run them, joined if the caller allows it."""

import collections
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from lite.batch.batching import Outcome, Runner
from lite.inputs.feeds import Feed

_QUICK = 0.0005  # seconds; about what it takes to hand a request to a thread and back


class _Waiting(NamedTuple):
    feed: Feed
    future: Future[Outcome]
    due: float  # when it stops waiting for others


def _shapes(feed: Feed) -> dict[str, tuple[int, ...]]:
    return {name: values.shape for name, values in feed.items()}


class Batcher:
    """`on_run` gets the number of requests in each run, and its seconds."""

    def __init__(
        self, runner: Runner, workers: int, wait: float, on_run: Callable[[int, float], None]
    ) -> None:
        self.network, self.batch_size = runner.network, runner.batch_size
        self._wait, self._on_run = wait, on_run
        self._waiting = collections.deque[_Waiting]()
        self._arrival = threading.Condition()
        self._runner, self._threads = runner, ThreadPoolExecutor(workers, "lite")
        self._quick: object = None  # the last run's shapes, if it was quick

    def is_quick(self, feed: Feed) -> bool:
        """Whether it needs no others, and the last run at these sizes was not worth a thread."""
        return self.batch_size is None and self._quick == _shapes(feed)

    def run(self, feeds: list[Feed]) -> list[Outcome]:
        """In the caller's thread."""
        start = time.perf_counter()
        outcomes = self._runner.run(feeds)
        self._on_run(len(feeds), seconds := time.perf_counter() - start)
        is_quick = seconds < _QUICK and isinstance(outcomes[0], dict)
        self._quick = _shapes(feeds[0]) if is_quick else None
        return outcomes

    def submit(self, feed: Feed) -> Future[Outcome]:
        """A request whose future is cancelled in time leaves the queue."""
        future = Future[Outcome]()
        future.add_done_callback(self._forget)
        with self._arrival:
            self._waiting.append(_Waiting(feed, future, time.monotonic() + self._wait))
            self._arrival.notify_all()
        self._threads.submit(self._run_next)
        return future

    def _forget(self, future: Future[Outcome]) -> None:
        if future.cancelled():
            with self._arrival:
                self._waiting = collections.deque(w for w in self._waiting if w.future != future)

    def _next_batch(self) -> list[_Waiting]:
        size = self.batch_size or 1
        with self._arrival:
            while 0 < len(self._waiting) < size:
                if (left := self._waiting[0].due - time.monotonic()) <= 0:
                    break
                self._arrival.wait(min(left, threading.TIMEOUT_MAX))
            taken = [self._waiting.popleft() for _ in range(min(size, len(self._waiting)))]
        return [request for request in taken if request.future.set_running_or_notify_cancel()]

    def _run_next(self) -> None:
        if not (batch := self._next_batch()):
            return
        try:
            outcomes = self.run([request.feed for request in batch])
        except Exception as error:
            for request in batch:
                request.future.set_exception(error)
            return
        for request, outcome in zip(batch, outcomes, strict=True):
            request.future.set_result(outcome)
