"""Implements `lite-run bundle`."""

from lite.errors import quoted_path
from lite.tools import bundle
from lite_capi.locations import include_folder, library
from lite_cli.options import Options
from lite_cli.reports import Report, progress


def main(options: Options) -> None:
    with progress("bundling"):
        made = bundle.write(options.output, library(), include_folder())
    report = Report(options.json)
    report.line(
        f"wrote {quoted_path(options.output)}: {made['bytes'] / 1e6:.0f} MB, for "
        f"{made['machine']} Linux with glibc {made['glibc']} or later"
    )
    report.finish({"files": [options.output], **made})
