"""Compares compiled files on the C runtime with other ways to run seeded random graphs.

    python -m runtime.differential FIRST STOP

Each seed gives a dump, which is compared with the Python engine, and an ONNX file, which is
compared with plain ONNX Runtime. The seeds take turns at the instruction sets.
"""

import re
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

import fuzz_onnx
import fuzz_passes
import lite
from family_graphs import family_graph
from lite.aot.runner import RuntimeNetwork
from lite.aot.targets import ISAS
from random_graphs import random_graph


def results(seed, model, feeds, **options):
    isa = list(ISAS)[seed % len(ISAS)]
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder, "compiled")
        # The last feed runs on the program with open sizes, if the model has one.
        made = lite.compile(model, path, isa=[isa], **options)
        if missing := [shapes for shapes in map(shapes_of, feeds) if not takes(made, shapes)]:
            lite.compile(model, path, isa=[isa], shapes=missing, **options)
        with RuntimeNetwork(path.read_bytes(), threads=1 + seed % 3) as runner:
            return [runner.run(feed) for feed in feeds]


def shapes_of(feed):
    return {name: x.shape for name, x in feed.items()}


def takes(compiled, shapes):
    def fits(own, shape):
        pairs = zip(own, shape, strict=False)
        return len(own) == len(shape) and all(a == b or (a is None and b) for a, b in pairs)

    return any(all(fits(own[n], shape) for n, shape in shapes.items()) for own in compiled.shapes)


def check_dump(seed):
    """Returns what is wrong, or None."""
    model, inputs, outputs = (family_graph if seed % 5 == 1 else random_graph)(seed)
    tuning = fuzz_passes.random_options(seed, model, outputs, may_quantize=True)["tuning"]
    network, feeds = lite.Network(model, tuning=tuning), [{"x": x} for x in inputs]
    for feed, got in zip(feeds, results(seed, model, feeds, tuning=tuning), strict=True):
        for name, want in network.run(feed).items():
            image = outputs[name]
            if found := fuzz_passes.difference(got[name], want, image.accuracy, image.bounds):
                return f"dump {seed}, output {name} for {feed['x'].shape}: {found}"
    return None


def check_onnx(seed):
    """Returns what is wrong, "refused" for an operator that the runtime lacks, or None."""
    data, feeds = fuzz_onnx.graph(seed)
    cases = fuzz_onnx.expected_results(data, feeds)
    cases = [case for case in cases if all(y.size for y in case[1])]
    try:
        made = results(seed, data, [feed for feed, _ in cases]) if cases else []
    except lite.Error as error:
        if re.search(f"the runtime has no|{fuzz_onnx.DEGENERATE}", str(error)):
            return "refused"
        return f"ONNX {seed}: {' '.join(str(error).split())[:300]}"
    for got, (_, expected) in zip(made, cases, strict=True):
        for y, want in zip(got.values(), expected, strict=True):
            if fault := fuzz_onnx.difference(y, np.atleast_1d(want), seed % 4 == 0):
                return f"ONNX {seed}: {fault}"
    return None


if __name__ == "__main__":
    verdicts = []
    for seed in range(*map(int, sys.argv[1:])):
        for check in (check_dump, check_onnx):
            verdicts.append(check(seed))
            if verdicts[-1] not in (None, "refused"):
                print(verdicts[-1], flush=True)
    print(f"{verdicts.count(None)} of {len(verdicts)} agree, {verdicts.count('refused')} refused")
    sys.exit(not set(verdicts) <= {None, "refused"})
