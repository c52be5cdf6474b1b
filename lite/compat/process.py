"""Holds the settings that hold for the whole process."""

import os
import warnings
from pathlib import Path
from typing import NoReturn

from lite import kernel_cache
from lite.errors import InvalidInput

FilePath = str | os.PathLike[str]

_WARN, _ERROR = 2, 3
log_level = _ERROR

# "tensorrt" comes before "models" for such networks; without either, $LITE_CACHE_DIR.
cache_folders: dict[str, str] = {}


def set_log_level(level: int) -> None:
    global log_level
    if level not in range(4):
        raise InvalidInput(f"there is no log level {level}")
    log_level = int(level)


def alert(message: str, stacklevel: int = 3) -> None:
    """Warns of a wrong result or of lost data, at every log level."""
    warnings.warn(message, stacklevel=stacklevel)


def warn(message: str, stacklevel: int = 3) -> None:
    """Warns of something that changes no result, if the log level asks for that."""
    if log_level <= _WARN:
        warnings.warn(message, stacklevel=stacklevel)


def load_cuda_lazily() -> None:
    """Makes CUDA load its kernels on demand, unless the user has chosen how it loads them."""
    if not os.getenv("ALREADY_CONFIG_CUDA_LOADING_MODE"):
        os.environ.setdefault("CUDA_MODULE_LOADING", "LAZY")


def set_persistent_cache(path: FilePath) -> None:
    """Loads MegEngine's kernel cache, and keeps compiled models in the folder `PATH.lite`."""
    try:
        kernel_cache.load(path)
        cache_folders["models"] = os.path.abspath(path) + ".lite"
    except InvalidInput as error:
        warn(str(error), 4)


def set_tensorrt_cache(path: FilePath) -> None:
    Path(path).mkdir(parents=True, exist_ok=True)
    cache_folders["tensorrt"] = os.path.abspath(path)


def set_loader_library(path: FilePath) -> None:
    if not os.path.isfile(path):
        raise InvalidInput(f"there is no loader library {os.fspath(path)!r}")
    warn("lite loads no vendor operator library; a model that needs one is refused", 4)


def refuse_memory_pairs() -> NoReturn:
    raise NotImplementedError("pairs of virtual and physical memory are not implemented")


def refuse_memory_plan() -> NoReturn:
    raise NotImplementedError("there is no static memory plan to write")
