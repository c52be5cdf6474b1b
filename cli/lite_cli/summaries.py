"""An output in one line, and its largest values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import lite
from lite.errors import quoted_path
from lite_cli.loading import read_json, read_text


def summary(array: NDArray[Any]) -> str:
    values = array.astype(np.float64).ravel()
    style = ".4g" if array.dtype.kind == "f" else ".0f"
    if values.size <= 10:
        text = f"[{', '.join(format(value, style) for value in values)}]"
    else:
        with np.errstate(all="ignore"):
            text = (
                f"min {values.min():{style}}, mean {values.mean():.4g}, max {values.max():{style}}"
            )
    if values.size > 1 and not np.isnan(values).any():
        place = ",".join(map(str, np.unravel_index(values.argmax(), array.shape)))
        text += f", largest at [{place}]"
    if odd := np.count_nonzero(~np.isfinite(values)):
        text += f", {odd} not finite"
    return text


def read_labels(path: str) -> list[str]:
    """One to a line; or JSON: a list, names by number, or those under "id2label"."""
    if not path.lower().endswith(".json"):
        return [line.strip() for line in read_text(path).rstrip().splitlines()]
    document = read_json(path)
    table = document.get("id2label", document) if isinstance(document, dict) else document
    if isinstance(table, dict):
        table = [table.get(str(number)) for number in range(len(table))]
    if not isinstance(table, list) or not all(isinstance(name, str) for name in table):
        raise lite.InvalidInput(
            f"{quoted_path(path)} is no list of names, and no names by number from 0"
        )
    return table


def largest(array: NDArray[Any], count: int, labels: list[str] | None) -> list[dict[str, Any]]:
    """The largest values of each item of a batch; none where the labels do not fit an item."""
    if array.size == 0:
        return []
    items = array.reshape(len(array) if array.ndim > 1 else 1, -1).astype(np.float64)
    if labels is not None and len(labels) != items.shape[1]:
        return []
    return [
        {"item": item, "index": index, "value": float(row[index])}
        | ({"label": labels[index]} if labels else {})
        for item, row in enumerate(items)
        for index in np.argsort(-row, kind="stable")[:count].tolist()
    ]
