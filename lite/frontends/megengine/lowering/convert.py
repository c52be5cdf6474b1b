"""Walks a graph of operators, and calls the lowering of each."""

import re
from collections.abc import Hashable, Sequence

from lite.errors import ShapeError
from lite.frontends.graph import Operator, OperatorGraph
from lite.frontends.megengine.lowering import casts
from lite.frontends.megengine.lowering.registry import LOWERINGS, OperatorBuilder
from lite.frontends.picture_inputs import own_input
from lite.ir import arrays as a
from lite.ir import quantization as q
from lite.ir.faults import Mismatch, NeedsSize, SizesNeeded, Unsupported, UnsupportedOps
from lite.ir.folding import allowance
from lite.ir.graph import Graph
from lite.ir.origin import Origin
from lite.ir.value import INT32, INT64, Value
from lite.program import Shape

_LAYERS = re.compile("Conv|MatrixMul|Attn|Attention|Linear")
_SIZE_ARITHMETIC = {"Concat", "Elemwise", "Reduce", "Subtensor"}


def build(graph: OperatorGraph, shapes: Sequence[Shape], memory_limit: int | None) -> Graph:
    weight_bytes = sum(constant.value.nbytes for constant in graph.constants.values())
    b, inputs, values = OperatorBuilder(allowance(weight_bytes, memory_limit)), [], {}
    for item, shape in zip(graph.inputs, shapes, strict=True):
        x = b.input(item.dtype.numpy, shape)
        dtype = item.picture.dtype if item.picture else item.dtype
        values[item.variable] = casts.from_model(own_input(item, x), dtype)
        inputs.append(values[item.variable] if item.dtype.quantized else x)
    for variable, constant in graph.constants.items():
        values[variable] = casts.from_model(b.const(constant.value), constant.dtype)
    refused: list[tuple[Origin, str]] = []
    needs_size, sizes = False, dict[Hashable, list[Value]]()
    for operator in graph.operators:
        try:
            if operator.type not in LOWERINGS:
                raise Unsupported("lite has no implementation of it")
            if all(variable in values for variable in operator.inputs):  # none was refused
                operands = [values[variable] for variable in operator.inputs]
                key = _size_key(operator, operands)
                results = sizes.get(key) or _lower(b, operator, operands)
                if key:
                    sizes[key] = results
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


def _size_key(operator: Operator, operands: list[Value]) -> Hashable:
    """Returns a key that equal steps of arithmetic on sizes share, and None for other operators.

    A dump repeats those steps for each layer, so they are most of a transformer's operators.
    """
    if operator.type == "GetVarShape":
        return operator.type, operator.params, *(x.shape for x in operands)
    if operator.type in _SIZE_ARITHMETIC and all(
        x.dtype == INT32 and x.rank == 1 and not x.logical_dtype for x in operands
    ):
        names = ((x.name, x.items) for x in operands)
        return operator.type, operator.params, operator.output_dtype, *names
    return None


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
