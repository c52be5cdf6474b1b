"""Implements `--fitting`, which runs with what `lite.tune` finds."""

from typing import Any

import click

import lite
from lite.tools.packaging import packable_devices
from lite_cli.feeds import Feed
from lite_cli.options import Options
from lite_cli.reports import Report
from lite_cli.tune import findings


def fit(model: lite.Model, feed: Feed, options: Options, report: Report) -> dict[str, Any]:
    """Tunes the model, sets the winner in `options`, and returns the findings for the report."""
    if options.tuning:
        raise click.UsageError("--fitting makes a tuning of its own, and takes no --tuning")
    devices = packable_devices() if options.dump_fitting_model else None
    best = lite.tune(model, feed, devices=devices, log=lambda text: report.line(f"fitting: {text}"))
    options.tuning, options.device, options.threads = best, best.device, best.threads
    return findings(best)
