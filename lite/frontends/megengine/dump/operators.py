"""Reads one operator's record as a given release wrote it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from lite.frontends.graph import Operator
from lite.frontends.megengine import params as p
from lite.frontends.megengine.catalogue import OPERATORS
from lite.frontends.megengine.dump.flatbuffer import Damaged, Table
from lite.frontends.megengine.dump.parameters import TABLES, read_params
from lite.frontends.megengine.dump.releases import Dialect
from lite.frontends.megengine.dump.tensors import StoredTensor
from lite.ir.dtypes import DType

_RESHAPED = (p.Images2Neibs, p.BN, p.CheckNonFinite, p.MultiHeadAttn)


class Record(NamedTuple):
    """Holds one operator, as both formats describe it."""

    type: str
    name: str | None
    params_tag: int
    params: Table | None
    inputs: tuple[int, ...]
    output_dtype: DType | None
    tensors: list[StoredTensor]
    blobs: list[Table]
    output_count: int | None  # None where the file does not say
    output_names: Sequence[str | None]


def varies(record: Record) -> bool:
    """Tells whether two releases may read the record differently."""
    declaration = OPERATORS[record.type].params if record.type in OPERATORS else None
    return declaration in _RESHAPED or hasattr(declaration, "format")


def read_operator(record: Record, dialect: Dialect) -> tuple[Any, int]:
    """Returns the operator's parameters, and the number of outputs that it has in the file."""
    signature, inputs = OPERATORS[record.type], len(record.inputs)
    if signature.params is p.MultiHeadAttn and dialect.cudnn_attention:
        forward = record.type == "MultiHeadAttn"
        signature = signature._replace(inputs=4 if forward else 6, outputs=2 if forward else 4)
    if not signature.accepts(inputs):
        raise Damaged(f"a {record.type} has {inputs} inputs")
    params = None
    if signature.params is not None:
        params = read_params(signature.params, record.params_tag, record.params, dialect)
    count = signature.output_count(params, inputs)
    if record.type == "BatchNorm":
        count = (6 if inputs == 5 and dialect.running_outputs else count) - (not dialect.reserve)
    elif record.type == "CheckNonFinite" and _gives_only_its_flag(record, dialect):
        count = 1
    return params, count


def _gives_only_its_flag(record: Record, dialect: Dialect) -> bool:
    if TABLES.get(record.params_tag) is p.Empty:  # the scale came with the other outputs
        return True
    return dialect.flag_only if record.output_count is None else record.output_count == 1


def with_todays_outputs(operator: Operator, unused: Iterator[int]) -> Operator:
    """Gives an operator the latest release's outputs. Those that it lacks get `unused` numbers."""
    count = OPERATORS[operator.type].output_count(operator.params, len(operator.inputs))
    if len(operator.outputs) == count:
        return operator
    *first, last = operator.outputs
    missing = [next(unused) for _ in range(max(count - len(operator.outputs), 1))]
    if operator.type == "MultiHeadAttnBackward":
        return operator._replace(outputs=(*first, last, *missing))
    return operator._replace(outputs=(*first, *missing, last)[-count:])
