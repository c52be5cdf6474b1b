"""Says where each tensor layout keeps the axes of NCHW."""

from typing import NamedTuple


class Layout(NamedTuple):
    axes: str  # `c` counts blocks of `k` channels, where there is a `k`
    block: int = 1


NCHW = Layout("n c h w")
LAYOUTS = {
    "NCHW": NCHW,
    "NHWC": Layout("n h w c"),
    "NCDHW": Layout("n c d h w"),
    "NDHWC": Layout("n d h w c"),
    "NHWCD4": Layout("n h c w k", 4),
    "CHWN4": Layout("c h w n k", 4),
    "NCHW4": Layout("n c h w k", 4),
    "NCHW44": Layout("n c h w k", 4),
    "NCHW44_DOT": Layout("n c h w k", 4),
    "NCHW8": Layout("n c h w k", 8),
    "NCHW88": Layout("n c h w k", 8),
    "NCHW32": Layout("n c h w k", 32),
    "NCHW64": Layout("n c h w k", 64),
}

# Formats whose input and result differ.
_CHANGING = ("NCHW4_NCHW32", "NCHW32_NCHW4", "NCHW4_NCHW", "NCHW4_NHWC", "NHWC_NCHW")


def sides(format: str) -> tuple[str, str] | None:
    """Returns the layouts of a format's input and result, or None if it has no such pair."""
    if format in _CHANGING:
        source, _, result = format.partition("_")
        return source, result
    return (format, format) if format in LAYOUTS else None
