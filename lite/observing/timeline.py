"""Records spans of time, in the Trace Event JSON that Perfetto and Chrome open."""

import contextlib
import itertools
import json
import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

from lite.files import whole_file

_MOST_LEVELS = 32


class TimeSpan(NamedTuple):
    name: str
    kind: str
    start: int  # nanoseconds of `time.perf_counter_ns`
    end: int
    details: Mapping[str, Any] = {}


class OperatorTime(NamedTuple):
    """Holds an operator's time. `variable` is its result's name, such as "layer1.0.conv.RELU"."""

    name: str
    variable: str
    nanoseconds: int
    details: Mapping[str, Any]


_Spans = list[tuple[int, TimeSpan]]  # each with its thread
_recording: list[tuple["Timeline", _Spans]] = []


class Timeline:
    """Records every `scope` and every profiled run while its `with` block lasts."""

    def __init__(self) -> None:
        self._spans: _Spans = []

    def __enter__(self) -> Self:
        _recording.append((self, self._spans))
        return self

    def __exit__(self, *_: object) -> None:
        _recording.remove((self, self._spans))

    def save(self, path: str | os.PathLike[str]) -> None:
        # Spans were added from the inside out: of two equal ones, the later holds the earlier.
        spans = self._spans[::-1]
        spans.sort(key=lambda pair: (pair[1].start, -pair[1].end))
        origin = spans[0][1].start if spans else 0
        events = [
            {
                "name": span.name,
                "cat": span.kind,
                "ph": "X",
                "ts": (span.start - origin) / 1000,
                "dur": (span.end - span.start) / 1000,
                "pid": 0,
                "tid": thread,
                "args": span.details,
            }
            for thread, span in spans
        ]
        note = "Durations are measured. A run's operators are laid end to end from its start."
        with whole_file(path) as file:
            file.write(json.dumps({"traceEvents": events, "metadata": {"note": note}}).encode())


def record(spans: Sequence[TimeSpan]) -> None:
    for _, recorded in tuple(_recording):
        recorded += [(threading.get_native_id(), span) for span in spans]


@contextlib.contextmanager
def scope(name: str) -> Iterator[None]:
    """Names a stretch of your program in every timeline that is recording."""
    start = time.perf_counter_ns()
    try:
        yield
    finally:
        record([TimeSpan(str(name), "scope", start, time.perf_counter_ns())])


def _modules(variables: Sequence[str]) -> list[tuple[str, ...]]:
    """Returns the path of modules that each variable lies in, from its dotted name.

    A made-up name, such as "ADD(a,b)[7]", lies in the modules that its neighbours share.
    """
    known = [
        None if "(" in name or "." not in name else tuple(name.split(".")[:-1][:_MOST_LEVELS])
        for name in variables
    ]

    def carried(paths: Sequence[tuple[str, ...] | None]) -> list[tuple[str, ...]]:
        start: tuple[str, ...] = ()
        return list(itertools.accumulate(paths, lambda old, new: new or old, initial=start))[1:]

    return [
        tuple(a for a, _ in itertools.takewhile(lambda p: p[0] == p[1], zip(*pair, strict=False)))
        for pair in zip(carried(known), reversed(carried(known[::-1])), strict=True)
    ]


def spans_of_run(start: int, end: int, steps: Sequence[OperatorTime]) -> list[TimeSpan]:
    """Returns spans for the operators, then for the modules around them, and last for the run."""
    times = list(itertools.accumulate((step.nanoseconds for step in steps), initial=start))
    paths = _modules([step.variable for step in steps])
    spans = [
        TimeSpan(step.name, "operator", times[at], times[at + 1], step.details)
        for at, step in enumerate(steps)
    ]
    for depth in range(max(map(len, paths), default=0), 0, -1):
        at = 0
        for path, group in itertools.groupby(path[:depth] for path in paths):
            first, at = at, at + len(list(group))
            if len(path) == depth:
                spans.append(TimeSpan(".".join(path), "module", times[first], times[at]))
    return [*spans, TimeSpan("run", "run", start, max(end, times[-1]))]
