"""Summarises an output in one line."""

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
