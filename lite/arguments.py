"""Checks the types of the public API's arguments. Each error names its argument."""

import contextlib
import os
from collections.abc import Collection
from typing import Any, SupportsIndex

from lite.errors import InvalidInput, printable


def wrong_type(argument: str, wanted: str, given: object) -> InvalidInput:
    return InvalidInput(f"{argument} is {wanted}, not a {type(given).__name__}")


def require_type(argument: str, given: object, kinds: Any, wanted: str) -> None:
    """Raises an error unless `given` is an instance of `kinds`, which `wanted` says in words."""
    if not isinstance(given, kinds):
        raise wrong_type(argument, wanted, given)


def require_function(argument: str, given: object, optional: bool = False) -> None:
    if not callable(given) and not (optional and given is None):
        raise wrong_type(argument, "a function", given)


def as_path(argument: str, given: Any) -> str:
    require_type(argument, given, str | bytes | os.PathLike, "a path")
    if "\0" in (path := os.fsdecode(given)):
        raise InvalidInput(f"{argument} is a path, and cannot hold a NUL")
    return path


def as_bytes(argument: str, given: Any) -> bytes:
    """Converts an argument to bytes. Unlike `bytes`, it does not take a number for a length."""
    if not isinstance(given, SupportsIndex) or getattr(given, "ndim", 0) > 0:
        with contextlib.suppress(TypeError, ValueError):
            return bytes(given)
    raise wrong_type(argument, "bytes", given)


def name_list(argument: str, names: object) -> tuple[str, ...]:
    """Checks an argument that takes several names, and returns them. One name may stand alone."""
    names = (names,) if isinstance(names, str) else names
    if not isinstance(names, Collection) or not all(isinstance(name, str) for name in names):
        raise InvalidInput(f"{argument} is a list of names, not {printable(repr(names))}")
    return tuple(names)
