"""Defines lite's errors. All derive from RuntimeError, which older programs catch.

A message names no flag of `lite-run`. It writes a keyword argument in backticks, and the command
shows its own flag of that name instead.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable


class Error(RuntimeError):
    """Every error of lite derives from this class."""


class InvalidModel(Error):
    """The bytes are no model, are damaged, or cannot be decrypted."""


class UnsupportedModel(Error):
    """The model is sound, but holds something that lite cannot run exactly."""


class InvalidInput(Error):
    """An argument, or an input's name, dtype, shape or value, does not fit."""


class DeviceUnavailable(Error):
    """The requested device cannot be used on this machine."""


class RunFailed(Error):
    """A run stopped before it gave its outputs. The network stays usable."""


class OutOfMemory(RunFailed):
    """A run needs more memory than its limit or its device allows."""


class ShapeError(Exception):
    """The input shapes do not suit the operator that the message names. Users never get this."""


def printable(name: object, limit: int = 120) -> str:
    """Returns text on one line, cut at `limit`, with nothing in it that a terminal would obey."""
    text = str(name)
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:limit])
    return shown + ("..." if len(text) > limit else "")


def quoted(name: object, limit: int = 120) -> str:
    return f'"{printable(name, limit)}"'


def quoted_path(path: str | os.PathLike[str]) -> str:
    return quoted(os.fspath(path), 4096)


def listed(names: Collection[str]) -> str:
    shown = ", ".join(quoted(name) for name in list(names)[:20]) or "none"
    return shown + (f" and {len(names) - 20} more" if len(names) > 20 else "")


def with_keywords_as(message: str, flag: Callable[[str], str | None]) -> str:
    """Replaces each keyword in backticks with its flag. Quoted names and paths are left alone."""
    return re.sub(r'"[^"]*"|`(\w+)`', lambda m: (m[1] and flag(m[1])) or m[0], message)


def no_such(role: str, name: str, names: Collection[str]) -> InvalidInput:
    return InvalidInput(f"there is no {role} {quoted(name)}; there are {listed(names)}")


def require_known(role: str, given: Iterable[str], names: Collection[str]) -> None:
    """Raises `no_such` for the first of the `given` names that is not among `names`."""
    for name in given:
        if name not in names:
            raise no_such(role, name, names)
