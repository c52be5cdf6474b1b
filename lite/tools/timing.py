"""Times runs, on one network or on several copies at once."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from lite.network import Network
from lite.network.feeds import Feed


class Timing(NamedTuple):
    times: list[float]  # milliseconds, of every run of every copy
    seconds: float  # by the wall clock

    def statistics(self) -> dict[str, float]:
        if not self.times:
            return {"runs": 0, "total_ms": 0.0}
        times = np.array(self.times)
        return {
            "runs": len(times),
            "total_ms": float(times.sum()),
            "mean_ms": float(times.mean()),
            "deviation_ms": float(times.std(ddof=1)) if len(times) > 1 else 0.0,
            "min_ms": float(times.min()),
            "max_ms": float(times.max()),
            **{f"p{n}_ms": float(np.percentile(times, n)) for n in (50, 90, 99)},
            "runs_per_second": len(times) / self.seconds,
        }


def _one_run(network: Network) -> float:
    start = time.perf_counter()
    network.forward(block=True)
    network.wait()
    return (time.perf_counter() - start) * 1000


def measure(
    copies: list[Network], runs: int, duration: float | None, update: Callable[[float], None]
) -> Timing:
    """Times `runs` runs on each copy, or as many as start within `duration` seconds."""
    stop, start = threading.Event(), time.perf_counter()

    def share(done: int) -> float:
        if duration is None:
            return done / runs if runs else 1
        return done and (time.perf_counter() - start) / max(duration, 1e-9)

    def work(network: Network) -> list[float]:
        times: list[float] = []
        while (done := share(len(times))) < 1 and not stop.is_set():
            update(done)
            times.append(_one_run(network))
        return times

    with ThreadPoolExecutor(len(copies)) as pool:
        try:
            others = [pool.submit(work, network) for network in copies[1:]]
            times = work(copies[0]) + [each for other in others for each in other.result()]
        finally:
            stop.set()  # after an error or Ctrl-C
    return Timing(times, time.perf_counter() - start)


def warm_up(copies: list[Network], feed: Feed, runs: int) -> list[float]:
    """Gives every copy the inputs and `runs` runs, and returns the first one's milliseconds."""
    for copy in copies:
        for name, values in feed.items():
            copy.input(name).copy_from(values)
    return [_one_run(copy) for _ in range(runs) for copy in copies][:: len(copies)]
