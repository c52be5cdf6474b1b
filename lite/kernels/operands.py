"""This module puts attributes and weights in the forms that the float kernels take."""

import bisect
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lite.ir.dtypes import Array
from lite.ir.kernel_choices import ActivationKind, in_capitals

CACHE_LINE = 64  # A kernel is slower when each load of weights straddles two lines.

# These are the finite points of src/winograd_transforms.h, by the side of a patch.
_POINTS = {1: (), 6: (0, 0.75, -0.75, 1.5, -1.5), 8: (0, 0.5, -0.5, 1, -1, 2, -2)}
_MIN_GAIN = 1e-20  # A NaN must be seen even in a channel whose weights are all 0.

Activation = tuple[str, Sequence[float]]  # This is a name such as LeakyRelu, and its numbers.


class Span(NamedTuple):
    """A span is channels that follow each other in one block of one part of an image."""

    part: int
    slot: int
    channels: int


def spans(slots: Array, widths: Sequence[int], lanes: int, groups: int = 1) -> list[Span]:
    """Joins channels into spans, none of which reaches from one group into the next.

    `slots` has the channels' places in parts of these widths, end to end.
    """
    is_first = slots % lanes == 0
    is_first[1:] |= slots[1:] - slots[:-1] != 1
    is_first[:: len(slots) // groups] = True
    starts, firsts = np.flatnonzero(is_first).tolist(), [0, *itertools.accumulate(widths)]
    found = []
    for start, stop in itertools.pairwise([*starts, len(slots)]):
        part = bisect.bisect(firsts, slot := int(slots[start])) - 1
        found.append(Span(part, slot - firsts[part], stop - start))
    return found


def slots_by_span(found: Sequence[Span], lanes: int) -> Array:
    """Gives the channels' slots when each span has a block to itself and keeps its lanes."""
    firsts = [block * lanes + span.slot % lanes for block, span in enumerate(found)]
    pairs = zip(firsts, found, strict=True)
    return np.concatenate([first + np.arange(span.channels) for first, span in pairs])


def window(size: Sequence[int], geometry: Mapping[str, Any]) -> list[int]:
    """Gives the attribute `window`. `geometry` has ONNX's strides, dilations and pads.

    The dilation of a single tap is dropped, or it would hide a pointwise window.
    """
    gaps = [
        gap if n > 1 else 1 for n, gap in zip(size, geometry.get("dilations", (1, 1)), strict=True)
    ]
    strides, pads = geometry.get("strides", (1, 1)), geometry.get("pads", (0,) * 4)
    return list(map(int, (*size, *strides, *gaps, *pads)))


def activations(*stages: Activation | None) -> dict[str, Any]:
    kinds, pairs = [], list[float]()
    for name, numbers in (stage or ("Identity", ()) for stage in stages):
        if name == "Relu":
            name, numbers = "Clip", (0, np.inf)
        elif name == "HardSwish":
            numbers = (1 / 6, 0.5)
        elif name == "PRelu":  # Its slopes go with the bias.
            name, numbers = "Prelu", ()
        kinds.append(ActivationKind[in_capitals(name)])
        pairs += map(float, (*numbers, 0, 0)[:2])
    return {"activations": kinds, "activation_numbers": pairs}


def aligned(*shape: int) -> Array:
    size = 4 * int(np.prod(shape))
    memory = np.empty(size + CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE :][:size].view(np.float32).reshape(shape)


def pack_filter(weight: Array, counts: Sequence[int], lanes: int) -> Array:
    """Lays a filter out as (block, span, tap, channel of the span, lane).

    `weight` is (outputs, inputs, height, width), and its outputs fill whole blocks. `counts` has
    the channels of each span of the input. With groups, it has those of one group after the other,
    and each group fills whole blocks. A depthwise filter has one input.
    """
    outputs, inputs, height, width = weight.shape
    groups, taps = sum(counts) // inputs, height * width
    packed = aligned(outputs // lanes, inputs * taps, lanes)
    blocks, done = len(packed) // groups, 0
    owners = (np.cumsum(counts) - 1) // inputs if groups > 1 else [0] * len(counts)
    for (group, count), alike in itertools.groupby(zip(owners, counts, strict=True)):
        number, start = len(list(alike)), done % inputs
        stop, done = start + number * count, done + number * count
        part = weight[group * blocks * lanes :][: blocks * lanes, start:stop]
        place = packed[group * blocks :][:blocks, start * taps : stop * taps]
        turned = part.reshape(blocks, lanes, number, count, taps).transpose(0, 2, 4, 3, 1)
        place.reshape(turned.shape)[...] = turned
    return packed


def pack_narrow_groups(weight: Array, lanes: int) -> Array:
    """Lays a filter out as (block, row of taps, input of the group, column of taps, lane)."""
    return pack_filter(weight.swapaxes(1, 2), [1] * weight.shape[2], lanes)


def pack_few_outputs(weight: Array, found: Sequence[Span], lanes: int) -> Array:
    """Lays a filter out as (span and tap, output, lane), with each input in its own lane."""
    outputs, inputs = weight.shape[:2]
    wide = np.zeros((outputs, len(found) * lanes, weight[0, 0].size), np.float32)
    wide[:, slots_by_span(found, lanes)] = weight.reshape(outputs, inputs, -1)
    packed = aligned(len(found), wide.shape[2], outputs, lanes)
    packed[...] = wide.reshape(outputs, len(found), lanes, -1).transpose(1, 3, 0, 2)
    return packed.reshape(-1, outputs, lanes)


def in_pixel_lanes(vector: Array, lanes: int) -> Array:
    """Repeats a number for each output over the lanes that `src/few_outputs.c` gives its pixels."""
    return np.resize(vector.repeat(lanes >> (len(vector) - 1).bit_length()), lanes)


def pack_matrix(weight: Array, lanes: int) -> Array:
    """Lays a matrix (outputs, inputs) out as (block, input, lane), with zeros in the last block."""
    (whole, rest), inputs = divmod(len(weight), lanes), weight.shape[1]
    packed = aligned(whole + bool(rest), inputs, lanes)
    packed[:whole] = weight[: whole * lanes].reshape(whole, lanes, inputs).swapaxes(1, 2)
    packed[whole:, :, :rest], packed[whole:, :, rest:] = weight[whole * lanes :].T, 0
    return packed


def winograd_sides(size: Sequence[int]) -> tuple[int, int] | None:
    """Gives the height and width of Winograd's patch for a window, or None if it has none."""
    height, width = size
    if 1 in size:
        return ((1, 8) if height == 1 else (8, 1)) if 3 <= height * width <= 7 else None
    return (6, 6) if height == width <= 5 else None


def transform_filter(weight: Array, lanes: int) -> Array:
    """Transforms a filter for Winograd's algorithm, as (block, position, channel, lane)."""
    outputs, inputs, *size = weight.shape
    down, across = (
        np.vstack([np.vander(_POINTS[side], taps, increasing=True), np.eye(taps)[-1]])
        for side, taps in zip(winograd_sides(size) or (), size, strict=True)
    )
    matrix = np.kron(down, across).astype(np.float32)
    taps = pack_filter(weight, [inputs], lanes).reshape(outputs // lanes, matrix.shape[1], -1)
    transformed = aligned(outputs // lanes, len(matrix), inputs * lanes)
    np.matmul(matrix, taps, out=transformed)
    return transformed.reshape(outputs // lanes, -1, lanes)


def channel_gains(weight: Array, groups: int = 1) -> list[float]:
    """Says how much a filter makes of each input channel, for `src/winograd_guard.h`.

    A channel's gain is its mean share of the squared weights of an output in its group.
    """
    flat = weight.reshape(groups, len(weight) // groups, -1)
    with np.errstate(all="ignore"):
        scales = np.nan_to_num(1 / np.vecdot(flat, flat) / flat.shape[1], posinf=0)
        shares = np.einsum("go,gok,gok->gk", scales, flat, flat)
    gains: list[float] = np.fmax(
        shares.reshape(groups * weight.shape[1], -1).sum(1), _MIN_GAIN
    ).tolist()
    return gains
