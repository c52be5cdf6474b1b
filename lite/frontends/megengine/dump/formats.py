"""Reads the framing of the two dump formats: v1 (`MGBS`, `MGBC`) and v2 (`mgv2`)."""

import re
import struct
from typing import NamedTuple

from lite.errors import InvalidModel
from lite.frontends.graph import OperatorGraph
from lite.frontends.megengine.dump import limits
from lite.frontends.megengine.dump.flatbuffer import Buffer, Damaged, Table
from lite.frontends.megengine.dump.operators import Record
from lite.frontends.megengine.dump.releases import Header
from lite.frontends.megengine.dump.tensors import read_dtype, read_tensor
from lite.frontends.megengine.dump.type_ids import type_name
from lite.frontends.megengine.dump.writers import Hints, read_graph

_V1_HEADERS = {b"MGBC": 24, b"MGBS": 16}


class Dump(NamedTuple):
    graph: OperatorGraph
    format: str
    writer: str  # MegEngine's version
    size: int  # in bytes; another dump may follow


def _is_v2(data: memoryview) -> bool:
    return bytes(data[8:12]) == b"mgv2"


def is_dump(data: memoryview) -> bool:
    return bytes(data[:4]) in _V1_HEADERS or _is_v2(data)


def read_dump(data: memoryview, compressed: bool, hints: Hints) -> Dump:
    """Reads the dump that `data` starts with."""
    try:
        return (_read_v2 if _is_v2(data) else _read_v1)(data, compressed, hints)
    except Damaged as error:
        raise InvalidModel(f"the dump is damaged ({error}). Copy or download it again") from None


def _need(data: memoryview, size: int, exact: bool = False) -> None:
    if len(data) < size:
        needs = f"{size:,}" if exact else f"at least {size:,}"
        raise InvalidModel(
            f"the file is cut short: it has {len(data):,} bytes and needs {needs}. "
            "Copy or download it again"
        )


def _root(data: memoryview, start: int, identifier: bytes) -> tuple[Table, int]:
    """Returns the root of the flatbuffer whose size stands at `start`, and where it ends."""
    _need(data, start + 4)
    end = start + 4 + struct.unpack_from("<I", data, start)[0]
    _need(data, end, exact=True)
    if data[start + 8 : start + 12] != identifier:
        raise Damaged("the graph does not start where the header says")
    return Buffer(data[start:end]).root(4), end


def _operators(root: Table, slot: int) -> list[Table]:
    limits.at_most(limits.OPERATORS, root.length(slot), "operators")
    return root.tables(slot)


def _read_v2(data: memoryview, compressed: bool, hints: Hints) -> Dump:
    root, end = _root(data, 0, b"mgv2")
    names = [variable.string(0) for variable in root.tables(3)]
    records, count = [], 0
    for table in _operators(root, 2):
        outputs = table.numbers(8)
        if outputs != tuple(range(count, count + len(outputs))):
            raise Damaged("the variables are out of order")
        count += len(outputs)
        dtype, kind = table.table(10), table.string(0)
        if not kind:  # a build without RTTI writes only the hash
            if not (type_id := table.scalar(1, "Q")):
                raise Damaged("an operator has no type")
            kind = type_name(type_id, "mgv2")
        records.append(
            Record(
                type=re.sub(r"V\d$", "", kind),
                name=table.string(2),
                params_tag=table.scalar(3, "B"),
                params=table.table(4),
                inputs=table.numbers(7),
                output_dtype=read_dtype(dtype) if dtype else None,
                tensors=[read_tensor(tensor, tensor.raw(6)) for tensor in table.tables(11)],
                blobs=table.tables(14),
                output_count=len(outputs),
                output_names=[names[i] if i < len(names) else None for i in outputs],
            )
        )
    listed = [(output.scalar(0, "I"), output.scalar(1, "I")) for output in root.tables(4)]
    outputs = tuple(variable for variable, _ in listed)
    if aliases := [alias.scalar(0, "I") for alias in root.tables(5)]:
        by_original_id = {original: variable for variable, original in listed}
        if not by_original_id.keys() >= set(aliases):
            raise Damaged("an alias stands for no output")
        outputs = tuple(by_original_id[alias] for alias in aliases)
    header = Header("mgv2", root.scalar(0, "I"), metadata=True)
    graph, writer = read_graph(records, outputs, header, compressed, hints)
    return Dump(graph, "v2 (mgv2)", writer, end)


def _read_v1(data: memoryview, compressed: bool, hints: Hints) -> Dump:
    magic = bytes(data[:4])
    if magic not in _V1_HEADERS:
        raise Damaged("a graph has no header")
    start = _V1_HEADERS[magic]
    _need(data, start)
    values_end = start + struct.unpack_from("<Q", data, start - 8)[0]
    root, end = _root(data, values_end, b"mgb1")
    records, at = [], start
    for table in _operators(root, 3):
        tensors = []
        for tensor in table.tables(7):
            size, skipped = tensor.scalar(4, "I"), tensor.scalar(5, "I")
            if at + size > values_end or skipped > size:
                raise Damaged("a tensor lies outside the area of the values")
            tensors.append(read_tensor(tensor, data[at + skipped : at + size]))
            at += size
        type_id, names, dtype = table.scalar(0, "Q"), table.strings(5), table.table(6)
        records.append(
            Record(
                type=type_name(type_id, magic.decode()),
                name=table.string(12),
                params_tag=table.scalar(1, "B"),
                params=table.table(2),
                inputs=table.numbers(3),
                output_dtype=read_dtype(dtype) if dtype else None,
                tensors=tensors,
                blobs=table.tables(9),
                output_count=len(names) or None,
                output_names=names,
            )
        )
    outputs = [variable for variable, _ in root.structs(4, "II")]
    header = Header(magic.decode(), root.scalar(0, "I"), metadata=root.table(5) is not None)
    graph, writer = read_graph(records, outputs, header, compressed, hints)
    return Dump(graph, f"v1 ({header.magic})", writer, end)
