"""Defines the element types of a model's values, quantized ones among them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# A quantized type's least and greatest stored number, and the numpy type that holds it.
_QUANTIZED = {
    "qint4": (-8, 7, "int8"),
    "quint4": (0, 15, "uint8"),
    "qint8": (-128, 127, "int8"),
    "quint8": (0, 255, "uint8"),
    "qint16": (-(2**15), 2**15 - 1, "int16"),
    "qint32": (-(2**31), 2**31 - 1, "int32"),
}
# A model's inputs and outputs have these types, and so does a `lite.Tensor`.
PLAIN = tuple(
    "bool float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64".split()
)
_PLAIN = frozenset(map(np.dtype, PLAIN))


def is_plain(dtype: np.dtype[Any]) -> bool:
    """Tells whether a type is one of numpy's own for real numbers, unlike bfloat16 or text."""
    return dtype in _PLAIN


class DType(NamedTuple):
    """Describes a type. A quantized one stores `q` for the number `(q - zero_point) * scale`."""

    name: str
    scale: float = 1.0
    zero_point: int = 0

    @property
    def quantized(self) -> bool:
        return self.name in _QUANTIZED

    @property
    def limits(self) -> tuple[int, int]:
        """Returns the least and the greatest stored number of a quantized type."""
        return _QUANTIZED[self.name][:2]

    @property
    def numpy(self) -> np.dtype[Any]:
        """Returns the numpy type that holds such values: 4 bits take a byte, bfloat16 a float."""
        if self.quantized:
            return np.dtype(_QUANTIZED[self.name][2])
        return np.dtype("float32" if self.name == "bfloat16" else self.name)


FLOAT32 = DType("float32")
FLOAT16 = DType("float16")
INT32 = DType("int32")
