"""The Python API of MegEngine Lite 1.13, on top of `lite`.

There is no `__all__`: programs rely on a star import to bring in ctypes, `np` and `os` too.
"""

# ruff: noqa: F401, F403
import os
from ctypes import *

import numpy as np

from megenginelite.base import *
from megenginelite.base import version
from megenginelite.global_setting import *
from megenginelite.network import *
from megenginelite.struct import *
from megenginelite.tensor import *
from megenginelite.utils import *

__version__ = version


def config_env() -> None:
    """Have CUDA load its kernels on demand, unless the user has chosen."""
    if not os.getenv("ALREADY_CONFIG_CUDA_LOADING_MODE"):
        os.environ.setdefault("CUDA_MODULE_LOADING", "LAZY")


def check_misc() -> None:
    """There is nothing to check before a network loads."""


config_env()
