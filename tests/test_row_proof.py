"""Rows that the proof calls independent give in a batch what they give alone."""

import random

import numpy as np
import pytest

import lite
import recorded
from dumps import Writer
from lite.frontends.megengine import params as p
from lite.ir.dtypes import DType
from lite.workers.independence import Independence
from sketches import Sketch, sketched

SHAPE = (1, 4, 6, 6)


def objection(model):
    try:
        Independence(model)
    except lite.UnsupportedModel as error:
        return str(error)
    return None


def assert_independent(model, feed):
    network, count = lite.Network(model, threads=1, assertions=False), len(feed[min(feed)])
    alone = [network.run({name: x[at : at + 1] for name, x in feed.items()}) for at in range(count)]
    for name, y in network.run(feed).items():
        want = np.concatenate([outputs[name] for outputs in alone])
        np.testing.assert_allclose(y, want, 1e-3, 1e-3, strict=True)


def noise(rows):
    return {"x": np.random.default_rng(rows).standard_normal((rows, *SHAPE[1:]), np.float32)}


def whole(x, mode, *others):
    """Integer arithmetic on sizes."""
    numbers = [n.variable if isinstance(n, Sketch) else x.w.const([n]) for n in others]
    return Sketch(x.w, x.rng, x.w.elemwise(mode, x.variable, *numbers), 1)


def item(axis, at=False):
    return p.IndexItem(axis, not at, not at, False, at)


def part(x, axis, start, stop, kind="Subtensor", *new):
    bounds = [n.variable if isinstance(n, Sketch) else x.w.const([n]) for n in (start, stop)]
    return x.op(kind, p.Indexing((item(axis),)), *(y.variable for y in new), *bounds)


def stacked(x, other):
    return x.op("Concat", p.Axis(0), other.variable)


def row_numbers(x, first=0):
    rows, start = x.size(0), Sketch(x.w, x.rng, x.w.const([first]), 1)
    return start.op("Linspace", p.Linspace(True), whole(rows, "SUB", 1).variable, rows.variable)


def picked(x, rows):
    best = x.mean(3, 2).op("Argmax", p.Axis(1)).reshape(-1)
    vectors = best.variable, rows.op("TypeCvt", DType("int32")).variable
    return x.op("IndexingMultiAxisVec", p.Indexing((item(1, True), item(0, True))), *vectors)


def siamese(x, shift=0):
    both, middle = stacked(x, x * x).conv(4, 3), whole(x.size(0), "ADD", shift)
    return part(both, 0, shift, middle) - part(both, 0, x.size(0), both.size(0))


def with_token(x):
    token = Sketch(x.w, x.rng, x.w.const(x.random(1, 1, 6, 6)), 1)
    return token.op("Broadcast", None, x.sizes(x.size(0), 1, 6, 6)).join(x)


def sequence_first(x):
    rows = x.transpose(1, 0, 2, 3).reshape(-1, 36).linear(36, 5)
    return rows.reshape(4, x.size(0), 5).op("Softmax", p.Softmax(0)).transpose(1, 0, 2)


APART = {
    "heads in the batch": lambda x: (y := x.reshape(-1, 6, 6)).matmul(y).reshape(x.size(0), -1),
    "sequence first": sequence_first,
    "a class token": with_token,
    "two pictures through one network": siamese,
    "a part that is written": lambda x: part(x, 1, 0, 2, "SetSubtensor", x.cut(1, 2, 4) * 2),
    "an entry of each row": lambda x: picked(x, row_numbers(x)),
    "a division by a width": lambda x: x / x.size(3).op("TypeCvt", DType("float32")),
}
MIXING = {
    "Reduce.* mixes": lambda x: x / x.reduce("MAX", 3, 2, 1, 0),
    "Subtensor.* mixes": lambda x: x - x.cut(0, 0, 1),
    "#9 Subtensor.* mixes": lambda x: siamese(x, shift=1),
    "Reshape.* mixes": lambda x: x.transpose(1, 0, 2, 3).reshape(x.size(0), -1),
    "MatrixMul.* mixes": lambda x: (y := x.reshape(-1, 144)).op(
        "MatrixMul", p.MatrixMul(False, True), y.variable
    ),
    "Elemwise.* mixes": lambda x: x.mean(1, 2, 3) + x.mean(1, 2, 3).reshape(-1),
    "#. Elemwise.* mixes": lambda x: x + x.random(2, 1, 1, 1),
    "Elemwise.* number of rows": lambda x: x / x.size(0).op("TypeCvt", DType("float32")),
    "Elemwise.* row's place": lambda x: x + row_numbers(x).reshape(-1, 1, 1, 1),
    "IndexingMultiAxisVec": lambda x: picked(x, row_numbers(x, first=-1)),
    "SetSubtensor": lambda x: part(x, 0, 0, 1, "SetSubtensor", x * 0),
    "output .y0., from .*Concat": lambda x: stacked(x, x),
    "UniformRNG.* is random": lambda x: (
        x + x.op("GetVarShape", p.OptionalAxis()).op("UniformRNG", p.UniformRNG())
    ),
}


