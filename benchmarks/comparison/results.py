"""The figures so far, in a JSON file that is rewritten after each step."""

import json
import sys
from pathlib import Path
from typing import Any

from .rounds import Figure, merged
from .suite import work_folder

VERSION = 1
MACHINE = "machine"  # the row of what belongs to no network


class Results:
    """Figures by row (a network) and key (a contender and its threads, as in "lite/2")."""

    def __init__(self, folder: Path) -> None:
        self.path = work_folder(folder) / "results.json"
        self.rows: dict[str, dict[str, Figure]] = {}
        self.setup: dict[str, Any] = {}  # the processor and the runtimes' versions
        if self.path.exists():
            try:
                kept = json.loads(self.path.read_text())
                if kept["version"] != VERSION:
                    raise ValueError(f"its version is {kept['version']}, not {VERSION}")
                self.rows, self.setup = kept["rows"], kept["setup"]
            except (ValueError, KeyError, TypeError) as error:
                sys.exit(f"cannot read {self.path} ({error}); delete it to measure anew")

    def get(self, row: str, key: str) -> Figure:
        return self.rows.get(row, {}).get(key, {})

    def value(self, row: str, key: str, field: str = "ms") -> float | None:
        """None if it was not measured, or if the outputs were wrong."""
        figure = self.get(row, key)
        return None if "fault" in figure else figure.get(field)

    def faults(self) -> list[tuple[str, str]]:
        places = [(row, key) for row, figures in self.rows.items() for key in figures]
        return [place for place in places if "fault" in self.get(*place)]

    def lacks(self, row: str, key: str, passes: int) -> bool:
        return self.get(row, key).get("passes", 0) < passes

    def add(self, row: str, figures: dict[str, Figure], commit: str) -> None:
        for key, figure in figures.items():
            old = self.get(row, key)
            stamp = {"passes": old.get("passes", 0) + 1, "commit": commit}
            self.rows.setdefault(row, {})[key] = merged(old, figure) | stamp
        self.save()

    def discard(self, row: str, key: str) -> None:
        self.rows.get(row, {}).pop(key, None)

    def save(self) -> None:
        partial = self.path.with_suffix(".part")
        content = {"version": VERSION, "setup": self.setup, "rows": self.rows}
        partial.write_text(json.dumps(content, indent=1) + "\n")
        partial.replace(self.path)
