"""Times seeded layers on lite's kernels and on ONNX Runtime's, in turns, and lists those that lose.

Usage: layer_sweep.py [--count N] [--seed S] [--threads N] [KIND...]

Each model repeats its layer, so that the changes of layout at its ends weigh little. Both sides
must give the same result. It exits with 1 if a layer takes over 10% more time on lite's kernels.
"""

import argparse
import math
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import lite
from lite.frontends.megengine import params

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from sketches import sketched

CHANNELS = (8, 16, 18, 24, 32, 48, 58, 64, 96, 128, 160, 256, 384, 512, 1024)
SIDES = (1, 2, 3, 4, 5, 7, 8, 12, 14, 20, 28, 33, 56, 80, 112)
BATCHES = (1, 1, 1, 2, 4, 16, 64)
COPIES = 4
MOST_FLOPS, MOST_NUMBERS = 2e9, 2e6  # of one layer, and of its input
LOSS = 1.1


class Layer(NamedTuple):
    about: str
    shape: tuple[int, ...]
    apply: Callable[[Any], Any]  # It keeps the number of channels.


Pick = Callable[..., Any]


def image(pick: Pick, channels: int | None = None) -> tuple[int, ...]:
    side = pick(*SIDES)
    return pick(*BATCHES), channels or pick(*CHANNELS), side, pick(side, side, pick(*SIDES))


def convolution(pick: Pick, shape: tuple[int, ...], groups: int, *windows: Any) -> Layer:
    window, stride, dilation = pick(*windows), pick(1, 1, 1, 2), pick(1, 1, 1, 1, 2, 6)

    def apply(x: Any) -> Any:
        return x.conv(x.channels, window, stride, groups, dilation=dilation).apply("RELU")

    return Layer(f"{window}, stride {stride}, dilation {dilation}, {groups} groups", shape, apply)


def dense(pick: Pick) -> Layer:
    return convolution(pick, image(pick), 1, 1, 1, 3, 3, 3, 5, 7, (1, 5), (3, 1), (7, 1))


def grouped(pick: Pick) -> Layer:
    groups, size = pick(2, 3, 4, 8, 32), pick(2, 4, 6, 8, 12, 16, 24, 32, 64)
    return convolution(pick, image(pick, groups * size), groups, 1, 3, 3, 3, 5)


def depthwise(pick: Pick) -> Layer:
    shape = image(pick)
    return convolution(pick, shape, shape[1], 3, 3, 3, 5, 7, 9, 13, 31, (1, 11), (21, 1))


def transposed(pick: Pick) -> Layer:
    form = pick((2, 2, 0), (4, 2, 1), (4, 2, 1), (3, 1, 1), (6, 2, 2))
    stride = form[1]
    return Layer(
        f"window, stride and padding {form}",
        image(pick),
        lambda x: x.deconv(x.channels, *form).pool("MAX", 1, stride),
    )


def mixed(x: Any) -> Any:
    """Applies a cheap layer that makes an image blocked."""
    return x.conv(x.channels, groups=x.channels)


def pooling(pick: Pick) -> Layer:
    form = pick("MAX", "AVERAGE", "AVERAGE_COUNT_EXCLUDE_PADDING"), pick(2, 3, 5, 9), pick(1, 2)
    return Layer(f"mode, window and stride {form}", image(pick), lambda x: mixed(x).pool(*form))


def resize(pick: Pick) -> Layer:
    mode, factor, shape = pick("NEAREST", "LINEAR"), pick(2, 4), image(pick)
    sizes = [factor * size for size in shape[2:]]
    return Layer(
        f"{mode} by {factor}",
        shape,
        lambda x: mixed(x).resize(mode, *sizes).pool("MAX", 1, factor),
    )


def group_norm(pick: Pick) -> Layer:
    shape = image(pick)
    groups = math.gcd(shape[1], pick(1, 8, 32, 1024))
    return Layer(f"{groups} groups", shape, lambda x: mixed(x).group_norm(groups).apply("RELU"))


def rows(pick: Pick) -> tuple[int, ...]:
    return pick(1, 1, 2, 5, 16, 49, 128, 197, 3136), pick(*CHANNELS, 10, 768, 2048)


