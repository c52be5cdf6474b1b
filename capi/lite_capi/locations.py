"""Where this installation keeps the C library and its headers."""

import importlib.util
from pathlib import Path

_HERE = Path(__file__).absolute().parent


def library() -> Path:
    path = _HERE.parent / "megenginelite" / "libs" / "liblite.so"
    if not path.is_file() or importlib.util.find_spec("lite_capi._core") is None:
        raise FileNotFoundError(
            "this installation has no C library: it is built only on 64-bit Linux, with a C "
            "compiler and Python's headers. Install those, and then lite again"
        )
    return path


def include_folder() -> Path:
    """A wheel has the headers inside this package, and a checkout beside it."""
    return _HERE / "include" if (_HERE / "include").is_dir() else _HERE.parent / "include"
