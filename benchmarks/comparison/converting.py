"""Converts an ONNX file for ncnn or MNN. Usage: converting.py PEER SOURCE RESULT"""

import importlib.util
import subprocess
import sys
from pathlib import Path


def ncnn(source: Path, result: Path) -> None:
    """pnnx's Python package would import PyTorch, so its program is run directly."""
    program = Path(importlib.util.find_spec("pnnx").origin).with_name("pnnx")
    files = [f"ncnnparam={result}", f"ncnnbin={result.with_suffix('.bin')}"]
    subprocess.run([program, source, *files, "fp16=0"], check=True, cwd=result.parent)


def mnn(source: Path, result: Path) -> None:
    """MNN's own wrapper of this module installs a logging package."""
    import _tools

    _tools.mnnconvert(["", "-f", "ONNX", "--modelFile", str(source), "--MNNModel", str(result)])


if __name__ == "__main__":
    {"ncnn": ncnn, "mnn": mnn}[sys.argv[1]](*map(Path, sys.argv[2:]))
