"""Opens, checks and times candidate tunings of one model. Only the latest two stay open."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from lite.errors import Error
from lite.execution.engine import Engine
from lite.execution.ort.providers import device_named
from lite.frontends.graph import OperatorGraph
from lite.ir.dtypes import Array
from lite.kernels.libraries import requested
from lite.model import Model, loaded
from lite.network.choices import tuned
from lite.observing.tracing import exposed
from lite.program import OnnxStage
from lite.settings import Settings
from lite.tools.autotune import accuracy
from lite.tools.autotune.benchmark import Result, compare_speed, time_round
from lite.tools.comparing import agrees
from lite.tuning.record import Trial, Tuning

Check = Callable[[Tuning], bool]


def settings_for(candidate: Tuning) -> Settings:
    """Returns a candidate's settings, with assertions off since made-up inputs would fail them."""
    device = device_named(candidate.device)
    settings = Settings(
        device=device, threads=candidate.threads, kernels=requested(), assertions=False
    )
    return tuned(settings, candidate)


def engine_for(graph: OperatorGraph, candidate: Tuning) -> Engine:
    return Engine(graph, settings_for(candidate))


def _named(candidate: Tuning, rival: Tuning | None = None) -> str:
    """Names a candidate, with its layers in int8 and those that only its rival has so."""
    if (int8 := candidate.int8) is None:
        return str(candidate)
    text = f"{candidate} {'of 7 bits ' * int8.reduced}in {len(int8.layers)} layers"
    back = sorted(set(rival.int8.layers) - set(int8.layers)) if rival and rival.int8 else []
    if len(back) > 1:
        return f"{text}, with #{back[0]} to #{back[-1]} in float"
    return f"{text}, with #{back[0]} in float" if back else text


class Autotuner:
    def __init__(
        self, model: Model, default: Tuning, arrays: Sequence[Array], log: Callable[[str], object]
    ) -> None:
        self._graph, self._arrays, self._log = loaded(model).graph, arrays, log
        self._shapes = tuple(array.shape for array in arrays)
        self._engines: dict[Tuning, Engine] = {}
        self._times: dict[Tuning, list[float]] = {}
        self._wrong: set[Tuning] = set()
        self._right: set[Tuning] = {default}
        self.notes: list[str] = []
        self.int8_check: Check = lambda _: False
        self._expected = self._engine(default).run(arrays)
        self.analysis = accuracy.OutputAnalysis(self._graph, self._shapes)
        pairs = zip(self._graph.outputs, self._expected, strict=True)
        self._watched = self.analysis.watched(
            [o.variable for o, a in pairs if accuracy.is_discrete(a)]
        )
        self._inner = self._inner_values(default)
        if any(array.dtype.kind == "f" and np.isnan(array).any() for array in self._inner):
            self.note("these inputs give NaN, so nothing can be checked: tune on real ones")
        elif not agrees(self._engine(default).run(arrays), self._expected, False):
            self.note("the outputs change from run to run, so nothing can be checked")
        self.can_check = not self.notes

    def note(self, text: str) -> None:
        self.notes.append(text)
        self._log(text)

    def close(self) -> None:
        self._engines.clear()

    def _engine(self, candidate: Tuning, beside: Tuning | None = None) -> Engine:
        self._engines = {w: e for w, e in self._engines.items() if w in (candidate, beside)}
        if candidate not in self._engines:
            engine = engine_for(self._graph, candidate)
            engine.run(self._arrays)
            self._engines[candidate] = engine
        return self._engines[candidate]

    def _inner_values(self, candidate: Tuning) -> list[Array]:
        """Computes the watched values in a separate run, as exposing them changes the program."""
        if len(self._watched) == len(self._expected):
            return self._expected
        return engine_for(exposed(self._graph, self._watched), candidate).run(self._arrays)

    def _is_right(self, candidate: Tuning, beside: Tuning | None, thorough: bool) -> bool:
        """Tells whether a candidate gives the default's values, and records the verdict.

        `thorough` also checks inner values. Where outputs cannot be checked, every candidate counts
        as right, and the search changes only the number of threads.
        """
        if candidate in self._right or not self.can_check:
            return True
        rounds = self.analysis.rounds
        if candidate.int8 is not None:
            right = not thorough or self.int8_check(candidate)
        else:
            got = self._engine(candidate, beside).run(self._arrays)
            right = agrees(got, self._expected, rounds) and (
                not thorough or agrees(self._inner_values(candidate), self._inner, rounds)
            )
        if not right:
            self._wrong.add(candidate)
        elif thorough:
            self._right.add(candidate)
        return right

    def enter(self, candidate: Tuning) -> bool:
        """Times a candidate alone, and tells whether its outputs are right."""
        engine = self._engine(candidate)
        right = self._is_right(candidate, None, thorough=True)
        self._record(candidate, time_round(lambda: engine.run(self._arrays))[0])
        self._report(candidate, "")
        return right

    def challenge(self, best: Tuning, challenger: Tuning) -> Result | None:
        """Times the challenger against the best candidate.

        Returns None if the challenger fails, is wrong, or compiles to the same program with the
        same settings.
        """
        first = self._engine(best, challenger)
        try:
            second = self._engine(challenger, best)
            if self._fingerprint(first) == self._fingerprint(second):
                return None
            self._is_right(challenger, best, thorough=False)
            alone = {(each.device, each.threads) for each in (best, challenger)} == {("cpu", 1)}
            result = compare_speed(
                lambda: first.run(self._arrays), lambda: second.run(self._arrays), alone
            )
            self._record(best, result.times[0])
            self._record(challenger, result.times[1])
            if result.wins and challenger not in self._wrong:
                self._is_right(challenger, best, thorough=True)
            verdict = "faster" if result.wins else "a tie" if result.ratio < 1.02 else "slower"
            remark = f", {verdict}: {result.ratio:.2f} of the time of {_named(best)}"
            self._report(challenger, remark, best)
            return None if challenger in self._wrong else result
        except Error as error:
            self._times.pop(challenger, None)
            self.note(f"{_named(challenger)}: {error}")
            return None

    def _fingerprint(self, engine: Engine) -> object:
        """Identifies an engine's settings and program. A variant that changes nothing leaves it."""
        stages = engine.session(self._shapes).program.stages
        models = [stage.model for stage in stages if isinstance(stage, OnnxStage)]
        return replace(engine.settings, variants=(), int8=None), models

    def _record(self, candidate: Tuning, times: list[float]) -> None:
        self._times.setdefault(candidate, []).extend(times)

    def _median_ms(self, candidate: Tuning) -> float:
        return statistics.median(self._times[candidate]) * 1000

    def _report(self, candidate: Tuning, remark: str, rival: Tuning | None = None) -> None:
        remark = ", with other outputs" if candidate in self._wrong else remark
        self._log(f"{_named(candidate, rival)}: {self._median_ms(candidate):.3f} ms{remark}")

    @property
    def trials(self) -> tuple[Trial, ...]:
        return tuple(map(self._trial, self._times))

    def _trial(self, tried: Tuning) -> Trial:
        same = tried.device, tried.threads, tried.variants, tried.search_kernels, tried.cuda_graph
        is_int8, is_right = tried.int8 is not None, tried not in self._wrong
        return Trial(*same, is_int8, self._median_ms(tried), is_right)
