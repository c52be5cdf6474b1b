"""Measures how well two ways to run a model agree, over many inputs."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lite.errors import InvalidInput, RunFailed, quoted
from lite.ir.dtypes import Array
from lite.tools.comparing import Difference, compare, is_label, sums_of_squares

Arrays = Mapping[str, Array]
Key = str | int | None  # an input's file, or its place in a list; None for the only input


class Agreement(NamedTuple):
    """Says how well two ways to run a model agree on one output, over all inputs."""

    name: str
    error: float  # the largest, as in a `Difference`
    norm: float  # that of the differences, over the larger of the two sides' norms
    top1: float | None  # the share of items with the same top class; None without classes
    worst_input: Key


class Measures(NamedTuple):
    """Holds what a gate can bound of one output. `gates.OutputVerdict` explains the fields."""

    largest: Difference
    norm: float
    top1: float | None
    psnr: float | None
    accuracy: float | None
    reference_accuracy: float | None


class Comparison(NamedTuple):
    agreements: list[Agreement]
    measures: list[Measures]
    inputs: int
    worst_input: Key  # the furthest beyond a limit, or the nearest to one
    worst_feed: Arrays


def has_scores(array: Array) -> bool:
    """Tells whether an array holds scores: floats or bytes, with one long axis after the batch."""
    is_score = array.dtype.kind == "f" or array.dtype in (np.int8, np.uint8)
    return is_score and array.size > 0 and sum(size > 1 for size in array.shape[1:]) == 1


def has_classes(array: Array) -> bool:
    """Tells whether an array holds scores, or one index for each item."""
    return has_scores(array) or (
        is_label(array) and array.ndim > 0 and array.size == len(array) > 0
    )


def top_class(array: Array) -> Array:
    """Returns each item's index, or the number of its largest score."""
    items = array.reshape(len(array), -1)
    return np.asarray(items.argmax(1) if has_scores(array) else items[:, 0])


class _Tally:
    def __init__(self, first: Difference, key: Key) -> None:
        self.largest, self._key = first, key
        self._squares = np.zeros(3)  # of the differences, and of each side
        self._items = self._same = self._values = self._equal = 0
        self._low, self._high = math.inf, -math.inf  # of the reference's values
        self._is_label, self._classes = False, math.inf
        self._tops: tuple[list[int], list[int]] = ([], [])

    def add(self, key: Key, found: Difference, got: Array, expected: Array) -> None:
        if found.error > self.largest.error:
            self.largest, self._key = found, key
        self._is_label, self._values = is_label(got), self._values + got.size
        self._items += len(got) if has_scores(got) else 0
        if got.shape == expected.shape and has_classes(got) and expected.dtype.kind in "biuf":
            mine, theirs = top_class(got), top_class(expected.astype(np.float64))
            self._tops[0].extend(mine.tolist())
            self._tops[1].extend(theirs.tolist())
            self._same += int(np.count_nonzero(mine == theirs))
            self._classes = min(self._classes, got[0].size if has_scores(got) else math.inf)
        if found.fault:
            return
        if self._is_label:
            self._equal += int(np.count_nonzero(got.ravel() == expected.ravel()))
        finite = expected[np.isfinite(expected)]  # What is not finite is the same on both sides.
        self._squares += sums_of_squares(got[np.isfinite(got)], finite)
        if got.itemsize == 1:
            self._low, self._high = 0, 255
        elif finite.size:
            self._low = min(self._low, float(finite.min()))
            self._high = max(self._high, float(finite.max()))

    def agreement(self) -> Agreement:
        name, error, _, fault = self.largest
        off, *sides = self._squares.tolist()
        norm = math.inf if fault else off and math.sqrt(off / max(sides))
        top1 = self._same / self._items if self._items else None
        return Agreement(name, error, norm, top1, self._key)

    def _psnr(self) -> float:
        """Takes for the peak the range of a byte, or else that of the reference's values."""
        if not (off := float(self._squares[0])):
            return math.inf
        peak = self._high - self._low or abs(self._high)
        return 20 * math.log10(peak) - 10 * math.log10(off / self._values) if peak else -math.inf

    def measures(self, classes: Sequence[int] | None) -> Measures:
        accuracy: list[float | None] = [None, None]
        if classes and len(classes) == len(self._tops[0]) and max(classes) < self._classes:
            accuracy = [float(np.equal(tops, classes).mean()) for tops in self._tops]
        if self._is_label:
            same = self._equal / self._values if self._values else 1.0
            return Measures(self.largest, 1 - same, same, None, *accuracy)
        _, _, norm, top1, _ = self.agreement()
        return Measures(
            self.largest, norm, top1, None if self.largest.fault else self._psnr(), *accuracy
        )

    def described_items(self) -> str:
        """Says what classes this output gave, for an error."""
        kinds = "" if self._classes == math.inf else f" of {self._classes:,} classes"
        return f"{quoted(self.largest.name)} has {len(self._tops[0]):,} items{kinds}"


def _excess(found: Difference) -> float:
    return found.error / max(found.limit, 1e-30)


def compare_runs(
    run: Callable[[Arrays], Arrays],
    other: Callable[[Arrays], Arrays],
    feeds: Iterable[tuple[Key, Arrays]],
    tolerance: float = 1e-3,
    steps: int = 0,
    classes: Sequence[int] | None = None,
) -> Comparison:
    """Compares two ways to run a model on the feeds, whose items may have true `classes`.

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
    measures = [tally.measures(classes) for tally in tallies.values()]
    if classes is not None and all(m.accuracy is None and not m.largest.fault for m in measures):
        raise InvalidInput(
            f"`classes` has {len(classes):,} numbers up to {max(classes, default=0):,}, and "
            + ", ".join(tally.described_items() for tally in tallies.values())
        )
    return Comparison([t.agreement() for t in tallies.values()], measures, count, *worst[1:])
