"""Tunes a float model to int8 at one thread, and compares speed and outputs with the float run.

Usage: int8_tuning.py MODEL SAMPLES.npz COUNT [--max-error E]

The file has one array for each input, whose first axis counts the samples. `tune` gets the first
COUNT, and the others measure the error.
"""

from __future__ import annotations

import argparse
import time

import numpy as np

import lite

ROUNDS = 10


def least_times(networks: list[lite.Network], feed: dict[str, np.ndarray]) -> list[float]:
    least = [np.inf] * len(networks)
    for _ in range(ROUNDS):
        for index, network in enumerate(networks):
            for _ in range(2):
                start = time.thread_time()
                network.run(feed)
                least[index] = min(least[index], time.thread_time() - start)
    return least


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("samples")
    parser.add_argument("count", type=int)
    parser.add_argument("--max-error", type=float, default=0.05)
    given = parser.parse_args()
    model, arrays = lite.Model(given.model), dict(np.load(given.samples))
    feeds = [dict(zip(arrays, row, strict=True)) for row in zip(*arrays.values(), strict=True)]
    seen, unseen = feeds[: given.count], feeds[given.count :]
    tuning = lite.tune(model, threads=1, devices=["cpu"], samples=seen, max_error=given.max_error)
    if tuning.int8 is None:
        return print(given.model, *tuning.notes)
    networks = [lite.Network(model, threads=1, tuning=each) for each in (None, tuning)]
    want, got = (
        np.array([network.run(feed)[model.output_names[0]].ravel() for feed in unseen])
        for network in networks
    )
    cosines = (got * want).sum(1) / np.linalg.norm(got, axis=1) / np.linalg.norm(want, axis=1)
    plain, quantized = least_times(networks, unseen[0])
    print(
        f"{given.model}: {len(tuning.int8.layers)} layers, {7 if tuning.int8.reduced else 8} bits;",
        f"{plain * 1e3:.1f} ms to {quantized * 1e3:.1f} ms, {plain / quantized:.2f}x;",
        f"error {tuning.int8.error:.3f} as tuned and",
        f"{np.linalg.norm(got - want) / np.linalg.norm(want):.3f} on {len(unseen)} others,",
        f"least cosine {cosines.min():.4f},",
        f"same greatest element in {(got.argmax(1) == want.argmax(1)).sum()}",
    )


if __name__ == "__main__":
    main()
