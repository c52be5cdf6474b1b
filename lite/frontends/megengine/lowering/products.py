"""Decides the types of the sums and the results of convolutions and matrix products."""

import numpy as np

from lite.frontends.megengine.lowering import casts
from lite.ir import dtypes
from lite.ir.dtypes import DType
from lite.ir.faults import Mismatch
from lite.ir.quantized_layers import sums_type
from lite.ir.value import INT8, UINT8, Value


def are_bytes(x: Value, weight: Value) -> bool:
    return x.dtype in (INT8, UINT8) and weight.dtype in (INT8, UINT8)


def accumulator(x: Value, weight: Value) -> DType:
    """Returns the type of the sums. It is also the result's, if the operator names none."""
    if x.quantized != weight.quantized or x.is_float != weight.is_float:
        raise Mismatch(f"it multiplies {x.model_dtype.name} with {weight.model_dtype.name}")
    if x.quantized:
        return sums_type(x, weight)
    return x.model_dtype if x.is_float else dtypes.INT32


def from_sums(sums: Value, accumulated: DType, result: DType) -> Value:
    """Turns sums of the type `accumulated` into the operator's result."""
    if not accumulated.quantized:
        return casts.as_result(sums, result) if sums.is_float else sums.cast(result.numpy)
    if result.name == "qint32" and np.isclose(result.scale, accumulated.scale, 1e-5, 0):
        return sums.with_logical_dtype(result)
    return casts.convert(sums.with_logical_dtype(accumulated), result)
