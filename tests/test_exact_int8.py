"""Quantized operators give MegEngine's very integers, on every kind of kernel."""

import json

import numpy as np
import pytest

import exact_int8
import lite
from dumps import Writer
from lite.execution.ort.session import Session
from lite.frontends.megengine.params import ConvBias
from lite.ir.dtypes import DType
from lite.kernels import libraries
from lite.settings import CPU, Settings
from recorded import Case
from routes import GPU, compiled, run_compiled

MODELS = sorted(path.stem for path in exact_int8.FOLDER.glob("*.mge"))


def differing(name, free_axes=(), **settings):
    """The outputs whose checksums are not the recorded ones."""
    model = lite.Model(path := exact_int8.FOLDER / f"{name}.mge")
    feed = exact_int8.feed({info.name: info.shape for info in model.inputs})
    shapes = [[None if i in free_axes else n for i, n in enumerate(x.shape)] for x in feed.values()]
    program = compiled(model, shapes, **settings).program()
    outputs = Session(program, Settings(settings.get("device", CPU), threads=2)).run(
        list(feed.values())
    )
    got = dict(zip(model.output_names, map(exact_int8.checksum, outputs), strict=True))
    wanted = json.loads(path.with_suffix(".json").read_text())
    assert got.keys() == wanted.keys()
    return [output for output in wanted if got[output] != wanted[output]]


@pytest.mark.parametrize("kernels", [*libraries.usable(), libraries.NONE])
@pytest.mark.parametrize("name", MODELS)
def test_results_are_the_recorded_ones(name, kernels):
    assert differing(name, kernels=kernels, verify_passes=False) == []


@pytest.mark.parametrize("name", MODELS)
def test_so_they_are_in_the_forms_for_a_gpu(name):
    assert differing(name, target=GPU, verify_passes=False) == []


@pytest.mark.parametrize("name", ["convolutions", "naive_convolutions", "pools"])
def test_so_they_are_with_sizes_unknown(name):
    assert differing(name, (0, 2, 3)) == []


def test_a_whole_network_needs_no_tolerance():
    case = Case("networks/resnet18_int8_fmt1")
    network = case.network()
    for feed, expected in zip(case.feeds, case.expected, strict=True):
        np.testing.assert_array_equal(network.run(feed)["logits"], expected["logits"])


@pytest.mark.parametrize("bias", [2**24 - 9 * 127 * 510, 2**24 + 1, 2**31 - 10**6])
def test_a_depthwise_sum_beyond_float32_is_exact(bias):
    w, sums = Writer(), DType("qint32", 1.0)
    x = w.op("TypeCvt", DType("qint8", 1.0), w.input("x", (1, 2, 64, 64)))
    weight = w.const(np.full((2, 1, 1, 3, 3), 127, np.int8), DType("qint8", 1.0))
    operands = x, weight, w.const(np.full((1, 2, 1, 1), bias, np.int32), sums)
    scale = float(np.float32(bias / 100.5))  # the results lie around a half
    y = w.op("ConvBiasForward", ConvBias(sparse="GROUP"), *operands, dtype=DType("qint8", scale))
    model, x = lite.Model(w.v2(y=y)), np.random.default_rng(0).integers(-1, 2, (1, 2, 64, 64))
    got, want = (
        run_compiled(compiled(model, kernels=name), [x.astype("f")])[0]
        for name in ("auto", "onnxruntime")
    )
    assert np.array_equal(got, want) and set(want.flat) == {100, 101}
