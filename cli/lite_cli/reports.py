"""Prints the commands' output: lines and tables, or one JSON document, and progress."""

import contextlib
import json
import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import click

import lite


def port(info: lite.TensorInfo) -> dict[str, Any]:
    return {"name": info.name, "shape": info.shape, "dtype": info.dtype.name}


def _finite(item: Any) -> Any:
    """Replaces each NaN and infinity with None, since JSON has neither."""
    if isinstance(item, dict):
        return {key: _finite(value) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return list(map(_finite, item))
    return None if isinstance(item, float) and not math.isfinite(item) else item


class Report:
    """Prints lines as they come, or with `--json` only the final document."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json

    def line(self, text: str) -> None:
        if not self._as_json:
            click.echo(text)

    def table(self, rows: Sequence[Sequence[str]], numbers: int = 0) -> None:
        """Prints rows as a table, with the first `numbers` columns aligned to the right."""
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            cells = (
                cell.rjust(widths[at]) if at < numbers else cell.ljust(widths[at])
                for at, cell in enumerate(row)
            )
            self.line("  ".join(cells).rstrip())

    def finish(self, document: dict[str, Any]) -> None:
        if self._as_json:
            click.echo(json.dumps(_finite(document), indent=2))


class StatusLine:
    """Keeps one line of progress on a terminal, and removes it at the end of its block."""

    def __init__(self) -> None:
        self._is_visible, self._due = sys.stderr.isatty(), 0.0

    def show(self, text: str) -> None:
        if self._is_visible:
            click.echo(f"\r\x1b[K{text}", nl=False, err=True)

    def update(self, label: str, share: float) -> None:
        if self._is_visible and time.monotonic() > self._due:
            self._due = time.monotonic() + 0.1
            self.show(f"{label}: {min(share, 1):.0%}")

    def __enter__(self) -> "StatusLine":
        return self

    def __exit__(self, *_: object) -> None:
        self.show("")


@contextlib.contextmanager
def progress(label: str) -> Iterator[Callable[[float], None]]:
    """Shows `label` on a terminal while the block lasts. Yields a function for the share done."""
    with StatusLine() as status:
        status.show(f"{label}...")
        yield lambda share: status.update(label, share)
