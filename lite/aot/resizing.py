"""Spells Resize out as gathers along one axis after the other."""

from collections.abc import Callable, Sequence

from lite.aot.rules import require
from lite.aot.simplifying import simplifies
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir.builder import Builder, known
from lite.ir.value import FLOAT, INT64, Size, Value

_ROUNDINGS: dict[str, Callable[[Value], Value]] = {
    "floor": m.floor,
    "ceil": lambda at: at.apply("Ceil"),
    "round_prefer_floor": lambda at: (at - 0.5).apply("Ceil"),
    "round_prefer_ceil": lambda at: m.floor(at + 0.5),
}


def _places(kind: str, size: Size, wanted: Size, scale: Value) -> Value:
    """Says where each pixel of the result lies in the operand, in float32 as ONNX Runtime does."""
    b = scale.b
    at = a.arange(b, wanted).cast(FLOAT)
    if kind == "align_corners":
        return at * b.real(size - 1) / m.maximum(b.real(wanted - 1), 1)
    if kind == "asymmetric":
        return at / scale
    require(kind in ("half_pixel", "pytorch_half_pixel"), "")
    centres = (at + 0.5) / scale - 0.5
    return centres if kind == "half_pixel" else a.where(b.size(wanted) > 1, centres, 0)


def _cubic(distance: Value, sharpness: float) -> Value:
    near = m.polynomial(distance, [1, 0, -sharpness - 3, sharpness + 2])
    return a.where(distance <= 1, near, m.polynomial(distance, [-4, 8, -5, 1]) * sharpness)


def _sampled(x: Value, axis: int, at: Value, mode: str, rounding: str, sharpness: float) -> Value:
    last = x.b.real(x.shape[axis] - 1)

    def pixels(places: Value) -> Value:
        return a.take(x, axis, m.minimum(m.maximum(places, 0), last).cast(INT64))

    if mode == "nearest":
        return pixels(_ROUNDINGS[rounding](at))
    require(x.dtype == FLOAT, "")
    if mode == "linear":
        at = m.minimum(m.maximum(at, 0), last)
    taps = [m.floor(at) + offset for offset in ((0, 1) if mode == "linear" else (-1, 0, 1, 2))]
    weights = (
        1 - abs(at - t) if mode == "linear" else _cubic(abs(at - t), sharpness) for t in taps
    )
    return m.added(pixels(t) * a.along(w, axis, x.rank) for t, w in zip(taps, weights, strict=True))


@simplifies("Resize")
def _resize(
    b: Builder,
    x: Value,
    region: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    axes: Sequence[int] = (),
    antialias: int = 0,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: str = "stretch",
) -> Value:
    require(not antialias and not exclude_outside and keep_aspect_ratio_policy == "stretch", "")
    require(mode in ("nearest", "linear", "cubic") and nearest_mode in _ROUNDINGS, "")
    chosen = [a.axis_of(axis, x.rank) for axis in axes] or list(range(x.rank))
    if sizes is not None and sizes.shape != (0,):
        wanted = list(a.as_sizes(sizes, len(chosen)))
        factors = [
            b.real(n) / b.real(x.shape[axis]) for n, axis in zip(wanted, chosen, strict=True)
        ]
    else:
        require(scales is not None and scales.shape == (len(chosen),), "")
        factors = a.unstack(scales, 0) if scales is not None else []
        scaled = (b.real(x.shape[axis]) * f for f, axis in zip(factors, chosen, strict=True))
        wanted = [known(size.cast(INT64)) for size in scaled]
    for axis, size, factor in reversed(list(zip(chosen, wanted, factors, strict=True))):
        if factor.scalar != 1 and (size != x.shape[axis] or sizes is None):
            at = _places(coordinate_transformation_mode, x.shape[axis], size, factor)
            x = _sampled(x, axis, at, mode, nearest_mode, cubic_coeff_a)
    return x
