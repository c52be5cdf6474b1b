"""Writes the C runtime, its headers and its files for build systems into one folder."""

import os
import platform
import shutil
from pathlib import Path
from typing import Any

from lite.tools.bundle.placing import drafted, new_folder


def write_runtime(folder: str | os.PathLike[str], files: dict[Path, Path]) -> dict[str, Any]:
    """Copies `files`, each from its source to its place in a new or empty `folder`.

    Returns the machine that they are for, and the size of the shared library as `bytes`.
    """
    with drafted(new_folder(folder)) as draft:
        for place, source in files.items():
            (draft / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, draft / place)
    return {"machine": platform.machine(), "bytes": files[Path("lib/liblite.so")].stat().st_size}
