"""Bounds what a file may declare, far above what real models do."""

from lite.errors import InvalidModel

OPERATORS = 1_000_000
NAME_BYTES = 16_384
INPUT_ELEMENTS = 2**36


def at_most(limit: int, found: int, what: str) -> None:
    if found > limit:
        raise InvalidModel(f"it declares {found:,} {what}, and the limit is {limit:,}")
