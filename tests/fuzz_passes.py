"""Compares the optimised program of random graphs with the plain one, and names the pass at fault.

Usage: fuzz_passes.py FIRST STOP    the range of seeds
"""

import dataclasses
import random
import sys

import numpy as np

import lite
from family_graphs import family_graph
from lite.compilation import OPTIONAL, int8_plan
from lite.model import loaded
from lite.settings import Int8
from lite.variants import VARIANTS
from random_graphs import EXACT, ROUNDED, random_graph
from routes import GPU, compiled, run_compiled
from uneven_graphs import outliers_of, uneven_graph


def plain_results(model, x, tuning):
    """With no optional pass or native kernel, at fixed sizes, in a session set up here."""
    import onnxruntime  # after lite, which turns its telemetry off

    plain = {"int8": tuning.int8, "skip_passes": ("all",), "kernels": "onnxruntime"}
    program = compiled(model, [x.shape], **plain).program()
    (stage,), options = program.stages, onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    buffers = [array.reshape(-1).view(np.uint8) for array in stage.weights.values()]
    sizes = [buffer.size for buffer in buffers]
    if buffers:
        options.add_external_initializers_from_files_in_memory(list(stage.weights), buffers, sizes)
    session = onnxruntime.InferenceSession(stage.model, options, ["CPUExecutionProvider"])
    return session.run([port.name for port in program.outputs], dict.fromkeys(stage.inputs, x))


def beyond_reach(model, x, tuning):
    """For each output, the elements that no outlier of `x` reaches. A NaN in its place shows it."""
    if not (odd := outliers_of(x)).any():
        return [...] * len(model.output_names)
    return [~np.isnan(y) for y in plain_results(model, np.where(odd, np.nan, x), tuning)]


def difference(got, want, accuracy, bounds, where=...):
    """In words; None if they agree."""
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return f"it is {got.dtype}{got.shape}, not {want.dtype}{want.shape}"
    got, want = got[where], want[where]
    if not got.size:
        return None
    if got.min() < bounds[0] or got.max() > bounds[1]:
        return f"it spans {got.min()!r} to {got.max()!r}, outside {bounds}"
    unit = 1 if want.dtype.kind == "f" else 32  # of an int8 value, about 1
    error, size = abs(got.astype(float) - want) / unit, abs(want.astype(float)) / unit
    if accuracy == ROUNDED:
        agrees = (error**2).mean() ** 0.5 <= 0.05 * max((size**2).mean() ** 0.5, 1)
    else:
        agrees = error.max() <= (0 if accuracy == EXACT else 1e-4 * max(size.max(), 1))
    return None if agrees else f"it is off by {error.max():.3g} among values up to {size.max():.3g}"


def random_options(seed, model, outputs, may_quantize):
    dice = random.Random(f"options {seed}")
    variants = tuple(name for name in VARIANTS if dice.random() < 0.15)
    tuning = lite.Tuning(loaded(model).sha256, variants=variants)
    if all(constant.value.itemsize > 1 for constant in loaded(model).graph.constants.values()):
        has_int8 = any(o.type == "TypeCvt" for o in loaded(model).graph.operators)
        if may_quantize and not has_int8 and dice.random() < 0.15:
            plan = int8_plan(loaded(model).graph)
            ranges = dict.fromkeys(plan.names.values(), (-4.0, 4.0))
            tuning = dataclasses.replace(tuning, int8=Int8(tuple(plan.layers), ranges, False, 0))
    for image in outputs.values() if tuning.int8 else ():
        image.accuracy, image.bounds = ROUNDED, (-np.inf, np.inf)
    threads, low_memory = dice.choice((1, 1, 2, 3)), dice.random() < 0.1
    return {"tuning": tuning, "threads": threads, "low_memory": low_memory, "verify_passes": True}


def check(seed, device="cpu"):
    """None, or what differs and why. The plain program always runs on the CPU."""
    make = {1: family_graph, 2: uneven_graph}.get(seed % 5, random_graph)
    model, inputs, outputs = make(seed)
    options = random_options(seed, model, outputs, may_quantize=make is not uneven_graph)
    if device != "cpu":  # a tuning is the CPU's
        model, inputs, outputs = make(seed)
        options |= {"device": device, "tuning": lite.Tuning(loaded(model).sha256)}
    expected = [plain_results(model, x, options["tuning"]) for x in inputs]
    clean = [beyond_reach(model, x, options["tuning"]) for x in inputs]

    def fault(skipped=()):
        try:
            network = lite.Network(model, skip_passes=skipped, **options)
            results = [network.run({"x": x}) for x in inputs]
        except lite.Error as error:
            return str(error)
        for x, got, *wanted in zip(inputs, results, expected, clean, strict=True):
            for (name, image), want, where in zip(outputs.items(), *wanted, strict=True):
                if found := difference(got[name], want, image.accuracy, image.bounds, where):
                    return f"output {name} for {x.shape}: {found}"
        return None

    if (found := fault()) is None:
        return None
    # The passes come back one at a time. The first that brings a fault is blamed.
    culprits = ("the lowering, a required pass or the session", *OPTIONAL)
    first = next(n for n in range(len(culprits)) if n == len(OPTIONAL) or fault(OPTIONAL[n:]))
    return f"seed {seed}, {culprits[first]}: {found}"


def check_gpu_form(seed, **settings):
    """None, or what differs in the nodes that CUDA would get. They run on the CPU's provider."""
    model, inputs, outputs = {1: family_graph, 2: uneven_graph}.get(seed % 3, random_graph)(seed)
    tuning = lite.Tuning(loaded(model).sha256)
    sides = zip(inputs[0].shape, inputs[-1].shape, strict=True)
    wide = tuple(size if size == other else None for size, other in sides)
    for shape, x in ((inputs[0].shape, inputs[0]), (wide, inputs[-1])):
        got = run_compiled(compiled(model, [shape], GPU, **settings), [x])
        wanted = zip(
            got, plain_results(model, x, tuning), beyond_reach(model, x, tuning), strict=True
        )
        for (name, image), (y, want, where) in zip(outputs.items(), wanted, strict=True):
            if found := difference(y, want, image.accuracy, image.bounds, where):
                return f"seed {seed}, output {name} for {shape}: {found}"
    return None


def main(first, stop):
    faults = 0
    for seed in range(first, stop):
        if found := check(seed):
            faults += 1
            print(found, flush=True)
    print(f"{stop - first} graphs, {faults} disagree")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
