"""Implements `lite-run pack`."""

import click

import lite
from lite.errors import quoted_path
from lite.tools import packaging
from lite_cli.loading import spare_the_model, use_key
from lite_cli.options import Options
from lite_cli.pictures import picture_options
from lite_cli.reports import Report, progress


def main(options: Options) -> None:
    pictures, labels = picture_options(options), options.labels
    if options.bare and (options.settings or pictures or labels or not options.encrypt):
        raise click.UsageError(
            "--bare needs --encrypt, and holds no --settings, --labels or flags for pictures"
        )
    keys = bool(options.key_file) + options.builtin_key
    if options.encrypt is None and keys:
        raise click.UsageError("--key-file and --builtin-key need --encrypt")
    if options.encrypt is not None and keys != 1:
        raise click.UsageError(
            "--encrypt needs either --key-file, or --builtin-key for MegEngine's own key, "
            "which is public and so hides nothing"
        )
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
            result = packaging.packed(model, settings, options.encrypt, pictures, labels)
        result.save(options.output)
    report = Report(options.json)
    report.line(f"wrote {quoted_path(options.output)}")
    report.finish({"files": [options.output]})
