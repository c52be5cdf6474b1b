"""`lite-run MODEL`: loads a model, runs it, and prints timings and a summary of each output."""

import statistics
import time

import click


@click.command(epilog="For the flags that build a C program, see: lite-run config --help")
@click.argument("model")
@click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="NAME:FILE.npy",
    help="An input's values. Repeat it, or join items with ';'. Other inputs get seeded data.",
)
@click.option(
    "--iter", "runs", type=click.IntRange(1), default=10, show_default=True, help="Timed runs."
)
@click.option("--device", metavar="cpu|cuda|cuda:N", help="Default: the CPU.")
@click.option("--threads", type=click.IntRange(1), help="Default: all CPUs that it may use.")
@click.option("--decryption", metavar="NAME", help="The cipher of a bare encrypted model.")
def run(
    model: str,
    inputs: tuple[str, ...],
    runs: int,
    device: str | None,
    threads: int | None,
    decryption: str | None,
) -> None:
    """Run the MegEngine dump MODEL, and print timings and a summary of each output."""
    # Imported here, so that --help and usage errors answer at once.
    import lite
    from lite_cli.feeds import make_feed
    from lite_cli.summaries import summary

    try:
        start = time.perf_counter()
        network = lite.Network(lite.Model(model, decryption=decryption), device, threads)
        loading = time.perf_counter() - start
        feed, times = make_feed(network.model, inputs), []
        for _ in range(1 + runs):
            start = time.perf_counter()
            outputs = network.run(feed)
            times.append((time.perf_counter() - start) * 1000)
    except (lite.Error, OSError, MemoryError) as error:
        raise click.ClickException(str(error) or "there is not enough memory") from None
    first, *steady = times
    click.echo(f"load model: {loading * 1000:.3f}ms")
    click.echo(f"first run: {first:.3f} ms")
    click.echo(
        f"{runs} timed on {network.device}, threads {network.threads}: "
        f"median {statistics.median(steady):.3f} ms, "
        f"min {min(steady):.3f} ms, max {max(steady):.3f} ms"
    )
    for name, array in outputs.items():
        click.echo(f"output {lite.TensorInfo(name, array.shape, array.dtype)}: {summary(array)}")
