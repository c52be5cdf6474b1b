"""Quantized operators give MegEngine's very integers, on every kind of kernel."""

import json

import pytest

import exact_int8
import lite
from lite.execution.ort.session import Session
from lite.kernels import libraries
from lite.settings import Settings
from routes import compiled

MODELS = sorted(path.stem for path in exact_int8.FOLDER.glob("*.mge"))


def differing(name, free_axes=(), **settings):
    """The outputs whose checksums are not the recorded ones."""
    model = lite.Model(path := exact_int8.FOLDER / f"{name}.mge")
    feed = exact_int8.feed({info.name: info.shape for info in model.inputs})
    shapes = [[None if i in free_axes else n for i, n in enumerate(x.shape)] for x in feed.values()]
    program = compiled(model, shapes, **settings).program()
    outputs = Session(program, Settings(threads=2)).run(list(feed.values()))
    got = dict(zip(model.output_names, map(exact_int8.checksum, outputs), strict=True))
    wanted = json.loads(path.with_suffix(".json").read_text())
    assert got.keys() == wanted.keys()
    return [output for output in wanted if got[output] != wanted[output]]


@pytest.mark.parametrize("kernels", [*libraries.usable(), libraries.NONE])
@pytest.mark.parametrize("name", MODELS)
def test_results_are_the_recorded_ones(name, kernels):
    assert differing(name, kernels=kernels, verify_passes=False) == []


@pytest.mark.parametrize("name", ["convolutions", "naive_convolutions", "pools"])
def test_so_they_are_with_sizes_unknown(name):
    assert differing(name, (0, 2, 3)) == []
