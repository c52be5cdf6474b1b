"""Checks a network's outputs against expected ones, and finds where they first diverge."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lite.arguments import require_type
from lite.errors import InvalidInput, RunFailed, quoted, require_known
from lite.execution.ort.onnx_file import OnnxFile
from lite.inputs.lazy import Files
from lite.inputs.seeded import completed
from lite.ir.dtypes import Array
from lite.network import Network
from lite.tensor import as_array
from lite.tools.agreement import Arrays, Comparison, Key, compare_runs
from lite.tools.comparing import Difference, compare

if TYPE_CHECKING:
    from lite.observing.tracing import Trace


class Divergence(NamedTuple):
    operator: str | None  # None for an input or a weight
    difference: Difference


class Verdict(NamedTuple):
    outputs: Sequence[Difference]
    divergence: Divergence | None = None
    comparison: Comparison | None = None  # of two runs

    @property
    def ok(self) -> bool:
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
        outputs = network.run(self._feed({name: held[name] for name in inputs & held.keys()}))
        expected = {name: values for name, values in held.items() if name not in inputs}
        return Verdict(self._compare(outputs, expected))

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
            yield samples.paths[place] if isinstance(samples, Files) else place, feed

    def against_onnx(self, path: str, samples: Iterable[Arrays] | None = None) -> Verdict:
        network, feeds = self.network, self._feeds(samples)
        names = [info.name for info in network.inputs], network.model.output_names
        file = OnnxFile(path, *names, network.threads)
        found = compare_runs(network.run, file.run, feeds, self.tolerance, self.steps)
        return Verdict(found.differences, None, found)

    def against_network(self, other: Network, samples: Iterable[Arrays] | None = None) -> Verdict:
        """Compares with another network, and on a mismatch finds where the worst input diverges."""
        network, feeds = self.network, self._feeds(samples)
        found = compare_runs(network.run, other.run, feeds, self.tolerance, self.steps)
        if (verdict := Verdict(found.differences, None, found)).ok:
            return verdict
        traces = network.trace(found.worst_feed), other.trace(found.worst_feed)
        return verdict._replace(divergence=self._first_divergence(*traces))


def require_range(trace: Mapping[str, Array], limit: float) -> None:
    for name, values in trace.items():
        if (
            values.dtype.kind == "f"
            and not (largest := float(np.abs(values).max(initial=0))) <= limit
        ):
            raise RunFailed(f"{quoted(name)} reaches {largest:g}, beyond the range {limit:g}")
