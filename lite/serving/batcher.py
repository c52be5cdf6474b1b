"""Queues one model's decoded requests, and runs them on threads, joined where that is allowed."""

import collections
import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from typing import NamedTuple

from lite.errors import RunFailed
from lite.execution.ort.interrupts import Stop, Stopped
from lite.inputs.feeds import Feed
from lite.serving.costs import Cost
from lite.workers.batching import Outcome, Runner

_QUICK = 0.0005  # seconds; about what it takes to hand a request to a thread and back


class _Request(NamedTuple):
    feed: Feed
    cost: Cost
    future: Future[Outcome]  # it never counts as running, so that it can always be cancelled
    due: float  # when it stops waiting for others


def _shapes(feed: Feed) -> dict[str, tuple[int, ...]]:
    return {name: values.shape for name, values in feed.items()}


def _weight(requests: Iterable[_Request]) -> int:
    return sum(request.cost.held + request.cost.largest for request in requests)


class Batcher:
    """Joins requests into runs.

    A request waits up to `wait` seconds for others. The largest tensors of those that share a run
    come to no more than `most_bytes`.
    """

    def __init__(self, runner: Runner, workers: int, wait: float, most_bytes: int) -> None:
        self._runner, self._wait, self._most_bytes = runner, wait, most_bytes
        self._threads = ThreadPoolExecutor(workers, "lite")
        self._change = threading.Condition()
        self._waiting = collections.deque[_Request]()
        self._running: dict[Stop, Sequence[_Request]] = {}
        self._quick: object = None  # the last run's shapes, if it was quick
        # Where values decide an output's size, they decide the time too.
        is_steady = all(None not in info.shape for info in runner.network.outputs)
        self._may_be_quick = is_steady and runner.batch_size is None

    def is_quick(self, feed: Feed) -> bool:
        """Tells whether a feed may skip the queue: nothing runs, and its sizes were just quick."""
        return self._may_be_quick and not self._running and self._quick == _shapes(feed)

    def run(self, feeds: Sequence[Feed]) -> list[Outcome]:
        """Runs feeds that may be joined, in the caller's thread."""
        start, self._quick = time.perf_counter(), None
        outcomes = self._runner.run_batch(feeds)
        if time.perf_counter() - start < _QUICK and isinstance(outcomes[0], dict):
            self._quick = _shapes(feeds[0])
        return outcomes

    def submit(self, feed: Feed, cost: Cost) -> Future[Outcome]:
        """Queues a request. Cancelling the future takes it out of the queue, or stops its run."""
        future = Future[Outcome]()
        future.add_done_callback(self._forget)
        with self._change:
            self._waiting.append(_Request(feed, cost, future, time.monotonic() + self._wait))
            self._change.notify_all()
        self._threads.submit(self._run_next)
        return future

    def _forget(self, future: Future[Outcome]) -> None:
        """Drops a cancelled request, and stops a run once most of its work is for nobody.

        The requests that are still wanted then run again.
        """
        if not future.cancelled():
            return
        with self._change:
            self._waiting = collections.deque(r for r in self._waiting if r.future != future)
            self._change.notify_all()
            for stop, batch in self._running.items():
                if 2 * _weight(r for r in batch if r.future.cancelled()) > _weight(batch):
                    stop.set()

    def _next_requests(self) -> list[_Request]:
        size, taken, room = self._runner.batch_size or 1, list[_Request](), self._most_bytes
        with self._change:
            while 0 < len(self._waiting) < size:
                if (left := self._waiting[0].due - time.monotonic()) <= 0:
                    break
                self._change.wait(min(left, threading.TIMEOUT_MAX))
            while self._waiting and len(taken) < size:
                if (room := room - self._waiting[0].cost.largest) < 0 and taken:
                    break
                taken.append(self._waiting.popleft())
        return taken

    def _run_next(self) -> None:
        requests = self._next_requests()
        try:
            for places in self._runner.batches([request.feed for request in requests]):
                self._run_batch([requests[place] for place in places])
        except Exception as error:
            for request in requests:
                _settle(request.future.set_exception, error)

    def _run_batch(self, batch: list[_Request]) -> None:
        stop = Stop()
        with self._change:
            if not (batch := [request for request in batch if not request.future.cancelled()]):
                return
            self._running[stop] = batch
        try:
            with stop:
                outcomes = self.run([request.feed for request in batch])
        except Stopped:
            outcomes = None
        finally:
            with self._change:
                del self._running[stop]
        if outcomes is not None:
            for request, outcome in zip(batch, outcomes, strict=True):
                _settle(request.future.set_result, outcome)
        elif any(request.future.cancelled() for request in batch):
            self._run_batch(batch)
        else:
            raise RunFailed("the run was stopped")


def _settle(setter: Callable[..., None], value: object) -> None:
    with contextlib.suppress(InvalidStateError):  # it was cancelled, or has its outcome
        setter(value)
