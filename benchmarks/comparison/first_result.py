"""A whole program: load a model through `megenginelite`, run it, and read the outputs.

Usage: python -m comparison.first_result MODEL THREADS MORE_RUNS NAME=FILE.npy...

It prints the system's monotonic clock at the first result, and its peak memory after more runs.
"""

import sys
import time


def peak_mb() -> float:
    """From /proc, because `ru_maxrss` starts at the parent's value."""
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def main(model: str, threads: str, more_runs: str, *inputs: str) -> None:
    import numpy as np

    import megenginelite

    network = megenginelite.LiteNetwork()
    if int(threads) > 1:
        network.threads_number = int(threads)
    network.load(model)
    for name, _, file in (item.partition("=") for item in inputs):
        network.get_io_tensor(name).set_data_by_copy(np.load(file))

    def run() -> dict[str, np.ndarray]:
        network.forward()
        network.wait()
        return {n: network.get_io_tensor(n).to_numpy() for n in network.get_all_output_name()}

    outputs = run()
    figure = {"clock": time.monotonic()}
    for _ in range(int(more_runs)):
        outputs = run()
    if int(more_runs):
        figure["mb"] = peak_mb()

    import json
    from pathlib import Path

    from .recorded import Recorded

    print(json.dumps(figure | Recorded(Path(model)).check(outputs.__getitem__)))


if __name__ == "__main__":
    main(*sys.argv[1:])
