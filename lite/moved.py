"""Modules that pickles of earlier releases name, and where their classes are now."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_MODULES = {
    "lite.batch.joining": "lite.batch.batching",
    "lite.batch.recipe": "lite.batch.worker_spec",
    "lite.comparing": "lite.tools.comparing",
    "lite.graph": "lite.ir",
    "lite.graph.dtypes": "lite.ir.dtypes",
    "lite.graph.model": "lite.ir.graph",
    "lite.graph.params": "lite.ir.params",
    "lite.inspection": "lite.tools.inspection",
    "lite.profiling": "lite.tools.profiling",
    "lite.runtime": "lite.execution.ort",
    "lite.runtime.devices": "lite.settings",
    "lite.timeline": "lite.tools.timeline",
    "lite.tracing": "lite.tools.tracing",
}
_CLASSES = {"Recipe": "WorkerSpec", "Refusal": "UnsupportedOps"}


class _Finder:
    """Comes last, so it sees only the names that no file has. It imports nothing until asked."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True) if name in _MODULES else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        present = importlib.import_module(_MODULES[module.__name__])

        def moved(name: str) -> Any:
            return getattr(present, _CLASSES.get(name, name))

        vars(module)["__getattr__"] = moved


def install() -> None:
    sys.meta_path.append(_Finder())
