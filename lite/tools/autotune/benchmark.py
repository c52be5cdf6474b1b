"""Times two candidates in alternating rounds, so that a noisy machine slows both alike."""

import math
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

from lite.execution.ort.forks import await_idle_pools

Clock = Callable[[], float]

_ROUND, _LONGEST_SPIN = 0.03, 0.2  # seconds
_LEAST_ROUNDS, _MOST_ROUNDS = 5, 12
_MARGIN = 0.98  # a challenger must take less than this share of the best's time
_FAR = 1.4  # a challenger that takes this many times as long is given up


class Result(NamedTuple):
    ratio: float  # the challenger's time over the best's
    wins: bool
    times: tuple[list[float], list[float]]  # seconds of each run: the best's, the challenger's

    @property
    def is_far_behind(self) -> bool:
        return self.ratio > _FAR


def time_round(
    run: Callable[[], object], clock: Clock = time.perf_counter
) -> tuple[list[float], float]:
    """Times one round, and returns the seconds of each run and the least that one took by `clock`.

    The first run meets the other candidate's caches and sleeping threads, so a short one is
    repeated.
    """
    times: list[float] = []
    spent, least = 0.0, math.inf
    while spent < _ROUND or (len(times) < 2 and spent < 5 * _ROUND):
        ticks, start = clock(), time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
        # A thread's clock can stand still for a whole run, on a virtual machine with a busy host.
        spent, least = spent + times[-1], min(least, clock() - ticks or times[-1])
    return times, least


def compare_speed(
    best: Callable[[], object], challenger: Callable[[], object], one_thread: bool
) -> Result:
    """Times two candidates in turns until the result is clear.

    Each round counts by its fastest run. The challenger must win most rounds, and by the margin. If
    both compute on this thread alone, the time that other processes take from it is left out.
    """
    clock = time.thread_time if one_thread and _has_fine_thread_clock() else time.perf_counter
    times: tuple[list[float], list[float]] = ([], [])
    ratios: list[float] = []
    while not _is_settled(ratios):
        least = [0.0, 0.0]
        for side in (0, 1) if len(ratios) % 2 else (1, 0):
            if not one_thread:  # the other's threads spin for longer than a round lasts
                await_idle_pools(_LONGEST_SPIN)
            latest, least[side] = time_round(challenger if side else best, clock)
            times[side].extend(latest)
        ratios.append(least[1] / least[0])
    ratio, lost = statistics.median(ratios), sum(each >= 1 for each in ratios)
    return Result(ratio, ratio < _MARGIN and lost <= len(ratios) / 4, times)


def _is_settled(ratios: list[float]) -> bool:
    if not ratios:
        return False
    hopeless = min(ratios) > (10 if len(ratios) == 1 else _FAR)
    beaten = sum(ratio >= 1 for ratio in ratios) > _MOST_ROUNDS / 4
    clear = len(ratios) >= _LEAST_ROUNDS and max(ratios) < 0.9
    return hopeless or beaten or clear or len(ratios) == _MOST_ROUNDS


def _has_fine_thread_clock() -> bool:
    """Tells whether a thread's clock is fine. On Windows and in some sandboxes it is coarse."""
    readings = [time.thread_time() for _ in range(20)]
    return len(set(readings)) == len(readings)
