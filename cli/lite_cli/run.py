"""Implements `lite-run MODEL`, which runs a model and prints timings and output summaries."""

import os
import sys
import time
from typing import Any

import click

import lite
from lite.errors import printable
from lite.files import whole_file
from lite.inputs.arrays import write_arrays
from lite.inputs.labels import TOP, has_classes, labels_for, top_by_output, top_classes
from lite.tools import timing
from lite.tools.cores_and_memory import peak_megabytes, pin_to_cores
from lite_cli import old_flags, side_outputs
from lite_cli.feeds import Feed, make_feeds
from lite_cli.fitting import fit
from lite_cli.inspect import port_rows
from lite_cli.loading import network_options, read_model, spare_the_model
from lite_cli.options import Options
from lite_cli.reports import Report, port, progress
from lite_cli.summaries import summary


def _settle_flags(options: Options) -> None:
    """Translates load_and_run's flags into lite-run's own, and refuses those that conflict."""
    old_flags.answer(options)
    threads = {options.threads, options.multithread, options.multithread_default} - {None}
    on_cpu = (
        options.cpu or options.cpu_default or options.multithread or options.multithread_default
    )
    devices = {options.device and options.device.partition(":")[0]}
    devices |= {"cpu" if on_cpu else None, "cuda" if options.cuda else None}
    if options.tensorrt:  # on the GPU that the other flags name
        devices = devices - {"cuda"} | {"tensorrt"}
        options.device = options.device and options.device.replace("cuda", "tensorrt")
    if len(threads) > 1 or len(devices - {None}) > 1:
        raise click.UsageError("the flags name more than one device or thread count")
    if options.json and options.io_dump_stdout:
        raise click.UsageError("--json and --io-dump-stdout both need standard output")
    options.device = options.device or next(iter(devices - {None}), None)
    options.threads = next(iter(threads), 1 if on_cpu else None)
    options.precision = "float16" if options.enable_ioc16 else options.precision
    options.cache_dir = options.cache_dir or options.tensorrt_cache
    options.decryption = options.decryption or options.pack_model_cryption
    options.fitting = options.fitting or bool(options.dump_fitting_model)
    if options.multi_thread_core_ids:
        pin_to_cores([core.strip() for core in options.multi_thread_core_ids.split(",")])
    files = ("save_outputs", "io_dump", "profile", "profile_host", "packed_model_dump")
    spare_the_model(options, options.dump_fitting_model, *(getattr(options, f) for f in files))


def _test(
    copies: list[lite.Network], number: int, feed: Feed, options: Options, report: Report
) -> dict[str, Any]:
    network = copies[0]
    found = network.check(feed)
    for entry in found:
        report.line(
            f"AssertEqual: err={entry.error:g} (name={printable(entry.name)} id={entry.id})"
        )
    with progress("warming up"):
        warm = timing.warm_up(copies, feed, options.warmup_iter)
    for at, spent in enumerate(warm):
        report.line(f"warm up {at}  {spent:.3f}ms")
    with progress(f"test {number}") as update:
        timed = timing.measure(copies, options.iter, options.duration, update)
    if options.duration is None:
        for at, spent in enumerate(timed.times):
            place = f"{at % options.iter}/{options.iter}"
            report.line(f"iter {place}: e2e={spent:.3f} ms (host={spent:.3f} ms)")
    statistics = timed.statistics()
    if timed.times:
        report.line(
            "=== finished test #{}: time={total_ms:.3f} ms avg_time={mean_ms:.3f} ms "
            "standard_deviation={deviation_ms:.3f} ms min={min_ms:.3f} ms max={max_ms:.3f} ms\n"
            "p50 {p50_ms:.3f} ms, p90 {p90_ms:.3f} ms, p99 {p99_ms:.3f} ms; "
            "{runs} runs, {} at once: {runs_per_second:.1f} a second".format(
                number, len(copies), **statistics
            )
        )
    first = next(iter(warm + timed.times), None)
    return {"first_run_ms": first, **statistics, "assertions": [e._asdict() for e in found]}


def _show_outputs(
    outputs: Feed, labels: list[str] | None, options: Options, report: Report
) -> list[dict[str, Any]]:
    # A packed model's labels need not suit the outputs at another input size.
    if labels and (options.labels or any(has_classes(y.shape, labels) for y in outputs.values())):
        tops = top_by_output(outputs, labels, options.top or TOP)
    else:
        tops = {n: top_classes(y, options.top, None) for n, y in outputs.items() if options.top}
    entries = []
    for name, array in outputs.items():
        info = lite.TensorInfo(name, array.shape, array.dtype)
        top = tops.get(name, [])
        entries.append({**port(info), "summary": summary(array), "top": top})
        report.line(f"output {info}: {entries[-1]['summary']}")
        for entry in top:
            place, label = f"[{entry['item']},{entry['index']}]", printable(entry.get("label", ""))
            report.line(f"  {entry['value']:10.4g}  {place:9} {label}".rstrip())
    return entries


def main(options: Options) -> None:
    _settle_flags(options)
    report, document = Report(options.json), dict[str, Any]()

    def tell(step: str) -> None:
        if options.verbose:
            click.echo(f"debug: {step}", err=True)

    if options.wait_gdb:
        click.echo(f"wait for gdb attach (pid={os.getpid()}): press Enter", err=True)
        sys.stdin.readline()
    start = time.perf_counter()
    model = read_model(options)
    loading = time.perf_counter() - start
    tell(f"read the model, format {model.format}")
    labels = labels_for(model, options.labels)
    feeds = make_feeds(model, options)
    if options.fitting:
        document["fitting"] = fit(model, feeds[0], options, report)
    with progress("loading"):
        start = time.perf_counter()
        tell(f"opening a session on {options.device or 'the default device'}")
        network = lite.Network(
            model,
            **network_options(options),
            deterministic=options.reproducible,
            search_kernels=options.fast_run or options.full_run,
            reuse_memory=not options.disable_mem_opt,
            assertions=not options.disable_assert_throw,
        )
        loading += time.perf_counter() - start
    if (options.fast_run or options.full_run) and network.device == "cpu":
        old_flags.note("--fast-run and --full-run have no effect on the CPU")
    report.line(f"load model: {loading * 1000:.3f}ms")
    report.line(f"running on {network.device}, threads {network.threads}, {network.provider}")
    if options.model_info:
        report.table(port_rows(network.inputs, network.outputs))

    copies = [network, *(network.clone() for _ in range(options.thread - 1))]
    tests = [_test(copies, number, feed, options, report) for number, feed in enumerate(feeds)]
    report.line(f"=== total time: {sum(test['total_ms'] for test in tests):.3f}ms")
    if tests[0]["first_run_ms"] is not None:
        report.line(f"first run: {tests[0]['first_run_ms']:.3f} ms")
    if (peak := peak_megabytes()) is not None:
        report.line(f"peak memory of the process: {peak:.0f} MB")
    outputs = network.run(feeds[-1])
    document["outputs"] = _show_outputs(outputs, labels, options, report)
    if options.save_outputs:
        with whole_file(options.save_outputs) as file:
            write_arrays(file, outputs)
    side_outputs.observe(network, feeds, options)
    side_outputs.write_packed(network, options)
    place = {"device": network.device, "threads": network.threads, "provider": network.provider}
    times = {"load_ms": loading * 1000, "concurrency": len(copies), "tests": tests}
    report.finish({**place, **times, "peak_memory_mb": peak, **document})
