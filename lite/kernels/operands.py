"""This module puts attributes and weights in the forms that the float kernels take."""

import bisect
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lite.ir.dtypes import Array
from lite.ir.kernel_choices import ActivationKind, in_capitals

CACHE_LINE = 64  # A kernel is slower when each load of weights straddles two lines.

_POINTS = (0, 0.75, -0.75, 1.5, -1.5)  # These are the points of src/winograd_transforms.h.
_MIN_GAIN = 1e-20  # A NaN must be seen even in a channel whose weights are all 0.

Activation = tuple[str, Sequence[float]]  # This is a name such as LeakyRelu, and its numbers.


class Span(NamedTuple):
    """A span is channels that follow each other in one block of one part of an image."""

    part: int
    slot: int
    channels: int


def spans(slots: Array, widths: Sequence[int], lanes: int) -> list[Span]:
    """Groups channels into spans. `slots` has their places in parts of these widths, end to end."""
    is_first = slots % lanes == 0
    is_first[0], is_first[1:] = True, is_first[1:] | (slots[1:] - slots[:-1] != 1)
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
    """Gives the attribute `window`. `geometry` has ONNX's strides, dilations and pads."""
    steps = [geometry.get(name, (1, 1)) for name in ("strides", "dilations")]
    return list(map(int, itertools.chain(size, *steps, geometry.get("pads", (0,) * 4))))


def activations(*stages: Activation | None) -> dict[str, Any]:
    kinds, pairs = [], list[float]()
    for name, numbers in (stage or ("Identity", ()) for stage in stages):
        if name == "Relu":
            name, numbers = "Clip", (0, np.inf)
        elif name == "HardSwish":
            numbers = (1 / 6, 0.5)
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
    the channels of each span of the input. A depthwise filter has one input.
    """
    outputs, inputs, height, width = weight.shape
    blocks, taps, start = outputs // lanes, height * width, 0
    packed = aligned(blocks, inputs * taps, lanes)
    for count, alike in itertools.groupby(counts):
        number = len(list(alike))
        stop = start + number * count
        part = weight[:, start:stop].reshape(blocks, lanes, number, count, taps)
        place = packed[:, start * taps : stop * taps].reshape(blocks, number, taps, count, lanes)
        place[...], start = part.transpose(0, 2, 4, 3, 1), stop
    return packed


def transform_filter(weight: Array, lanes: int) -> Array:
    """Transforms a 3x3 filter for Winograd's algorithm, as (block, position, channel, lane)."""
    outputs, inputs = weight.shape[:2]
    along = np.vstack([np.vander(_POINTS, 3, increasing=True), (0, 0, 1)]).astype(np.float32)
    taps = pack_filter(weight, [inputs], lanes).reshape(outputs // lanes, 9, -1)
    transformed = aligned(outputs // lanes, 36, inputs * lanes)
    np.matmul(np.kron(along, along), taps, out=transformed)
    return transformed.reshape(outputs // lanes, -1, lanes)


def channel_gains(weight: Array) -> list[float]:
    """Says how much a filter makes of each input channel, for `src/winograd_guard.h`.

    A channel's gain is its mean share of the squared weights of an output.
    """
    flat = weight.reshape(len(weight), -1)
    with np.errstate(all="ignore"):
        scales = np.nan_to_num(1 / np.vecdot(flat, flat) / len(flat), posinf=0)
        shares = np.einsum("o,ok,ok->k", scales, flat, flat).reshape(weight.shape[1], -1).sum(1)
    gains: list[float] = np.fmax(shares, _MIN_GAIN).tolist()
    return gains
