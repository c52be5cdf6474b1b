"""What the kernels compute, in float64 on planar images."""

import math

import numpy as np

from lite.ir.kernel_choices import Interpolation


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


ACTIVATIONS = {
    ("Identity", ()): lambda x: x,
    ("Relu", ()): lambda x: np.maximum(x, 0),
    ("Clip", (-0.5, 1.25)): lambda x: x.clip(-0.5, 1.25),
    ("LeakyRelu", (0.125,)): lambda x: np.where(x < 0, x / 8, x),
    ("HardSigmoid", (0.25, 0.375)): lambda x: (x / 4 + 0.375).clip(0, 1),
    ("HardSwish", ()): lambda x: x * (x + 3).clip(0, 6) / 6,
    ("Sigmoid", ()): sigmoid,
    ("Silu", (1.5,)): lambda x: x * sigmoid(1.5 * x),
    ("Tanh", ()): np.tanh,
    ("Gelu", ()): lambda x: x * np.vectorize(math.erfc, "d")(-x / 2**0.5) / 2,
    ("GeluTanh", ()): lambda x: x * sigmoid((8 / np.pi) ** 0.5 * (x + 0.044715 * x**3)),
}


def activated(x, activation):
    name, slopes = activation
    return (
        np.where(x < 0, x * slopes[:, None, None], x)
        if name == "PRelu"
        else ACTIVATIONS[activation](x)
    )


def normalised(x, epsilon):
    centred = x - x.mean(-1, "d", keepdims=True)
    return centred / np.sqrt((centred**2).mean(-1, keepdims=True) + epsilon)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def resized(x, sizes, how):
    for axis, count in enumerate(sizes, 2):
        size, at = x.shape[axis], np.arange(count)
        places = {
            Interpolation.NEAREST: at * size // count,
            Interpolation.HALF_PIXEL: (at + 0.5) * size / count - 0.5,
            Interpolation.ASYMMETRIC: at * size / count,
            Interpolation.ALIGN_CORNERS: at * (size - 1) / max(count - 1, 1),
        }[how]
        weights = np.maximum(1 - abs(places.clip(0, size - 1)[:, None] - np.arange(size)), 0)
        x = np.moveaxis(np.tensordot(weights, x.astype("d"), (1, axis)), 0, axis)
    return x


def windows(x, size, strides=(1, 1), dilations=(1, 1), pads=(0,) * 4, fill=0):
    """(N, C, rows, columns, *size)"""
    margins = [(0, 0), (0, 0), pads[::2], pads[1::2]]
    padded = np.pad(x.astype("d"), margins, constant_values=fill)
    reach = [(n - 1) * gap + 1 for n, gap in zip(size, dilations, strict=True)]
    every = np.lib.stride_tricks.sliding_window_view(padded, reach, (2, 3))
    return every[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]


def convolve(x, weight, bias, **geometry):
    sums = np.tensordot(windows(x, weight.shape[2:], **geometry), weight, ((1, 4, 5), (1, 2, 3)))
    return (sums + bias).transpose(0, 3, 1, 2)


def convolve_channels(x, weight, bias, **geometry):
    sums = np.einsum("nchwij,cij->nchw", windows(x, weight.shape[2:], **geometry), weight[:, 0])
    return sums + bias[:, None, None]


def pool(x, size, **geometry):
    return windows(x, size, **geometry, fill=np.finfo("f").min).max((4, 5))
