"""Draws each runtime's speed over the default reference as bars, for light and dark pages."""

import math

from .results import Results
from .suite import SUITE
from .tables import LABELS, Ratios, measured

COLOURS = {
    "reference_best": "#9aa0a8",
    "onnxruntime": "#e0a030",
    "openvino": "#b866a8",
    "lite": "#62b0ee",
    "lite_tuned": "#1f74d4",
}
INK = "#767c85"  # about 4:1 against both white and near-black
WIDTH, LEFT, PANEL, GUTTER, TOP = 910, 145, 345, 35, 92
BAR, GROUP = 10, 64


def text(x: float, y: float, words: str, size: int = 13, anchor: str = "start") -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" font-size="{size}" text-anchor="{anchor}"'
    return f"<text {place}>{words}</text>"


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def panel(left: int, title: str, speeds: dict[str, Ratios], most: float, bottom: int) -> list[str]:
    scale, step = PANEL / most, math.ceil(most / 8)
    parts = [text(left, TOP - 14, title, 14)]
    for tick in sorted({1, *range(step, int(most) + 1, step)}):
        x, look = left + tick * scale, 'stroke-dasharray="3 3"' if tick == 1 else 'opacity="0.2"'
        parts.append(f'<path d="M{x:.1f} {TOP - 6}V{bottom}" stroke="{INK}" {look}/>')
        parts.append(text(x, bottom + 16, f"{tick}x", 12, "middle"))
    for slot, (contender, ratios) in enumerate(speeds.items()):
        for row, speed in enumerate([ratios.mean, *map(ratios.get, SUITE)]):
            if speed is not None:
                y = TOP + row * GROUP + slot * BAR
                parts.append(box(left, y, speed * scale, BAR - 1, COLOURS[contender]))
                parts.append(text(left + speed * scale + 4, y + BAR - 2, f"{speed:.1f}", 10))
    return parts


def svg(results: Results) -> str:
    shown = [contender for contender in COLOURS if contender in measured(results)]
    speeds = {n: {c: Ratios(results, f"reference/{n}", f"{c}/{n}") for c in shown} for n in (1, 2)}
    every = [speed for by in speeds.values() for ratios in by.values() for speed in ratios.values()]
    most, bottom = max(every, default=1) * 1.06, TOP + GROUP * (len(SUITE) + 1) - 8
    title = "Speed over MegEngine Lite with default options (longer is faster)"
    parts, x = [f"<title>{title}</title>", text(LEFT, 22, title, 16)], LEFT
    for contender in shown:
        parts += [box(x, 37, 12, 12, COLOURS[contender]), text(x + 17, 48, LABELS[contender])]
        x += 48 + 7 * len(LABELS[contender])
    for row, name in enumerate(["geometric mean", *SUITE]):
        parts.append(text(LEFT - 10, TOP + row * GROUP + 29, name, anchor="end"))
    parts += panel(LEFT, "1 thread", speeds[1], most, bottom)
    parts += panel(LEFT + PANEL + GUTTER, "2 threads", speeds[2], most, bottom)
    size = f'width="{WIDTH}" height="{bottom + 28}" viewBox="0 0 {WIDTH} {bottom + 28}"'
    look = f'font-family="Helvetica, Arial, sans-serif" fill="{INK}" role="img"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size} {look}>', *parts, "</svg>\n"]
    )