@pytest.mark.parametrize("name", APART)
def test_rows_that_stay_apart_are_proved_to(name):
    model = sketched(APART[name], SHAPE)
    assert objection(model) is None
    assert_independent(model, noise(3))


@pytest.mark.parametrize("reason", MIXING)
def test_the_operator_that_mixes_rows_is_named(reason):
    with pytest.raises(lite.UnsupportedModel, match=reason):
        Independence(sketched(MIXING[reason], SHAPE))


def test_a_threshold_of_the_first_row_is_refused():
    w = Writer()
    x, t = w.input("x", (1, 3)), w.input("t", (1,))
    first = w.op("Subtensor", p.Indexing((item(0, True),)), t, w.const([0]))
    for threshold, culprit in ((first, "Subtensor"), (t, "Elemwise")):
        assert culprit in objection(lite.Model(w.v2(y=w.elemwise("LT", x, threshold))))


@pytest.mark.parametrize("name", recorded.names("networks"))
def test_the_networks_batch(name):
    """RetinaNet decodes only its first picture, and the U-Net shifts channels between frames."""
    found = objection(recorded.Case(name).model())
    assert "Subtensor" in found if "retinanet" in name or "unet" in name else found is None


def test_every_recorded_operator_that_is_proved_gives_the_same_alone():
    proved, rng = 0, np.random.default_rng(0)
    for name in recorded.names("ops"):
        model, feed = (case := recorded.Case(name)).model(), case.feeds[0]
        if len({len(x) for x in feed.values()}) == 1 and objection(model) is None:
            rows = {k: np.concatenate([x, rng.permuted(x[:1], axis=-1)]) for k, x in feed.items()}
            assert_independent(model, rows)
            proved += 1
    assert proved > 80


def wandering(x, dice):
    """Moves the rows about, works along random axes, and puts back as many rows as there were."""
    rows, sizes = x.size(0), ["n", *SHAPE[1:]]
    for _ in range(dice.randint(1, 6)):
        axis = dice.randrange(len(sizes))
        match dice.choice(["turn", "turn", "merge", "regroup", "softmax", "sum", "flip", "twice"]):
            case "turn":
                order = dice.sample(range(len(sizes)), len(sizes))
                x, sizes = x.transpose(*order), [sizes[at] for at in order]
            case "merge" if axis:
                kept = [x.size(at) for at in range(len(sizes))]
                x = x.reshape(*kept[: axis - 1], -1, *kept[axis + 1 :])
                del sizes[axis]
            case "regroup":
                sizes = dice.sample([-1, *dice.choice(([rows], [2], [rows, 3], [4, 3]))], k=2)
                x = x.reshape(*sizes)
            case "softmax":
                x = x.op("Softmax", p.Softmax(axis))
            case "sum":
                x = x.op("Cumsum", p.Cumsum(axis, False))
            case "flip":
                x = x + x.cut(axis, -1, -(2**31) + 1, -1) * 2
            case "twice":
                x = x.op("Concat", p.Axis(axis), (x * x).variable)
    first = dice.randrange(len(sizes))
    return x.transpose(first, *(at for at in range(len(sizes)) if at != first)).reshape(rows, -1)


def test_random_moves_of_the_rows():
    models = [
        sketched(lambda x, seed=seed: wandering(x, random.Random(seed)), SHAPE)
        for seed in range(300)
    ]
    proved = [model for model in models if objection(model) is None]
    assert 40 < len(proved) < 260
    for model in proved:
        assert_independent(model, noise(6))
