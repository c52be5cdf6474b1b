"""Gathers the bodies of the C functions."""

from lite.compat.process import load_cuda_lazily
from lite_capi import entries, network_handle, networks, process, settings, tensors  # noqa: F401
from lite_capi._core import ffi, lib


def _settle() -> None:
    for network in list(network_handle.networks.values()):
        network.settle()


def fill(link: entries.Pointer) -> None:
    for slot in link.entries[0 : link.entry_count]:
        name = entries.text(slot.name)
        if name not in entries.defined:
            raise ImportError(f"lite_capi has no {name}: install lite again")
        slot.function = entries.defined[name]
    ffi.def_extern("settle")(_settle)
    link.settle = lib.settle
    entries.reporters.append(link.fail)
    load_cuda_lazily()
