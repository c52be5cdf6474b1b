"""Measures how well two ways to run a model agree, over many inputs."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from lite.errors import InvalidInput, RunFailed, quoted
from lite.ir.dtypes import Array
from lite.tools.comparing import Difference, compare, sums_of_squares

Arrays = Mapping[str, Array]
Key = str | int | None  # an input's file, or its place in a list; None for the only input


class Agreement(NamedTuple):
    """Says how well two ways to run a model agree on one output, over all inputs."""

    name: str
    error: float  # the largest, as in a `Difference`
    norm: float  # that of the differences, over the larger of the two sides' norms
    top1: float | None  # the share of items with the same top class; None without classes
    worst_input: Key


class Comparison(NamedTuple):
    differences: list[Difference]  # the largest of each output
    agreements: list[Agreement]
    inputs: int
    worst_input: Key  # the furthest beyond a limit, or the nearest to one
    worst_feed: Arrays


def _has_classes(array: Array) -> bool:
    """Tells whether an array holds scores: floats or bytes, with one long axis after the batch."""
    is_score = array.dtype.kind == "f" or array.dtype in (np.int8, np.uint8)
    return is_score and array.size > 0 and sum(size > 1 for size in array.shape[1:]) == 1


class _Tally:
    def __init__(self, first: Difference, key: Key) -> None:
        self.largest, self._key = first, key
        self._squares = np.zeros(3)  # of the differences, and of each side
        self._items = self._same = 0

    def add(self, key: Key, found: Difference, got: Array, expected: Array) -> None:
        if found.error > self.largest.error:
            self.largest, self._key = found, key
        if _has_classes(got):
            self._items += len(got)
            if got.shape == expected.shape:
                tops = (side.reshape(len(got), -1).argmax(1) for side in (got, expected))
                self._same += int(np.equal(*tops).sum())
        if not found.fault:  # so what is not finite is the same on both sides
            self._squares += sums_of_squares(got[np.isfinite(got)], expected[np.isfinite(expected)])

    def agreement(self) -> Agreement:
        name, error, _, fault = self.largest
        off, *sides = self._squares.tolist()
        norm = math.inf if fault else off and math.sqrt(off / max(sides))
        top1 = self._same / self._items if self._items else None
        return Agreement(name, error, norm, top1, self._key)


def _excess(found: Difference) -> float:
    return found.error / max(found.limit, 1e-30)


def compare_runs(
    run: Callable[[Arrays], Arrays],
    other: Callable[[Arrays], Arrays],
    feeds: Iterable[tuple[Key, Arrays]],
    tolerance: float = 1e-3,
    steps: int = 0,
) -> Comparison:
    """Compares two ways to run a model on the feeds.

    Only the current and the worst feed are held.
    """
    tallies: dict[str, _Tally] = {}
    worst: tuple[float, Key, Arrays] = (-1, None, {})
    count = 0
    for key, feed in feeds:
        try:
            got, expected = run(feed), other(feed)
        except (InvalidInput, RunFailed) as error:
            if key is None:
                raise
            raise type(error)(f"the sample {quoted(key, 4096)}: {error}") from None
        for found in compare(got, expected, tolerance, steps):
            tally = tallies.setdefault(found.name, _Tally(found, key))
            tally.add(key, found, got[found.name], expected[found.name])
            if _excess(found) > worst[0]:
                worst = _excess(found), key, feed
        count += 1
    if not count:
        raise InvalidInput("there are no samples")
    largest = [tally.largest for tally in tallies.values()]
    return Comparison(largest, [t.agreement() for t in tallies.values()], count, *worst[1:])
