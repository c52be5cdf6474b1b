"""This module packs weights for the int8 convolutions. Every form gives exact sums.

`depthwise` and `winograd` serve the filters that `suits_depthwise` and `suits_winograd` accept.
`direct` serves any filter. It cuts the output channels into panels, and a panel's weights into
steps. A step has four bytes of weights for each channel of the panel, and names the place in the
window of the four input bytes that they multiply. Steps whose weights are all zero are left out.

With VNNI or NEON's dot products, the steps run as they are. Without those, the processor adds two
products of bytes in 16 bits, which can saturate. So a step with large weights is split in two, and
two steps with small weights are paired, which saves an instruction. If too many steps are split,
weights and inputs are widened to 16 bits instead, and a step holds two of each.

For example, take inputs up to 255 on x86, where two neighbouring weights of one sign may add up to
32767 // 255 = 128. Let one output channel have these four steps:

    (20, 30, 0, 0)   (20, 30, 0, 0)   (0, 0, 0, 0)   (100, 100, 0, 0)

The first two add up to 100, and are paired. The third is left out. The fourth adds up to 200, and
becomes (100, 0, 0, 0) and (0, 100, 0, 0), which both read the same input bytes.
"""

from typing import NamedTuple

import numpy as np

from lite.ir.dtypes import Array
from lite.ir.kernel_choices import Int8Algorithm, Operands
from lite.kernels.operands import aligned

_LARGEST_WINOGRAD_WEIGHT, _WINOGRAD_SUMS = 227, 2**25
_NO_STEPS = np.zeros(1, np.int32)


class Machine(NamedTuple):
    lanes: int
    dot_products: bool  # The processor has VNNI, or NEON's dot products.

    @property
    def panel(self) -> int:
        """Gives the number of output channels that a register block holds."""
        return self.lanes * (4 if self.lanes == 4 else 2)

    @property
    def signed_inputs(self) -> bool:
        return self.lanes == 4


class Inputs(NamedTuple):
    """An image holds bytes from `low` to `high`. The byte `zero` stands for 0, and pads it."""

    zero: int
    low: int = 0
    high: int = 255


class Packed(NamedTuple):
    algorithm: Int8Algorithm
    operands: Operands
    shift: int  # The kernel takes this from each input byte.
    weights: Array
    steps: Array = _NO_STEPS
    panel_steps: Array = _NO_STEPS


def in_panels(array: Array, machine: Machine) -> Array:
    """Adds channels of zeros after the last one, up to a whole panel."""
    spare = -len(array) % machine.panel
    return np.pad(array, [(0, spare)] + [(0, 0)] * (array.ndim - 1)) if spare else array


def starts(weight: Array, bias: Array, zero: int, shift: int) -> Array:
    """Gives the numbers that the sums start from.

    The kernel multiplies `x - shift` where the layer means `x - zero`, so each bias gains
    `shift - zero` times the sum of its weights.
    """
    if shift == zero:
        return bias
    totals = weight.reshape(len(weight), -1).sum(1, np.int32)
    return np.asarray(bias + totals * np.int32(shift - zero))  # It wraps, as the kernel's sums do.


def suits_depthwise(weight: Array, bias: Array) -> bool:
    """Says whether every sum, with what it starts from, stays within float32's exact 2**24."""
    sizes = abs(weight.reshape(len(weight), -1).astype(np.int64)).sum(1)
    return bool((2 * 255 * sizes + abs(bias.astype(np.int64))).max() <= 2**24)


