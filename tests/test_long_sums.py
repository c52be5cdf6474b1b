"""Sums over a flat 4K picture are as float64 gives them, whichever kernel takes them."""

import numpy as np
import pytest

import lite
from dumps import Writer
from lite.frontends.megengine import params as p
from routes import compiled, run_compiled
from sketches import Sketch, sketched

SIZES = (2160, 3840)
EPS = 1e-5


def norm(x):
    centred = x - x.mean(3, 2)
    return centred / ((centred * centred).mean(3, 2) + EPS) ** 0.5


def exact_norm(x, axes=(2, 3)):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + EPS)


def exact_softmax(x):
    power = np.exp(x.reshape(1, -1))
    return power / power.sum()


def adaptive(x, *sizes):
    return x.op("AdaptivePooling", p.AdaptivePooling("AVERAGE"), x.sizes(*sizes))


def with_statistics(x, kind, params):
    return Sketch(x.w, x.rng, x.w.op(kind, params, x.variable, outputs=3) - 2, x.channels)


def copies(x):
    """A convolution, so that the mean after it is taken in the blocked layout."""
    return x.op("Convolution", p.Convolution(), x.w.const(np.ones((4, 1, 1, 1))), channels=4)


def spelled_softmax(x):
    power = (x - x.reduce("MAX", 1)).apply("EXP")
    return power / power.reduce("SUM", 1)


def means(x, rows=1, columns=1):
    return x.reshape(1, 1, rows, SIZES[0] // rows, columns, -1).mean((3, 5))


FORMS = {
    "mean": (lambda x: x.mean(3, 2), means),
    "mean of columns first": (lambda x: x.mean(2, 3), means),
    "flat mean": (lambda x: x.reshape(-1).mean(0), lambda x: means(x).ravel()),
    "flat sum": (lambda x: x.reshape(-1, 1).reduce("SUM", 0), lambda x: x.sum().reshape(1, 1)),
    "sum of a prime count": (
        lambda x: x.reshape(-1).cut(0, 0, 8_294_387).reduce("SUM", 0),
        lambda x: x.ravel()[:8_294_387].sum(keepdims=True),
    ),
    "squares": (lambda x: x.reshape(-1).reduce("SUM_SQR", 0), lambda x: (x * x).sum().reshape(1)),
    "blocked mean": (lambda x: copies(x).mean(3, 2), lambda x: means(x).repeat(4, 1)),
    "global pool": (lambda x: adaptive(x, 1, 1), means),
    "blocked global pool": (lambda x: adaptive(copies(x), 1, 1), lambda x: means(x).repeat(4, 1)),
    "adaptive pool": (lambda x: adaptive(x, 2, 3), lambda x: means(x, 2, 3)),
    "pool": (
        lambda x: x.op("Pooling", p.Pooling("AVERAGE", 0, 0, 540, 960, 540, 960)),
        lambda x: means(x, 4, 4),
    ),
    "spelled norm": (norm, exact_norm),
    "instance norm": (
        lambda x: with_statistics(x, "InstanceNorm", p.GroupNorm(False, EPS)),
        exact_norm,
    ),
    "layer norm": (
        lambda x: with_statistics(x, "LayerNorm", p.LayerNorm(False, EPS, 2, 2160 * 3840)),
        exact_norm,
    ),
    "layer norm of rows": (
        lambda x: with_statistics(x, "LayerNorm", p.LayerNorm(False, EPS, 1, 3840)),
        lambda x: exact_norm(x, 3),
    ),
    "softmax": (lambda x: x.reshape(1, -1).op("Softmax", p.Softmax(1)), exact_softmax),
    "spelled softmax": (lambda x: spelled_softmax(x.reshape(1, -1)), exact_softmax),
}


@pytest.fixture(scope="module")
def page():
    """Nearly white, with one dark line and one bright pixel."""
    x = np.full((1, 1, *SIZES), 0.93, np.float32)
    x[..., 100, 200:900], x[..., 0, 0] = 0.1, 1
    return x


@pytest.mark.parametrize("free", [False, True])
@pytest.mark.parametrize("name", FORMS)
def test_a_flat_picture(name, free, page):
    function, exact = FORMS[name]
    shape = (1, 1, None, None) if free else page.shape
    (got,) = run_compiled(compiled(sketched(function, page.shape), [shape]), [page])
    want = exact(page.astype(np.float64))
    assert got.shape == want.shape
    assert (abs(got - want) <= 1e-4 * np.maximum(abs(want), "norm" in name)).all()


def test_the_mean_of_a_picture_of_bytes():
    w = Writer()
    how, x = p.AdaptivePooling("AVERAGE"), w.input("x", (1, 1, *SIZES), "uint8")
    outputs = {f"y{n}": w.op("AdaptivePooling", how, x, w.const([n, n])) for n in (1, 2)}
    means = lite.Network(w.v2(**outputs)).run({"x": np.full((1, 1, *SIZES), 237, np.uint8)})
    assert all((mean == 237).all() for mean in means.values())
