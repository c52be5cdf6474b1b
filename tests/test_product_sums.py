"""A product that is only summed is never made."""

import numpy as np
import pytest

import lite
from lite.kernels import libraries
from sketches import same_results, sketched

SHAPE = (2, 12, 6, 20)
NATIVE = pytest.mark.skipif(not libraries.chosen(lite.settings.DEFAULT), reason="no kernels")


def lifted(x, axis):
    sizes = [x.size(i) for i in range(4)]
    return x.reshape(*sizes[:axis], 1, *sizes[axis:])


def outer(x, rows=4, columns=3):
    return lifted(x, rows) * lifted(x.apply("COS"), columns)


MATRICES = {
    "linear attention": lambda x: outer(x).reduce("SUM", 1),
    "a mean": lambda x: outer(x).mean(2),
    "columns first": lambda x: outer(x, 1, 2).reduce("SUM", 4),
    "weights of a lower rank": lambda x: (lifted(x, 4) * x.random(20, 5)).reduce("SUM", 3),
}


@pytest.mark.parametrize("free", [(), (0,)])
@pytest.mark.parametrize("name", MATRICES)
def test_a_broadcast_product_becomes_a_matrix_product(name, free):
    found = same_results(sketched(MATRICES[name], SHAPE), free, skip_passes=("extra_ops",))
    assert found["MatMul"] == 1 and not found["ReduceSum"] + found["ReduceMean"]


def test_a_product_with_another_reader_stays():
    def function(x):
        return [(product := outer(x)).reduce("SUM", 1), product]

    assert same_results(sketched(function, SHAPE))["ReduceSum"] == 1


def test_a_sum_over_an_axis_that_one_factor_lacks_stays():
    assert same_results(sketched(lambda x: outer(x).reduce("SUM", 4), SHAPE))["ReduceSum"] == 1


@NATIVE
@pytest.mark.parametrize("free", [(), (0,)])
def test_a_cost_volume_makes_no_shifted_copies(free):
    def function(x):
        left, right = x.cut(2, 1, -1).cut(3, 1, -1), x.apply("COS")
        shifted = (right.cut(2, i, i + 4).cut(3, j, j + 18) for i, j in np.ndindex(3, 3))
        return [(left * each).mean(1) for each in shifted]

    found = same_results(sketched(function, SHAPE), free)
    assert sum(n for op, n in found.items() if op.endswith("ChannelDot")) == 9
    assert not found["Slice"]
