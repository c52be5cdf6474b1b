#!/usr/bin/env python3
"""Pack check_gpu.py for a machine that has PyTorch and a GPU, but no network and no MegEngine.

Usage: pack_gpu_check.py FOLDER [--cases DIR...] [--capability 9.0] [--without PACKAGE...]

Copy FOLDER there, and run `python FOLDER/run.py RESULTS`. It holds this installation of lite, its
tests, the cases, outlines of the suite's networks, and the packages that those need.
"""

import argparse
import importlib.metadata
import importlib.util
import lzma
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from comparison.environments import output_of
from comparison.suite import BENCHMARKS, SUITE
from gpu_check.shrinking import shrunk

LIMIT = 64 * 2**20
OWN = ("lite", "lite_capi", "lite_cli", "megenginelite")
PACKAGES = """numpy onnx ml_dtypes protobuf typing_extensions onnxruntime-gpu flatbuffers xxhash
    click cryptography cffi packaging pytest pluggy iniconfig pygments""".split()
PLATFORMS = [f"manylinux_2_{minor}_x86_64" for minor in (28, 27, 17)] + ["manylinux2014_x86_64"]
UNUSED = """**/tests **/*.pyi onnx/backend/test onnx/test numpy/f2py numpy/_core/include
    onnxruntime/transformers onnxruntime/quantization onnxruntime/capi/libonnxruntime.so*""".split()


def copy(source: Path, target: Path, *left_out: str) -> None:
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__", *left_out))


def install(target: Path, names: list[str], python: str, capability: int) -> None:
    """Installs the releases that are here, as they are built for the other machine."""
    wanted = [f"{name}=={importlib.metadata.version(name)}" for name in names]
    flags = ["--no-deps", "--no-compile", "--only-binary=:all:", f"--python-version={python}"]
    flags += [f"--platform={platform}" for platform in PLATFORMS]
    output_of(sys.executable, "-m", "pip", "install", f"--target={target}", *flags, *wanted)
    for path in [path for pattern in UNUSED for path in target.glob(pattern)]:
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    for provider in target.glob("onnxruntime/capi/libonnxruntime_providers_cuda.so"):
        provider.write_bytes(shrunk(provider.read_bytes(), capability))
    for name in OWN:
        copy(Path(importlib.util.find_spec(name).origin).parent, target / name, "src", "lib")
    (record := target / "lite.dist-info").mkdir()
    (record / "METADATA").write_text(f"Name: lite\nVersion: {importlib.metadata.version('lite')}\n")


def gather(tree: Path, options: argparse.Namespace) -> None:
    names = [name for name in PACKAGES if name not in options.without]
    install(tree / "packages", names, options.python, round(options.capability * 10))
    (tree / "python").write_text(options.python)
    for name in ("benchmarks", "models", "tests"):
        copy(BENCHMARKS.parent / name, tree / name, "saved")
    shutil.copy(BENCHMARKS.parent / "pyproject.toml", tree)
    (tree / "corpora").mkdir()
    for folder in options.cases:
        copy(folder, tree / "corpora" / folder.resolve().name)
    (tree / "outlines").mkdir()
    reference = output_of(BENCHMARKS / "reference_env.sh")
    output_of(
        reference, "-B", "-m", "gpu_check.outlining", tree / "outlines", *SUITE, cwd=BENCHMARKS
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("folder", type=Path)
    add("--cases", type=Path, nargs="*", default=[], help="more recorded cases")
    add("--python", default="3.12", help="the other machine's")
    add("--capability", type=float, default=9.0, help="of its GPU; 9.0 is an H100 or an H200")
    add("--without", nargs="*", choices=PACKAGES, default=[], help="packages that it has already")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    archive = options.folder / "check.tar.xz"
    with tempfile.TemporaryDirectory() as scratch:
        gather(Path(scratch), options)
        filters = [{"id": lzma.FILTER_X86}, {"id": lzma.FILTER_LZMA2, "preset": 9}]
        with lzma.open(archive, "w", filters=filters) as xz, tarfile.open(None, "w|", xz) as files:
            files.add(scratch, ".")
    shutil.copy(BENCHMARKS / "gpu_check" / "start.py", options.folder / "run.py")
    print(f"{archive}: {archive.stat().st_size / 2**20:.1f} MiB")
    if archive.stat().st_size > LIMIT:
        sys.exit("that is over 64 MiB: leave something out, with --without")


if __name__ == "__main__":
    main()
