"""Lowers the non-maximum suppression of boxes (x0, y0, x1, y1) that are already sorted."""

from lite.frontends.megengine import params
from lite.frontends.megengine.lowering.registry import lowers
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir.builder import Builder
from lite.ir.faults import Unsupported
from lite.ir.suppression import suppress
from lite.ir.value import INT64, Value


@lowers("NMSKeepMGB", note="a numpy stage where lite's kernels do not run")
def nms(b: Builder, p: params.NMSKeep, boxes: Value) -> tuple[Value, ...]:
    """Returns each image's kept indices, padded with the last of them, and their number."""
    batch = a.dims(boxes, 3)[0]
    if not 0 <= p.iou_thresh <= 1:
        raise Unsupported(f"its threshold {p.iou_thresh:g} is not between 0 and 1")
    kept = suppress(boxes, p.iou_thresh, p.max_output)
    image, index = a.take(kept, 1, 0), a.take(kept, 1, 2)
    sizes = m.total(a.arange(b, batch, 0, 2).eq(image).cast(INT64), 1, keep=True)
    first = b.op("CumSum", sizes, b.size(0), exclusive=1)
    slots = first + m.minimum(a.arange(b, p.max_output), m.maximum(sizes - 1, 0))
    return a.take(a.pad(index, [0], [1]), 0, slots), a.flatten(sizes)
