"""Implements `lite-run export`."""

import click

import lite
from lite.errors import printable, quoted_path
from lite_cli import agreement
from lite_cli.feeds import given_inputs
from lite_cli.loading import annotated_model, spare_the_model
from lite_cli.options import Options
from lite_cli.reports import Report, progress


def main(options: Options) -> None:
    if (options.input or options.inputs) and not options.qdq:
        raise click.UsageError("--input and --inputs measure the rounding of --qdq, not given here")
    spare_the_model(options, options.output)
    with progress("exporting"):
        model = annotated_model(options)
        given = given_inputs(model, options)
        files = agreement.input_files(model, given, options)
        moved = lite.export(
            model,
            options.output,
            fixed=options.fixed,
            dynamic=options.dynamic,
            qdq=options.qdq,
            tuning=options.tuning,
            samples=files or given or None,
        )
    report = Report(options.json)
    report.line(f"wrote {quoted_path(options.output)}")
    if moved:
        data = "the given input" if given else "seeded data; --inputs takes real ones"
        report.line(f"against the dump, on {f'{len(files):,} inputs' if files else data}:")
        rows = [(f"{e.error:.3g}", *agreement.cells(e), printable(e.name)) for e in moved]
        report.table([("error", *agreement.COLUMNS, "output"), *rows], numbers=3)
    rounding = {"rounding": [entry._asdict() for entry in moved]} if moved else {}
    report.finish({"files": [options.output], **rounding})
