"""Says where Winograd's algorithm pays for a 3x3 convolution, in float and in int8.

`exactness.py` says where it must not be used. For a float filter that is not transformed ahead of
time, `winograd_pays` in lite/kernels/src makes the last choice, with the sizes of each run.
"""

import math

from lite.compiler.cpu import exactness
from lite.compiler.cpu.blocks import BlockedLayer
from lite.ir.kernel_choices import ConvAlgorithm
from lite.ir.quantized_layers import QuantizedConv
from lite.ir.value import Sizes
from lite.kernels import operands
from lite.kernels.int8_operands import Machine
from lite.settings import Settings

_MOST_TRANSFORMED = 256 * 256  # inputs times outputs; such a filter grows by 7 MB


def float_algorithm(c: BlockedLayer, settings: Settings) -> ConvAlgorithm:
    window, (outputs, inputs) = operands.window(c.weight.shape[2:], c.geometry), c.weight.shape[:2]
    if c.is_shuffled or not c.image or window[:4] != [3, 3, 1, 1]:
        return ConvAlgorithm.DIRECT
    if (
        "direct_convolutions" in settings.variants
        or c.is_exposed
        or exactness.is_designed(c.weight)
    ):
        return ConvAlgorithm.DIRECT
    sides = zip(c.shape[2:], window[4:6], strict=True)
    has_tiles = all(n > 8 * gap if isinstance(n, int) else gap <= 2 for n, gap in sides)
    blocks_out = c.width // c.block
    pays = inputs * blocks_out >= 4 * (len(c.image.spans()) + blocks_out)
    fits = outputs * inputs <= _MOST_TRANSFORMED
    return ConvAlgorithm.TRANSFORMED if has_tiles and pays and fits else ConvAlgorithm.FASTEST


def pays_in_int8(c: QuantizedConv, sizes: Sizes, machine: Machine, settings: Settings) -> bool:
    """Tells whether Winograd's algorithm pays for an int8 convolution.

    It needs about a quarter of the products, in 16 bits, but eight times the weights' memory.
    """
    outputs, inputs, *window = map(int, c.weight.shape)
    is_plain = c.geometry.strides == c.geometry.dilations == (1, 1) and c.groups == 1
    if not is_plain or window != [3, 3] or min(outputs, inputs) < 16:
        return False
    if settings.low_memory or "direct_convolutions" in settings.variants:
        return False
    if machine.dot_products and machine.signed_inputs:  # NEON has no dot product of 16 bits.
        return False
    known = [size for size in sizes if isinstance(size, int)]
    if len(known) < 2:
        return outputs * inputs <= (128 if machine.dot_products else 256) ** 2
    return min(known) >= 4 and math.prod(known) >= (24 if machine.dot_products else 12) ** 2
