"""Keeps Python from calling `setenv`, which may free what another thread's `getenv` is reading."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

from lite_capi._core import ffi

setters: list[Callable[[bytes, Any], int]] = []  # each front's safe way to set a variable

_USUAL = {"putenv": os.putenv, "unsetenv": os.unsetenv}
_users: list[None] = []


def _set(name: Any, value: Any = None) -> None:
    if setters[0](os.fsencode(name), ffi.NULL if value is None else os.fsencode(value)):
        raise MemoryError


@contextlib.contextmanager
def guarded() -> Iterator[None]:
    """Has `os` set variables safely for the block. A host's interpreter gets its functions back."""
    guard()
    try:
        yield
    finally:
        _users.pop()
        if not _users:
            vars(os).update(_USUAL)


def guard() -> None:
    _users.append(None)
    vars(os).update(dict.fromkeys(_USUAL, _set))
