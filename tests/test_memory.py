"""memory_limit and low_memory."""

import pickle
import sys

import numpy as np
import pytest

import dumps
import lite
import recorded
from command_line import DIGITS, fails, succeeds
from lite.frontends.megengine import params as p
from recorded import Case

MIB = 2**20
DEVICES = ["cpu", *(["cuda"] if "cuda:0" in lite.devices() else [])]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def chain(size, rows=1, depth=3):
    """Products with `depth` different matrices, of 4 * size**2 bytes each."""
    w, rng = dumps.Writer(), np.random.default_rng(0)
    y = w.input("x", (rows, size))
    for _ in range(depth):
        weight = rng.standard_normal((size, size), np.float32) / np.float32(size**0.5)
        y = w.elemwise("TANH", w.op("MatrixMul", p.MatrixMul(transpose_b=True), y, w.const(weight)))
    return w.v2(y=y)


def rows(count, size):
    return {"x": np.random.default_rng(1).standard_normal((count, size), np.float32)}


def forward(network, feed):
    network.input("x").copy_from(feed["x"])
    network.forward()
    return {"y": network.output("y").numpy()}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("run", [lite.Network.run, forward])
@pytest.mark.parametrize("size", [64, 1024], ids=["light", "weights above the limit"])
def test_a_run_above_the_limit_fails_and_leaves_the_network_usable(device, run, size):
    model = chain(size)
    network, free = lite.Network(model, device, memory_limit=4 * MIB), lite.Network(model, device)
    for _ in range(2):
        with pytest.raises(lite.OutOfMemory, match="its limit of 4,194,304 bytes"):
            run(network, rows(2 * MIB // size, size))
        small = rows(MIB // 8 // size, size)
        np.testing.assert_allclose(run(network, small)["y"], free.run(small)["y"], atol=1e-5)


@pytest.mark.parametrize("device", DEVICES)
def test_kept_outputs_and_earlier_sizes_take_none_of_the_limit(device):
    network = lite.Network(chain(64), device, memory_limit=4 * MIB)
    kept = [network.run(rows(count, 64))["y"] for count in range(100, 3000, 50)]
    assert sum(y.nbytes for y in kept) > 16 * MIB


def test_each_network_has_its_own_limit():
    model, feed = chain(64), rows(MIB // 64, 64)
    small, large = (lite.Network(model, memory_limit=n * MIB) for n in (1, 64))
    assert large.run(feed)["y"].shape == lite.Network(model).run(feed)["y"].shape
    for network in (small, pickle.loads(pickle.dumps(small))):
        with pytest.raises(lite.OutOfMemory):
            network.run(feed)


@pytest.mark.parametrize("limit", [0, -1, 1.5, "1MB"])
def test_a_limit_is_a_positive_number(limit):
    with pytest.raises(lite.InvalidInput, match="memory_limit must be a number"):
        lite.Network(dumps.affine(), memory_limit=limit)


@pytest.mark.parametrize("device", DEVICES)
def test_a_deep_network_needs_the_memory_of_a_few_layers(device):
    w, rng = dumps.Writer(), np.random.default_rng(0)
    y, feed = (
        w.input("x", (5, 8, 100, 128)),
        {"x": rng.standard_normal((5, 8, 100, 128), np.float32)},
    )
    for channels in [8] + [30] * 199:
        weight = rng.standard_normal((30, channels, 5, 5)) / (25 * channels) ** 0.5
        y = w.op("Convolution", p.Convolution(pad_h=2, pad_w=2), y, w.const(weight))
    model = w.v2(y=y)
    bounded = lite.Network(model, device, memory_limit=128 * MIB).run(feed)["y"]
    assert 0 < np.abs(bounded).max() < np.inf
    np.testing.assert_array_equal(bounded, lite.Network(model, device).run(feed)["y"])


@pytest.mark.parametrize("options", [{"low_memory": True}, {"memory_limit": 32 * MIB}])
@pytest.mark.parametrize("name", [*recorded.names("networks"), *recorded.names("reports")])
def test_results_are_unchanged(name, options):
    case = Case(name)
    network = lite.Network(case.path, **options)
    for run, feed in enumerate(case.feeds):
        case.check(network.run(feed), run)


@on_linux
@pytest.mark.parametrize("cached", [False, True])
def test_mapped_weights_are_not_private(python, tmp_path, cached):
    (tmp_path / "big.mge").write_bytes(chain(2048, depth=6))
    script = """
import re, sys, numpy, lite, dumps
def private():
    return int(re.search(r"RssAnon:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
lite.Network(dumps.affine())
before, network = private(), lite.Network("big.mge", low_memory=True, cache_dir=sys.argv[1])
network.run({"x": numpy.ones((1, 2048), "float32")})
print(private() - before)
"""
    grown = [int(python(script, "cache" * cached).stdout) for _ in range(1 + cached)]
    assert grown[-1] < 16 * MIB  # of 96


def test_a_mapped_model_is_whole_when_saved_or_pickled(tmp_path):
    model = lite.Model(DIGITS, low_memory=True)
    model.save(tmp_path / "copy.mge")
    assert (tmp_path / "copy.mge").read_bytes() == model.data == DIGITS.read_bytes()
    assert pickle.loads(pickle.dumps(model)).data == model.data


def test_an_empty_file_cannot_be_mapped_and_is_no_model(tmp_path):
    (tmp_path / "empty").touch()
    with pytest.raises(lite.InvalidModel):
        lite.Network(tmp_path / "empty", low_memory=True)


def test_the_flags():
    assert "output" in succeeds(DIGITS, "--low-memory", "--memory-limit", "1.5 MiB", "--iter", 1)
    assert "limit of 1,000,000 bytes" in fails(DIGITS, "--memory-limit=1MB", "--batch-size", 9000)
