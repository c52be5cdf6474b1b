"""Defines a decoded request and its reply, in one form for the protocol and for plain requests."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from lite.inputs.feeds import Feed
from lite.inputs.room import value_count

JSON, BINARY = "application/json", "application/octet-stream"
TEXT_BYTES = 20  # of a float32 in JSON, with its comma
_CLASS_BYTES = 200  # of one top class while it is written, without its label


class Extent(NamedTuple):
    """Says how large an output is, or will be. An empty axis counts as 1."""

    rows: int
    values: int
    nbytes: int

    @classmethod
    def of(cls, shape: Sequence[int | None], itemsize: int) -> "Extent":
        values = value_count(shape)
        return cls((shape[0] or 1) if len(shape) > 1 else 1, values, values * itemsize)

    def top_bytes(self, count: int, labels: Sequence[str] | None) -> int:
        """Estimates what the `count` top classes of each row take to find and to write."""
        label = len(labels[0]) if labels else 0
        return self.nbytes + min(self.rows * count, self.values) * (_CLASS_BYTES + label)


class Reply(NamedTuple):
    """Holds an answer's body: its document as JSON, if it has one, and then its binary parts."""

    media_type: str
    document: object = None  # it may hold arrays
    binary: Sequence[bytes] = ()


class Question(NamedTuple):
    feed: Feed
    answer_bytes: Callable[[Mapping[str, Extent]], int]  # estimates the reply from the outputs
    reply: Callable[[Feed], Reply]
    timeout: float = math.inf  # the client's own, in seconds
