"""Writes a bundle beside its place, tries it, and then moves it there."""

import json
import os
import platform
import shutil
import warnings
import zipfile
from importlib import metadata
from pathlib import Path
from typing import Any

from lite.errors import Error, InvalidInput, quoted_path
from lite.installation import MANIFEST, is_bundle
from lite.tools.bundle import binaries, contents, notices
from lite.tools.bundle.contents import INTERPRETER, PYTHON, SITE, STANDARD_LIBRARY, Part
from lite.tools.bundle.placing import drafted, new_folder

_START_PYTHON = f"""\
#!/bin/sh
own=$(command -p readlink -f -- "$0")
exec "${{own%/*}}/{PYTHON}" """
_LAUNCHERS = {
    Path("bin/lite-run"): (
        _START_PYTHON + """-I -X utf8 -c 'from lite_cli.main import main; main()' "$@"\n"""
    ),
    Path("bin/python3"): _START_PYTHON + '"$@"\n',  # megenginelite-rs asks it for the library
}
# Debian's and Fedora's Pythons look elsewhere.
_SITECUSTOMIZE = f"""\
import os, site, sys
site.addsitedir(os.path.join(sys.prefix, "{SITE}"))
"""
# Bytecode for what a run imports, of the kind that outlives a change of the files' times.
_TRIAL = """
import ctypes, os, pkgutil, py_compile, sys
import lite, lite_cli.main, lite_cli.run, megenginelite
from lite.tools.doctor import examine

if problem := examine("cpu")[0].problem:
    sys.exit(problem)
library = ctypes.CDLL(os.path.join(sys.prefix, "lib/liblite.so"))
library.LITE_get_last_error.restype = ctypes.c_char_p
if library.LITE_make_default_network(ctypes.byref(ctypes.c_void_p())):
    sys.exit(os.fsdecode(library.LITE_get_last_error()))
files = {getattr(module, "__file__", None) or "" for module in list(sys.modules.values())}
for folder, _, names in os.walk(lite.__path__[0]):
    files.update(os.path.join(folder, name) for name in names)
for file in (file for file in files if file.endswith(".py")):
    if (inner := os.path.relpath(file, sys.prefix)).startswith(".."):
        sys.exit(f"it imports {file}")
    mode = py_compile.PycInvalidationMode.CHECKED_HASH
    py_compile.compile(file, dfile=inner, doraise=True, invalidation_mode=mode)
"""


def _copy(root: Path, files: dict[Path, Path]) -> list[Path]:
    """Copies files, and returns the binaries among them.

    Links become files, which archives keep.
    """
    compiled = []
    for path, source in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, root / path)
        if binaries.is_binary(source):
            compiled.append(path)
    return compiled


def _make_executable(path: Path) -> None:
    mode = path.stat().st_mode
    path.chmod(mode | (mode & 0o444) >> 2)


def _relocate(root: Path, compiled: dict[Path, Path]) -> list[Part]:
    """Copies the libraries that the compiled files take from elsewhere, and returns them."""
    held, outside = {path.name for path in compiled}, dict[str, Path]()
    for path, source in compiled.items():
        if path.parent.suffix == ".libs":  # a wheel's own library; its modules show its needs
            continue
        needed = binaries.libraries_of(source)
        outside |= (new := {name: needed[name] for name in needed.keys() - held})
        binaries.strip(root / path)
        if new or not path.is_relative_to(SITE):
            binaries.search_the_bundle(root, root / path)
    parts = [Part(name, "", {binaries.PRIVATE / name: outside[name]}) for name in sorted(outside)]
    for path in (path for part in parts for path in _copy(root, part.files)):
        binaries.strip(root / path)
        binaries.search_the_bundle(root, root / path)
    return parts


def _write_own_files(root: Path, version: str) -> None:
    installed = metadata.distribution("lite")
    texts = {
        **_LAUNCHERS,
        Path(
            "pyvenv.cfg"
        ): "include-system-site-packages = false\n",  # this also hides the user's own
        STANDARD_LIBRARY / "sitecustomize.py": _SITECUSTOMIZE,
        SITE / f"lite-{version}.dist-info/METADATA": "".join(
            [f"Metadata-Version: 2.1\nName: lite\nVersion: {version}\n"]
            + [f"Requires-Dist: {line}\n" for line in installed.requires or ()]
        ),
    }
    for path, text in texts.items():
        (root / path).parent.mkdir(exist_ok=True)
        (root / path).write_text(text, "utf-8")
    for path in (*_LAUNCHERS, INTERPRETER):
        _make_executable(root / path)
    # Python looks for this archive first, in every folder above its own, and would take another's.
    zipfile.ZipFile(
        root / STANDARD_LIBRARY.with_name(f"{PYTHON.replace('.', '')}.zip"), "w"
    ).close()


def _write_notices(root: Path, parts: list[Part], libraries: list[Part]) -> None:
    found = {part.name: notices.among_its_files(part) for part in parts}
    for part in libraries:
        found[part.name] = notices.of_library(part.name, *part.files.values())
    for files in found.values():
        _copy(root, files)
    if absent := [name for name, files in found.items() if not files]:
        warnings.warn(
            f"no licence notice was found for {', '.join(absent)}. Add each to the bundle's "
            f"{notices.FOLDER}/ before you pass it on",
            stacklevel=1,
        )


def _fill(root: Path, own: Part, others: list[Part]) -> dict[str, Any]:
    files = {path: source for part in (own, *others) for path, source in part.files.items()}
    compiled = {path: files[path] for path in _copy(root, files)}
    libraries = _relocate(root, compiled)
    _write_own_files(root, own.version)
    _write_notices(root, others, libraries)
    paths = [*compiled, *(path for part in libraries for path in part.files)]
    manifest = {
        "version": 1,
        "machine": platform.machine(),
        "glibc": binaries.oldest_glibc([root / path for path in paths]),
        "packages": {part.name: part.version for part in (own, *others)},
        "libraries": [part.name for part in libraries],
    }
    (root / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", "utf-8")
    binaries.run(root / INTERPRETER, "-I", "-B", "-X", "utf8", "-c", _TRIAL, env={})
    return manifest


def write(folder: str | os.PathLike[str], library: Path, headers: Path) -> dict[str, Any]:
    """Writes a bundle into a new or empty `folder`.

    Returns its manifest, and its size as `bytes`.
    """
    if is_bundle():
        raise Error("this is a bundle already: copy its folder")
    target = new_folder(folder)
    if ":" in str(target):
        raise InvalidInput(f"{quoted_path(target)} has a colon, where Python would split the path")
    binaries.require_tools()
    own, others = contents.own(library, headers), [contents.python(), *contents.dependencies()]
    with drafted(target) as draft:
        manifest = _fill(draft, own, others)
    size = sum(path.stat().st_size for path in target.rglob("*") if path.is_file())
    return {**manifest, "bytes": size}
