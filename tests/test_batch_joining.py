"""Batching along axis 0 gives each input its own result, or is refused."""

import os

import numpy as np
import pytest

import lite
from batches import assert_same, digits, failures, results, saved
from command_line import DIGITS
from dumps import Writer, affine
from lite.frontends.megengine import params as p
from sketches import sketched

ROWS = {f"{n:02}.npy": np.float32([[n, 1, -n]]) / 8 for n in range(20)}


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def runs(monkeypatch):
    """The rows of each run. Those above `runs.most` run out of memory."""
    sizes, run = type("Sizes", (list,), {"most": 1000})(), lite.Network.run

    def counted(network, feed):
        sizes.append(len(next(iter(feed.values()))))
        if sizes[-1] > sizes.most:
            raise lite.OutOfMemory("it needs more than the limit")
        return run(network, feed)

    monkeypatch.setattr(lite.Network, "run", counted)
    return sizes


def model(build):
    w = Writer()
    return w.v2(y=build(w, w.input("x", (1, 3))))


def test_nothing_is_joined_unless_asked(runs):
    saved("in", ROWS)
    lite.batch.run(model(lambda w, x: w.op("Softmax", p.Softmax(0), x)), "in", "out")
    assert set(runs) == {1}
    assert_same(results("out"), dict.fromkeys(ROWS, np.ones((1, 3), np.float32)))


def test_a_network_gives_the_same_in_batches(runs):
    inputs = saved("in", digits(200))
    lite.batch.run(DIGITS, "in", "out", batch_size=16)
    assert runs.count(16) >= 12
    network, got = lite.Network(DIGITS), results("out", "probabilities")
    for key, values in inputs.items():
        expected = network.run({"pixels": values})["probabilities"]
        np.testing.assert_allclose(got[key], expected, 1e-4, 1e-6, strict=True)


def test_inputs_of_any_shapes(runs):
    shapes = [(1, 3), (2, 3), (0, 3), (1, 4), (5, 3), (3, 4), (1, 1, 2), (1, 0), (2, 0)]
    random = np.random.default_rng(0)
    inputs = {f"{n}.npy": np.float32(random.integers(9, size=s)) for n, s in enumerate(shapes)}
    saved("in", inputs)
    lite.batch.run(affine(), "in", "out", batch_size=9)
    assert_same(results("out"), {key: 2 * values + 1 for key, values in inputs.items()})
    assert 1 + 2 + 5 in runs


def test_a_failing_input_spares_its_batch():
    w = Writer()
    table, places = w.const(np.float32([10, 11, 12])), w.input("i", (1,), "int32")
    index = p.Indexing((p.IndexItem(0, False, False, False, True),))
    saved("in", {f"{n}.npy": np.int32([place]) for n, place in enumerate([0, 1, 7, 2, 1])})
    dump = w.v2(y=w.op("IndexingMultiAxisVec", index, table, places))
    lite.batch.run(dump, "in", "out", batch_size=5)
    assert [values.item() for values in results("out").values()] == [10, 11, 12, 11]
    assert "bounds" in failures("out")["2.npy"]


def mean(w, x):
    return w.op("Reduce", p.Reduce("MEAN", 0), x)


MIXERS = {
    "mean": (mean, "#. Reduce.* mixes the rows"),
    "transposed": (
        lambda w, x: w.op("Dimshuffle", p.Dimshuffle((1, 0), 2), x),
        "no batch.*Dimshuffle",
    ),
    "fixed": (
        lambda w, x: w.op("Concat", p.Axis(1), x, w.const([[1.0]])),
        "Concat.* no other size",
    ),
    "softmax": (lambda w, x: w.op("Softmax", p.Softmax(0), x), "Softmax.* mixes the rows"),
    "running sum": (lambda w, x: w.op("Cumsum", p.Cumsum(0, False), x), "Cumsum.* mixes the rows"),
    "slightly": (
        lambda w, x: w.elemwise("FUSE_MUL_ADD3", mean(w, x), w.const([0.005]), x),
        "Reduce.* mixes the rows",
    ),
}


@pytest.mark.parametrize("name", MIXERS)
def test_a_model_that_mixes_rows_is_refused(name):
    build, reason = MIXERS[name]
    saved("in", ROWS)
    with pytest.raises(lite.UnsupportedModel, match=reason):
        lite.batch.run(model(build), "in", "out", batch_size=4)
    assert not os.path.exists("out/part-000001.parquet")
    assert lite.batch.run(model(build), "in", "out").done == len(ROWS)


def test_rows_are_joined_only_at_sizes_for_which_they_are_proved_apart(runs):
    def softmax_of_threes(x):
        return x.reshape(-1, 3).op("Softmax", p.Softmax(1)).reshape(x.size(0), -1)

    dump = sketched(softmax_of_threes, (1, 3))
    wide, narrow = np.zeros((1, 6), "f"), np.zeros((1, 2), "f")  # three of these would fill two
    saved("in", {f"{n}.npy": wide if n < 3 else narrow for n in range(6)})
    lite.batch.run(dump, "in", "out", batch_size=3)
    assert runs == [3, 1, 1, 1] and sorted(failures("out")) == ["3.npy", "4.npy", "5.npy"]
    assert_same(results("out", "y0"), {f"{n}.npy": wide + np.float32(1 / 3) for n in range(3)})


def test_a_batch_that_does_not_fit_is_split(runs):
    runs.most = 3
    inputs = saved("in", ROWS | {"long.npy": np.concatenate(list(ROWS.values()))})
    lite.batch.run(affine(), "in", "out", batch_size=10)
    assert_same(results("out"), {key: 2 * values + 1 for key, values in inputs.items()})
    assert [size for size in runs if size > 3] == [10, 5]
    lite.batch.run(affine(), "in", "whole")
    assert failures("whole") == {"long.npy": "it needs more than the limit"}


def test_a_batch_under_a_memory_limit():
    pixels = np.concatenate(list(digits(2000).values()))
    saved("in", {"a.npy": pixels[:1000], "b.npy": pixels[1000:]})
    assert lite.batch.run(DIGITS, "in", "whole", memory_limit=2**21).failed == 2
    lite.batch.run(DIGITS, "in", "out", batch_size=2, memory_limit=2**21, low_memory=True)
    got = np.concatenate(list(results("out", "probabilities").values()))
    expected = lite.Network(DIGITS).run({"pixels": pixels})["probabilities"]
    np.testing.assert_allclose(got, expected, 1e-4, 1e-6)


def test_the_predictor():
    predictor = lite.batch.Predictor(affine((1, 3)), columns={"x": "in"}, batch_size=2)
    x = np.arange(9.0).reshape(3, 3)
    got = predictor({"in": x, "id": np.arange(3)})
    assert_same(got, {"id": np.arange(3), "y": np.float32(2 * x + 1)})
    assert predictor({"in": x[:, None]})["y"].shape == (3, 1, 3)
    ragged = predictor({"in": np.array([x[0], x[0, :2]], object)})["y"]
    assert [row.tolist() for row in ragged] == [[1, 3, 5], [1, 3]]
    for batch, reason in (({"x": x}, 'reads the columns "in"'), ({"in": x, "y": x}, "replace")):
        with pytest.raises(lite.InvalidInput, match=reason):
            predictor(batch)
