"""Writes a compiled file. docs/internals/runtime.md describes the format.

capi/runtime/core/model.c and tables.c read it, in the order in which it is written here.
"""

import hashlib
import string
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lite.aot.assembly import Register, Routine
from lite.aot.targets import Isa
from lite.errors import quoted
from lite.frontends.graph import OperatorGraph
from lite.frontends.megengine.dump import ciphers, rc4
from lite.ir import protos
from lite.ir.dtypes import Array
from lite.program import COMPILED_MAGIC, Check, Shape

VERSION = 2  # A file with no labels and no preprocessing has version 1.
_ALIGNMENT = 64
_NONE = _OPEN_SIZE = -1
_AXES = 8  # A tied size counts this many axes for each input before its own.


class Preferences(NamedTuple):
    """Holds what a pack and a tuning say of a model. A count of 0 leaves threads to the program."""

    packed_threads: int
    tuned_threads: int
    extra_info: str
    preprocessing: str = ""
    labels: Sequence[str] = ()


class _Weights:
    """Lays constants out, and stores equal ones once."""

    def __init__(self) -> None:
        self.data = bytearray()
        self._by_hash: dict[bytes, int] = {}
        self._by_identity: dict[int, tuple[Array, int]] = {}

    def place(self, array: Array) -> int:
        if id(array) not in self._by_identity:
            content = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
            if (key := hashlib.sha256(content).digest()) not in self._by_hash:
                self.data += bytes(-len(self.data) % (_ALIGNMENT if len(content) > 32 else 8))
                self._by_hash[key] = len(self.data)
                self.data += content
            self._by_identity[id(array)] = array, self._by_hash[key]
        return self._by_identity[id(array)][1]

    def digest(self) -> str:
        return hashlib.sha256(b"".join(self._by_hash)).hexdigest()


class _Table(bytearray):
    def words(self, *numbers: int) -> None:
        self.extend(struct.pack(f"<{len(numbers)}q", *numbers))

    def counted(self, numbers: Sequence[int]) -> None:
        self.words(len(numbers), *numbers)

    def text(self, text: str) -> None:
        encoded = text.encode(errors="surrogateescape")
        self.words(len(encoded))
        self.extend(encoded + bytes(8 - len(encoded) % 8))

    def type(self, dtype: np.dtype[Any]) -> None:
        self.words(protos.element_type(dtype))

    def shape(self, shape: Shape | None) -> None:
        if shape is None or None in shape:
            self.words(_NONE)
        else:
            self.counted([size or 0 for size in shape])


def _input_sizes(graph: OperatorGraph, shapes: Sequence[Shape]) -> list[list[int]]:
    """Encodes the shapes that a program takes. An open size may be tied to an earlier one."""
    sizes = [[_OPEN_SIZE if size is None else size for size in shape] for shape in shapes]
    for group in graph.tied_axes():
        tied = [(place, axis) for place, axis in group if shapes[place][axis] is None]
        for place, axis in tied[1:]:
            sizes[place][axis] = _OPEN_SIZE - 1 - (tied[0][0] * _AXES + tied[0][1])
    return sizes


def _write_check(table: _Table, check: Check) -> None:
    parts = list(string.Formatter().parse(check.message))
    cut = next((at + 1 for at, part in enumerate(parts) if part[1] is not None), 0)
    texts = [part[0] for part in parts]
    with np.errstate(over="ignore"):
        table.extend(struct.pack("<d", np.float32(check.limit)))
    table.words(check.is_assertion, cut > 0)
    table.text(f"{check.origin}: {''.join(texts[:cut])}")
    table.text("".join(texts[cut:]))


