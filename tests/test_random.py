"""Random operators have MegEngine's shapes and distributions. Their seeds are in the model."""

import numpy as np
import pytest

import lite
from dumps import Writer
from lite.frontends.megengine import params as p

SHAPE = (200, 300)


def twice(kind, params, *arrays, outputs=1):
    w = Writer()
    last = w.op(kind, params, *map(w.const, arrays), outputs=outputs)
    network = lite.Network(w.v2(**{f"y{i}": last - outputs + 1 + i for i in range(outputs)}))
    first, second = (list(network.run({}).values()) for _ in range(2))
    assert (first[0] != second[0]).mean() > 0.2, "a second run repeats the first"
    return first if outputs > 1 else first[0]


def full(number):
    return np.full(SHAPE, float(number))


@pytest.mark.parametrize(
    ("kind", "params", "inputs", "mean", "variance"),
    [
        ("UniformRNG", p.UniformRNG(1), [SHAPE], 0.5, 1 / 12),
        ("GaussianRNG", p.GaussianRNG(2, 3.0, 2.0), [SHAPE], 3, 4),
        ("GammaRNG", p.Seed(3), [full(2), full(3)], 6, 18),
        ("BetaRNG", p.Seed(4), [full(2), full(6)], 0.25, 1 / 48),
        ("PoissonRNG", p.Seed(5), [full(4)], 4, 4),
        ("ExponentialRNG", p.Seed(6), [full(2)], 0.5, 0.25),
    ],
)
def test_distribution(kind, params, inputs, mean, variance):
    y = twice(kind, params, *inputs)
    assert (y.shape, y.dtype) == (SHAPE, np.float32)
    assert y.mean() == pytest.approx(mean, abs=5 * (variance / y.size) ** 0.5)
    assert y.var() == pytest.approx(variance, rel=0.06)
    assert abs(np.corrcoef(y.flat[1:], y.flat[:-1])[0, 1]) < 0.02


@pytest.mark.parametrize("dtype", ["int32", "int16", "float32"])
def test_permutation(dtype):
    y = twice("PermutationRNG", p.PermutationRNG(7, dtype), [5000])
    assert y.dtype == dtype and (np.sort(y) == np.arange(5000)).all()
    assert abs(np.corrcoef(y, np.arange(5000))[0, 1]) < 0.07


def test_shuffle_and_its_gradient():
    x = np.arange(200.0).reshape(100, 2)
    y, order = twice("ShuffleRNG", p.Seed(8), x, outputs=2)
    assert (y == x[order]).all() and sorted(order) == list(range(100))
    w = Writer()
    back = w.op("ShuffleRNGBackward", None, *map(w.const, (y, order, x)))
    assert (lite.Network(w.v2(y=back)).run({})["y"] == x).all()


def test_dropout_and_its_gradient():
    params = p.Dropout(0.25, 9)
    y, mask = twice("Dropout", params, full(3), outputs=2)
    assert (y.ravel() == mask * 4).all() and mask.mean() == pytest.approx(0.75, abs=0.01)
    w = Writer()
    back = w.op("DropoutBackward", params, w.const(full(3)), w.const(mask))
    assert (lite.Network(w.v2(y=back)).run({})["y"] == y).all()


@pytest.mark.parametrize("replacement", [False, True])
def test_multinomial(replacement):
    odds = [0.1, 0.0, 0.6, 0.3]
    y = twice("MultinomialRNG", p.MultinomialRNG(10, 2, replacement), np.tile(odds, (20_000, 1)))
    assert np.bincount(y[:, 0]) / len(y) == pytest.approx(odds, abs=0.015)
    assert (y[:, 0] == y[:, 1]).any() == replacement
