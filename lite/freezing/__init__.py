"""Tells PyInstaller of the parts of lite that no import statement shows."""

from pathlib import Path


def hook_folders() -> list[str]:
    """PyInstaller finds this function through the entry point in pyproject.toml."""
    return [str(Path(__file__).parent)]
