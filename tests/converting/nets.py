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


class Careful(Affine):
    """Reads tensors' values, but none that could lead another input elsewhere."""

    def forward(self, x):
        assert x.max() < 1000
        return super().forward(x) * float(self.scale.numpy().sum())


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


def with_noise():
    noise = np.random.rand(3).astype("float32")
    return Then(lambda y: y + noise)


class Residual(M.Module):
    """Has a float layer at each end, and a quantizable one that never runs."""

    def __init__(self, between=F.relu):
        super().__init__()
        self.first, self.last = M.Conv2d(4, 4, 1), M.Linear(8, 3)
        self.first.disable_quantize()
        self.last.disable_quantize()
        self.quant, self.dequant, self.between = M.QuantStub(), M.DequantStub(), between
        self.conv, self.unused = M.ConvBnRelu2d(4, 4, 3, padding=1), M.Conv2d(4, 4, 1)
        self.add, self.concat = M.Elemwise("add"), M.Concat()

    def forward(self, x):
        x = self.quant(self.first(x))
        y = self.concat([self.between(self.add(x, self.conv(x))), x], 1)
        return self.last(self.dequant(F.max_pool2d(y, 2)).mean((2, 3)))


def qat(config="ema_fakequant", rounds=True, **options):
    qconfig = getattr(quantization, f"{config}_qconfig")
    if not rounds:
        qconfig = qconfig._replace(weight_fake_quant=None, act_fake_quant=None)
    return quantization.quantize_qat(Residual(**options), qconfig=qconfig)


def int8():
    return quantization.quantize(qat())


def unlike_in_int8(y):
    """Doubles it in floats only, as an int8 tensor cannot leave its range."""
    return (y.astype("float32") * 2).astype(y.dtype)


def blurred(y):
    """Rounds in int8, and not in training."""
    return F.avg_pool2d(y, 3, 1, 1, mode="average")


def save_quantized(folder):
    """trained.npz has an input, and what each trained module gives for it."""
    np.random.seed(0)
    mge.random.seed(0)
    x = mge.tensor(np.random.randn(8, 4, 4, 4).astype("float32"))
    mge.save(Residual().state_dict(), f"{folder}/float.pkl")
    mge.save(qat().state_dict(), f"{folder}/untrained.pkl")
    modules = {"qat": qat(), "sync": qat("sync_ema_fakequant")}
    for module in modules.values():
        module(x)
    for config in ("tqt", "passive"):
        qconfig = getattr(quantization, f"{config}_qconfig")
        modules[config] = quantization.reset_qconfig(modules["qat"], qconfig, inplace=False)
    modules["calibrated"] = qat("min_max_fakequant")
    quantization.disable_fake_quant(modules["calibrated"])
    modules["calibrated"](x)
    quantization.enable_fake_quant(modules["calibrated"])
    results = {}
    for name, module in modules.items():
        module.eval()
        mge.save(module.state_dict(), f"{folder}/{name}.pkl")
        mge.save(module, f"{folder}/{name}_whole.pkl")
        results[name] = module(x).numpy()
    np.savez(f"{folder}/trained.npz", x=x.numpy(), **results)
    mge.save(traced_module.trace_module(modules["qat"], x), f"{folder}/qat.tm")
    quantized = quantization.quantize(modules["qat"], inplace=False)
    quantized.eval()
    mge.save(quantized.state_dict(), f"{folder}/int8.pkl")
    mge.save(quantized, f"{folder}/int8_whole.pkl")
    mge.save(traced_module.trace_module(quantized, x), f"{folder}/int8.tm")


def crash():
    os.kill(os.getpid(), signal.SIGKILL)


def save(folder):
    affine = Difference()
    affine.load_state_dict({"scale": np.float32([1, 2, 3]), "shift": np.float32([4, 5, 6])})
    sample = mge.tensor(np.zeros((1, 3), "float32"))
    mge.save(traced_module.trace_module(affine, sample, sample + 1), f"{folder}/traced.tm")
    mge.save({"epoch": 1, "model": affine}, f"{folder}/whole.pkl")
    mge.save(dict(affine.named_parameters()), f"{folder}/tensors.pkl")
    save_quantized(folder)
    state = {name: np.random.uniform(0.5, 2, 4) for name in Norms().state_dict()}
    mge.save(state, f"{folder}/norms.pkl")
