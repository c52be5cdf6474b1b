"""Modules for tests/test_convert.py. Run under MegEngine, it saves their checkpoints."""

import collections
import os
import signal

import megengine as mge
import megengine.functional as F
import megengine.module as M
import numpy as np
from megengine import quantization, traced_module

Pair = collections.namedtuple("Pair", "low high")


class Affine(M.Module):
    def __init__(self, width=3):
        super().__init__()
        self.scale = mge.Parameter(np.ones(width, "float32"))
        self.shift = mge.Parameter(np.zeros(width, "float32"))

    def forward(self, x):
        return x * self.scale + self.shift


class Then(Affine):
    """Has Affine's weights, and applies `step` to its result."""

    def __init__(self, step):
        super().__init__()
        self.step = step

    def forward(self, x):
        return self.step(super().forward(x))


class Nested(Affine):
    def forward(self, a, b, rows=None, unused=None):
        y = super().forward(a) - b
        pair = Pair(F.clip(y, -1, 0), F.clip(y, 0, 1))
        same = [y, y, b, y.sum(), y.sum()]
        return {"pair": pair, "same": same, "picked": y[:, rows], "none": None, "count": 3}


class Norms(M.Module):
    """The width equals the channels, where a default dump of GroupNorm is silently wrong."""

    def __init__(self):
        super().__init__()
        self.batch, self.group = M.BatchNorm2d(4), M.GroupNorm(2, 4)
        self.instance, self.dropout = M.InstanceNorm(4), M.Dropout(0.5)

    def forward(self, x):
        return self.dropout(self.instance(self.group(self.batch(x)) ** 2))


class Difference(Affine):
    def forward(self, a, b):
        return F.clip(super().forward(a) - b, -1, 1)


def int8():
    conv = M.ConvRelu2d(4, 4, 1)
    network = quantization.quantize_qat(M.Sequential(M.QuantStub(), conv, M.DequantStub()))
    network(mge.tensor(np.random.randn(2, 4, 4, 4).astype("float32")))
    return quantization.quantize(network)


def crash():
    os.kill(os.getpid(), signal.SIGKILL)


def save(folder):
    affine = Difference()
    affine.load_state_dict({"scale": np.float32([1, 2, 3]), "shift": np.float32([4, 5, 6])})
    sample = mge.tensor(np.zeros((1, 3), "float32"))
    mge.save(traced_module.trace_module(affine, sample, sample + 1), f"{folder}/traced.tm")
    mge.save({"epoch": 1, "model": affine}, f"{folder}/whole.pkl")
    mge.save(dict(affine.named_parameters()), f"{folder}/tensors.pkl")
    mge.save(int8().state_dict(), f"{folder}/int8.pkl")
    state = {name: np.random.uniform(0.5, 2, 4) for name in Norms().state_dict()}
    mge.save(state, f"{folder}/norms.pkl")
