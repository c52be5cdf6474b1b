"""Measures what a network costs between its runs: memory, processor time, and other sizes' speed.

Usage: resources.py MODEL    a model with one image input, such as make_zoo.py's mobilenet_v2
"""

import argparse
import resource
import time
from typing import Any

import numpy as np

import lite


def feed_of(model: lite.Model, batch: int = 1, margin: int = 0) -> dict[str, Any]:
    (info,) = model.inputs
    _, channels, *sizes = (size or 0 for size in info.shape)
    shape = (batch, channels, *(size + margin for size in sizes))
    return {info.name: np.random.default_rng(0).random(shape).astype(info.dtype)}


def kept_result(model: lite.Model, count: int = 10) -> str:
    kept, peaks = [], []
    for _ in range(2 * count):
        with lite.Network(model) as network:
            kept.append(network.run(feed_of(model, batch=4)))
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    size = sum(array.nbytes for array in kept[0].values()) / 1024
    return f"a kept result of {size:.0f} KiB adds {(peaks[-1] - peaks[count - 1]) / count:.0f} KiB"


def between_frames(model: lite.Model, frames: int = 60, pause: float = 1 / 30) -> str:
    network, feed, busy = lite.Network(model, threads=2), feed_of(model), 0.0
    for _ in range(frames):
        network.run(feed)
        start = time.process_time()
        time.sleep(pause)
        busy += time.process_time() - start
    return f"between frames, two threads use {busy / (frames * pause):.1%} of a core"


def after_another_size(model: lite.Model, rounds: int = 30) -> str:
    networks, feed = [lite.Network(model, threads=1) for _ in range(2)], feed_of(model)
    networks[1].run(feed)
    networks[1].run(feed_of(model, margin=32))
    least = [float("inf")] * 2
    for index in [0, 0, 1, 1] * rounds:
        start = time.thread_time()
        networks[index].run(feed)
        least[index] = min(least[index], time.thread_time() - start)
    return f"after a run at another size, the first takes {least[1] / least[0]:.2f} times as long"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    model = lite.Model(parser.parse_args().model)
    for measure in (kept_result, between_frames, after_another_size):
        print(measure(model))


if __name__ == "__main__":
    main()
