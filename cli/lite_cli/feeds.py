"""A run's inputs, from files or made up."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import lite

Array = NDArray[Any]


def _seeded(info: lite.TensorInfo, random: np.random.Generator) -> Array:
    """Integers are often indices or masks, so they are 0 or 1; bytes are often pixels."""
    shape = [size or 0 for size in info.shape]
    if info.dtype.kind == "f":
        return random.standard_normal(shape, np.float32).astype(info.dtype)
    return random.integers(256 if info.dtype == np.uint8 else 2, size=shape, dtype=info.dtype)


def _split(item: str, names: Sequence[str]) -> tuple[str, str]:
    """Names and paths may both hold colons, so the model's own names decide."""
    for name in sorted(names, key=len, reverse=True):
        if item.startswith(f"{name}:"):
            return name, item[len(name) + 1 :]
    name, colon, path = item.partition(":")
    return (name, path) if colon else (names[0] if len(names) == 1 else "data", item)


def _read(path: str) -> Array:
    with open(path, "rb") as file:
        try:
            return np.lib.format.read_array(file, allow_pickle=False)
        except Exception as error:  # numpy's header parser raises many kinds
            raise lite.InvalidInput(f"{path!r} is no readable .npy file: {error}") from None


def make_feed(model: lite.Model, items: Sequence[str]) -> dict[str, Array]:
    names, given = [info.name for info in model.inputs], {}
    for item in filter(None, ";".join(items).split(";")):
        name, path = _split(item, names)
        if name in given:
            raise lite.InvalidInput(f"the input {name!r} is given twice")
        given[name] = _read(path)
    # A model with embedded cases checks its results, which made-up data would fail.
    cases, random = model.test_cases, np.random.default_rng(0)
    rest = (
        cases[0]
        if cases
        else {i.name: _seeded(i, random) for i in model.inputs if i.name not in given}
    )
    return rest | given
