"""Made-up values for an input that nobody gave."""

import numpy as np

from lite.errors import InvalidInput
from lite.ir.dtypes import Array
from lite.model import TensorInfo


def seeded(info: TensorInfo, random: np.random.Generator) -> Array:
    """Integers are often indices or masks, so they are 0 or 1; bytes are often pixels."""
    shape = [size or 0 for size in info.shape]
    try:
        if info.dtype.kind == "f":
            return random.standard_normal(shape, np.float32).astype(info.dtype)
        return random.integers(256 if info.dtype == np.uint8 else 2, size=shape, dtype=info.dtype)
    except (ValueError, MemoryError):
        raise InvalidInput(f"input {info} is too large to make") from None
