"""Keeps one network open in one runtime. For each line of input, runs it for that many seconds.

Every answer is a line of JSON: the least time, and the verdict on the outputs.
"""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path

from time_model import sample

from . import runtimes
from .recorded import Recorded


def main(case: str, runtime: str, settings: str) -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # MegEngine logs to the standard output
    recorded, arguments = Recorded(Path(case)), json.loads(settings)
    exact = arguments.pop("exact", True)
    opened = getattr(runtimes, runtime)(feed=recorded.feed, **arguments)
    opened.run()
    print(json.dumps(recorded.check(opened.read, exact)), file=answers)
    for line in sys.stdin:
        least = min(sample(opened.run, float(line), least=1))
        print(json.dumps({"ms": least, **recorded.check(opened.read, exact)}), file=answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
