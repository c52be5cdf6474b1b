"""The programs of one network share their weights, and a rare large run keeps no memory."""

import sys

import numpy as np
import pytest

import lite
from dumps import Writer
from lite.compilation import Compiler
from lite.execution.hardware import target_for
from lite.execution.peaks import Peaks
from lite.frontends.megengine import params
from lite.ir.weights import SharedWeights
from lite.model import loaded
from lite.settings import Settings
from sketches import sketched
from test_blocking import int8_stem

LAYERS = {
    "dense": lambda x: x.conv(64, 3).batch_norm().conv(64),
    "transposed and shuffled": lambda x: x.deconv(64, 4, 2, 1).shuffle().conv(64),
    "linear": lambda x: x.mean(3, 2).reshape(-1, 64).linear(64, 200),
    "int8": lambda x: int8_stem(x, 3, 2, 1),
}


@pytest.mark.parametrize("name", LAYERS)
def test_programs_for_other_sizes_hold_the_same_weights(name):
    graph, settings = loaded(sketched(LAYERS[name], (1, 64, 32, 32))).graph, Settings()
    compiler = Compiler(graph, settings, target_for(graph, settings))
    programs = [compiler.compile([s]).program() for s in ((1, 64, 32, 32), (None, 64, None, None))]
    first, second = (
        {array.ctypes.data for array in program.stages[0].weights.values() if array.nbytes > 8192}
        for program in programs
    )
    assert first and first <= second


def test_an_array_at_a_freed_address_is_not_taken_for_the_old_one():
    weights, memory = SharedWeights(), bytearray(8192)
    made = []
    for fill in (1, 2):
        source = np.frombuffer(memory, np.float32)
        source[...] = fill
        made.append(weights.derived(source, "copy", source.copy))
        del source
    assert [array[0] for array in made] == [1, 2]


def test_arrays_that_differ_in_one_bit_are_not_shared():
    weights, first, second = SharedWeights(), *np.zeros((2, 4096), np.float32)
    second[2000] = -0.0
    assert weights.shared(first) is first and weights.shared(second) is second


def test_only_a_rare_size_has_its_memory_freed():
    peaks, freed = Peaks([(10,)]), []
    for step, size in enumerate([10, 20, 500, 10, 500, 10, 9000, 9000, 9000, 10, 10]):
        freed += [f"before {step}"] * peaks.frees_before([(size,)])
        freed += [f"after {step}"] * (peaks.is_rare and peaks.frees_after(1))
    assert freed == ["after 2", "after 6", "before 9"]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("how", ["run", "forward", "range"])
def test_the_memory_of_one_huge_run_is_given_back(python, how):
    script = """
import re, sys, numpy, lite
from sketches import sketched
def resident():
    return int(re.search(r"RssAnon:\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1024
model = sketched(lambda x: x.conv(64, 3).apply("EXP").mean(3, 2), (1, 1, 8, 8))
ranges = {"x": ((1, 1, 1, 1), (1, 1, 8, 8), (1, 1, 999, 999))} if sys.argv[1] == "range" else None
network = lite.Network(model, threads=1, shape_ranges=ranges)
def run(side):
    x = numpy.zeros((1, 1, side, side), "float32")
    if sys.argv[1] == "forward":
        network.input("x").copy_from(x)
        network.forward()
    y = network.output("y0").numpy() if sys.argv[1] == "forward" else network.run({"x": x})["y0"]
    assert (y == 1).all()
    return resident()
print(*[run(side) for side in (8, 900, 900, 900, 8)])
"""
    small, once, _, steady, after = map(int, python(script, how).stdout.split())
    assert once < small + 50 and steady > small + 200 and after < small + 50


def test_a_wrong_batch_or_length_is_still_named():
    def function(x):
        return x.reshape(2, 6).linear(6, 3)

    network = lite.Network(sketched(function, (2, 6)))
    network.run({"x": np.ones((2, 6), "f")})
    network.input("x").copy_from(np.ones((3, 6), "f"))
    with pytest.raises(lite.InvalidInput, match="expected a shape like"):
        network.forward(True)


def test_a_backward_slice_that_starts_before_its_axis_is_empty_at_any_size():
    w = Writer()
    how = params.Indexing((params.IndexItem(0, True, False, True, False),))
    bounds = (w.const(np.array([number], np.int32)) for number in (-3, -1))
    network = lite.Network(w.v2(y=w.op("Subtensor", how, w.input("x", (5,)), *bounds)))
    for size in (5, 4, 3, 2, 1):
        x = np.arange(size, dtype=np.float32)
        assert network.run({"x": x})["y"].tolist() == x[-3::-1].tolist()
