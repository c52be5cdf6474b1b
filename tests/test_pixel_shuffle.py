"""A pixel shuffle moves into the convolution before it."""

import pytest

from sketches import Sketch, same_results, sketched
from test_blocking import pytestmark  # noqa: F401


def shuffled(x, step):
    def times(axis):
        size = x.w.elemwise("MUL", x.size(axis).variable, x.w.const([step]))
        return Sketch(x.w, x.rng, size, 1)

    count = x.channels // step**2
    split = x.reshape(x.size(0), count, step, step, x.size(2), x.size(3))
    return split.transpose(0, 1, 4, 2, 5, 3).reshape(
        x.size(0), count, times(2), times(3), channels=count
    )


@pytest.mark.parametrize("free", [(), (0, 2, 3)])
@pytest.mark.parametrize(
    ("inputs", "size", "pad", "step"), [(3, 3, 1, 2), (24, 1, 0, 3), (16, 5, 1, 2), (16, 1, 1, 2)]
)
def test_it_costs_no_node(inputs, size, pad, step, free):
    def function(x):
        wide = x.conv(20 * step**2, size, pad=pad).batch_norm()
        return (shuffled(wide, step) * abs(x.random(1, 20, 1, 1))).apply("RELU").conv(3)

    found = same_results(sketched(function, (2, inputs, 7, 9)), free)
    assert not found["DepthToSpace"] and (free or not found["Relu"])


@pytest.mark.parametrize(
    "before",
    [
        lambda x: x.conv(64, 3, stride=2),
        lambda x: x.conv(64, 3, dilation=2),
        lambda x: x.conv(64) + x.conv(64, 3),
    ],
)
def test_other_convolutions_keep_theirs(before):
    model = sketched(lambda x: shuffled(before(x), 2), (1, 16, 7, 9))
    assert same_results(model)["DepthToSpace"] == 1
