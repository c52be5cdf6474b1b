"""Models and shortcuts for the tests of tuning."""

import numpy as np

import lite
from dumps import Writer
from lite.frontends.megengine import params as p
from lite.model import loaded
from lite.tools.autotune import accuracy
from lite.tools.autotune.calibration import Calibration


class Layers(Writer):
    """Seeded weights that keep the values near 1."""

    def __init__(self):
        super().__init__()
        self.random = np.random.default_rng(0)

    def weights(self, *shape, terms=1):
        return self.const(self.random.standard_normal(shape) / terms**0.5)

    def conv(self, x, reads, makes, size=3, stride=1, pad=None, groups=1, dilate=1, **more):
        pad = size // 2 * dilate if pad is None else pad
        shape = (makes // groups, reads // groups, size, size)
        weight = self.weights(*[groups] * (groups > 1), *shape, terms=np.prod(shape[1:]))
        sparse = "GROUP" if groups > 1 else "DENSE"
        sides = (pad, pad, stride, stride, dilate, dilate)
        setting = p.Convolution(more.get("mode", "CROSS_CORRELATION"), *sides, sparse)
        y = self.op("Convolution", setting, x, weight)
        return self.elemwise("ADD", y, self.weights(1, makes, 1, 1, terms=9))


def noise(model, count=6, seed=1, shape=None):
    random = np.random.default_rng(seed)
    return [
        {i.name: random.standard_normal(shape or i.shape, np.float32) for i in model.inputs}
        for _ in range(count)
    ]


def in_int8(model, feeds, max_error=1e9):
    """What calibration finds, whether or not it is faster."""
    arrays = [[feed[info.name] for info in model.inputs] for feed in feeds]
    analysis = accuracy.OutputAnalysis(loaded(model).graph, [array.shape for array in arrays[0]])
    default = lite.Tuning(loaded(model).sha256)
    found = Calibration(model, default, arrays, arrays, analysis, max_error).search(lambda _: None)
    assert not isinstance(found, str), found
    return lite.Tuning(loaded(model).sha256, int8=found)


def error(model, tuning, feed):
    got, wanted = (lite.Network(model, tuning=each).run(feed) for each in (tuning, None))
    assert all(got[n].shape == y.shape and got[n].dtype == y.dtype for n, y in wanted.items())
    return max(np.linalg.norm(got[n] - y) / np.linalg.norm(y) for n, y in wanted.items())
