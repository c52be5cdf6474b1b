"""Checks a compiled file against the Python engine, before it is written."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lite.aot.file import shapes_text
from lite.aot.runner import RuntimeNetwork
from lite.aot.shapes import Shapes
from lite.errors import Error, InvalidInput, RunFailed, UnsupportedModel, quoted
from lite.inputs.seeded import seeded
from lite.ir.dtypes import Array
from lite.model import Model, TensorInfo, loaded
from lite.network import Feed, Network
from lite.network.feeds import input_arrays
from lite.tools.comparing import agrees, difference
from lite.tuning.record import Tuning

Arrays = Mapping[str, Array]

# A rounding error can tip an argmax or a threshold. A fault shows on other data too.
_ATTEMPTS = 3


def _comparable(got: Array, expected: Array) -> tuple[Array, Array]:
    """Gives both one axis or more, and zeros in the places of NaNs that they share."""
    got, expected = np.atleast_1d(got, expected)
    if got.dtype.kind != "f" or got.shape != expected.shape:
        return got, expected
    shared = np.isnan(got) & np.isnan(expected)
    return np.where(shared, 0, got), np.where(shared, 0, expected)


class _Objection(NamedTuple):
    is_gross: bool  # No rounding explains it.
    text: str


class Checker:
    """Compares the programs of each of `isas` with the engine. With `rounds`, they quantize."""

    def __init__(
        self,
        model: Model,
        tuning: Tuning | None,
        file: bytearray,
        isas: Sequence[str],
        rounds: bool,
    ) -> None:
        self._model, self._tuning, self._file = model, tuning, file
        self._isas, self._rounds = isas, rounds
        self.runs = 0  # The engine and the file have agreed on so many feeds.
        self.doubt = ""
        self._has_empty_input = any(0 in info.shape for info in model.inputs)

    def _engine(self, model: Model) -> Network:
        return Network(model, "cpu", tuning=self._tuning, assertions=False)

    def _objection(self, isa: str, feed: Arrays, expected: Arrays) -> _Objection | None:
        try:
            with RuntimeNetwork(self._file, isa=isa, assertions=0) as runner:
                results = runner.run(feed)
        except (InvalidInput, RunFailed) as error:
            return _Objection(True, f"fails: {error}")
        found = []
        for name, values in expected.items():
            got, wanted = _comparable(results[name], values)
            is_coarse = self._rounds or wanted.dtype == np.float16
            # Where the right values are all but 0, an error has no norm to be a share of.
            off = difference(name, got, wanted, 1e-6, 0)
            if not (off.ok or agrees([got], [wanted], is_coarse)):
                why = off.fault or f"by up to {off.error:.3g}"
                text = f"differs from the Python engine in the output {quoted(name)} ({why})"
                found.append(_Objection(not agrees([got], [wanted], True), text))
        return max(found, default=None)

    def _compare(self, engine: Network, feeds: Iterable[Arrays], on: str, is_real: bool) -> bool:
        """Requires each instruction set to agree on one of the feeds that the engine takes.

        Returns whether it takes any. A model can magnify rounding errors on data that it was not
        made for, so there a slight difference is only a doubt.
        """
        left: dict[str, list[_Objection]] = {isa: [] for isa in self._isas}
        for feed in feeds:
            with contextlib.suppress(InvalidInput, RunFailed):
                expected = engine.run(feed)
                news = {isa: self._objection(isa, feed, expected) for isa in left}
                left = {isa: [*left[isa], new] for isa, new in news.items() if new}
            if not left:
                # An empty batch says nothing of the programs that compute.
                self.runs += all(x.size for x in feed.values()) or self._has_empty_input
                return True
        for isa, least in ((isa, min(found)) for isa, found in left.items() if found):
            self.doubt = f"on {on}, its program for {isa} {least.text}"
            if least.is_gross or is_real:
                raise Error(f"{loaded(self._model).label} was not compiled: {self.doubt}")
        return any(left.values())

    def _made_up(self, shapes: dict[str, list[int]], least: int) -> Iterator[Arrays]:
        """Yields an embedded test case, and then seeded data whose integers start at `least`."""
        for case in self._model.test_cases[:1]:
            if all(list(case[name].shape) == shape for name, shape in shapes.items()):
                yield case
        random = np.random.default_rng(0)

        def drawn(info: TensorInfo) -> Array:
            x = seeded(info._replace(shape=tuple(shapes[info.name])), random)
            return (x.clip(least) if x.dtype.kind in "iu" else x).reshape(shapes[info.name])

        for _ in range(_ATTEMPTS):
            yield {info.name: drawn(info) for info in self._model.inputs}

    def check_shapes(self, shapes: Shapes) -> None:
        """Compares on made-up data, with a program of the engine that knows all these sizes."""
        graph = loaded(self._model).graph
        given = {i.name: [n or 0 for n in s] for i, s in zip(graph.inputs, shapes, strict=True)}
        try:
            engine = self._engine(self._model.with_io(given))
        except UnsupportedModel:  # The model does not take these shapes.
            return
        with engine:
            on = f"made-up data of the shapes {shapes_text(graph, shapes)}"
            # An integer may be a divisor or a size, and then cannot be 0.
            if not self._compare(engine, self._made_up(given, 0), on, False):
                self._compare(engine, self._made_up(given, 1), on, False)

    def check_samples(self, samples: Iterable[Feed]) -> None:
        graph, names = loaded(self._model).graph, [info.name for info in self._model.inputs]
        with self._engine(self._model) as engine:
            for number, sample in enumerate(samples):
                arrays = input_arrays(graph, self._model.inputs, sample)
                engine.run(sample)  # A sample that the model does not take is an error.
                self._compare(
                    engine, [dict(zip(names, arrays, strict=True))], f"sample {number}", True
                )
