"""Hands the C library its entry points into Python."""

# Imported now, so that a fork never finds another thread halfway through it.
import concurrent.futures.thread  # noqa: F401
import sys
import warnings
from typing import Any

from lite_capi import environment, shadowing
from lite_capi._core import ffi


def _one_line(message: Warning | str, *_: object, **__: object) -> str:
    """Formats a warning without Python's file name and source line, which C has no use for."""
    return f"lite: warning: {' '.join(str(message).split())}\n"


def connect(address: int) -> None:
    """Fills the LiteLink at `address`."""
    link: Any = ffi.cast("LiteLink*", address)
    environment.setters.append(link.set_variable)
    if sys.flags.isolated and not sys.orig_argv:  # the library started this interpreter
        warnings.formatwarning = _one_line
        environment.guard()
    with environment.guarded():  # importing numpy and lite sets variables
        shadowing.find_lite()
        from lite_capi import linking

        linking.fill(link)
