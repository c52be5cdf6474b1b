"""Implements the front end for ONNX files.

`reader` turns a file into an `OperatorGraph`, and `importer` turns that into nodes for given input
shapes. `ops` has a function for each operator that a pass can use. Every other node stays opaque.
This module tells an ONNX file by its content, and does not import `onnx`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from lite.frontends.onnx.side_files import SideFiles

# It takes a model, and returns the type and the sizes of each output in the runtime's own words.
Inference = Callable[[bytes], Sequence[tuple[str, Sequence[int | str | None]]]]

# An export keeps the dump's input shapes under this key of its metadata, as JSON lists by name.
FIRST_SHAPES = "lite.input_shapes.v1"
_SECOND_FIELDS = b"\x12\x1a\x22\x28\x32\x3a\x42\x72"  # the tags of a model's other fields


class Surroundings(NamedTuple):
    """Holds what an ONNX file needs from outside itself."""

    side_files: SideFiles
    infer: Inference  # It is asked about the operators that the `onnx` package does not know.


def is_onnx(data: memoryview) -> bool:
    """Tells whether bytes start as an ONNX file does, with its version and a second field."""
    return len(data) > 2 and data[0] == 8 and 0 < data[1] < 64 and data[2] in _SECOND_FIELDS