def linear(pick: Pick) -> Layer:
    shape, width = rows(pick), pick(*CHANNELS, 10, 1000)
    return Layer(
        f"to {width} and back",
        shape,
        lambda x: x.linear(shape[1], width).apply("RELU").linear(width, shape[1]),
    )


def layer_norm(pick: Pick) -> Layer:
    shape = rows(pick)
    return Layer("", shape, lambda x: x.layer_norm(shape[1]))


def attention(pick: Pick) -> Layer:
    shape = pick(1, 3, 12, 192), pick(1, 3, 5, 17, 49, 128, 197, 1024), pick(8, 32, 64, 80, 256)

    def apply(x: Any) -> Any:
        scores = x.matmul(x, flip=True) * shape[2] ** -0.5
        return scores.op("Softmax", params.Softmax(2)).matmul(x)

    return Layer("", shape, apply)


KINDS = {
    kind.__name__: kind
    for kind in (
        *(dense, grouped, depthwise, transposed, pooling, resize, group_norm),
        *(linear, layer_norm, attention),
    )
}


def model_of(layer: Layer, copies: int) -> lite.Model:
    def function(x: Any) -> Any:
        for _ in range(copies):
            x = layer.apply(x)
        return x

    return sketched(function, layer.shape)


def drawn(kind: str, seed: int) -> Layer:
    """Draws layers of a kind until one is small enough."""
    rng = np.random.default_rng([seed, *kind.encode()])
    while True:
        layer = KINDS[kind](lambda *choices: choices[rng.integers(len(choices))])
        is_small = math.prod(layer.shape) <= MOST_NUMBERS / (16 if kind == "resize" else 1)
        if is_small and (lite.inspect(model_of(layer, 1)).flops or 0) <= MOST_FLOPS:
            return layer


def opened(model: lite.Model, x: np.ndarray, kernels: str, threads: int) -> lite.Network:
    os.environ["LITE_KERNELS"] = kernels
    network = lite.Network(model, threads=threads)
    network.input("x").copy_from(x)
    network.forward(True)
    return network


def least_seconds(networks: list[lite.Network], rounds: int) -> list[float]:
    best = [math.inf] * len(networks)
    for _ in range(rounds):
        for place, network in enumerate(networks):
            end = time.perf_counter() + 0.005
            while (start := time.perf_counter()) < end:
                network.forward(True)
                best[place] = min(best[place], time.perf_counter() - start)
    return best


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kinds", nargs="*", default=list(KINDS), help=f"of {', '.join(KINDS)}")
    parser.add_argument("--count", type=int, default=40, help="of layers of each kind")
    parser.add_argument("--seed", type=int, default=0, help="of the first layer")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    choices, losses = (os.environ.get("LITE_KERNELS", "auto"), "onnxruntime"), 0
    for kind in arguments.kinds:
        speeds = []
        for seed in range(arguments.seed, arguments.seed + arguments.count):
            layer = drawn(kind, seed)
            model = model_of(layer, COPIES)
            x = np.random.default_rng(seed).standard_normal(layer.shape, np.float32)
            networks = [opened(model, x, kernels, arguments.threads) for kernels in choices]
            got, want = (network.output("y0").numpy() for network in networks)
            np.testing.assert_allclose(got, want, atol=1e-3 * abs(want).max(), err_msg=str(layer))
            ours, theirs = least_seconds(networks, 4)
            if ours > LOSS * theirs:  # It may have been noise.
                ours, theirs = least_seconds(networks, 30)
            speeds.append(theirs / ours)
            if ours > LOSS * theirs:
                losses += 1
                times = f"{ours * 1e6:.1f} us against {theirs * 1e6:.1f}"
                print(f"LOSES {kind} {seed}: {layer.shape}, {layer.about}: {times}", flush=True)
        mean = statistics.geometric_mean(speeds)
        print(f"{kind}: {mean:.2f}x in the geometric mean, {min(speeds):.2f}x at least", flush=True)
    return losses > 0


if __name__ == "__main__":
    sys.exit(main())
