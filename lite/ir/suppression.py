"""Defines the non-maximum suppression of boxes (x0, y0, x1, y1) that are sorted by score."""

import numpy as np

from lite.ir import arrays as a
from lite.ir import composites
from lite.ir import maths as m
from lite.ir.dtypes import Array
from lite.ir.value import FLOAT, INT64, Value

SUPPRESS = "lite:Suppress"


def suppress(boxes: Value, threshold: float, count: int) -> Value:
    """Keeps up to `count` boxes of each image, and gives a row (image, 0, index) for each.

    A box that is inside out has a negative area. Plain ONNX cannot compute with that, so in the
    node's expansion such a box suppresses nothing.
    """
    return composites.add(
        SUPPRESS, boxes, shape=(None, 3), dtype=INT64, threshold=threshold, count=count
    )


@composites.expands(SUPPRESS)
def _suppress(boxes: Value, threshold: float, count: int) -> Value:
    b, (batch, total, _) = boxes.b, boxes.shape
    start = a.window(boxes, 2, 0, 2)
    upright = a.concat([start, m.maximum(start, a.window(boxes, 2, 2, 2))], 2)
    scores = a.expand((total - a.arange(b, total)).cast(FLOAT), (batch, 1, total))
    limits = [count], np.array([threshold], FLOAT)
    return b.op("NonMaxSuppression", upright, scores, *limits, shape=(None, 3), dtype=INT64)


def mended(images: Array, kept: Array, threshold: float, count: int) -> tuple[Array]:
    """Returns the rows that the expansion has `kept`, or the right ones if a box is inside out."""
    if (images[..., 2:] >= images[..., :2]).all():
        return (kept,)
    rows = []
    for image, boxes in enumerate(images):
        areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
        left = np.arange(len(boxes))
        for _ in range(min(count, len(boxes))):
            if left.size:
                best, left = left[0], left[1:]
                rows.append((image, 0, best))
                low = np.maximum(boxes[left, :2], boxes[best, :2])
                high = np.minimum(boxes[left, 2:], boxes[best, 2:])
                shared = np.maximum(high - low, 0).prod(1)
                left = left[~(shared > (areas[left] + areas[best] - shared) * threshold)]
    return (np.array(rows, INT64).reshape(-1, 3),)
