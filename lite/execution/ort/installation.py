"""Says how to mend a broken installation of ONNX Runtime.

`onnxruntime` and `onnxruntime-gpu` install into one folder. Together they overwrite each other's
files, and uninstalling either takes the other's files too.
"""

import sys

_PACKAGES = ("onnxruntime", "onnxruntime-gpu")


def advice() -> str:
    """Says what is installed, and gives the commands that leave only the right package."""
    import platform
    from importlib import metadata  # slow, and needed only after a failure

    found = [
        f"{name} {package.version}"
        for name in _PACKAGES
        for package in list(metadata.distributions(name=name))[:1]
    ]
    state = [
        "Neither of its packages is installed",
        f"{' '.join(found)} is installed, but loses its files if its twin is uninstalled",
        f"{' and '.join(found)} are both installed, and overwrite each other's files",
    ][len(found)]
    has_gpu_build = (sys.platform, platform.machine()) in (("linux", "x86_64"), ("win32", "AMD64"))
    return (
        f"{state}. Run `pip uninstall -y {' '.join(_PACKAGES)}` and then "
        f"`pip install {_PACKAGES[has_gpu_build]}` in the environment of {sys.executable}"
    )


def require() -> None:
    """Imports ONNX Runtime. A folder that an uninstall has left behind imports, but is empty."""
    try:
        from onnxruntime import InferenceSession  # noqa: F401
    except (ImportError, AttributeError) as error:
        raise ImportError(
            f"ONNX Runtime does not load ({error}). {advice()}", name="onnxruntime"
        ) from error
