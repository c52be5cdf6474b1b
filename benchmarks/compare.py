"""Time lite, MegEngine Lite, ONNX Runtime, OpenVINO, ncnn and MNN in rounds, checking every output.

Usage: python benchmarks/compare.py FOLDER [NAME...] [--only PART,...] [--again]

The first call installs the other runtimes and makes the networks in FOLDER. Figures are kept
there as they come, and a later call takes only those that are missing. It exits with 1 if lite
gave a wrong output or none. docs/performance.md has the method.
"""

import argparse
import sys
from pathlib import Path

import report
from comparison import measuring, preparing
from comparison.environments import Failed
from comparison.measuring import PARTS, Effort
from comparison.results import Results
from comparison.suite import ALL, Case, work_folder


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("folder", type=Path)
    add("names", nargs="*", default=ALL, help="networks; default: all")
    add("--only", type=lambda text: text.split(","), default=PARTS, help=f"of {', '.join(PARTS)}")
    add("--again", action="store_true", help="discard the kept figures of what is chosen")
    add("--prepare", action="store_true", help="install, make and search, but measure nothing")
    add("--passes", type=int, default=2, help="over the networks, each with fresh processes")
    add("--rounds", type=int, default=8, help="of a pass; each times every contender")
    add("--seconds", type=float, default=0.1, help="of each contender's runs in a round")
    add("--starts", type=int, default=3, help="of each program in a pass")
    arguments = parser.parse_intermixed_args()
    for chosen, known in ((arguments.names, ALL), (arguments.only, PARTS)):
        if unknown := [word for word in chosen if word not in known]:
            parser.error(f"there is no {unknown[0]!r}; choose from {', '.join(known)}")
    if not all(getattr(arguments, name) > 0 for name in Effort._fields):
        parser.error("passes, rounds, seconds and starts must be above 0")
    return arguments


def main() -> int:
    arguments = parse()
    folder, parts = arguments.folder.resolve(), arguments.only
    work_folder(folder).mkdir(parents=True, exist_ok=True)
    cases, results = [Case(folder, name) for name in arguments.names], Results(folder)
    setup = preparing.setup(folder, parts)
    if results.setup.get("processor", setup["processor"]) != setup["processor"]:
        sys.exit(f"{results.path} is from another processor; delete it to measure anew")
    results.setup |= setup
    for case in cases:
        preparing.prepare(case, parts)
    if arguments.prepare:
        return 0
    if arguments.again:
        measuring.discard(results, cases, parts)
    effort = Effort(*(getattr(arguments, name) for name in Effort._fields))
    measuring.measure(results, cases, parts, effort)
    report.show(results)
    return any("lite" in key or key == "digits" for _, key in results.faults())


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Failed, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("interrupted; the same command without --again goes on from here")
