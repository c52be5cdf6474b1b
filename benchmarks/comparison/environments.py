"""The interpreter of each runtime, installed on first use, and how to start it."""

import functools
import importlib.metadata
import json
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .suite import BENCHMARKS, work_folder

OPENVINO = "openvino==2026.5.1"
MOBILE = ("ncnn==1.0.20261020", "pnnx==20261020", "MNN==3.6.1")
# MNN sends telemetry, so it runs where there is no network.
OFFLINE = ("unshare", "--map-root-user", "--net")
PYTORCH = ("python=3.12", "pytorch=2.10.*=cpu_generic*", "onnx", "numpy")


class Failed(Exception):
    """A child process gave no result."""


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


def output_of(*command: object, **options: Any) -> str:
    """The last line that a command prints."""
    words = list(map(str, command))
    done = subprocess.run(words, capture_output=True, text=True, **options)
    if done.returncode:
        raise Failed(f"{' '.join(words)} ended with {done.returncode}:\n{done.stderr.strip()}")
    return last_line(done.stdout)


def c_compiler() -> list[str]:
    return shlex.split(os.environ.get("CC", "cc"))


def _install_peers(prefix: Path) -> None:
    installed = importlib.metadata.packages_distributions()["onnxruntime"][0]
    version = importlib.metadata.version(installed)
    output_of(sys.executable, "-m", "venv", prefix)
    pip = (prefix / "bin/python", "-I", "-m", "pip", "install")
    output_of(*pip, f"onnxruntime=={version}", "numpy<2.6")
    output_of(*pip, "--no-deps", OPENVINO)  # its other dependency is openvino-telemetry
    output_of(*pip, "--no-deps", *MOBILE)  # theirs are for model zoos and PyTorch


def _install_pytorch(prefix: Path) -> None:
    output_of("micromamba", "create", "--yes", "--prefix", prefix, "-c", "conda-forge", *PYTORCH)


@functools.cache
def interpreter(folder: Path, environment: str) -> str:
    if environment == "lite":
        return sys.executable
    if environment == "reference":
        return output_of(BENCHMARKS / "reference_env.sh")
    prefix = work_folder(folder) / "environments" / environment
    if not (prefix / ".ready").exists():
        print(f"installing {environment} in {prefix}", file=sys.stderr)
        shutil.rmtree(prefix, ignore_errors=True)
        {"peers": _install_peers, "pytorch": _install_pytorch}[environment](prefix)
        (prefix / ".ready").touch()
    return str(prefix / "bin/python")


def launch(folder: Path, environment: str, variables: Mapping[str, str] = {}) -> dict[str, Any]:
    """Options of `subprocess` under which every runtime starts alike, from compiled bytecode."""
    dropped = {"LD_PRELOAD", "PYTHONDONTWRITEBYTECODE"}
    dropped |= set() if environment == "lite" else {"PYTHONPATH"}
    kept = {k: v for k, v in os.environ.items() if k not in dropped and not k.startswith("LITE_")}
    kept["PYTHONPYCACHEPREFIX"] = str(work_folder(folder) / "bytecode")
    return {"cwd": BENCHMARKS, "env": {**kept, "ORT_DISABLE_TELEMETRY": "1", **variables}}


def run_module(
    folder: Path, environment: str, module: str, *arguments: object, **variables: str
) -> str:
    command = (interpreter(folder, environment), "-m", module, *arguments)
    return output_of(*command, **launch(folder, environment, variables))


def figure_of(
    folder: Path, environment: str, module: str, *arguments: object, **variables: str
) -> dict[str, Any]:
    """The JSON that a module prints, or a fault that says why it printed none."""
    try:
        return json.loads(run_module(folder, environment, module, *arguments, **variables))
    except Failed as error:
        return fault_of(error)


def fault_of(error: Failed) -> dict[str, Any]:
    return {"fault": f"no result: {last_line(str(error))[:200]}"}
