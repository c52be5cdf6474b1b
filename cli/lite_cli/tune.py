"""Implements `lite-run tune`."""

import errno
import os
from pathlib import Path
from typing import Any

import click

import lite
from lite.errors import quoted_path
from lite.tools.gates import percent
from lite_cli.feeds import given_inputs, make_feeds
from lite_cli.loading import read_model, spare_the_model
from lite_cli.options import Options
from lite_cli.pictures import picture_options
from lite_cli.reports import Report, StatusLine


def findings(tuning: lite.Tuning) -> dict[str, Any]:
    names = ("device", "threads", "variants", "search_kernels", "cuda_graph")
    int8 = tuning.int8 and {
        "layers": tuning.int8.layers,
        "error": tuning.int8.error,
        "top1": tuning.top1,
    }
    tried = [trial._asdict() for trial in tuning.trials]
    winner = {name: getattr(tuning, name) for name in names}
    return {**winner, "int8": int8, "tried": tried, "notes": tuning.notes}


def _require_place(path: str) -> None:
    """Raises an error if `path` is a folder or lies in none, so that no search is wasted."""
    if os.path.isdir(path) or not Path(path).parent.is_dir():
        number = errno.EISDIR if os.path.isdir(path) else errno.ENOENT
        raise OSError(number, os.strerror(number), path)


def main(options: Options) -> None:
    for flag, bound in (("--max-error", options.max_error), ("--min-top1", options.min_top1)):
        if bound is not None and options.int8 is None:
            raise click.UsageError(f"{flag} bounds the error of --int8, which is not given")
    path = options.output or f"{options.model}.tuning.json"
    report, model = Report(options.json), read_model(options)
    spare_the_model(options, path)
    _require_place(path)
    given, more = given_inputs(model, options), dict[str, Any]()
    if options.int8 is not None:
        from lite.inputs.samples import read_samples

        more["samples"] = read_samples(options.int8, model, given, picture_options(options))
    if options.max_error is not None:
        more["max_error"] = options.max_error
    feed = make_feeds(model, options, given)[0]
    if options.int8 is not None and not options.batch_size:  # the first sample gives the rest
        feed = {name: feed[name] for name in given}
    devices = options.device and [options.device]
    with StatusLine() as status:

        def log(text: str) -> None:
            status.show("")
            report.line(text)
            status.show("tuning...")

        more |= {"min_top1": options.min_top1, "log": log, "progress": status.update}
        tuning = lite.tune(model, feed, threads=options.threads, devices=devices, **more)
    tuning.save(path)
    report.line(f"fastest: {tuning}")
    if tuning.int8 is not None:
        report.line(f"{len(tuning.int8.layers)} layers run in int8, error {tuning.int8.error:.3g}")
    if tuning.top1 is not None:
        report.line(f"top-1 agreement with float, on the samples left out: {percent(tuning.top1)}")
    report.line(f"wrote {quoted_path(path)}; pass it as --tuning, or store it with `lite-run pack`")
    report.finish({**findings(tuning), "files": [path]})
