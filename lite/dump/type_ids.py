"""A v1 file names an operator's type by a hash: XXH64 of its registered name."""

import functools
import struct

from lite.ir.catalogue import OPERATORS, REFUSED, SOURCES

_SEED = 20160701
_MASK = 2**64 - 1
_P1, _P2, _P3 = 0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9
_P4, _P5 = 0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5


def _rotate(value: int, bits: int) -> int:
    value &= _MASK
    return (value << bits | value >> 64 - bits) & _MASK


def _mix(state: int, word: int) -> int:
    return _rotate(state + word * _P2, 31) * _P1 & _MASK


def xxh64(data: bytes) -> int:
    at = len(data) // 32 * 32
    if at:
        lanes = [_SEED + _P1 + _P2, _SEED + _P2, _SEED, _SEED - _P1]
        for words in struct.iter_unpack("<4Q", data[:at]):
            lanes = list(map(_mix, lanes, words))
        state = sum(map(_rotate, lanes, (1, 7, 12, 18)))
        for lane in lanes:
            state = (state ^ _mix(0, lane)) * _P1 + _P4
    else:
        state = _SEED + _P5
    state += len(data)
    for size, factor, bits, times, plus in ((8, 0, 27, _P1, _P4), (4, _P1, 23, _P2, _P3)):
        while at + size <= len(data):
            word = int.from_bytes(data[at : at + size], "little")
            state = _rotate(state ^ (word * factor or _mix(0, word)), bits) * times + plus
            at += size
    for byte in data[at:]:
        state = _rotate(state ^ byte * _P5, 11) * _P1
    state &= _MASK
    for shift, factor in ((33, _P2), (29, _P3)):
        state = (state ^ state >> shift) * factor & _MASK
    return state ^ state >> 32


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
