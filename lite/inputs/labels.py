"""Reads the names of a classifier's classes, and gives its top classes by those names."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lite.arguments import as_path, require_type
from lite.errors import InvalidInput, quoted_path
from lite.inputs.texts import read_json, read_text
from lite.ir.dtypes import Array
from lite.metadata import checked_labels
from lite.model import Model, loaded

Labels = Sequence[str] | str | os.PathLike[str]  # the names, or their file
TOP = 5  # classes that are given by default


def read_labels(path: str) -> list[str]:
    """Reads one name to a line, or JSON: a list, names by number, or those under "id2label"."""
    if path.lower().endswith(".json"):
        document = read_json(path)
        table = document.get("id2label", document) if isinstance(document, dict) else document
    else:
        table = [line.strip() for line in read_text(path).rstrip().splitlines()]
    if isinstance(table, dict):
        table = [table.get(str(number)) for number in range(len(table))]
    return checked_labels(table, quoted_path(path))


def _packed_labels(model: Model) -> list[str] | None:
    """Returns a packed model's labels, unless they seem to be for an output that was left out."""
    if (labels := model.labels) is None:
        return None
    if len(model.output_names) == len(loaded(model).file.graph.outputs):
        return labels
    return labels if any(has_classes(info.shape, labels) for info in model.outputs) else None


def labels_for(model: Model, labels: Labels | None) -> list[str] | None:
    """Returns the names that a caller gave as a list or a file, or else those of a packed model."""
    if labels is None:
        return _packed_labels(model)
    if isinstance(labels, str | os.PathLike):
        return read_labels(as_path("labels", labels))
    require_type("labels", labels, Sequence, "a list of names or a path")
    return checked_labels(list(labels), "`labels`")


def top_classes(array: Array, count: int, labels: Sequence[str] | None) -> list[dict[str, Any]]:
    """Lists the largest values of each item of a batch, as `item`, `index`, `value` and `label`."""
    if array.size == 0:
        return []
    items = array.reshape(len(array) if array.ndim > 1 else 1, -1).astype(np.float64)
    return [
        {"item": item, "index": index, "value": float(row[index])}
        | ({"label": labels[index]} if labels else {})
        for item, row in enumerate(items)
        for index in np.argsort(-row, kind="stable")[:count].tolist()
    ]


def top_by_output(
    outputs: Mapping[str, Array], labels: Sequence[str], count: int = TOP
) -> dict[str, list[dict[str, Any]]]:
    """Returns the `top_classes` of each output whose items have one value for each label."""
    names = class_outputs({name: array.shape for name, array in outputs.items()}, labels)
    return {name: top_classes(outputs[name], count, labels) for name in names}


def has_classes(shape: Sequence[int | None], labels: Sequence[str]) -> bool:
    """Tells whether each item of an output of this shape has one value for each label."""
    return math.prod(size or 0 for size in shape[1:] or shape) == len(labels)


def class_outputs(shapes: Mapping[str, Sequence[int | None]], labels: Sequence[str]) -> list[str]:
    """Returns the outputs that the labels fit, or raises an error if there is none.

    An output with one axis counts only where no other does, since that axis is often the batch.
    """
    fitting = [name for name, shape in shapes.items() if has_classes(shape, labels)]
    if names := [name for name in fitting if shapes[name][1:]] or fitting:
        return names
    raise InvalidInput(f"there are {len(labels)} labels, and no output has so many classes")
