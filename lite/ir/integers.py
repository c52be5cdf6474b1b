"""Computes integer arithmetic as C does. It works in int64, where nothing traps or overflows."""

import numpy as np

from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir.value import INT64, Size, Value


def two_to(bits: Value) -> Value:
    """Returns `2 ** bits`. Only the low five bits of the count matter, as in a shift on x86."""
    return a.take(bits.b.const(2 ** np.arange(32), INT64), 0, bits.cast(INT64) % 32)


def saturate(x: Value, dtype: np.dtype[np.integer]) -> Value:
    limits = np.iinfo(dtype)
    return m.clip(x.cast(INT64), limits.min, limits.max).cast(dtype)


def shift_rounding(x: Value, bits: Value) -> Value:
    """Shifts right, and rounds halves away from zero."""
    x, divisor = x.cast(INT64), two_to(bits)
    return (abs(x) + divisor / 2) / divisor * x.apply("Sign")


def multiply_high(x: Value, y: Value) -> Value:
    """Multiplies two fixed-point fractions, and rounds halves up."""
    one = int(np.iinfo(x.dtype).max) + 1
    product = (x.cast(INT64) * y.cast(INT64) + one // 2) // one
    if x.dtype.kind == "u":  # The usual test for -1 * -1 also catches an unsigned 0 * 0.
        product = a.where(x.cast(INT64).eq(0) & y.cast(INT64).eq(0), one - 1, product)
    return saturate(product, x.dtype)


def total_product(x: Value, axis: int) -> Value:
    """Multiplies along an axis by halving it, since Mul wraps as in C and ReduceProd saturates."""

    def padded(x: Value, amount: Size) -> Value:
        return a.pad(x, [0] * x.rank, [amount if i == axis else 0 for i in range(x.rank)], fill=1)

    x = padded(x, 1)
    size = x.shape[axis]
    for _ in range((size - 1).bit_length() if isinstance(size, int) else 31):
        x, size = padded(x, size % 2), (size + 1) // 2
        x = a.window(x, axis, 0, size) * a.window(x, axis, size, size)
    return a.window(x, axis, 0, 1)
