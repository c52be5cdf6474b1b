"""Tells PyInstaller of the parts of lite that no import statement shows."""

from pathlib import Path


def hook_folders() -> list[str]:
    """Returns the folder of lite's hook. PyInstaller calls this through an entry point."""
    return [str(Path(__file__).parent)]
