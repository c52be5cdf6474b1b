"""Defines how a value can depend on the batch of N rows that a run is given."""

import enum
from typing import NamedTuple

from lite.ir.origin import Origin
from lite.ir.rows.counts import ONE, ROWS, Count


class Rows(NamedTuple):
    """One axis holds the rows, and each row's part comes from that row alone.

    The axis has `outer * N * inner` entries, in that order.
    """

    axis: int
    outer: Count = ONE
    inner: Count = ONE

    @property
    def length(self) -> Count:
        return self.outer * ROWS * self.inner


class Numbering(NamedTuple):
    """Each element is its own row's number, as in `arange(N)`. It only serves as an index."""

    rows: Rows


class Rowless(enum.Enum):
    SHARED = enum.auto()  # It is the same in every batch, as weights are.
    COUNTED = enum.auto()  # It depends on N, as `x.shape[0]` does. It may give shapes, but no data.


class Mixed(NamedTuple):
    """Marks a value that may mix the rows, and says at which operator the proof failed and why."""

    operator: Origin
    reason: str


SHARED, COUNTED = Rowless
State = Rows | Numbering | Rowless | Mixed
