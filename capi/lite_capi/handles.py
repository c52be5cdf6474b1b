"""Issues the numbers that C holds in place of objects."""

import itertools
from typing import NoReturn, TypeVar

_Item = TypeVar("_Item")

_KINDS = ("network", "tensor")
_KIND_SHIFT = 48  # above every address, and exact in a double
_STEP = 16  # aligned like an address, for languages that check


class Table(dict[int, _Item]):
    """Maps handles to objects.

    A handle tells its kind and is never reused, so a wrong one shows.
    """

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._first = (1 + _KINDS.index(kind)) << _KIND_SHIFT
        self._numbers = itertools.count(self._first, _STEP)
        self._issued = range(0)

    def add(self, item: _Item) -> int:
        handle = next(self._numbers)
        self[handle] = item
        if handle >= self._issued.stop:
            self._issued = range(self._first, handle + 1, _STEP)
        return handle

    def get_unless_destroyed(self, handle: int) -> _Item | None:
        return self.get(handle) if handle in self._issued else self[handle]

    def __missing__(self, handle: int) -> NoReturn:
        if not handle:
            raise ValueError(f"the {self._kind} is NULL")
        if handle in self._issued:
            raise ValueError(f"the {self._kind} has been destroyed")
        kind = dict(enumerate(_KINDS, 1)).get(handle >> _KIND_SHIFT, self._kind)
        hint = f", but that of a {kind}" if kind != self._kind else ""
        raise ValueError(f"{handle:#x} is not the handle of a {self._kind}{hint}")
