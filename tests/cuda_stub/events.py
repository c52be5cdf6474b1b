"""Reads what the stub has seen, in a process that runs on it."""

import contextlib
import ctypes
import tempfile


class Events(dict):
    """The rest of each line of the log, by its first word, such as `launch` or `upload`."""

    def __missing__(self, kind):
        return []

    def sizes(self, kind):
        return sorted(map(int, self[kind]))

    def launches(self, word):
        return sum(word in name for name in self["launch"])


@contextlib.contextmanager
def logged():
    """Gives the events of the block, once that has ended. None may be illegal."""
    stub, events = ctypes.CDLL("libstub.so"), Events()
    with tempfile.NamedTemporaryFile("r") as log:
        stub.stub_log(log.name.encode())
        try:
            yield events
        finally:
            stub.stub_log(None)
            for kind, _, rest in (line.rstrip().partition(" ") for line in log):
                events.setdefault(kind, []).append(rest)
            assert not events["illegal"], events["illegal"]


def steady(run):
    """The events of a call that is not the first."""
    run()
    with logged() as events:
        run()
    return events


@contextlib.contextmanager
def failing_verdicts():
    """Has every check that the GPU computes come back as failed."""
    verdict = ctypes.c_float.in_dll(ctypes.CDLL("libstub.so"), "stub_verdict")
    verdict.value = 1
    try:
        yield
    finally:
        verdict.value = 0
