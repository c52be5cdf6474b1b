"""Walks a graph of operators, and calls the lowering of each."""

import re
from collections.abc import Sequence

from lite.errors import ShapeError
from lite.frontends.megengine.graph import Operator, OperatorGraph
from lite.frontends.megengine.lowering import casts
from lite.frontends.megengine.lowering.registry import LOWERINGS, OperatorBuilder
from lite.ir import arrays as a
from lite.ir import quantization as q
from lite.ir.faults import Mismatch, NeedsSize, SizesNeeded, Unsupported, UnsupportedOps
from lite.ir.folding import allowance
from lite.ir.graph import Graph
from lite.ir.origin import Origin
from lite.ir.value import INT64, Value
from lite.program import Shape

_LAYERS = re.compile("Conv|MatrixMul|Attn|Attention|Linear")


def build(graph: OperatorGraph, shapes: Sequence[Shape], memory_limit: int | None) -> Graph:
    weight_bytes = sum(constant.value.nbytes for constant in graph.constants.values())
    b, inputs, values = OperatorBuilder(allowance(weight_bytes, memory_limit)), [], {}
    for item, shape in zip(graph.inputs, shapes, strict=True):
        x = b.input(item.dtype.numpy, shape)
        values[item.variable] = casts.from_model(x, item.dtype)
        inputs.append(values[item.variable] if item.dtype.quantized else x)
    for variable, constant in graph.constants.items():
        values[variable] = casts.from_model(b.const(constant.value), constant.dtype)
    refused: list[tuple[Origin, str]] = []
    needs_size = False
    for operator in graph.operators:
        try:
            if operator.type not in LOWERINGS:
                raise Unsupported("lite has no implementation of it")
            if all(variable in values for variable in operator.inputs):  # none was refused
                results = _lower(b, operator, [values[variable] for variable in operator.inputs])
                values.update(zip(operator.outputs, results, strict=True))
        except Unsupported as reason:
            refused.append((operator.origin, str(reason)))
            needs_size |= isinstance(reason, NeedsSize)
        except (Mismatch, ValueError, IndexError, ArithmeticError) as reason:
            # A file can pair any operator with any operands: plain Python finds some faults first.
            raise ShapeError(f"{operator}: {reason}") from reason
    if refused:
        raise (SizesNeeded if needs_size else UnsupportedOps)(refused)
    outputs = [q.as_stored(values[output.variable]) for output in graph.outputs]
    outputs = [
        a.full(b, value.shape, 0, value.dtype) if output.shape_only else value
        for output, value in zip(graph.outputs, outputs, strict=True)
    ]
    return Graph(b, inputs, outputs, values)


def _lower(b: OperatorBuilder, operator: Operator, operands: list[Value]) -> list[Value]:
    lowering, first = LOWERINGS[operator.type], operands[0]
    b.output_dtype = dtype = operator.output_dtype
    b.origin = operator.origin._replace(
        is_layer=first.is_float and _LAYERS.search(operator.type) is not None,
        is_quantized=dtype.quantized if dtype else first.quantized,
    )
    if lowering.operands == "real":
        operands = [q.real(x) for x in operands]
    elif lowering.operands == "stored":
        operands = [q.unsigned(x) if x.quantized else x for x in operands]
    made = lowering.function(b, operator.params, *operands)
    results = []
    for result in made if isinstance(made, tuple) else (made,):
        if result.rank == 0:  # MegEngine has no scalars
            result = a.reshape(result, (1,)).with_logical_dtype(result.logical_dtype)
        if result.dtype == INT64:
            result = a.narrowed(result)
        elif lowering.operands == "stored" and result.dtype == operands[0].dtype:
            result = result.with_logical_dtype(first.logical_dtype)
        elif (
            lowering.operands == "real"
            and result.is_float
            and not result.logical_dtype
            and first.logical_dtype
        ):
            result = casts.as_result(result, operator.output_dtype or first.logical_dtype)
        results.append(result)
    return results
