"""Computes a digest of lite's own code, wherever that is kept."""

import hashlib
import os
import sys
from pathlib import Path

_CODE = (".py", ".pyc", ".so", ".dylib", ".dll", ".pyd")


def _files(package: Path) -> list[Path]:
    found = []
    for folder, folders, names in os.walk(package):
        folders[:] = set(folders) - {"__pycache__"}
        found += [Path(folder, name) for name in names if name.endswith(_CODE)]
    return sorted(found)


def _archives(package: Path) -> list[Path]:
    """Returns the files that hold the modules of a frozen or zipped application."""
    zipped = [path for path in package.parents if path.is_file()]
    return zipped + [Path(sys.executable)] * bool(getattr(sys, "frozen", False))


def code_digest(package: Path = Path(__file__).parents[2]) -> bytes:
    """Hashes lite's modules and compiled libraries. Raises OSError if they cannot be read."""
    if not (files := _files(package) + _archives(package)):
        raise OSError(0, "lite cannot find its own code, and so could not tell a stale entry")
    digest = hashlib.sha256()
    for path in files:
        with open(path, "rb") as file:
            digest.update(os.fsencode(path.name))
            while block := file.read(2**20):
                digest.update(block)
    return digest.digest()
