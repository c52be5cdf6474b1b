"""Decides whether two results are close, for every tool that compares them.

`difference` is the worst single element, as `verify` and `compare` report it. `scaled_difference`
is the same in units of the expected values, for `convert`. `overall_errors` is a norm over many
runs, for int8 calibration. `agrees` combines the first and the third, for the autotuner.
"""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np

from lite.arguments import require_type
from lite.errors import InvalidInput, require_known
from lite.ir.dtypes import Array
from lite.program import described

Run = Sequence[Array]  # the values that one run gives


class Difference(NamedTuple):
    """Says how far one array is from the expected one.

    For floats, `error` is the largest |a - b| / max(|a|, |b|, 1), as in MegEngine's tools. For
    integers it is the largest |a - b|. It is infinite where `fault` says what else differs.
    """

    name: str
    error: float
    limit: float
    fault: str = ""

    @property
    def ok(self) -> bool:
        return self.error <= self.limit


def difference(name: str, got: Array, expected: Array, tolerance: float, steps: int) -> Difference:
    is_float = got.dtype.kind == "f"
    limit = tolerance if is_float else steps
    if got.size == expected.size == 0:  # MegEngine gives every empty result the shape (0,)
        return Difference(name, 0.0, limit)
    if (got.shape or (1,)) != (expected.shape or (1,)) or expected.dtype.kind not in "biuf":
        wanted, found = (described(array.dtype, array.shape) for array in (expected, got))
        return Difference(name, np.inf, limit, f"expected {wanted}, got {found}")
    if got.dtype.kind in "iu" and expected.dtype.kind in "iu" and got.itemsize == 8:
        a, b = got.ravel(), expected.ravel()  # A float64 would round large ones alike.
        gaps = abs(a[a != b].astype(object) - b[a != b].astype(object))
        return Difference(name, float(gaps.max(initial=0)), limit)
    a, b = got.astype(np.float64).ravel(), expected.astype(np.float64).ravel()
    differ = (a != b) & ~(np.isnan(a) & np.isnan(b))
    a, b = a[differ], b[differ]
    if odd := np.count_nonzero(~(np.isfinite(a) & np.isfinite(b))):
        return Difference(name, np.inf, limit, f"{odd} values are NaN or infinite on one side")
    scale = np.maximum(np.maximum(abs(a), abs(b)), 1) if is_float else 1
    return Difference(name, float((abs(a - b) / scale).max(initial=0)), limit)


def compare(
    got: Mapping[str, Array],
    expected: Mapping[str, Array],
    tolerance: float = 1e-3,
    steps: int = 0,
) -> list[Difference]:
    """Returns a `Difference` for each expected name, in the order of `got`.

    Floats may differ by `tolerance`, and integers by `steps`.
    """
    require_type("got", got, Mapping, "a dict by name")
    require_type("expected", expected, Mapping, "a dict by name")
    require_type("tolerance", tolerance, Real, "a number")
    require_type("steps", steps, Real, "a number")
    if not expected:
        raise InvalidInput("there are no expected values to compare with")
    require_known("value", expected, got)
    return [
        difference(name, np.asarray(got[name]), np.asarray(expected[name]), tolerance, steps)
        for name in got
        if name in expected
    ]


def scaled_difference(name: str, got: Array, expected: Array, tolerance: float) -> Difference:
    """Measures floats in units of their mean magnitude, so that small wrong ones do not pass.

    For integers the error is the share that differ, since rounding can tip an argmax.
    """
    plain = difference(name, got, expected, tolerance, 0)
    if plain.fault or not plain.error:
        return plain._replace(limit=tolerance)
    if got.dtype.kind != "f":
        return Difference(name, float(np.mean(got != expected)), tolerance)
    unit = np.float64(np.abs(expected[np.isfinite(expected)]).mean(dtype=np.float64) or 1)
    return difference(name, got / unit, expected / unit, tolerance, 0)


def is_label(array: Array) -> bool:
    """Tells whether an array holds indices or booleans, for which near is no better than far."""
    return array.dtype.kind == "b" or (array.dtype.kind != "f" and array.itemsize > 1)


def sums_of_squares(got: Array, expected: Array) -> tuple[float, ...]:
    """Sums the squares of the differences, of `expected`'s finite numbers, and of `got`'s."""
    a, b = got.astype(np.float64), expected.astype(np.float64)
    if a.shape != b.shape:  # none of it counts as right
        a, b = np.append(a, np.zeros(b.size)), np.append(np.zeros(a.size), b)
    with np.errstate(all="ignore"):
        parts = (a - b)[a != b], b[np.isfinite(b)], a[np.isfinite(a)]
        return tuple(float(np.square(part).sum()) for part in parts)


def _misses(got: Array, expected: Array) -> tuple[float, ...]:
    size = max(got.size, expected.size)
    return int(np.count_nonzero(got != expected)) if got.shape == expected.shape else size, size


def overall_errors(got: Sequence[Run], expected: Sequence[Run]) -> list[float]:
    """Returns each value's error over all runs.

    That is the norm of its differences over its own norm, or for labels the share that differ. A
    NaN makes it infinite.
    """
    found = []
    for mine, theirs in zip(zip(*got, strict=True), zip(*expected, strict=True), strict=True):
        label = is_label(theirs[0])
        measures = map(_misses if label else sums_of_squares, mine, theirs)
        off, whole, *_ = map(sum, zip(*measures, strict=True))
        share = 0.0 if off == 0 else off / whole if whole and np.isfinite(off) else np.inf
        found.append(share if label else share**0.5)
    return found


def agrees(got: Run, expected: Run, rounds: bool) -> bool:
    """Tells whether a candidate's run gives the expected values.

    Each number must be near, and so must each array as a whole, since small numbers would pass the
    first test unseen. With `rounds`, the model is quantized, and may be a few steps off.
    """
    for a, b, error in zip(got, expected, overall_errors([got], [expected]), strict=True):
        if a.shape != b.shape:
            return False
        if rounds and not is_label(b):  # four steps of 8 bits that span the values
            numbers = b.astype(np.float64)
            reach = 4 * abs(numbers[np.isfinite(numbers)]).max(initial=0) / 127
            near = error <= 0.02 and np.allclose(a, numbers, 0, reach)
        else:
            near = error <= 1e-4 and difference("", a, b, 1e-3, 0).ok
        if not near:
            return False
    return True
