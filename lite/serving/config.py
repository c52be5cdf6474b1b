"""What a server offers and how: checked here, and opened in the process that serves."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lite.arguments import require_type
from lite.batch.worker_spec import WorkerSpec, require_count
from lite.errors import InvalidInput, no_such, quoted
from lite.inputs.labels import Labels, labels_for
from lite.inputs.preprocessing import Preprocessing
from lite.model import Model, Source

Models = Model | Source | Sequence[Model | Source] | Mapping[str, Model | Source]


class Config:
    """It needs no device, and pickles with all that a replica needs."""

    def __init__(
        self,
        models: Models,
        *,
        batch_size: int | None,
        batch_wait: float,
        workers: int,
        max_request_bytes: int,
        max_queue: int | None,
        token: str | None,
        pictures: Preprocessing | None,
        labels: Labels | Mapping[str, Labels] | None,
        options: Mapping[str, Any],
    ) -> None:
        for name, count in (("workers", workers), ("max_request_bytes", max_request_bytes)):
            require_type(name, count, int, "a number")
            require_count(name, count)
        if max_queue is not None and (not isinstance(max_queue, int) or max_queue < 0):
            raise InvalidInput(f"max_queue must be a number from 0 up, not {max_queue!r}")
        if not isinstance(batch_wait, int | float) or not 0 <= batch_wait < math.inf:
            raise InvalidInput(f"batch_wait must be seconds from 0 up, not {batch_wait!r}")
        require_type("token", token, str | None, "a string")
        if token is not None and not re.fullmatch(r"[!-~]+", token):
            raise InvalidInput("a token is one word of printable ASCII, and cannot be empty")
        self.batch_wait, self.workers, self.token = batch_wait, workers, token
        self.max_request_bytes = max_request_bytes
        self.running = workers * (batch_size or 1)  # requests at once, for each model
        self.capacity = None if max_queue is None else self.running + max_queue

        named = _by_name(models)
        tunings, labelings = _for_each(named, options.get("tuning")), _for_each(named, labels)
        self.specs = {
            name: WorkerSpec(model, batch_size, pictures, {**options, "tuning": tunings[name]})
            for name, model in named.items()
        }
        self.labels = {
            name: labels_for(spec.model, labelings[name]) for name, spec in self.specs.items()
        }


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
    """`given` is for all models, or a mapping for some of them by name."""
    if not isinstance(given, Mapping):
        return dict.fromkeys(models, given)
    for name in given:
        if name not in models:
            raise no_such("model", name, models)
    return {name: given.get(name) for name in models}
