"""Quantized models with the checksums of MegEngine's outputs: NAME.mge and NAME.json.

`reference/record_int8.py` records them. Their inputs are made here, and hold whole numbers.
"""

import zlib
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).with_name("exact")


def feed(shapes):
    """`first` and `second` make every pair of bytes. Any other input is noise over all bytes."""
    steps = np.arange(-128, 128, dtype=np.float32)
    pairs = dict(zip(("first", "second"), np.meshgrid(steps, steps), strict=True))
    return {
        name: pairs[name].reshape(shape)
        if name in pairs
        else np.random.RandomState(len(name)).choice(steps, shape)
        for name, shape in shapes.items()
    }


def checksum(array):
    return zlib.crc32(np.ascontiguousarray(array).tobytes())
