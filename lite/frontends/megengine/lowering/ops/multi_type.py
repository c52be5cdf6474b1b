"""Lowers ElemwiseMultiType: quantized arithmetic, comparisons to bool and fixed-point modes."""

import numpy as np

from lite.frontends.megengine import params
from lite.frontends.megengine.lowering import requantization
from lite.frontends.megengine.lowering.ops.elementwise import compute
from lite.frontends.megengine.lowering.registry import OperatorBuilder, lowers
from lite.ir import integers
from lite.ir import maths as m
from lite.ir import quantization as q
from lite.ir.faults import Mismatch
from lite.ir.value import FLOAT, INT8, INT32, Value


@lowers("ElemwiseMultiType", operands="typed")
def multi_type(b: OperatorBuilder, p: params.ElemwiseMultiType, *operands: Value) -> Value:
    if p.mode.startswith("Q"):
        return _quantized(b, p.mode[1:], operands)
    match p.mode, [q.real(x) for x in operands]:
        case "FUSE_MUL_ADD3_INT16x32x32x32", [x, y, z]:
            return x.cast(INT32) * y + z
        case "FUSE_MUL_ADD3_INT16xF32xF32xF32" | "FUSE_MUL_ADD3_UINT8xF32xF32xF32", [x, y, z]:
            return x.cast(FLOAT) * y + z
        case "MUL_INT16xF32xF32", [x, y]:
            return x.cast(FLOAT) * y
        case "FUSE_MUL_ADD3_IXxF32xF32xI8", [x, y, z]:
            return m.clip((x.cast(FLOAT) * y + z).apply("Round"), -128, 127).cast(INT8)
        case "ROUND_SHR_SATURATE_IXxI8xI8", [x, bits]:
            return integers.saturate(integers.shift_rounding(x, bits), INT8)
        case "ROUND_SHR_SATURATE_IXxI8xI16", [x, bits]:
            return integers.saturate(integers.shift_rounding(x, bits), np.dtype("int16"))
        case mode, [x, bias, factor, bits, low, high] if mode.startswith("FUSE_ADD_RMULH"):
            biased = (x.cast(INT32) + bias.cast(INT32)).cast(x.dtype)
            shifted = integers.shift_rounding(integers.multiply_high(biased, factor), bits)
            result = integers.saturate(shifted, INT8).cast(INT32)
            return m.maximum(m.minimum(result, high.cast(INT32)), low.cast(INT32)).cast(INT8)
        case "EQ" | "NEQ" | "LT" | "LEQ" | "ISNAN" | "ISINF", values:
            return compute(p.mode, *values)
    raise Mismatch(f"mode {p.mode} does not take {len(operands)} operands")


def _quantized(b: OperatorBuilder, mode: str, operands: tuple[Value, ...]) -> Value:
    dtype = b.output_dtype
    if dtype is None or not dtype.quantized:
        raise Mismatch("it has no quantized output type")
    if (
        mode == "RELU"
        and len(operands) == 1
        and q.is_small(x := operands[0])
        and x.logical_dtype == dtype
    ):
        return q.clamped(q.unsigned(x), q.Rounding(dtype, 1, q.RELU))
    return requantization.elementwise(mode, operands, dtype, compute)
