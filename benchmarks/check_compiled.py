#!/usr/bin/env python3
"""Compile recorded cases, run them on the C runtime, and compare with the recorded outputs.

Usage: check_compiled.py [--least SHARE] FOLDER...

No case may be wrong, and SHARE of them must compile. A case is compiled with the defaults. If that
file does not take the shapes of one of its runs, it is compiled again with those listed.
"""

from __future__ import annotations

import argparse
import collections
import json
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from check_corpus import difference

import lite
from lite.aot.runner import RuntimeNetwork
from lite_capi.locations import runtime_files


def verdict(path: Path, compiled: Path, lists_shapes: bool = False) -> tuple[str, str]:
    case, arrays = json.loads(path.read_text()), np.load(path.with_suffix(".npz"))
    feeds = [{n: arrays[f"{run}/in/{n}"] for n in case["inputs"]} for run in range(case["runs"])]
    shapes = [{name: x.shape for name, x in feed.items()} for feed in feeds] * lists_shapes
    try:
        model = lite.Model(path.with_suffix(".mge"), decryption=case.get("decryption"))
        lite.compile(model, compiled, shapes=shapes)
        with RuntimeNetwork(
            compiled.read_bytes(), runtime_files()[Path("lib/liblite.so")], threads=2
        ) as own:
            results = [own.run(feed) for feed in feeds]
    except lite.UnsupportedModel as error:
        return "refused", " ".join(str(error).split())
    except lite.Error as error:
        if "not compiled for the shapes" in str(error) and not lists_shapes:
            return verdict(path, compiled, True)
        return "wrong", str(error)
    for run, outputs in enumerate(results):
        if list(outputs) != case["outputs"]:
            return "wrong", f"the outputs are {list(outputs)}"
        for place, got in enumerate(outputs.values()):
            if found := difference(got, arrays[f"{run}/out/{place}"], case["tolerance"]):
                return "wrong", f"run {run}, output {place}: {found}"
    return "right with listed shapes" if lists_shapes else "right", ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--least", type=float, default=1.0, metavar="SHARE")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".* is not checked against the Python engine")
    paths = (path for folder in arguments.folders for path in sorted(folder.rglob("*.json")))
    counts = collections.Counter[str]()
    with tempfile.TemporaryDirectory() as scratch:
        for path in paths:
            if path.with_suffix(".npz").exists() and path.with_suffix(".mge").exists():
                kind, reason = verdict(path, Path(scratch, "compiled"))
                counts[kind] += 1
                if reason:
                    print(f"{kind}: {path.parent.name}/{path.stem}: {reason}", flush=True)
    print(", ".join(f"{count} {kind}" for kind, count in counts.most_common()))
    is_enough = counts.total() - counts["refused"] >= max(arguments.least * counts.total(), 1)
    return 0 if is_enough and not counts["wrong"] else 1


if __name__ == "__main__":
    sys.exit(main())
