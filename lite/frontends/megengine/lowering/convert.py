"""Walks a graph, calling each operator's lowering."""

from collections.abc import Sequence

from lite.errors import ShapeError
from lite.frontends.megengine.graph import Graph
from lite.frontends.megengine.lowering import quantization as q
from lite.frontends.megengine.lowering.qdq import Pairs
from lite.frontends.megengine.lowering.registry import LOWERINGS
from lite.ir import arrays as a
from lite.ir.builder import Builder
from lite.ir.built import Built
from lite.ir.faults import Mismatch, NeedsSize, SizesNeeded, Unsupported, UnsupportedOps
from lite.ir.operator import Operator
from lite.ir.value import INT64, Value
from lite.program import Shape, Target
from lite.settings import Settings


def build(graph: Graph, shapes: Sequence[Shape], settings: Settings, target: Target) -> Built:
    b = Builder(settings, target, sum(c.value.nbytes for c in graph.constants.values()))
    inputs = [b.input(i.dtype.numpy, shape) for i, shape in zip(graph.inputs, shapes, strict=True)]
    values = {
        item.variable: q.from_model(value, item.dtype)
        for item, value in zip(graph.inputs, inputs, strict=True)
    }
    for variable, constant in graph.constants.items():
        values[variable] = q.from_model(b.const(constant.value), constant.dtype)
    refused: list[tuple[Operator, str]] = []
    needs_size, lower = False, Pairs(graph, _lower).lower if target.qdq else _lower
    for operator in graph.operators:
        b.operator = operator
        try:
            if operator.type not in LOWERINGS:
                raise Unsupported("lite has no implementation of it")
            if all(variable in values for variable in operator.inputs):  # else after a refused one
                results = lower(b, operator, [values[variable] for variable in operator.inputs])
                values.update(zip(operator.outputs, results, strict=True))
        except Unsupported as reason:
            refused.append((operator, str(reason)))
            needs_size |= isinstance(reason, NeedsSize)
        except (Mismatch, ValueError, IndexError, ArithmeticError) as reason:
            # A file can pair any operator with any operands: plain Python finds some faults first.
            raise ShapeError(f"{operator}: {reason}") from reason
    if refused:
        raise (SizesNeeded if needs_size else UnsupportedOps)(refused)
    outputs = [q.to_model(values[output.variable]) for output in graph.outputs]
    outputs = [
        a.full(b, value.shape, 0, value.dtype) if output.shape_only else value
        for output, value in zip(graph.outputs, outputs, strict=True)
    ]
    operators = {operator.position: operator for operator in graph.operators}
    return Built(b, inputs, outputs, operators, values, graph.operators)


def _lower(b: Builder, operator: Operator, operands: list[Value]) -> list[Value]:
    lowering, first = LOWERINGS[operator.type], operands[0]
    if lowering.operands == "real":
        operands = [q.real(x) for x in operands]
    elif lowering.operands == "stored":
        operands = [q.unsigned(x) if x.quantized else x for x in operands]
    made = lowering.function(b, operator.params, *operands)
    results = []
    for result in made if isinstance(made, tuple) else (made,):
        if result.rank == 0:  # MegEngine has no scalars
            result = a.reshape(result, (1,)).with_logical_dtype(result.kind)
        if result.dtype == INT64:
            result = a.narrowed(result)
        elif lowering.operands == "stored" and result.dtype == operands[0].dtype:
            result = result.with_logical_dtype(first.kind)
        elif lowering.operands == "real" and result.is_float and not result.kind and first.kind:
            result = q.as_result(result, operator.output_dtype or first.kind)
        results.append(result)
    return results
