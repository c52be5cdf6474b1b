"""Numbers the choices that the kernels' attributes hold.

The C source takes them from lite/kernels/src/choices.h, which running this module writes.
"""

import re
from enum import IntEnum
from pathlib import Path

HEADER = Path(__file__).parents[1] / "kernels/src/choices.h"


class ActivationKind(IntEnum):
    """Names an activation, which comes with two numbers, alpha and beta.

    They are the bounds of CLIP, the slope of LEAKY_RELU, the line in HARD_SIGMOID and HARD_SWISH,
    and the factor in SILU's x sigmoid(alpha x). PRELU has a slope for each channel, and those
    follow the biases in their operand.
    """

    IDENTITY = 0
    CLIP = 1
    LEAKY_RELU = 2
    HARD_SIGMOID = 3
    HARD_SWISH = 4
    SIGMOID = 5
    SILU = 6
    TANH = 7
    GELU = 8
    GELU_TANH = 9
    PRELU = 10


class ResidualPlace(IntEnum):
    """Says where an epilogue adds its residual."""

    NONE = 0
    BEFORE_ACTIVATION = 1
    AFTER_ACTIVATION = 2


class ConvAlgorithm(IntEnum):
    """Says how a float convolution is computed.

    With FASTEST the kernel chooses. TRANSFORMED is Winograd's, with a filter transformed ahead.
    """

    FASTEST = 0
    DIRECT = 1
    WINOGRAD = 2
    TRANSFORMED = 3


class DepthwiseMode(IntEnum):
    """Says what a sliding window computes.

    A GATE multiplies each plane by one number. The means divide a filter's sums by their counts.
    """

    FILTER = 0
    MAXIMUM = 1
    GATE = 2
    MEAN = 3
    MEAN_WITHOUT_PADDING = 4


class Interpolation(IntEnum):
    """Says how a resize reads its input. All but NEAREST are bilinear, with ONNX's coordinates."""

    NEAREST = 0
    HALF_PIXEL = 1
    ASYMMETRIC = 2
    ALIGN_CORNERS = 3


class Int8Algorithm(IntEnum):
    """Says how an int8 convolution is computed, and so how its weights are packed."""

    DIRECT = 0
    WINOGRAD = 1
    DEPTHWISE = 2


class Operands(IntEnum):
    """Says what an int8 kernel multiplies.

    WORDS have 16 bits on both sides. SAFE_BYTES have weights for which the sums of byte pairs fit
    16 bits. ANY_BYTES need the processor's dot products.
    """

    WORDS = 0
    SAFE_BYTES = 1
    ANY_BYTES = 2


class PoolMode(IntEnum):
    """Says what an int8 pooling takes of each window."""

    MAXIMUM = 0
    MEAN = 1
    MEAN_WITHOUT_PADDING = 2


class Border(IntEnum):
    """Says what a remap reads outside the image. The names are OpenCV's."""

    REPLICATE = 0
    CONSTANT = 1
    WRAP = 2
    REFLECT = 3
    REFLECT_101 = 4


def in_capitals(name: str) -> str:
    """Spells a name such as LeakyRelu as LEAKY_RELU."""
    return re.sub(r"(?<=.)(?=[A-Z])", "_", name).upper()


def header() -> str:
    """Returns the text of the header. Each name there starts with that of its type."""
    lines = [
        "/* lite/ir/kernel_choices.py writes and explains this file. */",
        "#pragma once",
    ]
    for kind in (k for k in IntEnum.__subclasses__() if k.__module__ == __name__):
        prefix = in_capitals(kind.__name__)
        lines += ["", "typedef enum {"]
        lines += [f"    {prefix}_{member.name} = {member.value}," for member in kind]
        lines += [f"}} {kind.__name__};", f"enum {{ {prefix}_COUNT = {len(kind)} }};"]
    return "\n".join([*lines, ""])


if __name__ == "__main__":
    HEADER.write_text(header())
