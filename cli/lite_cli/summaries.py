"""An output in one line, and its largest values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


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
