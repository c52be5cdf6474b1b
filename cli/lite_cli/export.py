"""`lite-run export`"""

import lite
from lite.errors import quoted_path
from lite_cli.loading import read_model, spare_the_model
from lite_cli.options import Options
from lite_cli.reports import Report, progress


def main(options: Options) -> None:
    spare_the_model(options, options.output)
    with progress("exporting"):
        lite.export(read_model(options), options.output, fixed=options.fixed)
    report = Report(options.json)
    report.line(f"wrote {quoted_path(options.output)}")
    report.finish({"files": [options.output]})
