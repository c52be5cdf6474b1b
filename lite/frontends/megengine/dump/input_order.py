"""Finds the order in which MegEngine Lite lists inputs. Programs index that list.

It is the iteration order of a libstdc++ hash table into which the names go as the file has them.
"""

from collections.abc import Sequence

_MASK = 2**64 - 1
_FACTOR = 0xC6A4A7935BD1E995
# A full table grows to the next of these sizes.
_BUCKETS = (13, 29, 59, 127, 257, 541, 1109, 2357, 5087, 10273, 20753, 42043)


def _murmur(data: bytes) -> int:
    state = 0xC70F6907 ^ len(data) * _FACTOR & _MASK
    for at in range(0, len(data), 8):
        word = int.from_bytes(data[at : at + 8], "little")
        if at + 8 <= len(data):
            word = word * _FACTOR & _MASK
            word = (word ^ word >> 47) * _FACTOR & _MASK
        state = (state ^ word) * _FACTOR & _MASK
    state = (state ^ state >> 47) * _FACTOR & _MASK
    return state ^ state >> 47


def _table_order(names: Sequence[str], size: int) -> list[str]:
    """Orders names as a hash table of `size` buckets does.

    A name goes before the others of its bucket, and a new bucket before all others.
    """
    buckets: dict[int, list[str]] = {}
    for name in names:
        buckets.setdefault(_murmur(name.encode()) % size, []).append(name)
    return [name for bucket in buckets.values() for name in bucket][::-1]


def listed_order(names: Sequence[str]) -> list[str]:
    order: list[str] = []
    for size in _BUCKETS:
        order = _table_order([*order, *names[len(order) : size]], size)
        if len(order) == len(names):
            break
    return [*order, *names[len(order) :]]
