"""Measures what new input sizes cost in time and in memory.

Usage: new_sizes.py FOLDER    the networks of benchmarks/make_zoo.py

It gives bert four new sizes, and adds up how much longer each one's first run takes than its later
ones. Then it gives mobilenet_v2 one 8K picture, and reports the memory that stays.
"""

import argparse
import re
import time
from pathlib import Path

import numpy as np

import lite

SENTENCES = [(1, 64), (1, 200), (4, 32), (2, 96)]  # the batch and the length


def megabytes(field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(found[1]) / 1024 if found else 0


def seconds(network: lite.Network, shape: tuple[int, ...]) -> float:
    feed = {item.name: np.ones(shape, item.dtype) for item in network.inputs}
    start = time.perf_counter()
    network.run(feed)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    start = time.perf_counter()
    network = lite.Network(folder / "bert.mge", threads=1)
    load = time.perf_counter() - start
    seconds(network, network.inputs[0].shape)
    peak, stall = megabytes("VmHWM"), 0.0
    for shape in SENTENCES:
        first, *later = (seconds(network, shape) for _ in range(4))
        stall += first - min(later)
    print(f"bert loads in {load:.2f} s. Four new sizes stall it for {stall / load:.2f} of that.")
    print(f"They raise its peak of {peak:.0f} MB by {megabytes('VmHWM') / peak - 1:.0%}.")

    network = lite.Network(folder / "mobilenet_v2.mge", threads=1)
    seconds(network, network.inputs[0].shape)
    before = megabytes("VmRSS")
    seconds(network, (1, 3, 4320, 7680))
    print(f"After one 8K picture, mobilenet_v2 holds {megabytes('VmRSS') - before:.0f} MB more.")


if __name__ == "__main__":
    main()