def depthwise(weight: Array, machine: Machine) -> Packed:
    taps = in_panels(weight.reshape(len(weight), -1), machine)
    packed = aligned(taps.size // machine.panel, machine.panel)
    panels = taps.reshape(-1, machine.panel, taps.shape[1]).transpose(0, 2, 1)
    packed.reshape(panels.shape)[...] = panels
    return Packed(Int8Algorithm.DEPTHWISE, Operands.WORDS, 0, packed)


def suits_winograd(weight: Array, x: Inputs, machine: Machine) -> bool:
    """Says whether the kernel takes this dense 3x3 filter, and no input can make its sums wrap."""
    if weight.shape[1] % 2 or weight.shape[1] < 2 * machine.lanes:
        return False
    sizes = abs(weight.reshape(len(weight), -1).astype(np.int16))
    largest = int(sizes.sum(1, np.int64).max()) * max(abs(x.low - x.zero), abs(x.high - x.zero))
    return bool(sizes.max() <= _LARGEST_WINOGRAD_WEIGHT and largest < _WINOGRAD_SUMS)


def _spread(taps: Array, made: Array) -> None:
    """Writes 24 times F(4, 3)'s transform of three taps. The last is halved, to fit 16 bits."""
    first, middle, last = taps
    near, far, twice = first + last, first + 4 * last, 2 * middle
    made[0], made[1], made[2] = 6 * first, -4 * (near + middle), 4 * (middle - near)
    made[3], made[4], made[5] = far + twice, far - twice, 12 * last


def winograd(weight: Array, x: Inputs, machine: Machine) -> Packed:
    panel, pairs = machine.panel, weight.shape[1] // 2
    filters = in_panels(weight, machine).reshape(-1, panel, pairs, 2, 3, 3)
    packed = aligned(len(filters) * 36 * pairs, panel).view(np.int32)
    tiles = packed.view(np.int16).reshape(len(filters), 6, 6, -1)
    rows = np.empty((6, 3, tiles.shape[3]), np.int16)
    for own, tile in zip(filters, tiles, strict=True):
        _spread(own.transpose(3, 4, 1, 0, 2).astype(np.int16, "C").reshape(3, 3, -1), rows)
        _spread(rows.swapaxes(0, 1), tile.swapaxes(0, 1))
    return Packed(Int8Algorithm.WINOGRAD, Operands.WORDS, x.zero, packed)


def direct(
    weight: Array, groups: int, dilations: tuple[int, ...], x: Inputs, machine: Machine
) -> Packed:
    """Packs any filter. `weight` is (outputs, inputs of a group, height, width), int8 or int16."""
    if weight.dtype == np.int8:
        low, high = min(x.low, x.zero), max(x.high, x.zero)
        shift = (low + high + 1) // 2 if machine.signed_inputs else low
        quads, places = _steps(weight, groups, dilations, machine)
        if machine.dot_products:
            return Packed(Int8Algorithm.DIRECT, Operands.ANY_BYTES, shift, *_listed(quads, places))
        largest = max(high - shift, shift - low, 1)
        if lists := _without_saturation(quads, places, largest, machine.signed_inputs):
            return Packed(Int8Algorithm.DIRECT, Operands.SAFE_BYTES, shift, *lists)
    pairs, places = _steps(weight.astype(np.int16), groups, dilations, machine)
    return Packed(Int8Algorithm.DIRECT, Operands.WORDS, x.zero, *_listed(pairs, places))


def _steps(
    weight: Array, groups: int, dilations: tuple[int, ...], machine: Machine
) -> tuple[Array, Array]:
    """Cuts a filter into steps. A panel reads only the channels of its own groups.

    It gives the weights as int32 (panel, step, channel), and each step's row and element in the
    window as (panel, step, 2).
    """
    (outputs, reads, rows, columns), panel = weight.shape, machine.panel
    channels, each = reads * groups, 4 // weight.itemsize
    group = np.arange(outputs) // (outputs // groups)
    first = group[::panel].copy()
    group -= np.repeat(first, panel)[:outputs]
    span = (int(group.max()) + 1) * reads
    # A row of the window is one run of elements, unless there are gaps in it.
    runs = 1 if span == channels and dilations[1] == 1 and not first.any() else columns
    length = columns * span // runs
    wide = np.zeros((len(first) * panel, rows, runs, length + -length % each), weight.dtype)
    taps = weight.transpose(0, 2, 3, 1)
    if groups > 1:
        taps, narrow = np.zeros((outputs, rows, columns, span // reads, reads), weight.dtype), taps
        taps[np.arange(outputs), :, :, group] = narrow
    if runs == 1 and length % each == 0:
        wide[:outputs].reshape(taps.shape)[...] = taps
    else:
        wide[:outputs, ..., :length] = taps.reshape(outputs, rows, runs, length)
    places = np.empty((len(first), rows, runs, wide.shape[3] // each, 2), np.int32)
    places[..., 0] = np.arange(rows)[:, None, None] * dilations[0]
    elements = np.add.outer(np.arange(runs) * dilations[1] * channels, np.arange(0, length, each))
    places[..., 1] = elements + (first * reads)[:, None, None, None]
    steps = wide.reshape(len(first), panel, -1).view(np.int32).transpose(0, 2, 1)
    return np.ascontiguousarray(steps), places.reshape(len(first), -1, 2)


Lists = tuple[Array, Array, Array]  # These are the weights, the steps and the panels' steps.


def _listed(steps: Array, places: Array) -> Lists:
    """Lists the steps as the kernel takes them, without those whose weights are all zero."""
    panels, indices = np.nonzero(steps.any(2))
    return _gathered(steps, places, panels, indices, np.zeros(len(steps), int))


def _gathered(steps: Array, places: Array, panels: Array, indices: Array, paired: Array) -> Lists:
    chosen = panels * steps.shape[1] + indices
    weights = aligned(len(chosen), steps.shape[2]).view(np.int32)
    np.take(steps.reshape(-1, steps.shape[2]), chosen, 0, weights, "clip")
    ends = np.cumsum(np.bincount(panels, minlength=len(steps)))
    starts = np.ascontiguousarray(places.reshape(-1, 2)[chosen].T)
    return weights, starts, np.stack([ends, paired], 1).astype(np.int32)


def _without_saturation(quads: Array, places: Array, largest: int, signed: bool) -> Lists | None:
    """Arranges the steps so that no sum in 16 bits saturates, for input bytes up to `largest`.

    The module's docstring has an example. Each panel lists its paired steps first, as the kernel
    expects. The result is None if operands of 16 bits would take fewer instructions.
    """
    weights, limit, count = quads.view(np.int8), 32767 // largest, quads.shape[1]
    # Each side is read as unsigned bytes, in which the size of -128 fits.
    positive = np.maximum(weights, 0)
    sides = [abs(weights)] if signed else [positive, positive - weights]
    used = np.asarray(quads.any(2))
    split, paired = np.zeros_like(used), np.zeros_like(used)
    even, odd = slice(0, count - 1, 2), slice(1, count, 2)
    fits = used[:, even] & used[:, odd]
    for side in sides:
        pairs = side.view(np.uint16)
        loads = (pairs & 255) + (pairs >> 8)
        split |= loads.max(2) > limit
        fits &= (loads[:, even] + loads[:, odd]).max(2) <= limit
    paired[:, even] = paired[:, odd] = fits
    if 3 * (used.sum() + split.sum()) - paired.sum() / 2 > 4 * used.sum():
        return None
    panels, indices = np.nonzero(used)
    extra_panels, extra_indices = np.nonzero(split)
    # A step's kind is 0 if it is paired, 1 if it is plain, and 2 or 3 for a half of a split one.
    kinds = np.concatenate([np.where(paired[used], 0, 1 + split[used]), np.full(split.sum(), 3)])
    panels, indices = np.append(panels, extra_panels), np.append(indices, extra_indices)
    order = np.argsort(4 * panels + kinds, kind="stable")
    lists = _gathered(quads, places, panels[order], indices[order], paired.sum(1))
    lists[0].view(np.uint32)[kinds[order] == 2] &= 0x00FF00FF
    lists[0].view(np.uint32)[kinds[order] == 3] &= 0xFF00FF00
    return lists
