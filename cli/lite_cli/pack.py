"""`lite-run pack`"""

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
    if options.key_file and not options.encrypt:
        raise click.UsageError("--key-file needs --encrypt")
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
