"""Decides which files of this installation a bundle takes, and where it puts them."""

import fnmatch
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from lite.errors import Error

PYTHON = f"python{sysconfig.get_python_version()}"
INTERPRETER = Path("bin", PYTHON)
STANDARD_LIBRARY = Path(sys.platlibdir, PYTHON)
SITE = Path("lib", PYTHON, "site-packages")

_OWN_PACKAGES = ("lite", "lite_capi", "lite_cli", "megenginelite")
_TOO_LARGE = {"pyarrow"}  # as large as all the rest, and only batch jobs use it
_UNUSED_OF_PYTHON = """
    site-packages dist-packages sitecustomize.py config-* test tests idlelib tkinter turtle*
    ensurepip venv lib2to3 distutils pydoc_data sqlite3 curses dbm
    _tkinter.* _sqlite3.* _curses* _dbm.* _gdbm.* _crypt.* _uuid.* readline.* nis.* ossaudiodev.*
    _test* _ctypes_test.* _xx* xx*
""".split()
# Of a path in site-packages. The first two are ONNX Runtime's C library and its GPU providers.
_UNUSED_OF_PACKAGES = """
    onnxruntime/capi/libonnxruntime.so* onnxruntime/capi/libonnxruntime_providers_[!s]*
    onnxruntime/transformers/* onnxruntime/tools/* onnxruntime/quantization/*
    onnx/backend/test/* numpy/distutils/* numpy/f2py/* */tests/* ../*
    *.pyc *.pyi *.pxd *.pxi *.pyx *.a *.h *.c *.cc *.pth
    *.dist-info/RECORD *.dist-info/direct_url.json
""".split()


class Part(NamedTuple):
    """Holds the files of one package or library, which have one licence."""

    name: str
    version: str
    files: dict[Path, Path]  # the source of each path in the bundle


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def tree(source: Path, target: Path, without: Sequence[str] = ()) -> dict[Path, Path]:
    """Maps paths under `target` to the files under `source`, but for names that match `without`."""
    files, unwanted = {}, ["__pycache__", *without]
    for folder, folders, names in os.walk(source):
        folders[:] = [name for name in folders if not _matches(name, unwanted)]
        for path in (Path(folder, name) for name in names if not _matches(name, unwanted)):
            files[target / path.relative_to(source)] = path
    return files


def _libpython() -> Path:
    """Returns the libpython that the C library would load."""
    name = f"libpython{sysconfig.get_config_var('LDVERSION')}.so.1.0"
    for folder in ("lib", "lib64", f"lib/{sysconfig.get_config_var('MULTIARCH')}"):
        if (path := Path(sys.base_prefix, folder, name)).exists():
            return path
    raise Error(f"{sys.executable} has no {name}. On Debian and Ubuntu, install lib{PYTHON}")


def python() -> Part:
    library, executable = _libpython(), Path(sys.base_prefix, INTERPRETER)
    files = tree(Path(sysconfig.get_path("stdlib")), STANDARD_LIBRARY, _UNUSED_OF_PYTHON)
    files |= {INTERPRETER: executable, Path("lib", library.name): library}
    return Part("python", sys.version.split()[0], files)


def own(library: Path, headers: Path) -> Part:
    """Returns lite's own files. They are found by import, since an editable install lists none."""
    files, installed = {Path("lib", library.name): library}, metadata.distribution("lite")
    for name in _OWN_PACKAGES:
        spec = importlib.util.find_spec(name)
        assert spec and spec.origin
        files |= tree(
            Path(spec.origin).parent, SITE / name, ["interpreter.txt", "src", "*.c", "runtime"]
        )
    files |= tree(headers, Path("include")) | tree(headers, SITE / "lite_capi/include")
    return Part("lite", installed.version, files)


def _required(name: str, extra: str = "") -> Iterator[str]:
    for each in map(Requirement, metadata.requires(name) or ()):
        if each.marker is None or each.marker.evaluate({"extra": extra}):
            yield canonicalize_name(each.name)


def _is_installed(name: str) -> bool:
    return any(metadata.distributions(name=name))


def _package(name: str) -> Part:
    installed = metadata.distribution(name)
    if not installed.files:
        raise Error(f"{name} was installed with no list of its files. Bundle from a venv")
    paths = (path for path in installed.files if not _matches(str(path), _UNUSED_OF_PACKAGES))
    return Part(name, installed.version, {SITE / path: Path(path.locate()) for path in paths})


def dependencies() -> list[Part]:
    """Returns lite's dependencies, and those of the `serve` extra if that is installed."""
    wanted = list(_required("lite", "serve"))
    if not all(map(_is_installed, set(wanted) - set(_required("lite")))):
        wanted = list(_required("lite"))
    found: dict[str, Part] = {}
    while wanted:
        if (name := wanted.pop()) == "onnxruntime-gpu" and not _is_installed(name):
            name = "onnxruntime"
        if name not in {*found, *_TOO_LARGE}:
            if not _is_installed(name):
                raise Error(f"lite needs {name}, which is not installed")
            found[name] = _package(name)
            wanted += _required(name)
    return [found[name] for name in sorted(found)]
