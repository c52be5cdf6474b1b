"""Writes a folder for a machine with no Python: lite with a Python of its own, or the C runtime."""

from lite.tools.bundle.runtime import write_runtime
from lite.tools.bundle.writing import write

__all__ = ["write", "write_runtime"]
