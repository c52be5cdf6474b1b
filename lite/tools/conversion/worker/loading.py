"""Makes the module from a checkpoint and the user's code."""

from __future__ import annotations

import importlib
import os
import pickle
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import megengine
from megengine.module import Module

from .array_files import read_arrays
from .failures import Refusal, listed
from .weights import held, load_weights


def import_code(source: str) -> ModuleType:
    """Imports a file as a member of the package that it lies in, or a module by its dotted name."""
    if not source.endswith(".py"):
        return importlib.import_module(source)
    path = Path(os.path.abspath(source))
    root, parts = path.parent, [path.stem] * (path.stem != "__init__")
    while (root / "__init__.py").exists() and root != root.parent:
        root, parts = root.parent, [root.name, *parts]
    sys.path.insert(0, str(root))
    sys.path.append(str(path.parent))  # for the siblings that a script imports by their bare names
    module = importlib.import_module(".".join(parts))
    if not path.samefile(getattr(module, "__file__", None) or root):
        raise Refusal(f'Python has another module named "{module.__name__}": rename "{source}"')
    return module


def read_checkpoint(path: str, code: ModuleType | None) -> Any:
    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if module == "__main__" and code is not None:  # the training script defined it
                module = code.__name__
            try:
                # The arrays of numpy 2 name a package that MegEngine's numpy 1 calls otherwise.
                return super().find_class(module.replace("numpy._core", "numpy.core"), name)
            except (ImportError, AttributeError) as error:
                raise Refusal(
                    f'the checkpoint holds a "{module}.{name}", which cannot be imported '
                    f"({error}). Name its file as `code`, or install its package"
                ) from None

    arrays = read_arrays(path)
    if arrays is not None:
        return arrays
    reader = SimpleNamespace(load=lambda file: Unpickler(file).load())
    return megengine.load(path, map_location="xpux", pickle_module=reader)


def module_of(
    saved: Any, code: ModuleType | None, expression: str, key: str | None, ignored: list[str]
) -> tuple[Any, Any, list[str]]:
    """Returns the module with its weights, a rebuilt module, and warnings about the weights.

    The second is built anew and gets the same state dict. It is None if the module was saved whole.
    """
    entries = dict(held(saved))
    if key is not None:
        if key not in entries:
            named = listed([name for name in entries if name])
            raise Refusal(f'the checkpoint has no weights under "{key}"; it has them under {named}')
        entries = {key: entries[key]}
    if not entries:
        raise Refusal(f"the checkpoint holds a {type(saved).__name__} with no weights in it")
    made = eval(expression, vars(code)) if expression else None
    kind = made if isinstance(made, type) else () if expression else Module
    whole = {name: entry for name, entry in entries.items() if isinstance(entry, kind)}
    if len(whole) > 1:
        raise Refusal(f"the checkpoint holds the modules {listed(list(whole))}: choose with `key`")
    if whole:
        return whole.popitem()[1], None, []
    if not expression:
        raise Refusal(
            "the checkpoint holds weights without a graph: name the network's class or factory as "
            "`code`, such as net.py:Net"
        )
    module = _built(made, expression)
    warnings = load_weights(module, entries, ignored)
    rebuilt = _built(eval(expression, vars(code)), expression)
    load_weights(rebuilt, {"": module}, ["*"])
    return module, rebuilt, warnings


def _built(made: Any, expression: str) -> Any:
    module = made() if callable(made) and not isinstance(made, Module) else made
    if not isinstance(module, Module):
        raise Refusal(f'"{expression}" gives a {type(module).__name__}, not a megengine Module')
    return module
