"""Turns the operator records of either format into a checked graph."""

import itertools
import math
from collections.abc import Sequence

from lite.errors import InvalidModel, quoted
from lite.frontends.graph import Constant, Input, Operator, OperatorGraph, Output, Unknown
from lite.frontends.megengine.catalogue import INPUT, OPERATORS, REFUSED, SOURCES
from lite.frontends.megengine.dump import limits
from lite.frontends.megengine.dump.flatbuffer import Damaged
from lite.frontends.megengine.dump.naming import Namer
from lite.frontends.megengine.dump.operators import Record, read_operator, with_todays_outputs
from lite.frontends.megengine.dump.releases import Dialect
from lite.frontends.megengine.dump.tensors import decode
from lite.ir.faults import UnsupportedOps


def assemble(
    records: Sequence[Record], outputs: Sequence[int], dialect: Dialect, compressed: bool
) -> OperatorGraph:
    unknown = _unknown(records)
    namer, unused = Namer(), itertools.count(-1, -1)
    inputs: list[Input] = []
    constants: dict[int, Constant] = {}
    operators: list[Operator] = []
    names: dict[int, str] = {}
    ids: dict[int, int] = {}
    for position, record in enumerate(records):
        first = len(names)
        if any(variable >= first for variable in record.inputs):
            raise Damaged(f"operator #{position} reads a variable that nothing has made")
        if record.type in SOURCES:
            held = _read_source(record, first, inputs, compressed)
            constants.update(enumerate(held, first))
            count, made_up = len(record.tensors), namer.source(record.type, held)
        elif position in unknown:
            count = record.output_count or 0
            made_up = namer.unknown(unknown[position].type, count)
            operators.append(unknown[position]._replace(outputs=tuple(range(first, first + count))))
        else:
            params, count = read_operator(record, dialect)
            sources = [names[variable] for variable in record.inputs[:32]]
            made_up = namer.operator(record.type, params, sources, count)
            made = tuple(range(first, first + count))
            operator = Operator(record.type, params, record.inputs, made, record.output_dtype)
            operator = operator._replace(name=record.name or made_up, position=position)
            operators.append(with_todays_outputs(operator, unused))
        if record.output_count not in (None, count):
            raise Damaged(f"operator #{position} has {record.output_count} outputs, not {count}")
        owner = record.name or made_up
        for index in range(count):
            given = record.output_names[index] if record.output_names else None
            names[first + index] = given or (owner if count == 1 else f"{owner}:o{index}")
            ids[first + index] = namer.latest_id + 1 + index
    if any(variable not in names for variable in outputs):
        raise Damaged("an output is a variable that nothing makes")
    listed = tuple(Output(names[variable], variable) for variable in dict.fromkeys(outputs))
    graph = OperatorGraph(tuple(inputs), constants, tuple(operators), listed, names, ids)
    try:
        graph.check()
    except InvalidModel as error:
        raise Damaged(str(error)) from None
    return graph


def _unknown(records: Sequence[Record]) -> dict[int, Operator]:
    """Returns the operators of unknown types, by position.

    They stay in the graph, since the outputs that are wanted may not need them.
    """
    found = {}
    for position, record in enumerate(records):
        if record.type not in OPERATORS and record.type not in SOURCES:
            reason = REFUSED.get(record.type, (0, "is a type that lite does not know"))[1]
            loader = bytes(record.blobs[0].raw(0)[:200]) if record.blobs else b""
            params = Unknown(reason.format(loader=quoted(loader.decode(errors="replace"))))
            kind, name = quoted(record.type)[1:-1], record.name or ""
            found[position] = Operator(kind, params, record.inputs, (), None, name, position)
    # Where the file does not count one's outputs, no later variable has a known number.
    if not all(records[position].output_count for position in found):
        raise UnsupportedOps(
            [(operator.origin, operator.params.reason) for operator in found.values()]
        )
    return found


def _read_source(
    record: Record, variable: int, inputs: list[Input], compressed: bool
) -> list[Constant]:
    """Returns the constants that the record holds. An input is added to `inputs` instead."""
    if record.inputs or (len(record.tensors) != 1 and not record.type.startswith("Multiple")):
        raise Damaged(f"a {record.type} must hold one tensor and read none")
    if record.type != INPUT:
        return [Constant(tensor.dtype, decode(tensor, compressed)) for tensor in record.tensors]
    tensor = record.tensors[0]
    if tensor.name is None:
        raise Damaged("an input has no name")
    elements = math.prod(size or 1 for size in tensor.shape)
    limits.at_most(limits.INPUT_ELEMENTS, elements, "elements in an input")
    default = decode(tensor, compressed) if len(tensor.data) else None
    inputs.append(Input(tensor.name, variable, tensor.dtype, tensor.shape or (1,), default))
    return []
