"""Implements `lite-run compile`."""

import re

import click

import lite
from lite.errors import printable, quoted, quoted_path
from lite.inputs.seeded import completed
from lite_cli import agreement
from lite_cli.feeds import given_inputs
from lite_cli.loading import annotated_model, require_one_key, spare_the_model
from lite_cli.options import Options
from lite_cli.reports import Report, progress

_SIZE = r"(?:[0-9]{1,10}|\?|any)"
_SHAPE = re.compile(rf"(?:(.*):)?\s*\{{?({_SIZE}(?:\s*[x,]\s*{_SIZE})*)\}}?", re.S | re.I)


def _shapes(text: str, names: list[str]) -> dict[str, list[int | None]]:
    """Parses one `--shape`. A model's only input needs no name."""
    shapes: dict[str, list[int | None]] = {}
    for item in filter(None, map(str.strip, text.split(";"))):
        match = _SHAPE.fullmatch(item)
        if match is None or (match[1] is None and len(names) != 1):
            raise click.UsageError(f"--shape takes items such as data:1x3x?x?, not {quoted(item)}")
        sizes = re.findall(_SIZE, match[2].lower())
        name = names[0] if match[1] is None else match[1]
        shapes[name] = [int(size) if size.isdigit() else None for size in sizes]
    return shapes


def main(options: Options) -> None:
    if options.builtin_key and (options.encrypt is None or options.key_file):
        raise click.UsageError("--builtin-key needs --encrypt, and cannot go with --key-file")
    require_one_key(options)
    spare_the_model(options, options.output)
    with progress("compiling"):
        model = annotated_model(options)
        given = given_inputs(model, options)
        files = agreement.input_files(model, given, options)
        made = lite.compile(
            model,
            options.output,
            isa=[name.strip() for text in options.isa for name in text.split(",")],
            shapes=[_shapes(text, [info.name for info in model.inputs]) for text in options.shapes],
            fixed=options.fixed,
            outputs=options.outputs or None,
            tuning=options.tuning,
            encrypt=options.encrypt,
            clear=options.clear,
            samples=files or (completed(model, given) if given else None),
        )
    report = Report(options.json)
    secret = f", encrypted with {printable(made.cipher)}" if made.cipher else ""
    size = f"{made.bytes / 1e6:.1f} MB" if made.bytes > 1e5 else f"{made.bytes / 1e3:.0f} KB"
    report.line(f"wrote {quoted_path(options.output)}: {size}, for {', '.join(made.isas)}{secret}")
    for shapes in made.shapes:
        sizes = ("x".join("?" if n is None else str(n) for n in s) or "1" for s in shapes.values())
        report.line("takes " + "; ".join(map("{}:{}".format, map(printable, shapes), sizes)))
    report.line(f"runs that agree with the Python engine: {made.checked_runs}")
    report.finish({"files": [options.output], **made._asdict()})
