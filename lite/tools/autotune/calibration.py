"""Chooses the ranges of a model's values, and the layers that int8 harms least."""

import functools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from lite.compilation import Compiler, int8_plan
from lite.ir.dtypes import Array
from lite.ir.quantization import Range
from lite.model import Model, loaded
from lite.observing.costs import flops_by_operator
from lite.observing.tracing import exposed
from lite.program import Target
from lite.tools.agreement import has_classes, top_class
from lite.tools.autotune import accuracy
from lite.tools.autotune.autotuner import engine_for
from lite.tools.autotune.samples import Samples
from lite.tools.comparing import is_label, overall_errors
from lite.tools.gates import percent
from lite.tuning.record import Int8, Tuning

_PERCENTILES = (99.99, 99.9)
_KEPT_NUMBERS = 2**17  # of each value, over all samples
_MOST_GROUPS = 24  # each takes a session to weigh
_FOR_RANGES, _FOR_LAYERS = 32, 8  # the most samples to compare them on


Item = TypeVar("Item")
Progress = Callable[[str, float], object]  # It gets a step's name, and the share that is done.


class _Cost(NamedTuple):
    error: float
    top1: float | None  # the least share of the same top classes, among the outputs that have any


class Calibration:
    """Searches for int8 layers and their ranges.

    Both are chosen on the samples in `seen`. Those in `unseen` only measure the error, which
    decides how many layers run in int8.
    """

    def __init__(
        self,
        model: Model,
        default: Tuning,
        seen: Samples,
        unseen: Samples,
        analysis: accuracy.OutputAnalysis,
        max_error: float,
        min_top1: float | None = None,
        progress: Progress = lambda step, share: None,
    ) -> None:
        self._min_top1, self._progress = min_top1, progress
        self._graph, self._default, self._max_error = loaded(model).graph, default, max_error
        self._seen, self._unseen = seen, unseen
        self._plan = int8_plan(self._graph)
        pairs = zip(self._graph.outputs, model.outputs, strict=True)
        whole = [output.variable for output, info in pairs if info.dtype.kind != "f"]
        self._watched = exposed(self._graph, analysis.watched(whole))
        self._known: dict[Tuning, _Cost] = {}
        self._expected: list[list[Array]] = []
        self._choices: list[dict[str, Range]] = []

    def _counted(self, step: str, items: Sequence[Item]) -> Iterator[Item]:
        for done, item in enumerate(items):
            self._progress(step, done / len(items))
            yield item

    def _runs(self, candidate: Tuning, samples: Iterable[list[Array]]) -> list[list[Array]]:
        return list(map(engine_for(self._watched, candidate).run, samples))

    def cost(self, candidate: Tuning) -> _Cost:
        """Measures a candidate on the samples that were left out."""
        if candidate not in self._known:
            self._expected = self._expected or self._runs(self._default, self._unseen)
            got = self._runs(candidate, self._counted("measuring the error", self._unseen))
            shares = (
                _same_classes(got, self._expected, n) for n in range(len(self._graph.outputs))
            )
            top1 = min((share for share in shares if share is not None), default=None)
            self._known[candidate] = _Cost(max(overall_errors(got, self._expected)), top1)
        return self._known[candidate]

    def allows(self, candidate: Tuning) -> bool:
        error, top1 = self.cost(candidate)
        keeps_classes = self._min_top1 is None or (top1 or 0) >= self._min_top1 - 1e-12
        return error <= min(self._max_error, 1e30) and keeps_classes

    def candidate(self, int8: Int8, layers: Collection[int]) -> Tuning:
        """Returns a tuning with only these layers in int8, and the ranges that they need."""
        used = {name: int8.ranges[name] for name in sorted(self._plan.held(layers, int8.ranges))}
        return replace(self._default, int8=int8._replace(layers=tuple(sorted(layers)), ranges=used))

    def _harm_of(self, count: int) -> Callable[[Tuning], float]:
        """Returns a function that measures a candidate's error on up to `count` seen samples.

        It leaves out labels where it can, since they change too seldom to rank by.
        """
        samples = self._seen[:: math.ceil(len(self._seen) / count)]
        expected = self._runs(self._default, samples)

        def harm(candidate: Tuning) -> float:
            found = overall_errors(self._runs(candidate, samples), expected)
            real = [e for e, x in zip(found, expected[0], strict=True) if not is_label(x)]
            return max(real or found)

        return harm

    def _whole(self, reduced: bool) -> Int8 | None:
        """Returns all layers that can run in int8, with the least harmful ranges and rounding."""
        choices = self._choices = self._choices or self._ranges()
        steps = self._plan.steps(self._plan.layers, choices[0])
        if not (layers := tuple(step.operator.position for step in steps if step.layer)):
            return None
        harm_of = functools.cache(self._harm_of(_FOR_RANGES))

        def harm(int8: Int8) -> float:
            return harm_of(self.candidate(int8, layers))

        counted = self._counted("comparing the ranges", choices)
        best = min((Int8(layers, ranges, True, 0.0, reduced) for ranges in counted), key=harm)
        return min(best, best._replace(carry=False), key=harm)

    def search(self, log: Callable[[str], object], reduced: bool = False) -> Int8 | str:
        """Returns as many int8 layers as the bound on the error allows, or the reason for none."""
        if any(operator.type == "AssertEqual" for operator in self._graph.operators):
            return "its own assertions expect the results of float"
        if (whole := self._whole(reduced)) is None:
            return "it has no float32 convolution or matrix product with constant weights"
        log(f"calibrated on {len(self._seen)} samples, and left out {len(self._unseen)}")

        def attempt(layers: Collection[int]) -> Int8 | None:
            candidate = self.candidate(whole, layers)
            error, top1 = self.cost(candidate)
            form = "7 bits" if reduced else "int8"
            same = "" if top1 is None else f", top-1 agreement {percent(top1)}"
            beyond = "" if self.allows(candidate) else ", which is past the bound"
            tried = f"{len(layers)} of {len(whole.layers)} layers in {form}"
            log(f"{tried}: error {error:.3g}{same}{beyond}")
            return candidate.int8 if self.allows(candidate) else None

        if best := attempt(whole.layers):
            return best
        groups = self._ranked(whole)
        within, beyond = 0, len(groups)
        while beyond - within > 1:
            middle = (within + beyond) // 2
            if found := attempt([layer for group in groups[:middle] for layer in group]):
                best, within = found, middle
            else:
                beyond = middle
        bound = f"bring more error than {self._max_error:g}"
        if self._min_top1 is not None:
            bound += f", or a top-1 agreement under {100 * self._min_top1:g}%"
        return best or f"even the least sensitive layers {bound}"

    def _ranked(self, whole: Int8) -> list[list[int]]:
        """Groups neighbouring layers, and sorts the groups by their harm for each FLOP."""
        shapes, harm_of = tuple(array.shape for array in self._seen[0]), self._harm_of(_FOR_LAYERS)
        compiler = Compiler(self._plan.graph, target=Target(own_runtime=True))
        flops = flops_by_operator(compiler.compile(shapes).lowered)

        def price(group: list[int]) -> float:
            return harm_of(self.candidate(whole, group)) ** 2 / max(sum(flops[n] for n in group), 1)

        parts = np.array_split(whole.layers, min(len(whole.layers), _MOST_GROUPS))
        groups = [part.tolist() for part in parts]
        prices = [price(group) for group in self._counted("ranking the layers", groups)]
        return [groups[at] for at in np.argsort(prices, kind="stable")]

    def _ranges(self) -> list[dict[str, Range]]:
        """Returns the choices of ranges: each value's whole range, and one for each percentile.

        A value that is ever infinite or NaN gets no range.
        """
        held = self._plan.held(self._plan.layers, set(self._plan.names.values()))
        if not held:
            return [{}]
        graph = exposed(self._plan.graph, list(held.values()))
        engine, random = engine_for(graph, self._default), np.random.default_rng(0)
        share = _KEPT_NUMBERS // len(self._seen)
        kept: dict[str, list[Array]] = {name: [] for name in held}
        extremes: dict[str, list[float]] = {name: [] for name in held}
        for sample in self._counted("measuring the ranges", self._seen):
            for name, value in zip(held, engine.run(sample), strict=True):
                if (flat := value.ravel()).size and flat.dtype == np.float32:
                    extremes[name] += [float(flat.min()), float(flat.max())]
                    kept[name].append(
                        flat[random.integers(flat.size, size=share)] if flat.size > share else flat
                    )
        sound = {n: (min(e), max(e)) for n, e in extremes.items() if e and np.max(np.abs(e)) < 1e30}
        numbers = {name: np.concatenate(kept[name]) for name in sound}
        choices = [sound, *(_clipped(numbers, p) for p in _PERCENTILES)] if sound else [{}]
        for ranges in choices:
            for name in ranges.keys() & self._plan.useful.keys():
                low, high = np.clip(ranges[name], *self._plan.useful[name]).tolist()
                ranges[name] = low, high
        return choices


def _same_classes(got: Samples, expected: Samples, output: int) -> float | None:
    """Returns the share of an output's items that keep their top class, if it has classes."""
    pairs = [(mine[output], theirs[output]) for mine, theirs in zip(got, expected, strict=True)]
    if not all(has_classes(theirs) for _, theirs in pairs):
        return None
    same = (
        np.equal(*map(top_class, pair)).sum() for pair in pairs if pair[0].shape == pair[1].shape
    )
    return int(sum(same)) / sum(len(theirs) for _, theirs in pairs)


def _clipped(numbers: Mapping[str, Array], percentile: float) -> dict[str, Range]:
    """Returns ranges that hold `percentile` percent of the numbers, cut equally at both ends."""
    tail = (100 - percentile) / 2
    bounds = {name: np.percentile(array, (tail, 100 - tail)) for name, array in numbers.items()}
    return {name: (float(low), float(high)) for name, (low, high) in bounds.items()}
