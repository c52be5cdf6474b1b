"""Runs many inputs, joined along axis 0 where the caller allows it and the graph proves it safe."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from lite.errors import InvalidInput, OutOfMemory, RunFailed
from lite.inputs.feeds import Feed
from lite.network import Network
from lite.workers.independence import Independence

Outcome = Feed | InvalidInput | RunFailed


class Runner:
    """Runs feeds on a network, up to `batch_size` of them at once. Threads may share it.

    Feeds are joined or cut only in a form for which `independence` holds. Others run one by one.
    After each run of the network, `on_run` gets the number of feeds in it, and its seconds.
    """

    def __init__(
        self,
        network: Network,
        batch_size: int | None = None,
        independence: Independence | None = None,
    ) -> None:
        self.network, self.batch_size, self._independence = network, batch_size, independence
        self.on_run: Callable[[int, float], None] = lambda feeds, seconds: None
        self._too_large = float("inf")  # the fewest bytes of input that have run out of memory

    def run(self, feeds: Sequence[Outcome]) -> list[Outcome]:
        """Returns each feed's outputs, or why it has none.

        An error among `feeds` stays in place.
        """
        outcomes = list(feeds)
        for batch in self.batches(feeds):
            for at, outcome in zip(batch, self.run_batch(list(batch.values())), strict=True):
                outcomes[at] = outcome
        return outcomes

    def batches(self, feeds: Sequence[Outcome]) -> list[dict[int, Feed]]:
        """Sorts the feeds into those that may share a run, each under its place in `feeds`."""
        groups = dict[object, list[tuple[int, Feed]]]()
        for at, feed in enumerate(feeds):
            if isinstance(feed, dict):
                joins = len(feeds) > 1 and self._rows(feed)
                groups.setdefault(_form(feed) if joins else at, []).append((at, feed))
        size = self.batch_size or 1
        return [dict(g[at : at + size]) for g in groups.values() for at in range(0, len(g), size)]

    def _rows(self, feed: Feed) -> int:
        """Returns the size of axis 0 if the feed may be joined and cut there, and otherwise 0."""
        sizes = {len(values) if values.size and values.ndim else 0 for values in feed.values()}
        if self._independence is None or len(sizes) != 1 or 0 in sizes:
            return 0
        return sizes.pop() if self._independence.holds(_form(feed)) else 0

    def run_batch(self, feeds: Sequence[Feed]) -> list[Outcome]:
        """Runs one of `batches`, or a part of one. If it fails, each half runs on its own."""
        try:
            if len(feeds) == 1:
                return [self._fitted(feeds[0], 1)]
            outputs = self._fitted(_join(feeds), len(feeds))
        except (InvalidInput, RunFailed, MemoryError) as error:
            if len(feeds) == 1:
                return [stated(error)]
        else:
            ends = np.cumsum([0, *map(self._rows, feeds)]).tolist()
            return [_part(outputs, ends[at], ends[at + 1]) for at in range(len(feeds))]
        return self.run_batch(feeds[: len(feeds) // 2]) + self.run_batch(feeds[len(feeds) // 2 :])

    def _fitted(self, feed: Feed, count: int) -> Feed:
        """Runs a feed whole if that fits in memory, and else in halves."""
        size = sum(values.nbytes for values in feed.values())
        if size < self._too_large or self._rows(feed) < 2:
            try:
                return self._counted(feed, count)
            except (OutOfMemory, MemoryError):
                if self._rows(feed) < 2:
                    raise
                self._too_large = size
        rows = self._rows(feed)
        halves = _part(feed, 0, rows // 2), _part(feed, rows // 2, rows)
        return _join([self._fitted(half, -(-count // 2)) for half in halves])

    def _counted(self, feed: Feed, count: int) -> Feed:
        start, has_run = time.perf_counter(), True
        try:
            return self.network.run(feed)
        except InvalidInput:
            has_run = False
            raise
        finally:
            if has_run:
                self.on_run(count, time.perf_counter() - start)


def stated(error: InvalidInput | RunFailed | MemoryError) -> InvalidInput | RunFailed:
    """Copies an error without its traceback, whose frames would keep a batch's arrays alive."""
    if isinstance(error, MemoryError):
        return OutOfMemory("it needs more memory than there is")
    return type(error)(str(error))


def _form(feed: Feed) -> tuple[tuple[str, tuple[int, ...]], ...]:
    return tuple((name, values.shape[1:]) for name, values in feed.items())


def _join(feeds: Sequence[Feed]) -> Feed:
    return {name: np.concatenate([feed[name] for feed in feeds]) for name in feeds[0]}


def _part(feed: Feed, start: int, stop: int) -> Feed:
    return {name: values[start:stop] for name, values in feed.items()}
