"""Whether lite runs from a folder that `lite-run bundle` wrote, and what it then cannot do."""

import functools
from pathlib import Path

from lite.errors import DeviceUnavailable
from lite.settings import CPU, Device

MANIFEST = "lite-bundle.json"


@functools.cache
def is_bundle() -> bool:
    """There, this package is lib/pythonX.Y/site-packages/lite."""
    return any((folder / MANIFEST).exists() for folder in Path(__file__).parents[4:5])


def require_device(device: Device) -> None:
    if device != CPU and is_bundle():
        raise DeviceUnavailable(
            f"{device} needs an installation of lite: a bundle has only the CPU"
        )


def without(module: str | None) -> str:
    """The message for a command that cannot import it."""
    if is_bundle():
        return f"a bundle leaves out {module}, which this needs. Use an installation of lite"
    return f"this needs {module}, which is not installed"
