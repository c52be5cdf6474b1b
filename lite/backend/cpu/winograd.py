"""Winograd's F(4, 3) down the rows of a blocked image: half the products of a 3x3 convolution.

Six combinations of every six rows are each convolved along the row, and mixed into four rows.
"""

import numpy as np

from lite.backend.cpu import blocks
from lite.backend.cpu.blocks import Convolution, Image
from lite.lower import arrays as a
from lite.lower.value import FLOAT

_ROWS = 4
# The polynomials are evaluated at 0, 1, -1, 2, -2 and infinity.
_POINTS = np.array([0, 1, -1, 2, -2])
# Each combination's rows above the tile, their distance and their weights.
_COMBINATIONS = (
    (1, 2, (4, -5, 1)),
    (0, 1, (-4, -4, 1, 1)),
    (0, 1, (4, -4, -1, 1)),
    (0, 1, (-2, -1, 2, 1)),
    (0, 1, (2, -1, -2, 1)),
    (0, 2, (4, -5, 1)),
)


def _evaluation(terms: int) -> np.ndarray:
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]]).astype(FLOAT)


def pays(c: Convolution) -> bool:
    """With few channels the combining costs more than it saves; with few pixels, the filters."""
    if not isinstance(c.x, Image) or c.groups > 1 or c.transposed or c.weight.shape[2:] != (3, 3):
        return False
    geometry = [tuple(c.geometry.get(name, ())) for name in ("strides", "dilations", "pads")]
    large = all(not isinstance(size, int) or size >= 14 for size in c.sizes)
    outputs, inputs = c.weight.shape[:2]
    return geometry == [(1, 1), (1, 1), (1,) * 4] and large and 1 / inputs + 1 / outputs <= 1 / 32


def compute(c: Convolution) -> Image:
    assert isinstance(c.x, Image)
    (height, width), channels = c.sizes, len(c.x.slots)
    tiles = (height + (_ROWS - 1)) // _ROWS
    mixing = _evaluation(3) / np.array([4, -6, -6, 24, 24, 1], FLOAT)[:, None]
    filters = mixing @ c.scaled_weight()
    x, sums = c.x.holding(c.x.whole()), []
    for index, (above, gap, weights) in enumerate(_COMBINATIONS):
        taps = np.tile(np.array(weights, FLOAT)[:, None], (channels, 1, 1, 1))
        below = (len(weights) - 1) * gap - above
        geometry = {"strides": (_ROWS, 1), "dilations": (gap, 1), "pads": (above, 0, below, 0)}
        rows = Convolution(x, taps, geometry, (tiles, width), groups=channels).compute()
        along = Convolution(rows, filters[:, :, [index]], {"pads": (0, 1) * 2}, (tiles, width))
        # Every result row takes the sum for the point 1 once.
        sums.append(along._replace(bias=c.bias if index == 1 else None).compute().whole())
    batch, count, _, _, block = blocks.opened(sums[0]).shape
    lines = [a.reshape(part, (batch * count * tiles, 1, width * block)) for part in sums]
    shape = (batch * count * tiles, _ROWS, width * block)
    y = sums[0].b.op("MatMul", _evaluation(_ROWS).T, a.concat(lines, 1), shape=shape)
    y = a.window(a.reshape(y, (batch, count, tiles * _ROWS, width, block)), 2, 0, height)
    image = blocks.packed(blocks.closed(y), len(c.weight))
    if c.residual is None and c.activation is None:
        return image
    return blocks.identity(image)._replace(residual=c.residual, activation=c.activation).compute()
