"""Copies lite, its Python and its dependencies into one folder, for a machine with no Python."""

from lite.tools.bundle.writing import write

__all__ = ["write"]