def _write_routine(table: _Table, weights: _Weights, graph: OperatorGraph, r: Routine) -> None:
    read: list[Register] = [x for step in r.steps for x in step.operands]
    read += [*(y for y, _ in r.outputs), *(value for value, _, _ in r.checks)]
    constants = {x: x.const for x in read if x.const is not None}
    values = [*(x for x, _ in r.inputs), *constants, *(step.result for step in r.steps)]
    numbers = {value: number for number, value in enumerate(values)}
    for sizes in _input_sizes(graph, [shape for _, shape in r.inputs]):
        table.counted(sizes)
    table.words(len(constants))
    for array in constants.values():
        table.type(array.dtype)
        table.shape(array.shape)
        table.words(weights.place(array))
    table.words(len(r.steps))
    for step in r.steps:
        table.text(step.op)
        table.text(step.origin)
        table.counted([numbers[x] for x in step.operands])
        table.words(len(step.attributes))
        for name, vector in step.attributes.items():
            table.text(name)
            table.type(vector.dtype)
            table.words(len(vector))
            table.extend(vector.tobytes() + bytes(-vector.nbytes % 8))
    for value, shape in r.outputs:
        table.words(numbers[value])
        table.shape(shape)
    table.words(len(r.checks))
    for value, check, guarded in r.checks:
        table.words(numbers[value])
        _write_check(table, check)
        table.counted(guarded)


def shapes_text(graph: OperatorGraph, shapes: Sequence[Shape]) -> str:
    """Describes a set of input shapes, as in `"x" [?, 3]`."""
    sizes = (", ".join("?" if size is None else str(size) for size in shape) for shape in shapes)
    return ", ".join(f"{quoted(i.name)} [{s}]" for i, s in zip(graph.inputs, sizes, strict=True))


def _header(
    version: int, size: int, name_size: int = 0, table_size: int = 0, checksum: int = 0
) -> bytes:
    return COMPILED_MAGIC + struct.pack("<7Q", version, size, name_size, table_size, checksum, 0, 0)


def file_bytes(
    graph: OperatorGraph, preferences: Preferences, routines: Sequence[tuple[Isa, list[Routine]]]
) -> bytearray:
    """Returns the file. A run takes the first of an instruction set's programs that fits."""
    weights, table = _Weights(), _Table()
    table.words(*preferences[:2])
    table.text(preferences.extra_info)
    version = VERSION if preferences.preprocessing or preferences.labels else 1
    if version > 1:
        table.text(preferences.preprocessing)
        table.words(len(preferences.labels))
        for label in preferences.labels:
            table.text(label)
    table.words(len(graph.inputs))
    for item, shape in zip(graph.inputs, graph.batch_of_one(), strict=True):
        start = item.default
        start = start if start is None or graph.is_onnx or start.shape == shape else None
        table.text(item.name)
        table.type(item.dtype.numpy)
        table.shape(shape if start is None else start.shape)
        table.words(
            weights.place(start) if start is not None and start.tobytes().strip(b"\0") else _NONE
        )
    table.words(len(graph.outputs))
    for output, (value, _) in zip(graph.outputs, routines[0][1][0].outputs, strict=True):
        table.text(output.name)
        table.type(value.dtype)
    table.words(len(routines))
    for isa, own in routines:
        part = _Table()
        part.text(", or ".join(shapes_text(graph, [s for _, s in r.inputs]) for r in own))
        part.words(len(own))
        for routine in own:
            _write_routine(part, weights, graph, routine)
        table.text(isa.name)
        table.words(isa.lanes, isa.dot_products, len(part) // 8)
        table.extend(part)
    tables = _Table()
    tables.text(weights.digest())
    tables.extend(table + bytes(-(len(tables) + len(table)) % _ALIGNMENT))
    data = weights.data
    data += bytes(-len(data) % _ALIGNMENT)
    size = _ALIGNMENT + len(tables) + len(data)
    data[:0] = _header(version, size, 0, len(tables), rc4.digest(memoryview(tables), size)) + tables
    return data


def encrypted(plain: bytearray, cipher: str) -> bytes:
    """Returns a file that names its cipher, and holds the whole of another in encrypted form."""
    name, secret = cipher.encode(), ciphers.encrypt(bytes(plain), cipher)
    return _header(1, _ALIGNMENT + len(name) + len(secret), len(name)) + name + secret
