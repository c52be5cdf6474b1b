"""A dump whose `clip` MegEngine wrote with the lower bound twice warns wherever it is loaded."""

import pickle
import warnings

import numpy as np
import pytest

import lite
import megenginelite as ml
from command_line import lite_run
from dumps import Writer

WARNING = r"MegEngine 1\.12\.0 to 1\.13\.3 dump `clip` so.*lite-run convert"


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


def unpickled(path):
    with warnings.catch_warnings(action="ignore"):
        data = pickle.dumps(lite.Model(path))
    pickle.loads(data)


ROUTES = {
    "Model": lite.Model,
    "Network": lite.Network,
    "some outputs": lambda path: lite.Network(path, outputs=["y"]),
    "packed": lambda path: lite.Model(lite.pack(path.read_bytes())),
    "export": lambda path: lite.export(path, path.with_suffix(".onnx")),
    "inspect": lite.inspect,
    "batch": lambda path: lite.batch.Predictor(path),
    "pickle": unpickled,
    "LiteNetwork": lambda path: ml.LiteNetwork().load(str(path)),
    "get_model_io_info": ml.get_model_io_info,
}


@pytest.mark.parametrize("route", ROUTES)
def test_each_route_warns_once(path, route):
    with pytest.warns(UserWarning, match=WARNING) as caught:
        ROUTES[route](path)
    assert len(caught) == 1


# 1.13.4 has the fault mended, but keeps it in a graph that it loads and dumps again.
@pytest.mark.parametrize("version", [101200, 101204, 101303, 101304])
def test_every_release_warns_and_the_graph_runs_as_it_is(version):
    with pytest.warns(UserWarning, match=f"{WARNING}.* 2 such operators"):
        network = lite.Network(clipped(version, count=2))
    assert (network.run({"x": np.float32([[0, 3, 9]])})["y"] == 1).all()


def test_a_sound_clip_and_the_log_level_error_give_no_warning(path):
    lite.Model(clipped(high=6.0))
    ml.set_log_level(ml.LiteLogLevel.ERROR)
    try:
        ml.LiteNetwork().load(str(path))
    finally:
        ml.set_log_level(ml.LiteLogLevel.WARN)


@pytest.mark.parametrize("command", ["{} --json", "pack {} -o m.lite"])
def test_the_command_warns_in_one_line(path, command):
    done = lite_run(*command.format(path.name).split(), cwd=path.parent)
    assert done.returncode == 0 and "clip" not in done.stdout
    assert (
        done.stderr.startswith('warning: in "m.mge", #3 Elemwise') and done.stderr.count("\n") == 1
    )
