"""Non-maximum suppression of boxes (x0, y0, x1, y1) that are already sorted."""

import numpy as np

from lite.frontends.megengine import params
from lite.frontends.megengine.lowering.registry import lowers
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir.builder import Builder
from lite.ir.dtypes import Array
from lite.ir.faults import Unsupported
from lite.ir.value import FLOAT, INT64, Value


@lowers(
    "NMSKeepMGB",
    note="a numpy stage, except in an export. There a box of negative size suppresses nothing",
)
def nms(b: Builder, p: params.NMSKeep, boxes: Value) -> tuple[Value, ...]:
    """Each image's kept indices, filled up with the last of them, and their number."""
    batch, count, _ = a.dims(boxes, 3)
    if not 0 <= p.iou_thresh <= 1:
        raise Unsupported(f"its threshold {p.iou_thresh:g} is not between 0 and 1")
    start = a.window(boxes, 2, 0, 2)
    upright = a.concat([start, m.maximum(start, a.window(boxes, 2, 2, 2))], 2)
    scores = a.expand((count - a.arange(b, count)).cast(FLOAT), (batch, 1, count))
    limits = [p.max_output], np.array([p.iou_thresh], FLOAT)
    kept = b.op("NonMaxSuppression", upright, scores, *limits, shape=(None, 3), dtype=INT64)
    if b.target.own_runtime:
        (kept,) = b.host(lambda *given: (_mended(p, *given),), [boxes, kept], [(INT64, (None, 3))])
    image, index = a.take(kept, 1, 0), a.take(kept, 1, 2)
    sizes = m.total(a.arange(b, batch, 0, 2).eq(image).cast(INT64), 1, keep=True)
    first = b.op("CumSum", sizes, b.size(0), exclusive=1)
    slots = first + m.minimum(a.arange(b, p.max_output), m.maximum(sizes - 1, 0))
    return a.take(a.pad(index, [0], [1]), 0, slots), a.flatten(sizes)


def _mended(p: params.NMSKeep, images: Array, kept: Array) -> Array:
    """ONNX's result, unless a box is inside out: MegEngine computes with its negative area."""
    if (images[..., 2:] >= images[..., :2]).all():
        return kept
    rows = []
    for image, boxes in enumerate(images):
        areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
        left = np.arange(len(boxes))
        for _ in range(min(p.max_output, len(boxes))):
            if left.size:
                best, left = left[0], left[1:]
                rows.append((image, 0, best))
                low = np.maximum(boxes[left, :2], boxes[best, :2])
                high = np.minimum(boxes[left, 2:], boxes[best, 2:])
                shared = np.maximum(high - low, 0).prod(1)
                left = left[~(shared > (areas[left] + areas[best] - shared) * p.iou_thresh)]
    return np.array(rows, INT64).reshape(-1, 3)
