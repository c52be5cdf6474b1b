"""Says what this installation lacks.

setup.py goes on without the compiled parts that fail to build. A folder that `lite-run bundle`
wrote leaves out some modules, and every device but the CPU.
"""

import functools
import importlib.util
import warnings
from pathlib import Path

from lite.errors import DeviceUnavailable
from lite.kernels.builds import for_this_machine
from lite.kernels.libraries import path_of
from lite.settings import CPU, Device

MANIFEST = "lite-bundle.json"
_MODULES = {
    ".execution.ort._threads": "the flushing of denormals (they are slow, and not zero)",
    ".frontends.megengine.dump._rc4": "fast RC4 decryption",
}


def missing() -> list[str]:
    """Describes the missing compiled parts. The C library is left to `lite-run config`."""
    parts = []
    if not all(path_of(build).exists() for build in for_this_machine() if build.is_timed):
        parts.append("its own CPU kernels (ONNX Runtime's are slower)")
    absent = (name for name in _MODULES if not importlib.util.find_spec(name, __package__))
    return parts + [_MODULES[name] for name in absent]


@functools.cache
def warn_once() -> None:
    if parts := missing():
        warnings.warn(
            f"this installation of lite lacks {'; '.join(parts)}. Install it from a wheel, or "
            "again with a C compiler and Python's headers",
            stacklevel=3,
        )


@functools.cache
def is_bundle() -> bool:
    """Tells whether lite runs from a folder that `lite-run bundle` wrote.

    There, this package is lib/pythonX.Y/site-packages/lite.
    """
    return any((folder / MANIFEST).exists() for folder in Path(__file__).parents[4:5])


def require_device(device: Device) -> None:
    if device != CPU and is_bundle():
        raise DeviceUnavailable(
            f"{device} needs an installation of lite: a bundle has only the CPU"
        )


def lacking_module(module: str | None) -> str:
    """Returns the message for a command that cannot import `module`."""
    if is_bundle():
        return f"a bundle leaves out {module}, which this needs. Use an installation of lite"
    return f"this needs {module}, which is not installed"
