"""Describes a model and how to run it, in a form that a worker can be sent and then open."""

import hashlib
import inspect
import itertools
import os
from collections.abc import Collection, Mapping
from typing import Any

from lite.arguments import name_list, require_type
from lite.errors import InvalidInput
from lite.execution.ort.providers import PROVIDERS
from lite.frontends.megengine.dump import ciphers
from lite.frontends.megengine.dump.container import PACKED
from lite.frontends.megengine.dump.flatbuffer import Buffer
from lite.inputs.feeds import Feed, Item, feed_from
from lite.inputs.pictures import effects
from lite.inputs.preprocessing import Preprocessing, pictures_for
from lite.inputs.room import Room
from lite.model import Model, Source, as_model, loaded
from lite.network import Network, open_rows
from lite.network.choices import KEYWORDS, settings_for
from lite.program import Shape
from lite.settings import ShapeRange
from lite.tuning.record import as_tuning, tuning_text
from lite.workers.batching import Runner
from lite.workers.independence import Independence, batched_inputs


def require_count(name: str, number: object) -> None:
    if number is not None and (not isinstance(number, int) or number < 1):
        raise InvalidInput(f"{name} must be a number from 1 up, not {number!r}")


def model_for(source: Model | Source, options: Mapping[str, Any]) -> Model:
    """Reads a model as a `Network` with these options would."""
    if isinstance(source, Model):
        return source
    return as_model(source, options.get("low_memory", False), options.get("outputs"))


class WorkerSpec:
    """Holds a model and its checked options. It needs no device, and its pickle names no file."""

    def __init__(
        self,
        model: Model | Source,
        batch_size: int | None,
        pictures: Preprocessing | None,
        options: Mapping[str, Any],
    ) -> None:
        require_count("batch_size", batch_size)
        model = model_for(model, options)
        self._ciphers = _Ciphers(model)  # before the model, which needs them to unpickle
        self.model, self.inputs = model, model.inputs
        self.batch_size, self.pictures = batch_size, pictures_for(model, pictures)
        bound = inspect.signature(Network).bind(model, **options)
        bound.apply_defaults()
        self.options = given = {k: v for k, v in bound.arguments.items() if k != "model"}
        given["tuning"] = as_tuning(given["tuning"])
        given["on_device"] = name_list("on_device", given["on_device"])
        require_type("cache_dir", given["cache_dir"], str | os.PathLike | None, "a path")
        keywords = {name: given[name] for name in KEYWORDS}
        place = (given["tuning"], given["device"], given["threads"])
        settings = settings_for(model, *place, **keywords)
        self.device, self.shape_ranges = settings.device, settings.shape_ranges
        self._independence = None if batch_size is None else Independence(model)

    def open(self) -> Runner:
        return Runner(Network(self.model, **self.options), self.batch_size, self._independence)

    def open_compiled(self) -> Runner:
        """Opens the network, and does now the compiling and proofs that batches would wait for."""
        runner = self.open()
        if self._independence is None:
            if loaded(self.model).graph.has_open_sizes:
                open_rows(runner.network, ())
            return runner
        open_rows(runner.network, needed := batched_inputs(self.model))
        ranges = [r for r in self.shape_ranges if r.name in needed]
        axes = {a for r in ranges for a, n in enumerate(r.min) if a and n != r.max[a]}
        # A proof holds for one choice of the axes that differ from the dumped ones.
        for count in range(len(axes) + 1) if ranges else ():
            for changed in itertools.combinations(axes, count):
                form = [(r.name, _opened(r, needed[r.name], changed)[1:]) for r in ranges]
                self._independence.holds(tuple(form))
        return runner

    def for_worker(self) -> tuple[int, int]:
        """Fits the options to one worker of Ray, and gives the CPUs and GPUs that it takes."""
        on_gpu = PROVIDERS[self.device.kind].on_gpu
        if on_gpu and self.options["device"] is not None and self.device.number:
            raise InvalidInput(f"Ray gives each worker its GPU: name the device {self.device.kind}")
        if on_gpu:
            self.options["device"] = self.device.kind  # a worker sees only its own
        threads = self.options["threads"] = self.options["threads"] or 1
        return threads, int(on_gpu)

    def feed(self, item: Item, room: Room | None = None) -> Feed:
        return feed_from(item, self.inputs, self.pictures, room)

    def identity(self) -> dict[str, Any]:
        """Returns all that the results depend on, as JSON."""
        tuning, graph = self.options["tuning"], loaded(self.model).graph
        writer = loaded(self.model).writer
        return {
            "model": loaded(self.model).sha256,
            **({"writer": writer} if writer else {}),
            "input_shapes": {info.name: info.shape for info in self.inputs},
            "shape_only": [output.name for output in graph.outputs if output.shape_only],
            "device": self.device.kind,
            "precision": self.options["precision"],
            **({"qdq": True} if self.options["qdq"] else {}),
            "assertions": bool(self.options["assertions"]),
            "tuning": tuning and hashlib.sha256(tuning_text(tuning).encode()).hexdigest(),
            "batch_size": self.batch_size,
            **effects(self.pictures, self.inputs),
        }


def _opened(sizes: ShapeRange, dumped: Shape, changed: Collection[int]) -> Shape:
    """Gives the shapes in the range that leave their dumped sizes on the `changed` axes only."""
    return tuple(
        least if least == most else None if axis in changed else own
        for axis, (least, own, most) in enumerate(zip(sizes.min, dumped, sizes.max, strict=True))
    )


class _Ciphers:
    """Holds the ciphers that one model names, with their keys. Unpickling registers them."""

    def __init__(self, model: Model) -> None:
        names, data = {loaded(model).reading[0]}, memoryview(loaded(model).data)
        if data[: len(PACKED)] == PACKED:
            header = Buffer(data[len(PACKED) :]).root().tables(0)[0].required(0, "its header")
            names = {header.string(1), header.string(3)}
        self._entries = ciphers.registered(names)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._entries = state["_entries"]
        ciphers.restore(self._entries)
