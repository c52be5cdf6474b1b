"""Says where Winograd's algorithm pays for a convolution, in float and in int8.

`exactness.py` says where it must not be used. For a float filter that is not transformed ahead of
time, `winograd_pays` in lite/kernels/src makes the last choice, with the sizes of each run.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from lite.compiler.cpu import exactness
from lite.compiler.cpu.blocks import BlockedLayer
from lite.ir.kernel_choices import ConvAlgorithm
from lite.ir.quantized_layers import QuantizedConv
from lite.ir.value import Sizes
from lite.kernels import operands
from lite.kernels.int8_operands import Machine
from lite.settings import Settings

_MOST_TRANSFORMED = 36 * 256 * 256  # numbers in a transformed filter, which take 9 MB
_USUAL_SIZE = 40  # It stands for an unknown height or width.


def float_algorithm(c: BlockedLayer, settings: Settings) -> ConvAlgorithm:
    outputs, inputs, *window = c.weight.shape
    steps, sides = operands.window(window, c.geometry), operands.winograd_sides(window)
    if not (c.image and sides) or steps[2:4] != [1, 1]:
        return ConvAlgorithm.DIRECT
    if (
        "direct_convolutions" in settings.variants
        or c.is_exposed
        or exactness.is_designed(c.weight)
    ):
        return ConvAlgorithm.DIRECT
    down, across = (_along(c, axis, side, steps[axis::2]) for axis, side in enumerate(sides))
    tiles = down.tiles * across.tiles * (c.shape[0] if isinstance(c.shape[0], int) else 1)
    gain = down.gain * across.gain
    blocks_out = c.width * c.phases // c.block
    each = 10 if window == [3, 3] else 16  # instructions, for one position of a span or a block
    transforms = each * (len(c.image.spans(c.groups)) + blocks_out)
    pays = 1 + transforms / (inputs * blocks_out) <= gain * 7 / 8
    fits = outputs * inputs * math.prod(sides) <= _MOST_TRANSFORMED
    # With fewer tiles, reading a transformed filter takes longer than transforming it.
    least = (math.prod(sides) / math.prod(window)) ** 2
    is_worth = tiles >= least and pays and fits
    return ConvAlgorithm.TRANSFORMED if is_worth else ConvAlgorithm.FASTEST


class _Axis(NamedTuple):
    tiles: int
    gain: float  # the direct sum's products within the image, over Winograd's


def _along(c: BlockedLayer, axis: int, side: int, window: Sequence[int]) -> _Axis:
    """Cuts an axis into tiles, as `tiling_of` does in lite/kernels/src."""
    (taps, _, gap, before, after), stated = window, c.x.shape[2 + axis]
    size = stated if isinstance(stated, int) else _USUAL_SIZE
    results = max(size + before + after - (taps - 1) * gap, 1)
    tiles, short = (min(gap, results) * -(-results // (gap * n)) for n in (side - taps + 1, 3))
    points = side - (c.weight.shape[2:] == (3, 3) and short == tiles)
    starts = (tap * gap - before for tap in range(taps))
    products = sum(max(min(size, start + results) - max(start, 0), 0) for start in starts)
    return _Axis(tiles, products / (tiles * points))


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
