"""Tells in one line what went wrong, and where in the user's code."""

from __future__ import annotations

import os
import sysconfig
import traceback
from collections.abc import Iterable, Sequence

import megengine
import numpy as np

MEGENGINE = os.path.dirname(megengine.__file__) + os.sep
_LIBRARIES = (MEGENGINE, *(os.path.dirname(path) + os.sep for path in (np.__file__, __file__)), "<")
_STANDARD = sysconfig.get_path("stdlib") + os.sep


class Refusal(Exception):
    """Stops a conversion, with a message that the user gets unchanged."""


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(f'"{name}"' for name in names[:20]) or "none"
    return shown + (f" and {len(names) - 20} more" if len(names) > 20 else "")


def _is_library(path: str) -> bool:
    """Tells whether a file is Python's, MegEngine's, numpy's or this worker's.

    Other installed packages count as the user's code, since they may hold the model.
    """
    standard = path.startswith(_STANDARD) and "site-packages" not in path
    return standard or path.startswith(_LIBRARIES)


def place(frames: Iterable[traceback.FrameSummary]) -> str:
    """Names the line of the innermost frame of the user's code, if there is one."""
    own = [frame for frame in frames if not _is_library(frame.filename)]
    return f' at line {own[-1].lineno} of "{own[-1].filename}"' if own else ""


def described(error: BaseException) -> str:
    text = " ".join(str(error).partition("backtrace:")[0].split())
    return f"{type(error).__name__}{place(traceback.extract_tb(error.__traceback__))}: {text[:400]}"
