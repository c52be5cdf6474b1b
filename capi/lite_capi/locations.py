"""Finds where this installation keeps the C library and its headers."""

import contextlib
import importlib.util
import sys
from pathlib import Path

_HERE = Path(__file__).absolute().parent


def _renew_note() -> None:
    """Renews an editable install's note of its interpreter, if uv has deleted that one."""
    note = _HERE / "interpreter.txt"
    with contextlib.suppress(OSError):
        if not Path(note.read_text("utf-8").rstrip("\n")).exists():
            note.write_text(sys.executable + "\n", "utf-8")


def library() -> Path:
    path = _HERE.parent / "megenginelite" / "libs" / "liblite.so"
    if not path.is_file() or importlib.util.find_spec("lite_capi._core") is None:
        raise FileNotFoundError(
            "this installation has no C library: it is built only on 64-bit Linux, with a C "
            "compiler and Python's headers. Install those, and then lite again"
        )
    _renew_note()
    return path


def include_folder() -> Path:
    """Returns the headers' folder, which is inside this package in a wheel, and else beside it."""
    return _HERE / "include" if (_HERE / "include").is_dir() else _HERE.parent / "include"


def cmake_folder() -> Path:
    return _HERE / "cmake"


def pkg_config_folder() -> Path:
    return _HERE / "pkgconfig"


def runtime_files() -> dict[Path, Path]:
    """Maps each file of the C runtime's folder to its source. `cmake --install` writes the same."""
    own = _HERE / "runtime"
    if not (own / "liblite.so").is_file():
        raise FileNotFoundError(
            "this installation has no C runtime: it is built only on 64-bit Linux, with a C "
            "compiler. CMake builds it elsewhere, from capi/runtime in lite's source"
        )
    folders = {
        "lib": [own / "liblite.so", own / "liblite.a"],
        "lib/pkgconfig": [own / "lite.pc", pkg_config_folder() / "megengine.pc"],
        "lib/cmake/lite": [own / "liteConfig.cmake"],
        "lib/cmake/MegEngine": [own / "liteConfig.cmake", cmake_folder() / "MegEngineConfig.cmake"],
    }
    files = {Path(folder, path.name): path for folder, paths in folders.items() for path in paths}
    headers = include_folder().rglob("*.h")
    return files | {"include" / path.relative_to(include_folder()): path for path in headers}
