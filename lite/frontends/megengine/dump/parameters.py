"""Fills the declarations of `megengine.params` from a file's tables."""

import functools
from typing import Any, NamedTuple, cast, get_args, get_origin

from lite.frontends.megengine import enums
from lite.frontends.megengine import params as p
from lite.frontends.megengine.dump.flatbuffer import Damaged, Table
from lite.frontends.megengine.dump.releases import Dialect
from lite.frontends.megengine.dump.tensors import read_dtype
from lite.ir.dtypes import DType

_OLD_OPTIONAL_AXIS = 53
_OUTPUT_BLOCK_SIZE = 10  # a slot of ConvBias, while it had Winograd formats
_REARRANGED = (p.ConvBias, p.Images2Neibs, p.CudnnAttention)  # their length tells releases apart

# The members of the file's union of parameter tables.
# fmt: off
TABLES: dict[int, type[Any]] = {
    1: p.Empty, 2: p.Axis, 3: p.Convolution, 6: p.ConvBias, 8: p.Images2Neibs, 9: p.Pooling,
    10: p.LRN, 11: p.BN, 12: p.ROIPooling, 13: p.WarpPerspective, 17: p.Elemwise,
    18: p.ElemwiseMultiType, 19: p.PowC, 20: p.MatrixMul, 22: p.SVD, 23: p.Reduce, 24: p.Cumsum,
    25: p.CondTake, 26: p.Argsort, 29: p.Linspace, 31: p.Eye, 32: p.UniformRNG, 33: p.GaussianRNG,
    34: p.Flip, 35: p.Rotate, 37: p.CvtColor, 38: p.WarpAffine, 40: p.Resize, 41: p.Convolution3D,
    44: p.TopK, 45: p.RelayoutFormat, 48: p.ROIAlign, 49: p.DeformablePSROIPooling,
    50: p.BatchConvBias, _OLD_OPTIONAL_AXIS: p.OptionalAxis, 54: p.OptionalAxis, 56: p.AssertEqual,
    64: p.Dimshuffle, 65: p.AxisAddRemove, 66: p.Indexing, 67: DType, 68: p.Remap, 69: p.NMSKeep,
    70: p.AdaptivePooling, 73: p.FakeQuant, 74: p.TQT, 75: p.Correlation, 76: p.LSQ, 77: p.Seed,
    78: p.Seed, 79: p.PermutationRNG, 80: p.Seed, 81: p.SlidingWindowTranspose, 82: p.Padding,
    83: p.Seed, 84: p.CheckNonFinite, 85: p.LayerNorm, 86: p.Dropout, 87: p.RNNCell, 88: p.RNN,
    89: p.LSTM, 90: p.Softmax, 91: p.Diag, 92: p.GroupNorm, 93: p.Fill, 94: p.GeneralNorm,
    95: p.MultiHeadAttn, 96: p.Resize3D, 97: p.Cross, 98: p.Seed, 99: p.MultinomialRNG,
}
# fmt: on


class Field(NamedTuple):
    name: str
    code: str  # of the struct module; empty for a list
    members: tuple[str, ...] = ()  # of an enumeration
    item: Any = None  # the type in a list


@functools.cache
def fields(declaration: Any) -> list[Field]:
    return [_field(name, kind) for name, kind in declaration.__annotations__.items()]


def _field(name: str, kind: Any) -> Field:
    code = {bool: "?", int: "i", float: "f"}.get(kind, "I")
    if hasattr(kind, "__metadata__"):  # Annotated
        kind, code = get_args(kind)
    if get_origin(kind) is tuple:
        return Field(name, "", item=get_args(kind)[0])
    return Field(name, code, get_args(kind))


def read_params(declaration: type[Any], tag: int, table: Table | None, dialect: Dialect) -> Any:
    if declaration is p.Empty or (declaration is p.CheckNonFinite and TABLES.get(tag) is p.Empty):
        return declaration()
    if table is None or TABLES.get(tag) is not declaration:
        raise Damaged("an operator has the parameters of another type")
    if declaration is DType:
        return read_dtype(table)
    if tag == _OLD_OPTIONAL_AXIS:
        axis = table.scalar(0, "i", -1)
        return p.OptionalAxis() if axis == -1 else p.OptionalAxis(axis)
    if declaration is p.MultiHeadAttn and dialect.cudnn_attention:
        declaration = p.CudnnAttention
    values: dict[str, Any] = {}
    end = 0
    for position, field in enumerate(fields(cast(Any, declaration))):
        slot = dialect.slot(declaration, field.name, position)
        if slot is None:
            continue
        end = slot + 1
        if field.item is not None:
            values[field.name] = _read_list(table, slot, field.item)
        elif (stored := table.scalar(slot, field.code, None)) is not None:
            if field.members == get_args(enums.Format):
                field = field._replace(members=dialect.formats)
            values[field.name] = _value(field, stored)
    if declaration in _REARRANGED and table.has_fields_from(end):
        raise Damaged("an operator has more parameters than its release knows")
    params = declaration(**values)
    if declaration is p.ConvBias and dialect.winograd:
        # Later releases have other formats at these numbers, and 0 or 1 in this slot.
        block = table.scalar(_OUTPUT_BLOCK_SIZE, "I")
        if block == 1 or (block == 0 and "WINOGRAD" in params.format):
            raise Damaged(f"a convolution in {params.format} has the Winograd block {block}")
    return params


def _read_list(table: Table, slot: int, item: Any) -> tuple[Any, ...]:
    if table.length(slot) > 16:
        raise Damaged("an operator lists more axes than a tensor can have")
    if item is int:
        return table.numbers(slot, "i")
    rows = table.structs(slot, "".join(field.code for field in fields(item)))
    return tuple(item(*map(_value, fields(item), row)) for row in rows)


def _value(field: Field, stored: Any) -> Any:
    if not field.members:
        return stored
    if not 0 <= stored < len(field.members):
        raise Damaged(f"an operator's {field.name} has the unknown value {stored}")
    return field.members[stored]
