"""One program for a range of input shapes."""

import pickle

import numpy as np
import pytest

import dumps
import lite
from command_line import DIGITS, fails
from lite.execution.ort import session
from lite.settings import ShapeRange
from recorded import Case


@pytest.mark.parametrize("ranges", [{"x": [(1, 3), (9, 3)]}, "x:1x3:9x3", ["x:1x3:2x3:9x3"]])
def test_one_session_serves_the_range_and_gets_it_under_its_own_names(monkeypatch, ranges):
    opened = []

    def record(stage, settings, plain=session.open_session):
        opened.append((stage.inputs, settings.shape_ranges))
        return plain(stage, settings)

    lite.Network(dumps.affine())  # the probes run first
    monkeypatch.setattr(session, "open_session", record)
    network = lite.Network(dumps.affine(), shape_ranges=ranges)
    for rows in (2, 9, 1, 5):
        x = np.arange(rows * 3, dtype=np.float32).reshape(rows, 3)
        np.testing.assert_array_equal(network.run({"x": x})["y"], 2 * x + 1)
        network.input("x").copy_from(x)
        network.forward()
        np.testing.assert_array_equal(network.output("y"), 2 * x + 1)
    (((name,), given),) = opened
    assert given == (ShapeRange(name, (1, 3), (2, 3), (9, 3)),)
    for shape in ((10, 3), (0, 3), (3,)):
        with pytest.raises(lite.InvalidInput, match=r"outside its `shape_ranges` of \[1, 3\] to"):
            pickle.loads(pickle.dumps(network)).run({"x": np.zeros(shape, np.float32)})


def test_a_network_is_right_across_its_range_and_from_the_cache(tmp_path):
    case = Case("networks/resnet18_fmt2")
    shapes = [feed["data"].shape for feed in case.feeds]
    ranges = {"data": [np.min(shapes, 0), np.max(shapes, 0)]}
    for _ in range(2):
        network = case.network(shape_ranges=ranges, cache_dir=tmp_path)
        for run, feed in enumerate(case.feeds):
            case.check(network.run(feed), run)
    assert len(set(shapes)) > 1 and len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        ({"z": [(1, 3), (2, 3)]}, 'no input "z"'),
        ({"x": (1, 3)}, "is no shape"),
        ({"x": [(1, 3)]}, "two shapes"),
        ({"x": [(1,), (2,)]}, "must each have 2 axes"),
        ({"x": [(0, 3), (2, 3)]}, "1 <= min"),
        ({"x": [(4, 3), (2, 3)]}, "1 <= min"),
        ("x:1x3:9x3:4x3", "opt <= max"),
        ("x:1,3:2,3", "is no range of shapes"),
        (5, "shape_ranges is a list"),
    ],
)
def test_a_bad_range_is_refused(ranges, message):
    with pytest.raises(lite.InvalidInput, match=message):
        lite.Network(dumps.affine(), shape_ranges=ranges)


def test_an_end_that_the_model_cannot_take_is_refused_at_the_load():
    assert "expected a shape like" in fails(DIGITS, "--shape-range", "pixels:1x1x8x8:1x2x8x8")
