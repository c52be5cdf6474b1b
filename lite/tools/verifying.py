"""Checks a network's outputs against expected ones, and finds where they first diverge."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lite.errors import InvalidInput, RunFailed, quoted
from lite.inputs.seeded import completed
from lite.ir.dtypes import Array
from lite.network import Network
from lite.tools.comparing import Difference, compare

if TYPE_CHECKING:
    from lite.tools.tracing import Trace

Arrays = Mapping[str, Array]


class Divergence(NamedTuple):
    operator: str | None  # None for an input or a weight
    difference: Difference


class Verdict(NamedTuple):
    outputs: Sequence[Difference]
    divergence: Divergence | None = None

    @property
    def ok(self) -> bool:
        return self.divergence is None and all(entry.ok for entry in self.outputs)


def against_test_cases(network: Network) -> Verdict:
    """It has no outputs if the model embeds no expected ones."""
    return Verdict(
        [
            Difference(f"case {number}: {entry.name}", abs(entry.error), entry.limit)
            for number, case in enumerate(network.model.test_cases)
            for entry in network.check(case)
        ]
    )


class Verifier(NamedTuple):
    """Inputs come from `given`, then from beside the expected values, and else are made up."""

    network: Network
    given: Arrays
    batch_size: int | None
    tolerance: float
    steps: int

    def _feed(self, beside: Arrays) -> Arrays:
        known = {
            info.name: beside[info.name] for info in self.network.inputs if info.name in beside
        }
        return completed(self.network.model, {**known, **self.given}, self.batch_size)[0]

    def _compare(self, got: Arrays, expected: Arrays) -> list[Difference]:
        return compare(got, expected, self.tolerance, self.steps)

    def _first_divergence(self, trace: "Trace", expected: Arrays) -> Divergence | None:
        """The first variable that differs, among those that both sides have in one type."""
        common = {
            n: expected[n] for n in trace if n in expected and expected[n].dtype == trace[n].dtype
        }
        for entry in self._compare(trace, common) if common else ():
            if not entry.ok:
                return Divergence(trace.producer(entry.name), entry)
        return None

    def against_arrays(self, held: Arrays) -> Verdict:
        """`held` has outputs by name, and may have inputs."""
        network = self.network
        inputs = {info.name for info in network.inputs}.difference(network.model.output_names)
        outputs = network.run(self._feed({name: held[name] for name in inputs & held.keys()}))
        expected = {name: values for name, values in held.items() if name not in inputs}
        return Verdict(self._compare(outputs, expected))

    def against_dumps(self, held: Arrays) -> Verdict:
        """`held` has the variables of one run."""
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

    def against_network(self, reference: Network) -> Verdict:
        feed = self._feed({})
        verdict = Verdict(self._compare(self.network.run(feed), reference.run(feed)))
        if verdict.ok:
            return verdict
        first = self._first_divergence(self.network.trace(feed), reference.trace(feed))
        return verdict._replace(divergence=first)


def require_range(trace: Mapping[str, Array], limit: float) -> None:
    for name, values in trace.items():
        if (
            values.dtype.kind == "f"
            and not (largest := float(np.abs(values).max(initial=0))) <= limit
        ):
            raise RunFailed(f"{quoted(name)} reaches {largest:g}, beyond the range {limit:g}")
