"""Lowers the correlation of two feature maps over a grid of displacements, and its gradients."""

from lite.frontends.megengine import params
from lite.frontends.megengine.lowering.registry import lowers
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir.builder import Builder
from lite.ir.faults import Unsupported
from lite.ir.value import Value

_MOST_DISPLACEMENTS = 129**2


def _displacements(p: params.Correlation) -> list[tuple[int, int]]:
    radius = p.max_displacement // p.stride2
    if (2 * radius + 1) ** 2 > _MOST_DISPLACEMENTS or p.format != "NCHW":
        raise Unsupported(f"it must be in NCHW, with at most {_MOST_DISPLACEMENTS} displacements")
    steps = range(-radius * p.stride2, radius * p.stride2 + 1, p.stride2)
    return [(down, right) for down in steps for right in steps]


def _shifted(x: Value, margin: int, down: int, right: int, spare: int) -> Value:
    """Returns the image with `margin` more pixels a side, seen from an offset `down`, `right`.

    Neither offset exceeds `spare`, and pixels outside the image are zeros.
    """
    height, width = a.dims(x, 4)[2:]
    room = max(margin + spare, 0)
    padded = a.pad(x, (room, room), (room, room))
    rows = a.window(padded, 2, room - margin + down, height + 2 * margin)
    return a.window(rows, 3, room - margin + right, width + 2 * margin)


def _side(p: params.Correlation) -> int:
    return (p.kernel_size - 1) // 2 * 2 + 1


@lowers("CorrelationForward")
def correlation(b: Builder, p: params.Correlation, x: Value, y: Value) -> Value:
    margin, spare = p.pad_size - p.max_displacement, p.max_displacement
    first, planes = _shifted(x, margin, 0, 0, spare), []
    for down, right in _displacements(p):
        second = _shifted(y, margin, down, right, spare)
        planes.append(m.mean(first * second if p.is_multiply else abs(first - second), 1))
    joined = a.concat(planes, 1)
    return b.op("AveragePool", joined, kernel_shape=[_side(p)] * 2, strides=[p.stride1] * 2)


@lowers("CorrelationBackwardData1", "CorrelationBackwardData2", note="as MegEngine's CPU kernels")
def correlation_backward(b: Builder, p: params.Correlation, dy: Value, x: Value, y: Value) -> Value:
    margin, spare, side = p.pad_size - p.max_displacement, p.max_displacement, _side(p)
    shape = (*dy.shape[:2], *(size + 2 * margin for size in a.dims(x, 4)[2:]))

    def windows(places: Value) -> Value:
        return a.sliding(places, (side, side), (p.stride1,) * 2, (0, 0), (1, 1))

    spread = a.adjoint(windows, shape, a.unsqueeze(dy, 4, 5)) / b.real(x.shape[1] * side * side)
    terms = []
    for index, (down, right) in enumerate(_displacements(p)):
        plane = a.window(spread, 1, index, 1)
        if b.origin.type.endswith("1"):
            # MegEngine's kernel exchanges the two directions here.
            other, share = _shifted(y, 0, right, down, spare), _shifted(plane, -margin, 0, 0, spare)
            slope = other if p.is_multiply else a.where(x > other, 1, -1)
        else:
            other = _shifted(x, 0, -down, -right, spare)
            share = _shifted(plane, -margin, -down, -right, spare)
            slope = other if p.is_multiply else a.where(other >= y, -1, 1)
        terms.append(share * slope)
    return m.added(terms)
