"""Provides the Python API of MegEngine Lite 1.13, on top of `lite`.

There is no `__all__`: programs rely on a star import to bring in ctypes, `np` and `os` too.
"""

# ruff: noqa: E402, F401, F403
import os
from ctypes import *

import numpy as np

from lite_capi.shadowing import find_lite as _find_lite

_find_lite()

from megenginelite.base import *
from megenginelite.base import config_env, version
from megenginelite.global_setting import *
from megenginelite.network import *
from megenginelite.struct import *
from megenginelite.tensor import *
from megenginelite.utils import *

__version__ = version


def check_misc() -> None:
    """Does nothing, since there is nothing to check before a network loads."""


config_env()
