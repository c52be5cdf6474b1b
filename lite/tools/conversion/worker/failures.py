"""Tells in one line what went wrong, and where in the user's code."""

from __future__ import annotations

import os
import sysconfig
import traceback
from collections.abc import Iterable, Sequence

import megengine

_NOT_THE_USERS = (
    os.path.dirname(__file__) + os.sep,
    os.path.dirname(megengine.__file__) + os.sep,
    sysconfig.get_path("stdlib") + os.sep,
    "<",
)


class Refusal(Exception):
    """Its message is for the user as it stands."""


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(f'"{name}"' for name in names[:20]) or "none"
    return shown + (f" and {len(names) - 20} more" if len(names) > 20 else "")


def place(frames: Iterable[traceback.FrameSummary]) -> str:
    """The innermost frame of the user's code, if there is one."""
    own = [frame for frame in frames if not frame.filename.startswith(_NOT_THE_USERS)]
    return f' at line {own[-1].lineno} of "{own[-1].filename}"' if own else ""


def described(error: BaseException) -> str:
    text = " ".join(str(error).partition("backtrace:")[0].split())
    return f"{type(error).__name__}{place(traceback.extract_tb(error.__traceback__))}: {text[:400]}"
