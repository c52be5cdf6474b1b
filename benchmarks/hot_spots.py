"""Times each recorded case of a folder under lite and under MegEngine, in turns, at one thread.

Usage: hot_spots.py PYTHON FOLDER    PYTHON is MegEngine's, as reference_env.sh prints it
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

TIMER = Path(__file__).with_name("time_model.py")


def least_ms(python: str, case: Path) -> float:
    command = [python, str(TIMER), str(case), "--threads", "1", "--seconds", "0.5"]
    return float(json.loads(subprocess.check_output(command).splitlines()[-1])["min_ms"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("python")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    for case in sorted(arguments.folder.glob("*.mge")):
        pythons = (arguments.python, sys.executable)
        rounds = [[least_ms(each, case) for each in pythons] for _ in range(arguments.rounds)]
        theirs, ours = map(min, zip(*rounds, strict=True))
        print(f"{case.stem:24}{theirs:9.2f} ms{ours:9.2f} ms{theirs / ours:7.2f}x", flush=True)


if __name__ == "__main__":
    main()
