"""PyInstaller runs this file for an application that imports lite."""

from pathlib import Path

from lite.kernels.builds import BUILDS
from lite.kernels.libraries import path_of

# Every build, since the application may run on another processor. ctypes loads them by path.
binaries = [(str(path), "lite/kernels") for path in map(path_of, BUILDS.values()) if path.exists()]

# `convert` runs these in MegEngine's interpreter, which needs them as files.
datas = [
    (str(path), "lite/tools/conversion/worker")
    for path in Path(__file__).parents[1].glob("tools/conversion/worker/*.py")
]
