"""Checks what a server is to offer, and how. The process that serves opens the models later."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lite.arguments import require_type
from lite.errors import InvalidInput, quoted, require_known
from lite.inputs.labels import Labels, labels_for
from lite.inputs.preprocessing import Preprocessing
from lite.model import Model, Source
from lite.network.shape_ranges import ShapeRanges, checked_ranges, named_ranges
from lite.serving.limits import Limits
from lite.workers.independence import batched_inputs
from lite.workers.worker_spec import WorkerSpec, model_for, require_count

Models = Model | Source | Sequence[Model | Source] | Mapping[str, Model | Source]


class ServerConfig:
    """Holds a server's checked options.

    It needs no device, and pickles with all a replica needs.
    """

    def __init__(
        self,
        models: Models,
        *,
        batch_size: int | None,
        batch_wait: float,
        workers: int,
        access_log: bool,
        token: str | None,
        pictures: Preprocessing | None,
        labels: Labels | Mapping[str, Labels] | None,
        options: Mapping[str, Any],
        **limits: Any,
    ) -> None:
        self.limits = Limits(**limits)
        self.limits.check()
        require_type("workers", workers, int, "a number")
        require_count("workers", workers)
        require_count("batch_size", batch_size)
        if not isinstance(batch_wait, int | float) or not 0 <= batch_wait < math.inf:
            raise InvalidInput(f"batch_wait must be seconds from 0 up, not {batch_wait!r}")
        require_type("access_log", access_log, bool, "True or False")
        require_type("token", token, str | None, "a string")
        if token is not None and not re.fullmatch(r"[!-~]+", token):
            raise InvalidInput("a token is one word of printable ASCII, and cannot be empty")
        self.batch_wait, self.workers = batch_wait, workers
        self.access_log, self.token = access_log, token
        self.running = workers * (batch_size or 1)  # requests at once, for each model

        named = {name: model_for(source, options) for name, source in _by_name(models).items()}
        tunings, labelings = _for_each(named, options.get("tuning")), _for_each(named, labels)
        ranges = named_ranges(options.get("shape_ranges"))
        inputs = dict.fromkeys(info.name for model in named.values() for info in model.inputs)
        require_known("input", ranges, inputs)
        self.specs, self.labels = dict[str, WorkerSpec](), dict[str, list[str] | None]()
        for name, model in named.items():
            own = {"tuning": tunings[name], "shape_ranges": _ranges_for(model, ranges, batch_size)}
            self.specs[name] = WorkerSpec(model, batch_size, pictures, {**options, **own})
            self.labels[name] = labels_for(model, labelings[name])


def _ranges_for(model: Model, ranges: ShapeRanges, batch_size: int | None) -> ShapeRanges:
    """Picks the ranges of the model's own inputs, and gives axis 0 room for a batch."""
    own = {info.name: ranges[info.name] for info in model.inputs if info.name in ranges}
    if batch_size is None:
        return own
    own = model.shape_ranges | own
    batched, widened = batched_inputs(model), {}
    for name, least, usual, most in checked_ranges(model.inputs, own):
        rows = max(most[0], batch_size * usual[0]) if name in batched else most[0]
        widened[name] = [least, usual, (rows, *most[1:])]
    return widened


def _by_name(models: Models) -> dict[str, Any]:
    if isinstance(models, Mapping):
        pairs = list(models.items())
    else:
        sources: Sequence[Any] = models if isinstance(models, list | tuple) else [models]
        pairs = [
            (Path(s).stem if isinstance(s, str | os.PathLike) else "model", s) for s in sources
        ]
    if not pairs:
        raise InvalidInput("there is no model to serve")
    names = [name for name, _ in pairs]
    for name in names:
        require_type("a model's name", name, str, "a string")
        if "/" in name or name in ("", ".", "..") or not name.isprintable():
            raise InvalidInput(f"{quoted(name)} cannot name a model in a URL")
        if names.count(name) > 1:
            raise InvalidInput(f"two models have the name {quoted(name)}")
    return dict(pairs)


def _for_each(models: Mapping[str, Any], given: Any) -> dict[str, Any]:
    """Returns an option for each model. `given` is one value for all, or a mapping for some."""
    if not isinstance(given, Mapping):
        return dict.fromkeys(models, given)
    require_known("model", given, models)
    return {name: given.get(name) for name in models}
