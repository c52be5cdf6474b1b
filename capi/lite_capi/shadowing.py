"""Lets a program have a module of its own named `lite`, as programs for MegEngine Lite often do.

The name then stays the program's. Our package loads under another, and our own modules get an
`__import__` that leads there.
"""

import builtins
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

_ALIAS = "_lite"
_OURS = (_ALIAS, "lite_capi", "megenginelite")


def _import(
    name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> ModuleType:
    if not level and name.partition(".")[0] == "lite":
        name = _ALIAS + name.removeprefix("lite")
    return builtins.__import__(name, globals, locals, fromlist, level)


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": _import}
        super().exec_module(module)


class _Finder:
    def __init__(self, start: Path) -> None:
        self._start = str(start)

    def find_spec(self, name: str, path: Sequence[str] | None, *_: object) -> ModuleSpec | None:
        if name == _ALIAS:
            loader = _Loader(name, self._start)
            return importlib.util.spec_from_file_location(name, self._start, loader=loader)
        if path is None or name.partition(".")[0] not in _OURS:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


def _is_ours(file: object) -> bool:
    return isinstance(file, str | Path) and (Path(file).parent / "compat/network.py").is_file()


def find_lite() -> None:
    """Makes our `lite` importable. Call this before the first module that imports it."""
    if "lite" in sys.modules:
        found = getattr(sys.modules["lite"], "__file__", None)
    else:
        found = getattr(importlib.util.find_spec("lite"), "origin", None)
    if _is_ours(found) or any(isinstance(finder, _Finder) for finder in sys.meta_path):
        return
    # Beside this package once it is installed, and one folder further up in a checkout.
    for folder in Path(__file__).absolute().parents[1:3]:
        if _is_ours(start := folder / "lite" / "__init__.py"):
            return sys.meta_path.insert(0, _Finder(start))
