"""Follows chains of reshapes and transposes, to find those that end where they began.

Models for other machines enter and leave their packed layouts by such chains, in many spellings. A
`View` describes each axis of a value as factors of the axes of a base, where the chain began. A
reshape splits and regroups the factors, and a transpose reorders them. If they are all in the
base's order, the value is a mere reshape of the base.

For example, reshaping (1, 8, 5, 6) to (1, 2, 4, 5, 6) splits axis 1 into the factors (1, 0) of size
2 and (1, 1) of size 4. A transpose to (1, 2, 5, 6, 4) puts (1, 1) last. The inverse transpose
restores the order, so a reshape to (1, 8, 5, 6) after it gives the base itself.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lite.ir.dtypes import Array
from lite.ir.value import Size, Sizes, Value

# A factor of the base's axes: its place in memory order, and its size.
Factor = tuple[tuple[int, ...], Size]


class View(NamedTuple):
    base: Value
    axes: tuple[tuple[Factor, ...], ...] | None  # None: only reshaped, in ways not followed

    @property
    def in_order(self) -> bool:
        """Tells whether the elements lie as in the base."""
        places = [place for axis in self.axes or () for place, _ in axis]
        return places == sorted(places)


def _own(x: Value) -> View:
    return View(
        x.with_logical_dtype(None),
        tuple(() if n == 1 else (((i,), n),) for i, n in enumerate(x.shape)),
    )


def transposed(x: Value, order: tuple[int, ...]) -> View:
    base, axes = x.view if x.view and x.view.axes is not None else _own(x)
    assert axes is not None
    return View(base, tuple(axes[axis] for axis in order))


def reshaped(x: Value, shape: Sizes) -> View:
    for view in filter(None, (x.view, _own(x))):
        axes = view.axes and _regroup([factor for axis in view.axes for factor in axis], shape)
        if axes or view.in_order:
            return View(view.base, axes or None)
    raise AssertionError("a value is in its own order")


def _regroup(factors: list[Factor], shape: Sizes) -> tuple[tuple[Factor, ...], ...] | None:
    factors, axes = factors[::-1], []
    for wanted in shape:
        axis = []
        while wanted != 1:
            if not factors:
                return None
            place, size = factors.pop()
            if size == wanted:
                wanted = 1
            elif not (isinstance(size, int) and isinstance(wanted, int) and size and wanted):
                return None
            elif wanted % size == 0:
                wanted //= size
            elif size % wanted == 0:
                factors.append(((*place, 1), size // wanted))
                place, size, wanted = (*place, 0), wanted, 1
            else:
                return None
            axis.append((place, size))
        axes.append(tuple(axis))
    return None if factors else tuple(axes)


def channel_order(x: Value) -> Array | None:
    """Returns the source of each channel, if an image only shuffles those of its view's base."""
    if x.view is None or x.view.axes is None or x.view.in_order or x.rank != 4:
        return None
    base, axes, count = x.view.base, x.view.axes, x.shape[1]
    others = [place for axis, factors in enumerate(axes) if axis != 1 for place, _ in factors]
    if base.shape != x.shape or not isinstance(count, int):
        return None
    if others != sorted(others) or any(place[0] != 1 for place, _ in axes[1]):
        return None
    stored = sorted(axes[1])
    order = np.arange(count).reshape([int(size) for _, size in stored])
    return order.transpose([stored.index(factor) for factor in axes[1]]).ravel()
