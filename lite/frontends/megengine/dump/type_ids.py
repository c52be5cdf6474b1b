"""Finds an operator's type from the hash that a file has for it: XXH64 of its registered name."""

import functools

import xxhash

from lite.frontends.megengine.catalogue import OPERATORS, REFUSED, SOURCES

_SEED = 20160701


def xxh64(data: bytes) -> int:
    return xxhash.xxh64_intdigest(data, _SEED)


@functools.cache
def _types_by_id(magic: str) -> dict[int, str]:
    """Maps hashes to types for one format.

    MGBS files hash the bare name, and MGBC files the name with its version and a NUL. In v2 files
    it is either of those, or the bare name with a NUL.
    """
    versions = dict.fromkeys(SOURCES, 0)
    versions |= {name: signature.version for name, signature in OPERATORS.items()}
    versions |= {name: version for name, (version, _) in REFUSED.items()}
    types = {}
    for name, version in versions.items():
        full = f"{name}V{version}\0" if version else f"{name}\0"
        for spelling in {"MGBS": [name], "MGBC": [full], "mgv2": [name, full, f"{name}\0"]}[magic]:
            types[xxh64(spelling.encode())] = name
    return types


def type_name(type_id: int, magic: str) -> str:
    """Returns the name of a type, or its hash in hexadecimal if lite does not know it."""
    return _types_by_id(magic).get(type_id, f"{type_id:#018x}")
