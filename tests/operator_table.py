"""Rewrites the generated part of docs/operators.md from the registry."""

import collections
from pathlib import Path

from lite.frontends.megengine.catalogue import OPERATORS, REFUSED
from lite.frontends.megengine.lowering.registry import LOWERINGS

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"
MARK = "<!-- The rest is written by tests/operator_table.py. -->\n"


def rows(groups):
    return [(key, ", ".join(f"`{name}`" for name in names)) for key, names in groups.items()]


def generated():
    supported, refused = collections.defaultdict(list), collections.defaultdict(list)
    for name in sorted(OPERATORS):
        if lowering := LOWERINGS.get(name):
            supported[lowering.function.__module__.rpartition(".")[2], lowering.note].append(name)
        else:
            refused["is a gradient whose dump disagrees with MegEngine's eager result"].append(name)
    for name, (_, reason) in sorted(REFUSED.items()):
        refused[reason.replace(" {loader}", "")].append(name)
    count = sum(map(len, supported.values()))
    lines = [
        "",
        "## Supported",
        "",
        f"{count} types, by their file in `lite/frontends/megengine/lowering/ops`.",
        "",
    ]
    lines += ["| Family | Types | Note |", "|---|---|---|"]
    lines += [f"| {kind} | {names} | {note} |" for (kind, note), names in sorted(rows(supported))]
    lines += ["", "## Refused", "", "| Types | Reason |", "|---|---|"]
    lines += [f"| {names} | {reason} |" for reason, names in rows(refused)]
    return "\n".join(lines) + "\n"


def page():
    return PAGE.read_text("utf-8").partition(MARK)[0] + MARK + generated()


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
