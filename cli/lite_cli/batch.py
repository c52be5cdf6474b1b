"""Implements `lite-run batch`."""

import contextlib
import dataclasses
import sys
import time

import click

import lite
from lite.errors import printable, quoted, quoted_path
from lite_cli.loading import network_options, read_model
from lite_cli.old_flags import note
from lite_cli.options import Options, with_flags
from lite_cli.pictures import picture_options
from lite_cli.reports import Report

_MOST_FAILURES = 100  # that are shown; the output folder lists them all
_WIDTH = 20


class _Bar:
    """Shows a job's progress as one line on a terminal, rewritten in place."""

    def __init__(self) -> None:
        self._visible, self._due = sys.stderr.isatty(), 0.0
        self._first: lite.batch.Summary | None = None  # with a result, after the start-up

    def show(self, text: str = "") -> None:
        if self._visible:
            click.echo(f"\r\x1b[K{text}", nl=False, err=True)

    def update(self, now: lite.batch.Summary) -> None:
        self._first = self._first or (now if now.done else None)
        if time.monotonic() < self._due:
            return
        self._due, seen = time.monotonic() + 0.1, now.done + now.skipped + now.failed
        text = f"[{'#' * (_WIDTH * seen // now.total):{_WIDTH}}] {seen:,}/{now.total:,}"
        if self._first and now.done > self._first.done and now.seconds > self._first.seconds:
            rate = (now.done - self._first.done) / (now.seconds - self._first.seconds)
            minutes, seconds = divmod(round((now.total - seen) / rate), 60)
            text += f", {rate:,.1f}/s, {minutes}:{seconds:02} left"
        self.show(text + f", {now.failed:,} failed" * bool(now.failed))


def main(options: Options) -> int:
    report, bar, failures = Report(options.json), _Bar(), list[dict[str, object]]()

    def failed(key: str | int, reason: str) -> None:
        if len(failures) < _MOST_FAILURES:
            reason = with_flags(reason)
            failures.append({"key": key, "reason": reason})
            if not options.json:
                bar.show()
                click.echo(f"failed: {quoted(key, 4096)}: {printable(reason, 1000)}", err=True)

    bar.show("listing the inputs...")
    with contextlib.ExitStack() as stack:
        stack.callback(bar.show)
        stack.enter_context(contextlib.redirect_stdout(sys.stderr))  # Ray prints when a worker dies
        summary = lite.batch.run(
            read_model(options),
            options.inputs,
            options.output,
            ray=options.ray,
            workers=options.workers,
            batch_size=options.batch_size,
            key=options.key,
            pictures=picture_options(options),
            labels=options.labels,
            top=options.top,
            on_progress=bar.update,
            on_failure=failed,
            **network_options(options),
        )
    if summary.ignored and not options.json:
        note(f"files left out, as no arrays, pictures or Parquet: {summary.ignored:,}")
    report.line(
        f"{summary.total:,} inputs: {summary.done:,} done in {summary.seconds:.1f} s, "
        f"{summary.skipped:,} done before, {summary.failed:,} failed"
    )
    listing = ", and _failed.jsonl there lists the failures" * bool(summary.failed)
    report.line(f"the results are in {quoted_path(options.output)}{listing}")
    report.finish({**dataclasses.asdict(summary), "failures": failures})
    return 1 if summary.failed else 0
