"""Imports Resize. The Upsample and the Resize of old opsets come here once they are converted."""

from collections.abc import Sequence

import numpy as np

from lite.frontends.onnx.registry import Site, imports, numbers, require
from lite.ir import arrays as a
from lite.ir.resizing import onnx_resize
from lite.ir.value import FLOAT, UINT8, Size, Value

# By a whole factor, each of these ways repeats every pixel.
_REPEATING = {("asymmetric", "floor"), ("tf_half_pixel_for_nn", "floor")} | {
    (places, f"round_prefer_{side}")
    for places in ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric")
    for side in ("floor", "ceil")
}
_LARGEST_FACTOR = 64  # Up to this, no error of float32 moves a place to another pixel.


@imports("Resize")
def resize(
    at: Site,
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Value:
    places = coordinate_transformation_mode
    require(at.node.version > 10 and keep_aspect_ratio_policy == "stretch")
    require(places != "tf_crop_and_resize" and 0 not in x.shape)
    chosen = [a.axis_of(axis, x.rank) for axis in axes] or range(x.rank)
    factors, shape = numbers(scales), list[Size | None](x.shape)
    if sizes is not None and sizes.shape != (0,):
        require(not factors)
        for axis, size in zip(chosen, at.sizes.new_shape(sizes), strict=True):
            shape[axis] = size
        pairs = zip(x.shape, shape, strict=True)
        factors = [_ratio(old, new) for old, new in pairs]
    else:
        require(factors and 0 < min(factors) <= max(factors) < np.inf)
        given = dict(zip(chosen, factors, strict=True))
        factors = [given.get(axis, 1.0) for axis in range(x.rank)]
        shape = list(map(_scaled, x.shape, factors))
        # A place is computed from the factor, which the kernels take from the two sizes.
        pairs = zip(x.shape, shape, strict=True)
        if any(
            f % 1 and _ratio(old, new) != f for f, (old, new) in zip(factors, pairs, strict=True)
        ):
            return at.as_it_came(shape)
    planes = [size for size in shape[2:] if size is not None]
    is_image = x.rank == 4 and tuple(shape[:2]) == x.shape[:2] and len(planes) == 2
    if not is_image or antialias or exclude_outside or 0 in planes:
        return at.as_it_came(shape)
    if tuple(shape) == x.shape:
        return x
    if mode == "nearest" and x.dtype in (FLOAT, UINT8):
        is_whole = all(f % 1 == 0 and 0 < f <= _LARGEST_FACTOR for f in factors)
        is_floored = (places, nearest_mode) == ("asymmetric", "floor")
        if is_floored or (is_whole and (places, nearest_mode) in _REPEATING):
            how = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
            return onnx_resize(x, planes, mode=mode, **how)
    if places == "pytorch_half_pixel" and all(
        n > 1 if isinstance(n, int) else f >= 1 for n, f in zip(planes, factors[2:], strict=True)
    ):
        places = "half_pixel"  # The two differ only where an axis shrinks to one pixel.
    if (
        mode == "linear"
        and x.dtype == FLOAT
        and places in ("asymmetric", "half_pixel", "align_corners")
    ):
        return onnx_resize(x, planes, mode=mode, coordinate_transformation_mode=places)
    return at.as_it_came(shape)


def _ratio(old: Size, new: Size | None) -> float:
    """Returns the factor between two sizes in float32, or 0 if only a run tells it."""
    if isinstance(old, int) and isinstance(new, int):
        return float(np.float32(new) / np.float32(old))
    return float(old == new)


def _scaled(size: Size, factor: float) -> Size | None:
    if isinstance(size, int):
        return int(np.float32(size) * np.float32(factor))
    return size * int(factor) if factor % 1 == 0 else None
