"""Implements `lite-run pack`."""

import click

import lite
from lite.errors import quoted_path
from lite.tools import packaging
from lite_cli.loading import require_one_key, spare_the_model, use_key
from lite_cli.options import Options
from lite_cli.pictures import picture_options
from lite_cli.reports import Report, progress


def main(options: Options) -> None:
    names = ("labels", "picture_input", "tuning", "shape_ranges")
    stored = {name: getattr(options, name) for name in names}
    stored["pictures"] = picture_options(options)
    if options.bare and (options.settings or any(stored.values()) or not options.encrypt):
        raise click.UsageError(
            "--bare needs --encrypt, and holds no --settings, --labels, --tuning, --shape-range or "
            "flags for pictures"
        )
    if options.encrypt is None and (options.key_file or options.builtin_key):
        raise click.UsageError("--key-file and --builtin-key need --encrypt")
    require_one_key(options)
    if options.encrypt == "":  # as from an unset variable
        raise click.UsageError("--encrypt is empty; name a cipher, such as AES_default")
    spare_the_model(options, options.output)
    use_key(options)
    with progress("packing"):
        model = lite.Model(options.model, compressed=options.compressed, writer=options.writer)
        if options.bare:
            result = packaging.encrypted(model, options.encrypt)
        else:
            settings = packaging.read_settings(options.settings)
            result = packaging.packed(model, settings, options.encrypt, **stored)
        result.save(options.output)
    report = Report(options.json)
    report.line(f"wrote {quoted_path(options.output)}")
    report.finish({"files": [options.output]})
