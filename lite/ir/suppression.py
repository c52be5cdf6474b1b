"""Defines the non-maximum suppression of boxes (x0, y0, x1, y1) that are sorted by score."""

from collections.abc import Callable, Sequence

import numpy as np

from lite.ir import arrays as a
from lite.ir import composites
from lite.ir import maths as m
from lite.ir.builder import Builder, Type
from lite.ir.dtypes import Array
from lite.ir.graph import Graph
from lite.ir.protos import Body, Opaque
from lite.ir.value import BOOL, FLOAT, INT64, Value

SUPPRESS = "lite:Suppress"
_BOXES = (FLOAT, (None, None, 4))


def suppress(boxes: Value, threshold: float, count: int) -> Value:
    """Keeps up to `count` boxes of each image, and gives a row (image, 0, index) for each.

    A box that is inside out may have a negative area, which ONNX's operator cannot compute with.
    So the node's expansion takes a slow loop for such boxes.
    """
    return composites.add(
        SUPPRESS, boxes, shape=(None, 3), dtype=INT64, threshold=threshold, count=count
    )


def _corners(boxes: Value) -> tuple[Value, Value]:
    return a.window(boxes, 2, 0, 2), a.window(boxes, 2, 2, 2)


def _areas(low: Value, high: Value) -> Value:
    sides = high - low
    return a.take(sides, 2, 0) * a.take(sides, 2, 1)


def _body(b: Builder, make: Callable[..., Sequence[Value]], *types: Type, place: int) -> Body:
    """Builds a subgraph whose last input stands for the operand of its node at `place`."""
    inner = b.inner()
    inputs = [inner.input(*kind) for kind in types]
    return Body(Graph(inner, inputs, make(*inputs)), (place,))


@composites.expands(SUPPRESS)
def _suppress(boxes: Value, threshold: float, count: int) -> Value:
    if count == 0:
        return of_upright_boxes(boxes, threshold, count)
    b, (low, high) = boxes.b, _corners(boxes)
    branches = {
        key: _body(b, lambda x, way=way: [way(x, threshold, count)], _BOXES, place=1)
        for key, way in (("then_branch", _one_by_one), ("else_branch", of_upright_boxes))
    }
    choice = Opaque("If", branches, ("boxes",), may_be_random=False)
    return b.opaque(choice, [m.any_of(high < low), boxes], [(INT64, (None, 3))])[0]


def _one_by_one(boxes: Value, threshold: float, count: int) -> Value:
    """Keeps the first box that is left in each image, and drops those that it covers, in a loop."""

    def step(_round: Value, _goes_on: Value, left: Value, boxes: Value) -> list[Value]:
        b, (batch, total, _) = boxes.b, boxes.shape
        first = b.op("ArgMax", left.cast(FLOAT), axis=1, shape=(batch, 1), dtype=INT64)
        places = a.expand(a.unsqueeze(first, 2), (batch, 1, 4))
        best = _corners(b.op("GatherElements", boxes, places, axis=1, shape=places.shape))
        low, high = _corners(boxes)
        inner = m.maximum(low, best[0])
        shared = _areas(inner, m.maximum(m.minimum(high, best[1]), inner))
        covered = shared > (_areas(low, high) + _areas(*best) - shared) * threshold
        rest = left & ~covered & ~a.arange(b, total, 1, 2).eq(first)
        kept = a.where(m.total(left.cast(FLOAT), 1, keep=True) > 0, first, -1)
        return [m.any_of(rest), rest, kept]

    b, matrix = boxes.b, (BOOL, (None, None))
    body = _body(b, step, (INT64, ()), (BOOL, ()), matrix, _BOXES, place=3)
    start = [b.size(count), b.const(True), a.full(b, boxes.shape[:2], True, BOOL)]
    loop = Opaque("Loop", {"body": body}, ("boxes",), may_be_random=False)
    _, rounds = b.opaque(loop, [*start, boxes], [matrix, (INT64, (None, None, 1))])
    kept = a.flatten(a.transpose(rounds, 1, 0, 2))
    places = a.flatten(b.op("NonZero", kept >= 0, shape=(1, None), dtype=INT64))
    return a.stack([places / rounds.shape[0], places * 0, a.take(kept, 0, places)], 1)


def of_upright_boxes(boxes: Value, threshold: float, count: int) -> Value:
    """Uses ONNX's operator, for which a box that is inside out suppresses nothing."""
    b, (batch, total, _), (low, high) = boxes.b, boxes.shape, _corners(boxes)
    upright = a.concat([low, m.maximum(low, high)], 2)
    scores = a.expand((total - a.arange(b, total)).cast(FLOAT), (batch, 1, total))
    limits = [count], np.array([threshold], FLOAT)
    return b.op("NonMaxSuppression", upright, scores, *limits, shape=(None, 3), dtype=INT64)


def mended(images: Array, kept: Array, threshold: float, count: int) -> tuple[Array]:
    """Returns the rows that ONNX's operator `kept`, or the right ones if a box is inside out."""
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
