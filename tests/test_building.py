"""What an installation from source does where a part of the toolchain is old, or fails."""

import importlib
import itertools
import os
import runpy
import shutil
import sys
import tomllib
from pathlib import Path

import pytest

import c
from lite.kernels import libraries
from lite.kernels.builds import BUILDS, for_this_machine
from recorded import ROOT

SOURCES = ROOT / "lite/kernels/src"
needs_x86 = pytest.mark.skipif(BUILDS["avx2"] not in for_this_machine(), reason="it needs x86-64")


@needs_x86
@pytest.mark.parametrize(("name", "function"), [("vpdpbusd", "bytes"), ("vpdpwssd", "words")])
def test_avx_vnni_needs_no_assembler_that_knows_it(tmp_path, name, function):
    """The compiler's text for one instruction is assembled with every choice of registers."""
    source = tmp_path / "dot.c"
    source.write_text(
        '#include "int8_vector.h"\n'
        f"ivec dot(ivec sum, ivec x, ivec w) {{ return dot_{function}(sum, x, w); }}\n"
    )
    text = c.run(c.tool("cc"), *BUILDS["avx2"].flags(), f"-I{SOURCES}", "-S", "-o-", source)
    assert name not in text
    lines = text.partition("APP\n")[2].partition("#NO_APP")[0].splitlines()
    own = "".join(f"{line}\n" for line in lines if not line.startswith("#"))
    assert own, "this compiler is too old for dot products"
    for number in range(3):
        own = own.replace(f"%ymm{number},", f"%ymm{{{number}}},")
    choices = list(itertools.product(range(16), repeat=3))
    (tmp_path / "all.s").write_text("".join(own.format(*choice) for choice in choices))
    c.run(c.tool("cc"), "-c", "all.s", cwd=tmp_path)
    listing = c.run(c.tool("objdump"), "-d", "--no-show-raw-insn", tmp_path / "all.o")
    found = [line.partition(":\t")[2] for line in listing.splitlines() if ":\t" in line]
    assert found == [f"{{vex}} {name} %ymm{w},%ymm{x},%ymm{total}" for total, x, w in choices]


@needs_x86
def test_a_compiler_that_fails_on_the_kernels_fails_the_installation(tmp_path):
    pytest.importorskip("setuptools", "77")
    ignore = shutil.ignore_patterns("*.so", "rust", "__pycache__")
    for folder in ("lite", "capi", "cli"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=ignore)
    for file in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, tmp_path)
    (choosy := tmp_path / "cc").write_text(
        f'#!/bin/sh\ncase "$*" in *trivial*) exec {c.tool("cc")} "$@";; esac\nexit 1\n'
    )
    choosy.chmod(0o755)

    def build(compiler, kernels=""):
        variables = {**os.environ, "CC": str(compiler), "LITE_KERNELS": kernels}
        return c.attempt(sys.executable, "setup.py", "build_ext", cwd=tmp_path, env=variables)

    failed = build(choosy)
    assert failed.returncode and "set LITE_KERNELS=onnxruntime" in failed.stderr.splitlines()[-1]
    assert build(choosy, "onnxruntime").returncode == 0
    assert build(tmp_path / "absent").returncode == 0


def test_pyinstaller_is_told_of_the_kernels_and_of_the_worker():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    module, function = project["entry-points"]["pyinstaller40"]["hook-dirs"].split(":")
    (folder,) = getattr(importlib.import_module(module), function)()
    hook = runpy.run_path(f"{folder}/hook-lite.py")
    told = {Path(source): target for source, target in hook["binaries"] + hook["datas"]}
    assert {library.path for library in libraries.usable().values()} <= told.keys()
    assert any(path.match("worker/main.py") for path in told)
    for path, target in told.items():  # each keeps its place in the package
        assert path.parent == Path(folder).parents[1] / target
