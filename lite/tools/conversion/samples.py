"""Makes the inputs on which a dump is checked: the given sample, other values and other sizes."""

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from lite.arguments import require_type
from lite.errors import InvalidInput, quoted
from lite.execution.storage import checked_shape
from lite.inputs.arrays import converted
from lite.inputs.seeded import seeded
from lite.ir.dtypes import Array
from lite.model import TensorInfo

Axis = tuple[str, int]  # of an input, by its name
Size = tuple[str, int, int]  # an axis, and its new size

DTYPES = "float32 float16 int32 int16 int8 uint16 uint8 bool".split()  # those of MegEngine


def sample_of(inputs: Mapping[str, Array | Sequence[int]]) -> dict[str, Array]:
    """Returns an array for each input. A shape gets seeded floats, and 64 bits become 32."""
    require_type("inputs", inputs, Mapping, "a dict by name")
    if not inputs:
        raise InvalidInput("a conversion needs a shape or an array for each input")
    sample, random = {}, np.random.default_rng(0)
    for name, given in inputs.items():
        require_type("an input's name", name, str, "a string")
        if not name or not name.isprintable():
            raise InvalidInput(f"an input cannot have the name {quoted(name)}")
        what = f"input {quoted(name)}"
        require_type(what, given, np.ndarray | tuple | list, "a shape or an array")
        if not isinstance(given, np.ndarray):
            given = seeded(TensorInfo(name, checked_shape(given), np.dtype("float32")), random)
        wide = "float32" if given.dtype.kind == "f" else "int32"
        dtype = given.dtype.name if given.dtype.name in DTYPES else wide
        sample[name] = converted(given, dtype, what)
        if not checked_shape(sample[name].shape) or not given.size:
            raise InvalidInput(f"{what} is empty")
    return sample


def other_values(values: Array) -> Array:
    """Returns other values of the same range, so that pixels and indices stay valid."""
    other = np.random.default_rng(1).permutation(values.ravel()).reshape(values.shape)
    if values.dtype.kind == "f":
        return np.asarray(other * (-0.75 if values.min() < 0 else 0.75))
    if not np.array_equal(other, values):
        return other
    return np.where(values > 0, values.astype(np.int64) - 1, 1).astype(values.dtype)


def resizings(sample: Mapping[str, Array], fixed: Collection[int]) -> list[list[Size]]:
    """Lists the changes of size to try, in order, each as sizes by input and axis.

    Nothing tells which axes must change together, so the worker takes for each axis the first
    change that the module accepts.
    """
    sizes = {
        (name, axis): size
        for name, values in sample.items()
        for axis, size in enumerate(values.shape)
        if axis not in fixed
    }

    def alike(key: Callable[[Axis], Any]) -> list[list[Axis]]:
        return [list(axes) for _, axes in itertools.groupby(sorted(sizes, key=key), key)]

    batch = len(next(iter(sample.values())))
    groups = [
        [at for at in sizes if at[1] == 0 and sizes[at] == batch],
        *alike(lambda at: (at[1], sizes[at], sample[at[0]].ndim)),  # the heights of a pair
        *alike(lambda at: (at[1], sizes[at])),  # the lengths of tokens and of their features
        *([at] for at in sizes),
        *alike(lambda at: sizes[at]),  # a square, a sequence and its mask
        *alike(lambda at: at[1]),  # one picture at several scales
    ]
    # Doubling keeps a size divisible by the strides. A table of positions may allow only less; a
    # size of 1 proves nothing, as it broadcasts.
    doubled = [tuple((*at, sizes[at] * 2) for at in axes) for axes in groups]
    halved = [tuple((*at, sizes[at] // 2) for at in axes) for axes in groups]
    changes = filter(None, dict.fromkeys(doubled + halved))
    return [list(change) for change in changes if all(size > 1 for *_, size in change)]
