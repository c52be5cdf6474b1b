"""ElemwiseMultiType: quantized arithmetic, comparisons to bool, and fixed-point modes."""

import numpy as np

from lite.ir import DType, params
from lite.lower import integers, requantization
from lite.lower import maths as m
from lite.lower import quantization as q
from lite.lower.builder import Builder, broadcast_shape
from lite.lower.faults import Mismatch
from lite.lower.ops.elementwise import compute
from lite.lower.protos import CONTRIB
from lite.lower.registry import lowers
from lite.lower.value import FLOAT, INT8, INT32, UINT8, Value


@lowers("ElemwiseMultiType", operands="typed")
def multi_type(b: Builder, p: params.ElemwiseMultiType, *operands: Value) -> Value:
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


def _quantized(b: Builder, mode: str, operands: tuple[Value, ...]) -> Value:
    dtype = b.operator.output_dtype
    if dtype is None or not dtype.quantized:
        raise Mismatch("it has no quantized output type")
    if dtype.numpy.itemsize == 1 and all(map(q.is_small, operands)):
        match mode, operands:
            case "RELU", [x] if x.kind == dtype:
                return q.clamped(q.unsigned(x), dtype, relu=True)
            case "ADD" | "FUSE_ADD_RELU", [x, y] if b.target.on_gpu and _few_ties(x, y, dtype):
                return q.clamped(_integer_add(x, y, dtype), dtype, relu=mode != "ADD")
    return requantization.elementwise(mode, operands, dtype, compute)


def _few_ties(x: Value, y: Value, dtype: DType) -> bool:
    """QLinearAdd takes halves to the even side. Scales in simple ratios make many of them."""
    steps = np.arange(-128, 128)
    parts = [steps * (operand.model_dtype.scale / dtype.scale) % 1 for operand in (x, y)]
    first, wanted = np.sort(parts[0]), (0.5 - parts[1]) % 1
    ties = np.searchsorted(first, wanted + 1e-5) - np.searchsorted(first, wanted - 1e-5)
    return bool(ties.sum() < 32)  # of 65,536 pairs


def _integer_add(x: Value, y: Value, dtype: DType) -> Value:
    arguments: list[Value | np.generic] = []
    for operand in map(q.unsigned, (x, y)):
        arguments += [operand, np.float32(operand.model_dtype.scale), np.uint8(q.zero_of(operand))]
    arguments += [np.float32(dtype.scale), np.uint8(dtype.zero_point + q.shift(dtype))]
    shape = broadcast_shape([x.shape, y.shape])
    return x.b.op(f"{CONTRIB}:QLinearAdd", *arguments, shape=shape, dtype=UINT8)
