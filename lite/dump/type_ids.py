"""A v1 file names an operator's type by a hash: XXH64 of its registered name."""

import functools

import xxhash

from lite.ir.catalogue import OPERATORS, REFUSED, SOURCES

_SEED = 20160701


def xxh64(data: bytes) -> int:
    return xxhash.xxh64_intdigest(data, _SEED)


@functools.cache
def types_by_id(versioned: bool) -> dict[int, str]:
    """MGBC files hash the name with its version and a NUL; MGBS files hash the bare name."""
    versions = dict.fromkeys(SOURCES, 0)
    versions |= {name: signature.version for name, signature in OPERATORS.items()}
    versions |= {name: version for name, (version, _) in REFUSED.items()}
    if not versioned:
        return {xxh64(name.encode()): name for name in versions}
    return {
        xxh64(f"{name}{f'V{version}' if version else ''}\0".encode()): name
        for name, version in versions.items()
    }
