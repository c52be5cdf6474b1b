"""Finds the fastest settings for a model: one change at a time, each kept only if it is faster."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from lite.arguments import name_list, require_function
from lite.errors import Error, InvalidInput, RunFailed
from lite.execution import hardware
from lite.execution.ort.cpus import usable_cpus
from lite.execution.ort.providers import PROVIDERS, device_named
from lite.inputs.seeded import completed
from lite.kernels import libraries
from lite.model import Model, Source, as_model, loaded, untuned
from lite.network import Feed, Network
from lite.network.feeds import input_arrays
from lite.tools.agreement import has_classes
from lite.tools.autotune.autotuner import Autotuner, settings_for
from lite.tools.autotune.calibration import Calibration
from lite.tools.autotune.samples import named, split
from lite.tools.gates import require_share
from lite.tuning.record import Tuning
from lite.variants import VARIANTS

_RUNS_OF_LAYERS = 6  # each takes a session to time
_WORTH_INT8 = 0.9  # int8 changes the results, so it may take at most this share of the time.


def tune(
    model: Model | Source,
    feed: Feed | None = None,
    *,
    threads: int | None = None,
    devices: Sequence[str] | None = None,
    samples: Feed | Iterable[Feed] | None = None,
    max_error: float = 0.05,
    min_top1: float | None = None,
    log: Callable[[str], object] = lambda _: None,
    progress: Callable[[str, float], object] = lambda step, share: None,
) -> Tuning:
    """Finds the fastest settings for `model` on inputs like `feed` that keep the default's outputs.

    `threads` and `devices` narrow the search. With `samples`, which are feeds, or arrays whose
    first axis counts them, layers may run in int8 as far as the error stays within `max_error`,
    and the share `min_top1` of a classifier's top classes stays the same. int8 must gain 10%.
    `feed` and the samples give each other the inputs that they lack.
    `log` gets a line for each trial, and `progress` a long step's name and the share that is done.
    """
    model = untuned(as_model(model))
    if not isinstance(max_error, int | float) or not max_error >= 0:
        raise InvalidInput(f"max_error must be a number from 0 up, not {max_error!r}")
    if not isinstance(feed, Mapping | None):
        raise InvalidInput(f"inputs are a dict by name, not a {type(feed).__name__}")
    require_function("log", log)
    require_function("progress", progress)
    require_share("min_top1", min_top1)
    if min_top1 is not None and samples is None:
        raise InvalidInput("`min_top1` bounds what int8 costs, and needs `samples`")
    places = _places(devices)
    if samples is not None and "cpu" not in places:
        raise InvalidInput('int8 runs on the device "cpu", which is not among those to try')
    with Network(model, "cpu", threads, assertions=False) as network:
        default = Tuning(loaded(model).identities[0], "cpu", network.threads)
        parts = None if samples is None else split(network, samples, feed or {})
        if parts is not None:
            feed = {**named(network, parts[0][0]), **(feed or {})}
        if min_top1 is not None and not any(map(has_classes, network.run(feed or {}).values())):
            raise InvalidInput("no output holds scores of classes or indices, for `min_top1`")
    feed = completed(model, {})[0] if feed is None else feed
    arrays = input_arrays(loaded(model).graph, model.inputs, feed)
    with loaded(model).named_errors("tune"):
        autotuner = Autotuner(model, default, arrays, log)
        search = _Search(autotuner, pinned=threads is not None)
        best = search.across([replace(default, device=place) for place in places])
        if parts is not None and autotuner.can_check:
            autotuner.close()
            bounds = max_error, min_top1
            calibration = Calibration(model, default, *parts, autotuner.analysis, *bounds, progress)
            best = search.int8(best, default, calibration, log)
    return replace(best, trials=autotuner.trials, notes=tuple(autotuner.notes))


def _places(devices: Sequence[str] | None) -> list[str]:
    """Returns the devices to try, with the CPU first since it is the default."""
    if devices is None:
        return hardware.devices_in_process()
    names = [str(device_named(name)) for name in name_list("devices", devices)]
    if not names:
        raise InvalidInput("there are no devices to try")
    return sorted(dict.fromkeys(names), key=lambda name: name != "cpu")


class _Search:
    def __init__(self, autotuner: Autotuner, pinned: bool) -> None:
        self._autotuner, self._pinned = autotuner, pinned
        self._too_little = "is no faster"  # It says why int8 has lost to float.

    def _better(self, best: Tuning, challenger: Tuning) -> Tuning:
        if not (result := self._autotuner.challenge(best, challenger)) or not result.wins:
            return best
        if challenger.int8 and not best.int8 and result.ratio > _WORTH_INT8:
            self._too_little = f"gains only {1 - result.ratio:.0%}, and must gain 10%"
            return best
        return challenger

    def across(self, starts: list[Tuning]) -> Tuning:
        first, *others = starts
        if not self._autotuner.can_check and first.device != "cpu":
            raise RunFailed(f"{first.device} cannot be tuned: {self._autotuner.notes[0]}")
        try:
            if not self._autotuner.enter(first):
                raise RunFailed(f"{first} gives other outputs than the CPU")
        except Error as error:
            if not others:
                raise
            self._autotuner.note(str(error))
            return self.across(others)
        best = self._refined(first)
        for start in others if self._autotuner.can_check else ():
            result = self._autotuner.challenge(best, start)
            if result is None:
                continue
            # Recording its kernels can make up for any loss of a GPU on a small model.
            if result.is_far_behind and device_named(start.device).kind != "cuda":
                continue
            refined = self._refined(start)
            if result.wins:
                best = refined
            elif refined != start:
                best = self._better(best, refined)
        return best

    def _refined(self, best: Tuning) -> Tuning:
        kind = device_named(best.device).kind
        if not self._pinned and not PROVIDERS[kind].on_gpu:
            best = self._with_threads(best)
        if not self._autotuner.can_check:
            return best
        for name, variant in VARIANTS.items():
            if kind in variant.devices:
                best = self._better(best, replace(best, variants=(*best.variants, name)))
        if kind == "cuda":
            best = self._better(best, replace(best, search_kernels=True))
            best = self._better(best, replace(best, cuda_graph=True))
        return best

    def _with_threads(self, start: Tuning) -> Tuning:
        best, most = start, usable_cpus()
        counts = {most, max(most // 2, 1), *(2**power for power in range(most.bit_length()))}
        for count in sorted(counts - {start.threads}, reverse=True):
            result = self._autotuner.challenge(best, challenger := replace(best, threads=count))
            if result and result.wins:
                best = challenger
            elif result and result.is_far_behind and count < best.threads:
                break
        return best

    def int8(
        self, best: Tuning, default: Tuning, calibration: Calibration, log: Callable[[str], object]
    ) -> Tuning:
        found = calibration.search(log)
        if isinstance(found, str):
            self._autotuner.note(f"it stays in float: {found}")
            return best
        self._autotuner.int8_check = calibration.allows
        start, winner = replace(default, int8=found), best
        if self._autotuner.enter(start):
            found = calibration.search(log, reduced=True) if _gains_by_seven_bits(start) else ""
            if not isinstance(found, str):
                start = self._better(start, replace(default, int8=found))
            winner = self._better(best, self._refined(self._thinned(start, calibration)))
        if winner.int8 is None:
            self._autotuner.note(f"it stays in float: int8 within the bound {self._too_little}")
            return best
        error, top1 = calibration.cost(winner)
        return replace(winner, int8=winner.int8._replace(error=error), top1=top1)

    def _thinned(self, best: Tuning, calibration: Calibration) -> Tuning:
        """Puts each group of neighbouring layers back into float if that is faster."""
        int8 = best.int8
        assert int8
        for run in np.array_split(int8.layers, min(len(int8.layers), _RUNS_OF_LAYERS)):
            assert best.int8
            if rest := set(best.int8.layers) - set(run.tolist()):
                best = self._better(best, calibration.candidate(int8, rest))
        return best


def _gains_by_seven_bits(candidate: Tuning) -> bool:
    library = libraries.chosen(settings_for(candidate), untimed=True)
    return library is not None and not library.has_dot_products()
