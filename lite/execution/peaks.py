"""Decides when the working memory of an unusually large run is given back.

A session keeps its memory between runs, since fresh pages are slow. After a single 8K picture that
can be gigabytes. So a run is *rare* if its inputs are several times as large as all the recent
ones, and its memory is freed as soon as it ends. If that size runs on, it keeps its memory until
the size falls again. A large size that comes back soon is no longer rare.
"""

import collections
import math
from collections.abc import Sequence

from lite.program import Shape

_FACTOR = 4
_RECENT = 16  # changes of size
_LEAST_SECONDS = 0.05  # A shorter run cannot have touched much fresh memory.


def _elements(shapes: Sequence[Shape]) -> int:
    return sum(math.prod(size or 0 for size in shape) for shape in shapes)


class Peaks:
    def __init__(self, dumped: Sequence[Shape]) -> None:
        self._sizes = collections.deque(
            [_elements(dumped)] * all(None not in s for s in dumped), _RECENT
        )
        self.is_rare = False  # The next run is the first of a rare size.
        self._was_freed = self._runs_on = False

    def frees_before(self, shapes: Sequence[Shape]) -> bool:
        """Takes note of the next run's shapes, and tells whether to free the last run's memory."""
        if not self._sizes:  # A model with open sizes has no usual ones before its first run.
            self._sizes.append(_elements(shapes))
        size, last = _elements(shapes), self._sizes[-1]
        if size == last:
            self._runs_on = self._was_freed
            return False
        frees = self._runs_on and size * _FACTOR <= last
        self.is_rare = size >= _FACTOR * max(self._sizes)
        self._was_freed = self._runs_on = False
        self._sizes.append(size)
        return frees

    def frees_after(self, seconds: float) -> bool:
        """Takes note that the rare run has ended, and tells whether to free its memory."""
        self.is_rare, self._was_freed = False, seconds >= _LEAST_SECONDS
        return self._was_freed
