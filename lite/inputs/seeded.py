"""Makes up values for the inputs that nobody gave."""

from collections.abc import Mapping

import numpy as np

from lite.errors import InvalidInput, quoted
from lite.inputs.arrays import converted
from lite.ir.dtypes import Array
from lite.model import Model, TensorInfo, loaded, usual_inputs


def seeded(info: TensorInfo, random: np.random.Generator) -> Array:
    """Draws random values for an input.

    Integers are 0 or 1, since they are often indices or masks. uint8 takes its whole range, since
    it often holds pixels.
    """
    shape = [size or 0 for size in info.shape or (1,)]
    try:
        if info.dtype.kind == "f":
            return random.standard_normal(shape, np.float32).astype(info.dtype)
        return random.integers(256 if info.dtype == np.uint8 else 2, size=shape, dtype=info.dtype)
    except (ValueError, MemoryError):
        raise InvalidInput(f"input {info} is too large to make") from None


def _batched(values: Array, size: int | None) -> Array:
    if size is None or not len(values):
        return values
    try:
        return np.resize(values, (size, *values.shape[1:]))
    except (ValueError, OverflowError, MemoryError):
        raise InvalidInput(f"a batch of {size:,} is too large to make") from None


def completed(
    model: Model, given: Mapping[str, Array], batch_size: int | None = None
) -> list[dict[str, Array]]:
    """Completes the `given` inputs to whole feeds.

    The other inputs come from the embedded test cases, whose checks made-up data would fail, or
    else are seeded. Each test case gives a feed if nothing is given; otherwise there is one feed.
    With a `batch_size`, every input's first axis is repeated or cut to it. If the file leaves that
    axis open in some inputs, it is only theirs.
    """
    infos, random = {info.name: info for info in usual_inputs(model)}, np.random.default_rng(0)
    cases = model.test_cases[: 1 if given else None]
    rest = cases or [{n: seeded(info, random) for n, info in infos.items() if n not in given}]
    fitted = {n: converted(v, infos[n].dtype, f"input {quoted(n)}") for n, v in given.items()}
    batched = [i.name for i in loaded(model).graph.inputs if None in i.shape[:1]] or infos
    return [
        {
            name: _batched(values, batch_size) if name in batched else values
            for name, values in (feed | fitted).items()
        }
        for feed in rest
    ]
