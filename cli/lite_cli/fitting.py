"""`--fitting`: finds the fastest device and thread count."""

from collections.abc import Callable
from typing import Any

import lite
from lite_cli import timing
from lite_cli.feeds import Feed
from lite_cli.reports import Report, progress


def fit(
    open_on: Callable[[str, int | None], lite.Network], feed: Feed, runs: int, report: Report
) -> dict[str, Any]:
    """The winner, and what was tried. A setting whose outputs differ from the first's loses."""
    with open_on("cpu", None) as network:
        most, expected = network.threads, network.run(feed)
    counts = sorted({most, *(2**power for power in range(most.bit_length()))})
    settings = [("cpu", count) for count in counts]
    settings += [(f"cuda:{number}", 1) for number in range(lite.device_count("cuda"))]
    tried: list[dict[str, Any]] = []
    for device, threads in settings:
        try:
            network = open_on(device, threads)
        except lite.DeviceUnavailable as error:
            report.line(f"fitting: {error}")
            continue
        with network, progress(f"fitting {device}, threads {threads}") as update:
            agrees = all(entry.ok for entry in lite.compare(network.run(feed), expected))
            timing.fill(network, feed)
            timing.one_pass(network)
            median = timing.measure([network], max(runs, 1), None, update).figures()["p50_ms"]
        tried.append({"device": device, "threads": threads, "p50_ms": median, "agrees": agrees})
        verdict = "" if agrees else ", with other outputs"
        report.line(f"fitting: {device}, threads {threads}: {median:.3f} ms{verdict}")
    best = min(tried, key=lambda entry: (not entry["agrees"], entry["p50_ms"]))
    return {"device": best["device"], "threads": best["threads"], "tried": tried}
