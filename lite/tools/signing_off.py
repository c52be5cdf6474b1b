"""Defines `verify`, which compares a model with a reference as `lite-run verify` does."""

import contextlib
import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from lite.arguments import as_path, require_type
from lite.errors import InvalidInput, quoted
from lite.inputs.labels import Labels
from lite.inputs.preprocessing import Preprocessing
from lite.inputs.samples import input_files
from lite.inputs.true_classes import Classes
from lite.model import Model, Source
from lite.network import Feed, Network
from lite.network.feeds import feeds_of
from lite.tensor import as_array
from lite.tools.agreement import Key
from lite.tools.gates import Gates, OutputVerdict
from lite.tools.verifying import Verifier

FilePath = str | os.PathLike[str]


class Verification(NamedTuple):
    """Holds what `verify` found. It is true if every output passes."""

    outputs: dict[str, OutputVerdict]
    inputs: int  # the samples that were compared
    worst_input: Key  # the file, or the place among the samples, of the worst element

    @property
    def ok(self) -> bool:
        return all(entry.ok for entry in self.outputs.values())

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        failures = (
            f"{quoted(e.name)}: {text}" for e in self.outputs.values() for text in e.failures
        )
        return "; ".join(failures) or "all agree"


def verify(
    network: Network | Model | Source,
    samples: Feed | Iterable[Feed] | FilePath | None = None,
    *,
    against: Network | Model | Source | None = None,
    against_onnx: FilePath | None = None,
    against_megengine: FilePath | None = None,
    expect: Feed | None = None,
    tolerance: float = 1e-3,
    steps: int = 0,
    max_norm: float | None = None,
    min_top1: float | None = None,
    min_psnr: float | None = None,
    classes: Classes | None = None,
    labels: Labels | None = None,
    pictures: Preprocessing | None = None,
) -> Verification:
    """Compares a network with one reference, on `samples` or on seeded data.

    The reference is another network or model, an ONNX file on plain ONNX Runtime, the real
    MegEngine in the interpreter `against_megengine`, or the outputs to `expect` of one feed.
    `samples` is a feed, several, or a folder or glob of files that are read with `pictures`.

    An output passes if its worst element is within `tolerance`, or for integers within `steps`.
    `max_norm`, `min_top1` and `min_psnr` each replace that test. With the true `classes` of the
    samples, as numbers or `labels`, the result has each side's accuracy.
    """
    if sum(given is not None for given in (against, against_onnx, against_megengine, expect)) != 1:
        raise InvalidInput(
            "give one of `against`, `against_onnx`, `against_megengine` and `expect`"
        )
    with contextlib.ExitStack() as opened:

        def as_network(given: Network | Model | Source) -> Network:
            return given if isinstance(given, Network) else opened.enter_context(Network(given))

        network, gates = as_network(network), Gates(max_norm, min_top1, min_psnr)
        verifier = Verifier(network, {}, None, tolerance, steps, gates, classes, labels)
        if expect is not None:
            require_type("expect", expect, Mapping, "a dict by name")
            if not isinstance(samples, Mapping | None):
                raise InvalidInput("`expect` holds the outputs of one feed, and `samples` is none")
            given, held = ({n: as_array(x) for n, x in f.items()} for f in (samples or {}, expect))
            verdict = verifier._replace(given=given).against_arrays(held)
        else:
            if isinstance(samples, str | os.PathLike):
                samples = input_files(
                    as_path("samples", samples), network.model, {}, pictures or {}
                )
            feeds = feeds_of(samples)
            if against is not None:
                verdict = verifier.against_network(as_network(against), feeds)
            elif against_onnx is not None:
                verdict = verifier.against_onnx(as_path("against_onnx", against_onnx), feeds)
            else:
                python = as_path("against_megengine", against_megengine)
                verdict = verifier.against_megengine(python, feeds)
    assert verdict.comparison is not None
    outputs = {entry.name: entry for entry in verdict.judged}
    return Verification(outputs, verdict.comparison.inputs, verdict.comparison.worst_input)
