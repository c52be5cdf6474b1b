#!/usr/bin/env python3
"""Unpack the archive beside this file, and run its check_gpu.py on this machine's GPU.

Usage: run.py RESULTS [FLAGS OF check_gpu.py]

It needs PyTorch, whose libraries of CUDA and cuDNN then serve ONNX Runtime too. To go on after
an earlier visit, put that one's results into RESULTS first.
"""

import hashlib
import importlib.util
import os
import sys
import tarfile
import tempfile
from pathlib import Path

MINUTES = 9  # With the unpacking and the report, that stays under ten.


def unpacked(archive: Path) -> Path:
    name = f"lite-check-{hashlib.sha256(archive.read_bytes()).hexdigest()[:16]}"
    (cache := Path.home() / ".cache").mkdir(exist_ok=True)
    if not (folder := cache / name).exists():
        with tarfile.open(archive) as files:
            files.extractall(draft := tempfile.mkdtemp(dir=cache), filter="data")
        os.rename(draft, folder)
    return folder


def nvidia_libraries() -> list[str]:
    package = importlib.util.find_spec("nvidia")
    folders = package.submodule_search_locations if package else ()
    return [str(path) for folder in folders for path in Path(folder).glob("*/lib")]


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    folder = unpacked(Path(__file__).resolve().with_name("check.tar.xz"))
    if (wanted := (folder / "python").read_text()) != "{}.{}".format(*sys.version_info):
        sys.exit(f"this was packed for Python {wanted}. Pack it again with --python")
    libraries = [*nvidia_libraries(), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    os.environ.update(
        PYTHONPATH=str(folder / "packages"),
        LD_LIBRARY_PATH=os.pathsep.join(libraries),
        ORT_DISABLE_TELEMETRY="1",
        ORT_DISABLE_FLASH_ATTENTION="1",  # Its kernels were cut out.
        OPENBLAS_NUM_THREADS="1",
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
    )
    flags = ["--outlines", folder / "outlines", "--suite", folder / "suite", "--minutes", MINUTES]
    flags += ["--cases", *sorted((folder / "corpora").iterdir())]
    command = [sys.executable, folder / "benchmarks/check_gpu.py", "cuda:0", sys.argv[1]]
    os.execv(sys.executable, list(map(str, (*command, *flags, *sys.argv[2:]))))


if __name__ == "__main__":
    main()
