"""Lowers the operators that a tuning's plan writes into an ONNX file's graph."""

from collections.abc import Sequence

from lite.frontends.graph import Operator
from lite.frontends.onnx.ops.windows import conv_window
from lite.frontends.tuned import lowering
from lite.ir import arrays as a
from lite.ir import quantization as q
from lite.ir.value import Value
from lite.ir.windows import Geometry


def lowered(operator: Operator, operands: Sequence[Value]) -> Value:
    kind, dtype, p = operator.type, operator.output_dtype, operator.params
    assert dtype is not None
    if kind in lowering.STEPS:
        return lowering.step(kind, dtype, p, *operands)
    (x, weight, *vectors), how = operands, p[0]
    if kind == "Int8Transposed":
        return lowering.convolution(kind, dtype, p, (Geometry(how["strides"]), 1), *operands)
    window = conv_window(x, weight, **how)
    if (geometry := window.geometry) is None:  # The kernels pad both sides alike.
        padded = a.pad(x, window.pads[:2], window.pads[2:], q.zero_of(x))
        x = padded.with_logical_dtype(x.logical_dtype)
        geometry = Geometry(window.strides, (0, 0), window.dilations)
    return lowering.convolution(
        kind, dtype, p, (geometry, how.get("group", 1)), x, weight, *vectors
    )
