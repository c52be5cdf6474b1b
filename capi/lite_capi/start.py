"""Hands the front its entry points."""

# Imported now, so that a fork never finds another thread halfway through it.
import concurrent.futures.thread  # noqa: F401
import sys
import warnings

from lite_capi import entries, network_handle, networks, process, settings, tensors  # noqa: F401
from lite_capi._core import ffi, lib


def _settle() -> None:
    for network in list(network_handle.networks.values()):
        network.settle()


def _one_line(message: Warning | str, *_: object, **__: object) -> str:
    """A C program has no use for Python's file names and source lines."""
    return f"lite: warning: {' '.join(str(message).split())}\n"


def connect(address: int) -> None:
    """Fill the LiteLink at `address`. cffi would let a function with no body return 0."""
    link = ffi.cast("LiteLink*", address)
    for slot in link.entries[0 : link.entry_count]:
        name = entries.text(slot.name)
        if name not in entries.defined:
            raise ImportError(f"lite_capi has no {name}: install lite again")
        slot.function = entries.defined[name]
    ffi.def_extern("settle")(_settle)
    link.settle = lib.settle
    entries.reporters.append(link.fail)
    if sys.flags.isolated and not sys.orig_argv:  # the library started this interpreter
        warnings.formatwarning = _one_line
