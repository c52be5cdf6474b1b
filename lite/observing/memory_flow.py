"""Derives from the shapes when each tensor of a run is alive, and draws a picture of that."""

import html
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from lite.errors import printable

_WIDTH, _LEFT, _RIGHT = 1200, 84, 24
_MOST_BOXES = 1500  # smaller tensors would be thinner than a pixel
_COLOURS = ("#8fb8de", "#f2b880", "#9fd0a8", "#d4a5d0", "#e6d47a", "#e89a9a", "#93d3d0")


class Lifetime(NamedTuple):
    name: str
    description: str
    size: int
    first: int  # the steps that make it and that last read it
    last: int


def live_bytes(lifetimes: Sequence[Lifetime]) -> list[int]:
    """Returns the bytes that are alive at each step."""
    changes = [0] * (max((item.last for item in lifetimes), default=0) + 2)
    for item in lifetimes:
        changes[item.first] += item.size
        changes[item.last + 1] -= item.size
    return list(itertools.accumulate(changes[:-1]))


def _stacked(lifetimes: Sequence[Lifetime]) -> list[tuple[int, Lifetime]]:
    """Places the largest tensors first, each at the lowest offset that is free all its life."""
    placed: list[tuple[int, Lifetime]] = []
    for item in sorted(lifetimes, key=lambda item: -item.size)[:_MOST_BOXES]:
        offset = 0
        for start, size in sorted(
            (at, other.size)
            for at, other in placed
            if other.first <= item.last and item.first <= other.last
        ):
            if start - offset >= item.size:
                break
            offset = max(offset, start + size)
        placed.append((offset, item))
    return placed


def _amount(size: float) -> str:
    power = sum(size >= 1000**power for power in (1, 2, 3))
    return f"{size / 1000**power:.4g} {('B', 'kB', 'MB', 'GB')[power]}"


def _plain(name: str, limit: int) -> str:
    return html.escape(printable(name, limit))


def _text(x: float, y: float, markup: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{markup}</text>'


def _grid(top: int, height: int, most: int, title: str) -> list[str]:
    parts = [_text(_LEFT, top - 12, title, 'font-weight="bold"')]
    for quarter in range(5):
        y = top + height * (1 - quarter / 4)
        parts.append(f'<path d="M{_LEFT} {y}H{_WIDTH - _RIGHT}" stroke="#ddd"/>')
        parts.append(_text(_LEFT - 8, y + 4, _amount(most * quarter / 4), 'text-anchor="end"'))
    return parts


def picture(lifetimes: Sequence[Lifetime]) -> str:
    live, boxes = live_bytes(lifetimes), _stacked(lifetimes)
    peak, most = live.index(max(live)), max(*live, 1)
    step = (_WIDTH - _LEFT - _RIGHT) / len(live)
    heading = f"Peak: {_amount(live[peak])} of tensors alive at operator {peak}"
    note = "Derived from the shapes of the file's variables. Weights and fusion are left out."
    parts = [_text(_LEFT, 30, heading, 'font-size="20"'), _text(_LEFT, 52, note, 'fill="#555"')]

    parts += _grid(95, 150, most, "Bytes alive")
    outline = "".join(f"V{245 - 150 * size / most:.1f}h{step:.4f}" for size in live)
    parts.append(f'<path d="M{_LEFT} 245{outline}V245z" fill="#4f81b3"/>')

    extent = max([1, *(offset + item.size for offset, item in boxes)])
    parts += _grid(295, 320, extent, "Lifetimes: one box for each tensor, as high as its size")
    for offset, item in boxes:
        x, width = _LEFT + item.first * step, (item.last + 1 - item.first) * step
        y, height = 615 - 320 * (offset + item.size) / extent, 320 * item.size / extent
        parts.append(
            f'<rect x="{x:.2f}" y="{y:.2f}" width="{width:.2f}" height="{height:.2f}" '
            f'fill="{_COLOURS[item.first % len(_COLOURS)]}" stroke="#444" stroke-width="0.3">'
            f"<title>{_plain(item.name, 200)} {item.description}</title></rect>"
        )
        if height >= 16 and width >= 80:
            name = _plain(item.name, int(width / 7) - 4)
            parts.append(_text(x + 4, y + height / 2 + 4, name, 'font-size="11"'))
    for at in range(0, len(live), -(-len(live) // 10)):
        parts.append(_text(_LEFT + (at + 0.5) * step, 633, str(at), 'text-anchor="middle"'))
    parts.append(_text(_WIDTH / 2, 653, "Operators, in the file's order", 'text-anchor="middle"'))
    marker = f"M{_LEFT + (peak + 0.5) * step:.1f} 92v153m0 50v320"
    parts.append(f'<path d="{marker}" stroke="#c0392b" stroke-width="1.5" stroke-dasharray="5 3"/>')

    parts.append(_text(_LEFT, 682, "Largest at the peak", 'font-weight="bold" fill="#c0392b"'))
    alive = [item for _, item in boxes if item.first <= peak <= item.last]
    for row, item in enumerate(alive[:5]):
        y = 704 + 19 * row
        parts.append(_text(_LEFT + 70, y, _amount(item.size), 'text-anchor="end"'))
        parts.append(_text(_LEFT + 90, y, item.description))
        parts.append(_text(_LEFT + 330, y, _plain(item.name, 90)))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} 800" '
        'font-family="sans-serif" font-size="13">\n'
        f'<rect width="{_WIDTH}" height="800" fill="white"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )
