"""How far values are from the expected ones."""

from collections.abc import Mapping
from numbers import Real
from typing import NamedTuple

import numpy as np

from lite.arguments import require_type
from lite.errors import InvalidInput, no_such
from lite.ir.dtypes import Array
from lite.program import described


class Difference(NamedTuple):
    """For floats, `error` is the largest |a - b| / max(|a|, |b|, 1), as in MegEngine's tools. For
    integers it is the largest |a - b|. It is infinite where `fault` says what else differs."""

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
    if got.shape != (expected.shape or (1,)) or expected.dtype.kind not in "biuf":
        wanted, found = (described(array.dtype, array.shape) for array in (expected, got))
        return Difference(name, np.inf, limit, f"expected {wanted}, got {found}")
    a, b = got.astype(np.float64), expected.astype(np.float64).reshape(got.shape)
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
    """One entry for each expected name, in the order of `got`. Floats may differ by `tolerance`,
    and integers by `steps`."""
    require_type("got", got, Mapping, "a dict by name")
    require_type("expected", expected, Mapping, "a dict by name")
    require_type("tolerance", tolerance, Real, "a number")
    require_type("steps", steps, Real, "a number")
    if not expected:
        raise InvalidInput("there are no expected values to compare with")
    for name in expected:
        if name not in got:
            raise no_such("value", name, got)
    return [
        difference(name, np.asarray(got[name]), np.asarray(expected[name]), tolerance, steps)
        for name in got
        if name in expected
    ]
