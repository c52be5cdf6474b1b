"""Reads FlatBuffers, and checks every offset."""

import struct
from typing import Any

from lite.errors import InvalidModel
from lite.frontends.megengine.dump import limits

_SCALARS = {code: struct.Struct("<" + code) for code in "?bBHiIQfd"}


class Damaged(InvalidModel):
    """The bytes contradict the format. The message is the detail."""


class Buffer:
    """Holds the bytes of one flatbuffer."""

    def __init__(self, data: memoryview) -> None:
        self.data = data
        self._size = len(data)
        self._strings: dict[int, str] = {}
        # Tables may share a vector, so a small file could ask for endless work.
        self._allowance = 4 * self._size + 1024

    def read(self, code: str, at: int) -> Any:
        scalar = _SCALARS[code]
        if not 0 <= at <= self._size - scalar.size:
            raise Damaged("an offset points outside the file")
        return scalar.unpack_from(self.data, at)[0]

    def follow(self, at: int) -> int:
        distance: int = self.read("I", at)
        if distance == 0:
            raise Damaged("an offset is zero")
        return at + distance

    def root(self, at: int = 0) -> "Table":
        return Table(self, self.follow(at))

    def vector(self, at: int, item_size: int) -> memoryview:
        size = self.read("I", at) * item_size
        if at + 4 + size > self._size:
            raise Damaged("a list reaches past the end of the file")
        self._allowance -= size
        if self._allowance < 0:
            raise Damaged("its lists overlap")
        return self.data[at + 4 : at + 4 + size]

    def string(self, at: int) -> str:
        if at not in self._strings:
            raw = self.vector(at, 1)
            limits.at_most(limits.NAME_BYTES, len(raw), "bytes in a name")
            self._strings[at] = str(raw, "utf-8", "replace")
        return self._strings[at]


class Table:
    """Reads a table's fields by slot.

    An absent list is empty; an absent table or string is None.
    """

    __slots__ = ("_at", "_buffer", "_slots")

    def __init__(self, buffer: Buffer, at: int) -> None:
        self._buffer, self._at = buffer, at
        vtable = at - buffer.read("i", at)
        size = buffer.read("H", vtable)
        if size < 4 or vtable + size > len(buffer.data):
            raise Damaged("a table has no valid list of fields")
        count = min(size // 2 - 2, 32)  # more than any table has
        self._slots = struct.unpack_from(f"<{count}H", buffer.data, vtable + 4)

    def _field(self, slot: int) -> int | None:
        offset = self._slots[slot] if slot < len(self._slots) else 0
        return self._at + offset if offset else None

    def _target(self, slot: int) -> int | None:
        at = self._field(slot)
        return None if at is None else self._buffer.follow(at)

    def has_fields_from(self, slot: int) -> bool:
        return any(self._slots[slot:])

    def scalar(self, slot: int, code: str, default: Any = 0) -> Any:
        at = self._field(slot)
        return default if at is None else self._buffer.read(code, at)

    def table(self, slot: int) -> "Table | None":
        at = self._target(slot)
        return None if at is None else Table(self._buffer, at)

    def required(self, slot: int, what: str) -> "Table":
        table = self.table(slot)
        if table is None:
            raise Damaged(f"{what} is missing")
        return table

    def string(self, slot: int) -> str | None:
        at = self._target(slot)
        return None if at is None else self._buffer.string(at)

    def raw(self, slot: int, item_size: int = 1) -> memoryview:
        at = self._target(slot)
        return memoryview(b"") if at is None else self._buffer.vector(at, item_size)

    def length(self, slot: int) -> int:
        at = self._target(slot)
        return 0 if at is None else int(self._buffer.read("I", at))

    def numbers(self, slot: int, code: str = "I") -> tuple[int, ...]:
        raw = self.raw(slot, 4)
        return struct.unpack(f"<{len(raw) // 4}{code}", raw)

    def structs(self, slot: int, codes: str) -> list[tuple[Any, ...]]:
        """Reads a list of structs, whose fields have their natural alignment."""
        widest = max(codes, key=struct.calcsize)
        layout = struct.Struct(f"@{codes}0{widest}")
        return list(layout.iter_unpack(self.raw(slot, layout.size)))

    def _targets(self, slot: int) -> list[int]:
        start = self._target(slot) or 0
        return [start + 4 + 4 * i + distance for i, distance in enumerate(self.numbers(slot))]

    def tables(self, slot: int) -> list["Table"]:
        return [Table(self._buffer, at) for at in self._targets(slot)]

    def strings(self, slot: int) -> list[str]:
        return [self._buffer.string(at) for at in self._targets(slot)]
