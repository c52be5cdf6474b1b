"""Time lite and MegEngine Lite in turns, checking every output, and print a Markdown table.

Usage: python benchmarks/compare.py FOLDER [NAME...]

The first call installs MegEngine (2 GB) and makes the networks in FOLDER (720 MB).
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
SUITE = (
    "resnet18 resnet50 mobilenet_v2 shufflenet_v2 yolox unet bert vit resnet18_int8 "
    "mobilenet_v2_int8"
).split()
OTHERS = ["shufflenet_v2_u8", "tiny_mlp"]  # not in the mean
THREADS = (1, 2)
ROUNDS = 2  # a busy neighbour can slow a whole process


def output_of(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(done.args)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout.strip().rpartition("\n")[2]


def least_ms(python: str, model: Path, threads: int, seconds: float) -> float:
    options = (f"--threads={threads}", f"--seconds={seconds}")
    return float(json.loads(output_of(python, HERE / "time_model.py", model, *options))["min_ms"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=SUITE + OTHERS)
    parser.add_argument("--seconds", type=float, default=0.6, help="of steady runs for each figure")
    arguments = parser.parse_intermixed_args()
    reference = output_of(HERE / "reference_env.sh")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    if missing := [n for n in arguments.names if not (arguments.folder / f"{n}.json").exists()]:
        output_of(reference, HERE / "make_zoo.py", arguments.folder, *missing)

    heads = "".join(f" MegEngine Lite, {n} | lite, {n} | Ratio |" for n in THREADS)
    print(f"| Network |{heads}\n|---|{'--:|' * 3 * len(THREADS)}")
    ratios: dict[int, list[float]] = {threads: [] for threads in THREADS}
    for name in arguments.names:
        model, row = arguments.folder / f"{name}.mge", f"| {name} |"
        for threads in THREADS:
            turns = (reference, sys.executable) * ROUNDS
            times = [least_ms(python, model, threads, arguments.seconds) for python in turns]
            old, new = min(times[::2]), min(times[1::2])
            row += f" {old:.3g} | {new:.3g} | {old / new:.1f}x |"
            if name in SUITE:
                ratios[threads].append(old / new)
        print(row, flush=True)
    if all(ratios.values()):
        means = "".join(f" | | {statistics.geometric_mean(r):.1f}x |" for r in ratios.values())
        print(f"| Geometric mean of the suite |{means}")


if __name__ == "__main__":
    main()
