"""Lowers the operators that a tuning's plan writes into a dump's graph. No file holds them."""

from lite.frontends.megengine.lowering.ops.convolution import geometry_of, onnx_filter
from lite.frontends.megengine.lowering.registry import OperatorBuilder, lowers
from lite.frontends.tuned import lowering
from lite.frontends.tuned.lowering import Setting
from lite.ir import arrays as a
from lite.ir.value import Value


@lowers("Int8Convolution", "Int8Transposed", operands="typed")
def convolution(b: OperatorBuilder, p: Setting, x: Value, weight: Value, *vectors: Value) -> Value:
    assert b.output_dtype is not None
    weight, groups = onnx_filter(p[0], weight)
    window = geometry_of(p[0]), groups
    return lowering.convolution(b.origin.type, b.output_dtype, p, window, x, weight, *vectors)


@lowers(*lowering.STEPS, operands="typed")
def step(b: OperatorBuilder, p: Setting, *operands: Value) -> Value:
    assert b.output_dtype is not None
    if b.origin.type == "Int8MatrixMul":
        a.dims(operands[0], 2)
    return lowering.step(b.origin.type, b.output_dtype, p, *operands)
