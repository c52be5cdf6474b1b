"""Prints, as JSON, the versions of the runtimes that this interpreter has."""

import json
from importlib.metadata import distributions

NAMES = ("megengine", "onnxruntime", "openvino", "ncnn", "mnn")

if __name__ == "__main__":
    found = {d.name.lower().removesuffix("-gpu"): d.version for d in distributions()}
    print(json.dumps({name: found[name] for name in NAMES if name in found}))
