"""What convolutions and matrix products share: their integer operands and their result's type."""

import numpy as np

from lite.frontends.megengine.lowering import quantization as q
from lite.ir import dtypes
from lite.ir.dtypes import DType
from lite.ir.faults import Mismatch
from lite.ir.value import INT8, UINT8, Value


def are_bytes(x: Value, weight: Value) -> bool:
    return x.dtype in (INT8, UINT8) and weight.dtype in (INT8, UINT8)


def accumulator(x: Value, weight: Value) -> DType:
    """The type of the sums of products, which is the result's where the operator names none."""
    if x.quantized != weight.quantized or x.is_float != weight.is_float:
        raise Mismatch(f"it multiplies {x.model_dtype.name} with {weight.model_dtype.name}")
    if x.quantized:
        scale = np.float32(x.model_dtype.scale) * np.float32(weight.model_dtype.scale)
        return DType("qint32", float(scale))
    return x.model_dtype if x.is_float else dtypes.INT32


def data_operand(x: Value) -> tuple[Value, np.generic]:
    """Bytes as uint8, and the one that stands for zero."""
    return q.unsigned(x), np.uint8(q.zero_of(x) + (128 if x.dtype == INT8 else 0))


def weight_operand(weight: Value) -> tuple[Value, np.generic]:
    """The same, but as int8 where that is faster and still exact."""
    stored, zero = data_operand(weight)
    if weight.b.target.signed_weights and zero == 128:
        return q.signed(weight), np.int8(0)
    return stored, zero


def from_sums(sums: Value, accumulated: DType, result: DType) -> Value:
    """The sums, which are of type `accumulated`, as the operator's result."""
    if not accumulated.quantized:
        return q.as_result(sums, result) if sums.is_float else sums.cast(result.numpy)
    if result.name == "qint32" and np.isclose(result.scale, accumulated.scale, 1e-5, 0):
        return sums.with_logical_dtype(result)
    return q.convert(sums.with_logical_dtype(accumulated), result)
