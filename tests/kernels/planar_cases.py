"""Random calls of the operators on planar images."""

import numpy as np

from kernels import plain
from kernels.cases import Case
from kernels.hosts import Call
from lite.kernels import operands

# numpy's names for the borders, in the kernel's order.
BORDERS = ("edge", "constant", "wrap", "symmetric", "reflect")
REACH = 40  # samples lie up to so far outside


def remap(m):
    x, border, sizes = m.image(m.number(3, 9)), m.number(5) - 1, (m.number(3, 30), m.number(3, 30))
    spans = np.array(x.shape[:1:-1]) + 2 * m.pick(0, REACH - 2)
    places = (m.rng.random((len(x), *sizes, 2)) - 0.5) * spans + np.array(x.shape[:1:-1]) / 2
    places = np.where(m.rng.random(places.shape) < 0.2, places.round(), places).astype("f")
    fill = {"constant_values": 1.5} if BORDERS[border] == "constant" else {}
    padded = np.pad(x.astype("d"), [(0, 0)] * 2 + [(REACH, REACH)] * 2, BORDERS[border], **fill)
    whole, items = np.floor(places), np.arange(len(x))[:, None, None]
    (left, top), part = np.moveaxis(whole.astype(int) + REACH, -1, 0), places.astype("d") - whole
    want = sum(
        padded[items, :, top + i, left + j] * abs(1 - part - (j, i)).prod(-1, keepdims=True)
        for i, j in np.ndindex(2, 2)
    )
    call = Call("Remap", [x, places], {"border": [border], "fill": [1.5]})
    return Case(call, want.transpose(0, 3, 1, 2), None)


def patches(m):
    x, size = m.image(m.number(5)), m.pick(m.window(), (m.number(20), 17))
    geometry = m.geometry(x.shape[2:], size)
    call = Call("Patches", [x], {"window": operands.window(size, geometry)})
    return Case(call, plain.windows(x, size, **geometry), None)


def channel_dot(m):
    shape = (m.pick(1, 2), m.number(3, 70), m.number(9), m.number(5, 40, 150))
    pair, margins = [m.normal(*shape) for _ in "ab"], m.rng.integers(3, size=(2, 4)).tolist()
    wide = [
        np.pad(x, [(0, 0), (0, 0), own[::2], own[1::2]], constant_values=np.nan)
        for x, own in zip(pair, margins, strict=True)
    ]
    call = Call("ChannelDot", wide, {"margins": margins[0] + margins[1], "divisor": [3.0]})
    return Case(call, (pair[0].astype("d") * pair[1]).sum(1, keepdims=True) / 3, None)


KINDS = [remap, patches, channel_dot]
