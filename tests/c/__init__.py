"""Builds and runs programs against the C library."""

import os
import re
import shlex
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

import lite
from lite_capi import locations

HERE = Path(__file__).parent
MODEL = HERE / "abi_client.mge"  # y = relu(2x + 1), dumped at (2, 3)
BARE_ENVIRONMENT = {"ORT_DISABLE_TELEMETRY": "1"}


def missing(reason):
    (pytest.fail if os.environ.get("LITE_REQUIRE_TOOLCHAINS") else pytest.skip)(reason)


def tool(name):
    return shutil.which(name) or missing(f"there is no {name} on PATH")


def library():
    try:
        return locations.library()
    except FileNotFoundError as error:
        missing(str(error))


def runtime():
    """The C runtime's shared library. liblite.a lies beside it."""
    try:
        return locations.runtime_files()[Path("lib/liblite.so")]
    except FileNotFoundError as error:
        missing(str(error))


class Library(NamedTuple):
    """One of the two libraries, which the same programs run on."""

    is_runtime: bool

    @property
    def path(self):
        return runtime() if self.is_runtime else library()

    def flags(self):
        if not self.is_runtime:
            return flags("--cflags", "--libs")
        return [f"-I{locations.include_folder()}", self.path.with_suffix(".a"), "-lm", "-pthread"]

    def file(self, model, **options):
        """The bytes that it loads in place of a model's."""
        if not self.is_runtime:
            return model if isinstance(model, bytes) else model.read_bytes()
        with tempfile.TemporaryDirectory() as folder:
            lite.compile(model, Path(folder, "compiled"), **options)
            return Path(folder, "compiled").read_bytes()


LIBRARIES = {"python": Library(False), "runtime": Library(True)}
on_both = pytest.mark.parametrize("library", LIBRARIES.values(), ids=LIBRARIES)


def declarations():
    """The headers, in the order of their includes, without comments or directives."""
    folder = locations.include_folder() / "lite-c"
    names = ("common_enum", "tensor", "network", "global")
    text = "".join((folder / f"{name}_c.h").read_text() for name in names)
    text = re.sub(r"/\*.*?\*/|#ifdef __cplusplus.*?#endif", "", text, flags=re.DOTALL)
    return re.sub(r"^#(?!define LAYOUT).*", "", text, flags=re.MULTILINE)


def attempt(*command, **options):
    return subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=300, **options
    )


def run(*command, **options):
    done = attempt(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def flags(*which):
    library()
    return shlex.split(run(Path(sysconfig.get_path("scripts"), "lite-run"), "config", *which))


def build(source, target, *more):
    run(tool("cc"), "-O2", "-Wall", "-Werror", "-pthread", source, "-o", target, *more)
    return target
