"""Times each pass of docs/internals/passes.md on and off, in alternating rounds, at one thread.

Usage: passes.py FOLDER    with the networks of make_zoo.py
"""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import lite
from lite.model import loaded
from lite.variants import VARIANTS

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from sketches import sketched
from test_blocking import excite
from test_fusion import SPELLINGS, norm

SECONDS = 3

# A pass or a variant, and the networks that it changes.
NETWORKS = {
    "blocking": ("unet", "shufflenet_v2"),
    "shuffles": ("shufflenet_v2",),
    "stems": ("yolox",),
    "linears": ("bert", "vit"),
    "attention": ("bert", "vit"),
    "fusion": ("vit",),
    "onnxruntime_kernels": ("resnet18", "mobilenet_v2", "bert"),
    "direct_convolutions": ("resnet18", "resnet50", "yolox", "unet"),
}


def squeezed_block(x: Any) -> Any:
    """MobileNetV3's, with its batch norms unfolded."""
    wide = x.conv(240).batch_norm().apply("H_SWISH")
    return excite(wide.conv(240, 5, groups=240).batch_norm().apply("H_SWISH")).conv(40) + x


def cases(folder: Path) -> Iterator[tuple[str, str, lite.Model, dict[str, Any]]]:
    def sketch(function: Any, shape: tuple[int, ...]) -> tuple[lite.Model, dict[str, Any]]:
        x = np.random.default_rng(0).standard_normal(shape, np.float32)
        return sketched(function, shape), {"x": x}

    for step, names in NETWORKS.items():
        for name in names:
            model, arrays = lite.Model(folder / f"{name}.mge"), np.load(folder / f"{name}.npz")
            yield step, name, model, {i.name: arrays[f"0/in/{i.name}"] for i in model.inputs}
    yield "blocking", "a block of MobileNetV3", *sketch(squeezed_block, (1, 40, 28, 28))
    for name in ("hswish", "gelu", "gelu by tanh", "silu", "leaky", "pixel shuffle"):
        yield "fusion", name, *sketch(SPELLINGS[name][1], (8, 4, 768, 8))
    for name, function in {
        "softmax": lambda x: (y := (x - x.reduce("MAX", 2)).apply("EXP")) / y.reduce("SUM", 2),
        "layer norm": lambda x: norm(x, (2,)) * x.random(384) + x.random(384),
        "group norm": lambda x: norm(x.reshape(1, 32, -1), (2,)),
    }.items():
        yield "fusion", name, *sketch(function, (1, 512, 384))


def opened(model: lite.Model, step: str, on: bool) -> lite.Network:
    if step in VARIANTS:
        tuning = lite.Tuning(loaded(model).sha256, variants=(step,) * on)
        return lite.Network(model, tuning=tuning)
    return lite.Network(model, threads=1, skip_passes=(step,) * (not on))


def least_times(networks: list[lite.Network], feed: dict[str, Any]) -> list[float]:
    best, end = [float("inf")] * len(networks), time.monotonic() + SECONDS
    while time.monotonic() < end:
        for index in np.repeat(range(len(networks)), 2):  # the first of two warms the caches
            start = time.thread_time()
            networks[index].run(feed)
            best[index] = min(best[index], time.thread_time() - start)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    for step, name, model, feed in cases(parser.parse_args().folder):
        off, on = least_times([opened(model, step, on) for on in (False, True)], feed)
        print(f"{step:15}{name:24}{off * 1e3:9.3f} ms{on * 1e3:9.3f} ms{off / on:7.2f}x")


if __name__ == "__main__":
    main()
