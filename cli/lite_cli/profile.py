"""Implements `lite-run profile`."""

from pathlib import Path

import lite
from lite.errors import printable, quoted_path
from lite_cli.feeds import make_feeds
from lite_cli.loading import network_options, read_model
from lite_cli.options import Options
from lite_cli.reports import Report, port, progress


def main(options: Options) -> None:
    report, model = Report(options.json), read_model(options)
    feed = make_feeds(model, options)[0]
    with progress("profiling"), lite.Timeline() as timeline:
        profile = lite.Network(model, **network_options(options)).profile(feed, options.iter)
    total = sum(operator.seconds for operator in profile.operators)
    timed = [operator for operator in profile.operators if operator.seconds]
    slowest = sorted(timed, key=lambda operator: -operator.seconds)[: options.top]
    rows = [("ms", "share", "GFLOP/s", "type", "result", "operator")]
    entries = []
    for operator in slowest:
        ms, share = operator.seconds * 1000, operator.seconds / total
        rate = operator.flops / operator.seconds / 1e9
        names = (printable(operator.outputs[0].name, 40), printable(operator.name, 60))
        rows.append((f"{ms:.3f}", f"{share:.1%}", f"{rate:.1f}", operator.type, *names))
        values = {"ms": ms, "share": share, "flops": operator.flops, "gflops_per_second": rate}
        outputs = list(map(port, operator.outputs))
        entries.append({"name": operator.name, "type": operator.type, **values, "outputs": outputs})
    report.table(rows, numbers=3)
    report.line(f"all operators: {total * 1000:.3f} ms, measured (medians of {options.iter} runs)")
    report.line(f"kernels: {profile.kernels}")
    report.line(f"peak of live tensors: {profile.peak_bytes:,} bytes")
    report.line("FLOPs and the peak are derived from shapes.")
    files = []
    if options.output:
        Path(options.output).mkdir(parents=True, exist_ok=True)
        for name, save in (
            ("chrome_timeline.json", timeline.save),
            ("memory_flow.svg", profile.save_memory_flow),
            ("profile.json", profile.save),
        ):
            files.append(str(Path(options.output, name)))
            save(files[-1])
            report.line(f"wrote {quoted_path(files[-1])}")
    totals = {
        "total_ms": total * 1000,
        "peak_bytes": profile.peak_bytes,
        "kernels": profile.kernels,
    }
    origin = {"measured": ["ms", "total_ms"], "derived": ["flops", "peak_bytes"]}
    report.finish({"operators": entries, **totals, **origin, "files": files})
