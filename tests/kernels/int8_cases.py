"""Random calls of each int8 operator, with the very results that they should give."""

from typing import NamedTuple

import numpy as np

from kernels.hosts import Call
from lite.kernels import int8_operands as packing
from lite.kernels import operands

F = np.float32


class Case(NamedTuple):
    call: Call
    want: np.ndarray


def windows(x, window, fill):
    """(item, row, column, channel, row of the window, column of the window)"""
    size, strides, gaps, pads = np.reshape(window, (4, 2)).tolist()
    x = np.pad(x, [(0, 0), pads[:1] * 2, pads[1:] * 2, (0, 0)], constant_values=fill)
    reach = [(n - 1) * gap + 1 for n, gap in zip(size, gaps, strict=True)]
    every = np.lib.stride_tricks.sliding_window_view(x, reach, (1, 2))
    return every[:, :: strides[0], :: strides[1], :, :: gaps[0], :: gaps[1]]


def sums_of(x, weight, window, groups):
    """In float64, which holds them exactly."""
    patches = windows(x.astype(float), window, 0)
    rows = patches.reshape(-1, groups, weight[0].size).transpose(1, 0, 2)
    sums = rows @ weight.reshape(groups, -1, weight[0].size).transpose(0, 2, 1).astype(float)
    return sums.transpose(1, 0, 2).reshape(*patches.shape[:3], -1).astype(np.int64)


def rounded(x, factor, grid):
    zero, low, high, mode = grid
    if mode & 2:
        whole = np.rint(x / F(factor) if mode & 1 else x * F(factor))
    elif mode:
        steps = (x / F(factor)).astype(float)
        whole = np.trunc(steps + np.copysign(0.5, steps))
    else:
        whole = np.trunc(x * F(factor) + np.copysign(F(0.5), x))
    return np.clip(np.nan_to_num(whole, nan=-999) + zero, low, high).astype(np.uint8)


def random_bytes(m, shape, low=0, high=255):
    """Often only the extremes, where products saturate."""
    if m.pick(0, 1):
        return m.rng.choice(np.array([low, high, high], np.uint8), shape)
    return m.rng.integers(low, high, shape, np.uint8, endpoint=True)


def random_filter(m, *shape):
    match m.number(6):
        case 1:
            return m.rng.choice(np.array([-128, 127], np.int8), shape)
        case 2:
            return m.rng.integers(-255, 256, shape, np.int16)
    weight = m.normal(*shape) * m.pick(8, 25, 45)
    weight[m.rng.random(shape) < 0.002] = m.pick(-128, 127)
    weight[:, m.rng.random(shape[1]) < m.pick(0, 0, 0.8)] = 0
    return weight.clip(-128, 127).astype(np.int8)


def random_grid(m, mode=0):
    zero = m.pick(128, 128, 0, 77)
    return [zero, *m.pick((0, 255), (0, 255), (zero, 255), (0, 127), (120, 135)), mode]


