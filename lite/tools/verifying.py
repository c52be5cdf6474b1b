"""Checks a network's outputs against expected ones, and finds where they first diverge."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lite.arguments import require_type
from lite.errors import InvalidInput, RunFailed, quoted, require_known
from lite.execution.ort.onnx_file import OnnxFile
from lite.inputs.labels import Labels, labels_for
from lite.inputs.lazy import Files
from lite.inputs.seeded import completed
from lite.inputs.true_classes import Classes, true_classes
from lite.ir.dtypes import Array
from lite.model import Model, loaded, untuned
from lite.network import Network
from lite.tensor import as_array
from lite.tools.agreement import Arrays, Comparison, Key, compare_runs
from lite.tools.comparing import Difference, compare
from lite.tools.gates import Gates, OutputVerdict

if TYPE_CHECKING:
    from lite.observing.tracing import Trace


Run = Callable[[Arrays], Arrays]


class Divergence(NamedTuple):
    operator: str | None  # None for an input or a weight
    difference: Difference


class Verdict(NamedTuple):
    outputs: Sequence[Difference]
    divergence: Divergence | None = None
    comparison: Comparison | None = None  # of two runs
    judged: Sequence[OutputVerdict] = ()  # Where there is a comparison, these decide.

    @property
    def ok(self) -> bool:
        if self.judged:
            return all(entry.ok for entry in self.judged)
        return self.divergence is None and all(entry.ok for entry in self.outputs)


def against_test_cases(network: Network) -> Verdict:
    """Checks the embedded test cases.

    The verdict is empty if the model embeds no expected values.
    """
    return Verdict(
        [
            Difference(f"case {number}: {entry.name}", abs(entry.error), entry.limit)
            for number, case in enumerate(network.model.test_cases)
            for entry in network.check(case)
        ]
    )


class Verifier(NamedTuple):
    """Compares a network with a reference.

    Inputs come from `given`, then from beside the expected values, and else are made up.
    """

    network: Network
    given: Arrays
    batch_size: int | None = None
    tolerance: float = 1e-3
    steps: int = 0
    gates: Gates = Gates()
    classes: Classes | None = None
    labels: Labels | None = None
    on_progress: Callable[[float], object] = lambda share: None

    def untuned_model(self) -> Model:
        """Returns the model without its stored tuning, as the reference for that tuning."""
        return untuned(self.network.model)

    def _feed(self, beside: Arrays) -> Arrays:
        known = {
            info.name: beside[info.name] for info in self.network.inputs if info.name in beside
        }
        return completed(self.network.model, {**known, **self.given}, self.batch_size)[0]

    def _compare(self, got: Arrays, expected: Arrays) -> list[Difference]:
        return compare(got, expected, self.tolerance, self.steps)

    def _first_divergence(self, trace: "Trace", expected: Arrays) -> Divergence | None:
        """Finds the first variable that differs, among those that both sides have in one type."""
        common = {
            n: expected[n] for n in trace if n in expected and expected[n].dtype == trace[n].dtype
        }
        for entry in self._compare(trace, common) if common else ():
            if not entry.ok:
                return Divergence(trace.producer(entry.name), entry)
        return None

    def against_arrays(self, held: Arrays) -> Verdict:
        """Compares with the arrays in `held`, which has outputs by name and may have inputs."""
        network = self.network
        inputs = {info.name for info in network.inputs}.difference(network.model.output_names)
        feed = self._feed({name: held[name] for name in inputs & held.keys()})
        expected = {name: values for name, values in held.items() if name not in inputs}
        return self._against(lambda _: expected, [(None, feed)], ())

    def against_dumps(self, held: Arrays) -> Verdict:
        """Compares with the binary dumps in `held`, which has the variables of one run."""
        for info in self.network.inputs:
            if info.name not in held and info.name not in self.given:
                raise InvalidInput(f"the dumps lack the input {quoted(info.name)}: give `input`")
        feed = self._feed(held)
        trace, outputs = self.network.trace(feed), self.network.run(feed)
        expected = {name: held[name] for name in outputs if name in held}
        if not expected and not any(trace.producer(name) for name in trace if name in held):
            raise InvalidInput("the dumps hold none of the values that this model computes")
        found = self._compare(outputs, expected) if expected else []
        return Verdict(found, self._first_divergence(trace, held))

    def _feeds(self, samples: Iterable[Arrays] | None) -> Iterator[tuple[Key, Arrays]]:
        if samples is None:
            yield None, self._feed({})
            return
        names = [info.name for info in self.network.inputs]
        for place, sample in enumerate(samples):
            require_type("each of samples", sample, Mapping, "a dict by name")
            if not sample:
                raise InvalidInput(f"the sample {place} holds no input")
            require_known("input", sample, names)
            arrays = {name: as_array(values) for name, values in sample.items()}
            feed = completed(self.network.model, arrays, self.batch_size)[0]
            if isinstance(samples, Sized):
                self.on_progress(place / len(samples))
            yield samples.paths[place] if isinstance(samples, Files) else place, feed

    def _against(
        self, reference: Run, feeds: Iterable[tuple[Key, Arrays]], samples: object
    ) -> Verdict:
        self.gates.check()
        classes = None
        if self.classes is not None:
            paths = samples.paths if isinstance(samples, Files) else []
            classes = true_classes(self.classes, paths, labels_for(self.network.model, self.labels))
        found = compare_runs(
            self.network.run, reference, feeds, self.tolerance, self.steps, classes
        )
        largest = [each.largest for each in found.measures]
        return Verdict(largest, None, found, self.gates.verdicts(found.measures))

    def against_onnx(self, path: str, samples: Iterable[Arrays] | None = None) -> Verdict:
        network = self.network
        names = [info.name for info in network.inputs], network.model.output_names
        file = OnnxFile(path, *names, network.threads)
        return self._against(file.run, self._feeds(samples), samples)

    def against_megengine(self, python: str, samples: Iterable[Arrays] | None = None) -> Verdict:
        """Compares with the real MegEngine Lite, which the interpreter `python` has."""
        from lite.tools.conversion.reference import real_megengine

        model = self.network.model
        with real_megengine(python, model) as reference:
            return self._against(
                _on_own_inputs(model, reference.run), self._feeds(samples), samples
            )

    def against_network(self, other: Network, samples: Iterable[Arrays] | None = None) -> Verdict:
        """Compares with another network, and on a mismatch finds where the worst input diverges."""
        network = self.network
        is_alike = other.model.picture_input == network.model.picture_input
        if other.model.picture_input and not is_alike:
            raise InvalidInput(
                f"{loaded(other.model).label} takes decoded {other.model.picture_input} pictures, "
                f"and {loaded(network.model).label} does not. Exchange the two"
            )
        reference = other.run if is_alike else _on_own_inputs(network.model, other.run)
        verdict = self._against(reference, self._feeds(samples), samples)
        if verdict.ok or self.gates.are_set or not is_alike:
            return verdict
        assert verdict.comparison
        feed = verdict.comparison.worst_feed
        divergence = self._first_divergence(network.trace(feed), other.trace(feed))
        return verdict._replace(divergence=divergence)


def _on_own_inputs(model: Model, run: Run) -> Run:
    """Wraps a reference that lacks the model's picture inputs. Its pictures are prepared here."""
    if not loaded(model).metadata.changes_inputs:
        return run
    from lite.inputs.decoded_inputs import own_inputs

    return lambda feed: run(own_inputs(model, feed))


def require_range(trace: Mapping[str, Array], limit: float) -> None:
    for name, values in trace.items():
        if (
            values.dtype.kind == "f"
            and not (largest := float(np.abs(values).max(initial=0))) <= limit
        ):
            raise RunFailed(f"{quoted(name)} reaches {largest:g}, beyond the range {limit:g}")
