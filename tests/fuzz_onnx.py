"""Compares lite with plain ONNX Runtime on seeded random ONNX graphs.

    fuzz_onnx.py FIRST STOP

Each graph runs at three input shapes: in a `Network`, with every open size unknown, and compiled
for a machine without lite's kernels or for a GPU. Every fourth is quantized, and must give the very
same numbers.
"""

import argparse
import contextlib
import multiprocessing
import re
import sys

import numpy as np

import lite
from lite.execution.ort.session import Session
from lite.settings import Settings
from onnx_files import plain_session
from onnx_graphs import byte_graph, float_graph
from routes import GPU, compiled

# ONNX Runtime crashes on some empty operands, and lets a pooling stick out. lite may refuse both.
DEGENERATE = r"cannot take the empty operand|Input shape:\{[0-9,]*\b0\b|its window is larger than"
OTHER_TARGETS = (
    {"kernels": "", "int8_kernels": "", "channel_block": 0},
    {"kernels": "", "int8_kernels": "", "channel_block": 0, "signed_weights": False},
    {"signed_weights": False, "dot_products": False},
    GPU,
)


def graph(seed):
    return float_graph(seed) if seed % 4 else byte_graph(seed)


def difference(got, want, is_exact):
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return f"{got.dtype}{list(got.shape)}, expected {want.dtype}{list(want.shape)}"
    scale = abs(want[np.isfinite(want)]).max(initial=1) * (not is_exact)
    missed = ~np.isclose(got, want, rtol=0, atol=1e-4 * scale, equal_nan=True)
    if missed.any():
        return (
            f"{missed.sum()} of {missed.size} differ, by up to {abs(got - want)[missed].max():.3g}"
        )
    return None


def routes(model, seed):
    """Yields the name of each way to run the model, and its function of a feed."""
    network = lite.Network(model, threads=1 + seed % 2, verify_passes=True)
    yield "network", lambda feed: list(network.run(feed).values())
    dynamic = Session(compiled(model).program(), Settings())
    yield "dynamic", lambda feed: dynamic.run(list(feed.values()))

    def elsewhere(feed):
        shapes, target = [x.shape for x in feed.values()], OTHER_TARGETS[seed // 4 % 4]
        try:
            session = Session(compiled(model, shapes, target).program(), Settings())
        except (
            lite.UnsupportedModel
        ):  # A network does the same, for a branch that these never take.
            session = Session(compiled(model, None, target).program(), Settings())
        return session.run(list(feed.values()))

    yield "elsewhere", elsewhere


def expected_results(data, feeds):
    """Lists the feeds that ONNX Runtime takes, each with its outputs."""
    cases = []
    for feed in feeds:
        with contextlib.suppress(Exception):  # The graph may hold the first sizes.
            cases.append((feed, plain_session(data).run(None, feed)))
    return cases


def check(seed, before_lite=lambda: None):
    """Returns what is wrong with the graph of this seed, or None."""
    (data, feeds), route = graph(seed), "load"
    cases = expected_results(data, feeds)
    before_lite()
    try:
        for route, run in routes(lite.Model(data), seed) if cases else ():
            for number, (feed, expected) in enumerate(cases):
                for got, want in zip(run(feed), expected, strict=True):
                    if fault := difference(got, want, seed % 4 == 0):
                        return f"seed {seed}, {route}, feed {number}: {fault}"
    except Exception as error:
        if isinstance(error, lite.Error) and re.search(DEGENERATE, str(error)):
            return None
        return f"seed {seed}, {route}: {type(error).__name__}: {' '.join(str(error).split())[:300]}"
    return None


def check_apart(seeds):
    """Yields each seed's fault from a child process, since ONNX Runtime dies on some graphs."""

    def work(seeds):
        for seed in seeds:
            progress[:] = seed, False
            faults.put(check(seed, lambda: progress.__setitem__(1, True)))

    context = multiprocessing.get_context("fork")
    progress, faults = context.Array("q", 2), context.SimpleQueue()
    while seeds:
        child = context.Process(target=work, args=(seeds[:50],))
        child.start()
        child.join()
        while not faults.empty():
            yield faults.get()
        if child.exitcode and progress[1]:
            yield f"seed {progress[0]}: lite died with status {child.exitcode}"
        seeds = range(progress[0] + 1, seeds.stop)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs=2)
    verdicts = []
    for fault in check_apart(range(*parser.parse_args().seeds)):
        verdicts.append(fault is None)
        if fault:
            print(fault, flush=True)
    print(f"{sum(verdicts)} passed, {len(verdicts) - sum(verdicts)} failed")
    sys.exit(not all(verdicts))
