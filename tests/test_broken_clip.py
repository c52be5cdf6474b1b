"""A dump whose `clip` MegEngine wrote with the lower bound twice runs only in its old APIs."""

import pickle

import numpy as np
import pytest

import lite
import megenginelite as ml
from command_line import lite_run
from dumps import Writer

X = np.float32([[0, 3, 9]])
FAULT = r"MegEngine 1\.12\.0 to 1\.13\.3 dump `clip` so.*lite-run convert"


def clipped(version=101300, high=None, count=1):
    w = Writer()
    y, low = w.input("x", (1, 3)), w.const([1.0])
    for _ in range(count):
        y = w.elemwise("MIN", w.elemwise("MAX", y, low), low if high is None else w.const([high]))
    return w.v2(version, y=y)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "m.mge").write_bytes(clipped())
    return tmp_path / "m.mge"


ROUTES = {
    "Network": lite.Network,
    "Model": lambda path: lite.Network(lite.Model(path).with_io()),
    "some outputs": lambda path: lite.Network(path, outputs=["y"]),
    "packed": lambda path: lite.Network(lite.pack(path.read_bytes())),
    "export": lambda path: lite.export(path, path.with_suffix(".onnx")),
    "batch": lambda path: lite.batch.Predictor(path),
    "pickle": lambda path: lite.Network(pickle.loads(pickle.dumps(lite.Model(path)))),
}


@pytest.mark.parametrize("route", ROUTES)
def test_each_route_refuses(path, route):
    with pytest.raises(lite.UnsupportedModel, match=FAULT):
        ROUTES[route](path)


# 1.13.4 has the fault mended, but keeps it in a graph that it loads and dumps again.
@pytest.mark.parametrize("version", [101200, 101204, 101303, 101304])
def test_every_release_is_refused_and_can_be_inspected(version):
    with pytest.raises(lite.UnsupportedModel, match=f"{FAULT}.* 2 such operators"):
        lite.Network(clipped(version, count=2))
    assert len(lite.inspect(clipped(version, count=2)).warnings) == 2


def test_a_sound_clip_runs_and_so_does_an_output_beside_a_broken_one():
    assert lite.Network(clipped(high=6.0)).run({"x": X})["y"].tolist() == [[1, 3, 6]]
    w = Writer()
    low = w.const([1.0])
    raised = w.elemwise("MAX", w.input("x", (1, 3)), low)
    data = w.v2(raised=raised, y=w.elemwise("MIN", raised, low))
    assert lite.Network(data, outputs=["raised"]).run({"x": X})["raised"].tolist() == [[1, 3, 9]]


def test_the_old_api_warns_once_at_the_default_log_level_and_runs_it_as_it_is(path):
    network, other = ml.LiteNetwork(), ml.LiteNetwork()
    for load in (network.load, ml.get_model_io_info):
        with pytest.warns(UserWarning, match=FAULT) as caught:
            load(str(path))
        assert len(caught) == 1 and ml.get_log_level() == ml.LiteLogLevel.ERROR
    other.share_weights_with(network)
    other.get_io_tensor("x").set_data_by_copy(X)
    other.forward()
    other.wait()
    assert (other.get_io_tensor("y").to_numpy() == 1).all()


def test_the_command_refuses_in_one_line(path):
    done = lite_run(path.name, cwd=path.parent)
    assert done.returncode == 1 and done.stderr.count("\n") == 1
    assert done.stderr.startswith('Error: cannot run "m.mge": #3 Elemwise')
