"""Implements `lite-run bundle`."""

from lite.errors import quoted_path
from lite.tools import bundle
from lite_capi.locations import include_folder, library, runtime_files
from lite_cli.options import Options
from lite_cli.reports import Report, progress


def main(options: Options) -> None:
    if options.runtime:
        made = bundle.write_runtime(options.output, runtime_files())
        facts = f"a library of {made['bytes'] / 1e6:.1f} MB, for {made['machine']} Linux"
    else:
        with progress("bundling"):
            made = bundle.write(options.output, library(), include_folder())
        facts = f"{made['bytes'] / 1e6:.0f} MB, for {made['machine']} Linux"
        facts += f" with glibc {made['glibc']} or later"
    report = Report(options.json)
    report.line(f"wrote {quoted_path(options.output)}: {facts}")
    report.finish({"files": [options.output], **made})
