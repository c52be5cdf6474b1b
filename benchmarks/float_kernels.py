"""Times each float kernel on one thread, and gives its share of the core's multiply-add peak.

Usage: float_kernels.py [WORD...]    only the rows whose names hold one of the words

LITE_KERNELS chooses the build. A share counts the direct algorithm's products, so Winograd's can
pass 100%. A kernel that only moves numbers gets the bytes that it reads and writes a second.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import lite
from lite.kernels import libraries
from lite.kernels.builds import BUILDS
from lite.kernels.operands import aligned
from lite.settings import Settings

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from kernels.hosts import Call, Runtime
from routes import compiled
from sketches import sketched

SECONDS = 1


def inverted(x: Any, size: int, activation: str) -> Any:
    wide = x.conv(6 * x.channels).apply(activation)
    return wide.conv(wide.channels, size, groups=wide.channels).apply(activation).conv(x.channels)


# The operator, its input's channels and side, and a graph that ends in it.
ROWS: dict[str, tuple[str, int, int, Callable[[Any], Any]]] = {
    "pointwise 256 to 256, 28x28": ("Conv", 256, 28, lambda x: x.conv(256)),
    "pointwise with SiLU": ("Conv", 256, 28, lambda x: x.conv(256).apply("SILU")),
    "3x3 of stride 2, 64 to 128": ("Conv", 64, 56, lambda x: x.conv(128, 3, 2)),
    "7x7 stem": ("Conv", 3, 224, lambda x: x.conv(64, 7, 2)),
    "transposed 4x4, 64 to 32": ("Conv", 64, 32, lambda x: x.deconv(32, 4, 2, 1)),
    "Winograd, 64 channels, 56x56": ("Conv", 64, 56, lambda x: x.conv(64, 3)),
    "Winograd by slabs, 512, 14x14": ("Conv", 512, 14, lambda x: x.conv(512, 3)),
    "Winograd by quads, 512, 7x7": ("Conv", 512, 7, lambda x: x.conv(512, 3)),
    "depthwise 3x3": ("Depthwise", 96, 28, lambda x: x.conv(96, 3, groups=96)),
    "depthwise 5x5": ("Depthwise", 96, 28, lambda x: x.conv(96, 5, groups=96)),
    "depthwise, dilated": ("Depthwise", 96, 28, lambda x: x.conv(96, 3, groups=96, dilation=2)),
    "inverted residual 3x3, ReLU": ("Depthwise", 32, 28, lambda x: inverted(x, 3, "RELU")),
    "inverted residual 5x5, SiLU": ("Depthwise", 32, 28, lambda x: inverted(x, 5, "SILU")),
    "depthwise 31x31": ("Depthwise", 64, 56, lambda x: x.conv(64, 31, groups=64)),
    "Winograd 1x5, 128 channels": ("Conv", 128, 48, lambda x: x.conv(128, (1, 5))),
    "groups of 4": ("NarrowGroups", 128, 28, lambda x: x.conv(128, 3, groups=32)),
    "groups of 32": ("Conv", 256, 28, lambda x: x.conv(256, 3, groups=8)),
    "3x3 to 3 planes": ("FewOutputs", 64, 56, lambda x: x.conv(3, 3)),
    "max pooling": ("Depthwise", 64, 28, lambda x: x.conv(64, 3).pool("MAX", 3, 2)),
    "mean": ("Mean", 64, 28, lambda x: x.conv(64).mean(3, 2)),
    "into blocks": ("Block", 64, 28, lambda x: x.conv(64)),
    "out of blocks": ("Unblock", 64, 28, lambda x: x.conv(64)),
    "select": ("Select", 64, 28, lambda x: x.conv(80).cut(1, 5, 69).apply("EXP")),
}


def peak(build: str) -> float:
    """In GFLOP/s, with that build's vectors."""
    source = Path(__file__).with_name("comparison") / "fma_peak.c"
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "peak")
        subprocess.run(["cc", "-O2", *BUILDS[build].switches, source, "-o", program], check=True)
        return max(float(subprocess.check_output([program])) for _ in range(5))


def call_of(model: lite.Model, op: str) -> Call:
    """The program's node, with random images."""
    (node,) = (node for node in compiled(model).optimised().nodes if node.op.endswith(f":{op}"))
    rng, values = np.random.default_rng(0), [x for x in node.inputs if x is not None]
    inputs = [rng.standard_normal(x.shape, "f") if x.const is None else x.const for x in values]
    return Call(op, inputs, dict(node.attributes))


def least_seconds(host: Runtime, call: Call) -> tuple[float, int]:
    """And the bytes of its inputs and its output."""
    session, feed = host.session(call)
    y, binding = session.run(None, feed)[0], session.io_binding()
    arrays = {name: aligned(*x.shape) for name, x in [*feed.items(), ("y", y)]}
    for name, x in feed.items():
        arrays[name][...] = x
        binding.bind_cpu_input(name, arrays[name])
    binding.bind_output("y", "cpu", 0, y.dtype, y.shape, arrays["y"].ctypes.data)
    best, end = float("inf"), time.monotonic() + SECONDS
    while time.monotonic() < end:
        start = time.thread_time()
        session.run_with_iobinding(binding)
        best = min(best, time.thread_time() - start)
    return best, sum(array.nbytes for array in arrays.values())


def main() -> None:
    library = libraries.chosen(Settings(kernels=os.environ.get("LITE_KERNELS", libraries.AUTO)))
    if library is None:
        sys.exit("No build runs here by default. Name one in LITE_KERNELS.")
    most = peak(library.name)
    print(f"{library.name}: one core peaks at {most:.0f} GFLOP/s")
    for name, (op, channels, side, function) in ROWS.items():
        if sys.argv[1:] and not any(word in name for word in sys.argv[1:]):
            continue
        model = sketched(function, (1, channels, side, side))
        call = call_of(model, op)
        seconds, size = least_seconds(Runtime(library), call)
        rate = (lite.inspect(model).flops or 0) / seconds / 1e9
        has_weights = call.inputs[0].ndim == 3
        figure = f"{rate:6.0f} GFLOP/s{rate / most:6.0%}"
        figure = figure if has_weights else f"{size / seconds / 1e9:6.0f} GB/s"
        print(f"{name:32}{seconds * 1e6:8.0f} us{figure}")


if __name__ == "__main__":
    main()
