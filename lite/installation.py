"""Says which compiled parts an installation lacks. setup.py goes on without those that fail."""

import functools
import importlib.util
import warnings

from lite.kernels.builds import for_this_machine
from lite.kernels.libraries import path_of

_MODULES = {
    ".execution.ort._threads": "the flushing of denormals (they are slow, and not zero)",
    ".frontends.megengine.dump._rc4": "fast RC4 decryption",
}


def missing() -> list[str]:
    """The C library is not among them: `lite-run config` tells of that."""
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
