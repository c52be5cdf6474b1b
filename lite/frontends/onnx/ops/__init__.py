"""Holds one function for each ONNX operator that a pass can use. See `registry.py`."""

from lite.frontends.onnx.ops import (
    elementwise,
    norms,
    products,
    quantized,
    resizing,
    shapes,
    windows,
)
from lite.frontends.onnx.registry import IMPORTS

__all__ = [
    "IMPORTS",
    "elementwise",
    "norms",
    "products",
    "quantized",
    "resizing",
    "shapes",
    "windows",
]
