#!/usr/bin/env python3
"""Build the stub libraries under NVIDIA's names, and run a command on them.

Usage: building.py FOLDER COMMAND...
"""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
NAMES = """libcuda.so.1 libcudart.so.13 libcublas.so.13 libcublasLt.so.13 libcudnn.so.9
    libcurand.so.10""".split()
_COMPILE = "cc -std=gnu11 -O1 -Wall -Werror -shared -fPIC".split()


def provider():
    """ONNX Runtime's CUDA provider, or None if this installation has none."""
    package = Path(importlib.util.find_spec("onnxruntime").origin).parent
    return next(package.glob("capi/libonnxruntime_providers_cuda.so"), None)


def _symbols(*arguments):
    listing = subprocess.check_output(["nm", "-D", "-P", *arguments], text=True)
    return {re.match(r"[^@ ]+", line)[0] for line in listing.splitlines()}


def _wanted():
    """The functions that the provider links, that it seeks in cuDNN, and that lite calls."""
    linked = {name for name in _symbols("-u", provider()) if re.match("(__)?cu", name)}
    sought = re.findall(rb"\0(cudnn[A-Z]\w+)(?=\0)", provider().read_bytes())
    driver = Path(importlib.util.find_spec("lite").origin).with_name("execution") / "ort/cuda.py"
    return (
        linked
        | set(map(bytes.decode, sought))
        | set(re.findall(r"\bcu[A-Z]\w+", driver.read_text()))
    )


def build(folder):
    """Returns the environment of a process that is to find the stub, and no real library."""
    folder.mkdir(parents=True, exist_ok=True)
    stub, sources = folder / "libstub.so", sorted(HERE.glob("*.c"))

    def link(target, *arguments):
        command = [*_COMPILE, "-o", target, f"-Wl,-soname,{target.name}", *arguments]
        subprocess.run(command, check=True)

    link(stub, *sources)
    missing = sorted(_wanted() - _symbols("--defined-only", stub))
    (rest := folder / "rest.c").write_text(
        "".join(f"int {n}(void) {{ return 0; }}\n" for n in missing)
    )
    link(stub, *sources, rest, "-Wl,-Bsymbolic")
    for (
        name
    ) in NAMES:  # Each is empty, has the version that the provider asks for, and needs the stub.
        (versions := folder / "versions").write_text(f"{name} {{ global: *; }};")
        needs = ["-Wl,--no-as-needed,-rpath,$ORIGIN", stub]
        link(folder / name, f"-Wl,--version-script={versions}", *needs)
    loaded = [str(folder / name) for name in (stub.name, *NAMES)]
    return os.environ | {"LD_PRELOAD": " ".join(loaded), "ORT_DISABLE_TELEMETRY": "1"}


if __name__ == "__main__":
    os.execvpe(sys.argv[2], sys.argv[2:], build(Path(sys.argv[1]).absolute()))
