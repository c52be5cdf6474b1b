"""A sum over the channels or the items of sliding windows is taken before they are gathered."""

import numpy as np
import pytest

import lite
from lite.frontends.megengine import params as p
from sketches import same_results, sketched

SHAPE = (3, 5, 9, 12)


def windows(x, stride=1):
    return x.op("Images2Neibs", p.Images2Neibs(2, 1, stride, stride, 1, 2, 3, 2))


def sums_the_image(capsys, model):
    lite.Network(model, print_after="window_sums", verify_passes=True)
    lines = capsys.readouterr().err.splitlines()
    return any("= Reduce" in line and ",9,12] =" in line for line in lines)


@pytest.mark.parametrize("free", [(), (0,), (0, 2, 3)])
@pytest.mark.parametrize("mode", ["SUM", "MEAN"])
@pytest.mark.parametrize("axis", [0, 1])
def test_the_image_is_summed_first(capsys, axis, mode, free):
    model = sketched(lambda x: windows(x, 2).reduce(mode, axis), SHAPE)
    x = np.random.default_rng(0).standard_normal(SHAPE).astype("f")
    x[1, 2, 4, 5] = np.nan
    same_results(model, free, x)
    assert sums_the_image(capsys, model)


def test_another_reader_still_gets_every_window(capsys):
    model = sketched(lambda x: [(gathered := windows(x)).reduce("SUM", 1), gathered], SHAPE)
    same_results(model)
    assert sums_the_image(capsys, model)


@pytest.mark.parametrize(("stride", "axis"), [(1, 2), (1, 3), (1, 4), (3, 1)])
def test_other_axes_and_windows_that_skip_pixels_stay(capsys, stride, axis):
    model = sketched(lambda x: windows(x, stride).reduce("SUM", axis), SHAPE)
    same_results(model)
    assert not sums_the_image(capsys, model)