def random_window(m, sizes, size, gaps=(1, 1, 1, 2, 5)):
    strides = [m.pick(1, 1, 2, 2, 3)] * 2 if m.pick(1, 1, 0) else [m.pick(1, 2), m.pick(1, 2)]
    gaps = [m.pick(*gaps) for _ in size]
    reach = [(n - 1) * gap + 1 for n, gap in zip(size, gaps, strict=True)]
    pads = [
        max(m.pick(n // 2, 0), -((side - n) // 2)) for n, side in zip(reach, sizes, strict=True)
    ]
    return [*size, *strides, *gaps, *pads]


def image(m, channels):
    held = packing.Inputs(
        *m.pick((128, 0, 255), (128, 128, 255), (0, 0, 127), (77, 0, 255), (3, 9, 99))
    )
    shape = (m.pick(1, 1, 2, 3), m.number(3, 12, 30), m.number(3, 12, 30), channels)
    return random_bytes(m, shape, held.low, held.high), held


def convolution(m, x, zero, weight, window, groups, packed, op=None, only_rounds=False):
    """With a random epilogue."""
    machine, outputs = packing.Machine(m.lanes, False), len(weight)
    bias = m.rng.integers(-3000, 3000, outputs, np.int32)
    sums = sums_of(x.astype(int) - zero, weight, window, groups) + bias
    # Simple ratios make many ties, which another order of operations would break otherwise.
    scales = m.rng.choice(F([0.001, 0.003]), outputs) / F(2 ** int(np.log2(sums.std() / 2000 + 1)))
    terms = m.rng.integers(-999, 999, outputs).astype(F) * scales
    vectors = (packing.starts(weight, bias, zero, packed.shift), scales, terms)
    inputs = [x, *packed[3:], *(packing.in_panels(vector, machine) for vector in vectors)]
    step = (lambda *choices: choices[0]) if only_rounds else m.pick
    bounds, swishes = step(*[(-np.inf, np.inf)] * 4, (-1.0, 2.0)), step(0, 0, 0, 1)
    y = np.clip(sums.astype(F) * scales + terms, *bounds)
    if step(0, 0, 1):
        inputs.append(random_bytes(m, y.shape))
        y = y + (inputs[-1].astype(F) - 100) * F(0.015)
    y = np.clip(y + 3, 0, 6) * y * F(1 / 6) if swishes else y
    leaky = step(None, None, None, ("LeakyRelu", (0.25,)))
    y = np.where(y < 0, y * F(0.25), y) if leaky else y
    grid = random_grid(m, step(0, 0, 1, 3) or m.pick(0, 0, 2))
    factor = float(F(0.03) if grid[3] & 1 else 1 / F(0.03))
    if only_rounds:  # as after a ReLU or a ReLU6; and with results beyond int32
        grid[1:3] = m.pick(grid[1:3], (grid[0], 255), (grid[0], grid[0] + 90))
        factor = m.pick(factor, factor, factor, 2.0**32)
    attributes = {
        "window": window,
        "algorithm": [packed.algorithm],
        "operands": [packed.operands],
        "input_channels": [x.shape[3]],
        "output_channels": [outputs],
        "padding": [zero],
        "shift": [packed.shift],
        "residual_zero": [100],
        "residual_scale": [0.015],
        "bounds": list(bounds),
        "hard_swish": [swishes],
        "factor": [factor],
        "grid": grid,
        **operands.activations(leaky),
    }
    wanted = {"Int8Conv": rounded(y, factor, grid), "Int8ConvToFloat": y}
    op = op or m.pick("Int8Conv", "Int8Conv", "Int8ConvToFloat", "Int8ConvToSums")
    return Case(Call(op, inputs, attributes), wanted.get(op, sums.astype(np.int32)))


def int8_direct(m, dot_products=False):
    groups = m.pick(1, 1, 1, 2, 3, 20)
    reads, makes = (m.number(3) if groups > 3 else m.number(4, 24, 70) for _ in "io")
    x, held = image(m, groups * reads)
    weight = random_filter(m, groups * makes, reads, *m.window())
    window = random_window(m, x.shape[1:3], weight.shape[2:])
    packed = packing.direct(
        weight, groups, window[4:6], held, packing.Machine(m.lanes, dot_products)
    )
    return convolution(m, x, held.zero, weight, window, groups, packed)


def int8_winograd(m, dot_products=False):
    (x, held), machine = (
        image(m, 2 * (m.lanes + m.number(1, 30) - 1)),
        packing.Machine(m.lanes, dot_products),
    )
    weight = random_filter(m, m.number(8, 70), x.shape[3], 3, 3).clip(-128, 127).astype(np.int8)
    assert packing.suits_winograd(weight, held, machine)
    pads = [max(m.pick(1, 1, 0, 2), side < 3) for side in x.shape[1:3]]
    packed = packing.winograd(weight, held, machine)
    return convolution(m, x, held.zero, weight, [3, 3, 1, 1, 1, 1, *pads], 1, packed)


def largest_winograd(m):
    machine, held = packing.Machine(m.lanes, False), packing.Inputs(0)
    signs = m.rng.choice(np.array([-1, 1], np.int8), (6, 1, 3, 3))
    signs[:2] = np.reshape([1, -1], (2, 1, 1, 1))
    weight, too_long = (np.repeat(signs * np.int8(127), reads, 1) for reads in (114, 116))
    assert packing.suits_winograd(weight, held, machine)
    assert not packing.suits_winograd(too_long, held, machine)
    x = np.repeat(m.rng.choice(np.array([0, 255], np.uint8), (1, 24, 24, 1)), 114, 3)
    x[:, :5, :5] = 255
    packed = packing.winograd(weight, held, machine)
    return convolution(m, x, 0, weight, [3, 3, 1, 1, 1, 1, 1, 1], 1, packed, "Int8ConvToSums")


def int8_depthwise(m, dot_products=False):
    x, held = image(m, m.pick(m.number(70), 48, 64))
    weight = random_filter(m, x.shape[3], 1, *m.pick((3, 3), m.window()))
    window = random_window(m, x.shape[1:3], weight.shape[2:], m.pick([1], [1], [1, 2, 3]))
    packed = packing.depthwise(weight, packing.Machine(m.lanes, dot_products))
    return convolution(
        m,
        x,
        held.zero,
        weight,
        window,
        x.shape[3],
        packed,
        m.pick("Int8Conv", "Int8Conv", "Int8ConvToFloat"),
    )


def int8_depthwise_3x3(m, dot_products=False):
    x, held = image(m, m.pick(m.number(70), 48, 64))
    x = np.concatenate([x] * 3, m.pick(1, 2, 2))
    weight, stride = random_filter(m, x.shape[3], 1, 3, 3), m.pick(1, 2)
    pads = [m.pick(1, 1, 2, int(side < 3)) for side in x.shape[1:3]]
    packed = packing.depthwise(weight, packing.Machine(m.lanes, dot_products))
    window = [3, 3, stride, stride, 1, 1, *pads]
    return convolution(m, x, held.zero, weight, window, x.shape[3], packed, "Int8Conv", True)


def int8_add(m, dot_products=False):
    a, b = random_bytes(m, (2, m.number(3), 1, 1, m.number(70, 9000)))
    scales, zeros, grid = (
        (0.03, m.pick(0.015, -0.047)),
        [128, m.pick(0, 128)],
        random_grid(m, m.pick(0, 3)),
    )
    x, y = (a.astype(F) - zeros[0]) * F(scales[0]), (b.astype(F) - zeros[1]) * F(scales[1])
    factor, multiplies = 0.06 if grid[3] else 1 / 0.06, m.pick(0, 0, 1)
    attributes = {"grid": grid, "factor": [factor], "scales": list(scales), "zeros": zeros}
    call = Call("Int8Add", [a, b], attributes | {"multiplies": [multiplies]})
    return Case(call, rounded(x * y if multiplies else x + y, factor, grid))


def int8_quantize(m, dot_products=False):
    x = np.rint(m.image(m.number(4, 9), (5, 40)) * 200).astype(F) * F(0.015)
    x.ravel()[m.rng.integers(x.size, size=5)] = [np.nan, np.inf, -np.inf, 1e20, -1e20]
    grid, planar = random_grid(m, m.pick(0, 3)), m.pick(0, 1, 1)
    factor = 0.03 if grid[3] else 1 / 0.03
    want = rounded(x.transpose(0, 2, 3, 1) if planar else x, factor, grid)
    attributes = {"grid": grid, "factor": [factor], "planar": [planar]}
    return Case(Call("Int8Quantize", [x], attributes), want)


def int8_pool(m, dot_products=False):
    (x, held), mode, centre = image(m, m.number(9, 140)), m.number(3) - 1, m.pick(0, 128)
    window = random_window(m, x.shape[1:3], m.window(), [1])
    if mode == 0:
        want = windows(x, window, 0).max((4, 5))
    else:
        counts = windows(np.ones_like(x), window, mode == 1).sum((4, 5))
        fill = held.zero - centre if mode == 1 else 0
        sums = windows(x.astype(int) - centre, window, fill).sum((4, 5))
        want = rounded(sums.astype(F) / counts.astype(F), 1, (centre, 0, 255, 1))
    attributes = {"window": window, "mode": [mode], "padding": [held.zero], "centre": [centre]}
    return Case(Call("Int8Pool", [x], attributes), want)


KINDS = (
    int8_direct,
    int8_winograd,
    int8_depthwise,
    int8_depthwise_3x3,
    int8_add,
    int8_quantize,
    int8_pool,
)
