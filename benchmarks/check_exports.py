#!/usr/bin/env python3
"""Check the exports of recorded networks with ONNX's checker, and run them on OpenVINO.

Usage: check_exports.py FOLDER [NAME...]

FOLDER holds cases, such as make_zoo.py's. This needs `pip install --no-deps openvino`.
Each network is exported three ways, and a quantized one also as Q/DQ pairs. The outputs must be
MegEngine's, within the case's tolerance. With an open batch axis, a batch of three is also compared
with lite's own results.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import openvino

import lite

sys.path.insert(1, str(Path(__file__).resolve().parents[1] / "tests"))
from recorded import Case, assert_close

FORMS = {"default": {}, "fixed": {"fixed": True}, "batch": {"dynamic": "batch"}}
QDQ = {"qdq": {"dynamic": "batch", "qdq": True}}


def check(case: Case, path: Path, options: dict) -> float:
    """The largest norm of an output's differences, as a share of the output's."""
    lite.export(case.model(), path, **options)
    onnx.checker.check_model(path, full_check=True)
    runs = [(case.feeds[0], case.expected[0])]
    if "dynamic" in options:
        graph = onnx.load(path).graph
        for port in (*graph.input, *graph.output):
            first, *others = port.type.tensor_type.shape.dim
            assert first.dim_param == "batch" and all(dim.dim_value for dim in others), port
        feed = {
            n: np.concatenate([x, x[..., ::-1], np.roll(x, 1, -1)]) for n, x in runs[0][0].items()
        }
        runs.append((feed, case.network().run(feed)))
    # Without the hint it computes in bfloat16 wherever the processor can.
    compiled = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    worst = 0.0
    for feed, expected in runs:
        outputs = compiled(feed)
        for name, wanted in expected.items():
            assert_close(outputs[name], wanted, case.facts["tolerance"])
            off = outputs[name].astype(np.float64) - wanted
            worst = max(worst, np.linalg.norm(off) / np.linalg.norm(wanted))
    return worst


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="default: all in the folder")
    options, failed = parser.parse_args(), 0
    names = options.names or sorted(path.stem for path in options.folder.glob("*.mge"))
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            case = Case(name, options.folder)
            for form, keywords in (FORMS | (QDQ if "int8" in name else {})).items():
                try:
                    said = f"{check(case, Path(scratch, 'model.onnx'), keywords):.1e}"
                except Exception as error:
                    said, failed = f"FAIL {' '.join(repr(error).split())[:300]}", failed + 1
                print(f"{name:20} {form:8} {said}", flush=True)
    print(f"{failed} failed, on OpenVINO {openvino.__version__}")
    return int(failed > 0 or not names)


if __name__ == "__main__":
    sys.exit(main())
