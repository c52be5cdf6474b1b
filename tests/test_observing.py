"""Intermediate values and profiles."""

import json
import struct

import numpy as np
import pytest

import lite
from dumps import Writer
from recorded import Case

X = np.float32([[1, -2, 3]])


@pytest.fixture
def network():
    w = Writer()
    y = w.elemwise("ADD", w.input("x", (1, 3)), w.const([1.0]), name="step")
    y = w.elemwise("RELU", y, name="step")
    return lite.Network(w.v2(y=w.elemwise("NEGATE", y, name="../é\n")))


def test_variables_by_name(network):
    trace = network.trace({"x": X})
    assert list(trace) == ["x", "const<1>[2]", "step", "step#7", "y"]
    assert (trace["step"] == X + 1).all() and (trace["step#7"] == (X + 1).clip(0)).all()
    assert list(network.trace({"x": X}, ["step", "x"])) == ["x", "step"]
    with pytest.raises(lite.InvalidInput, match='no variable "nope"'):
        network.trace({"x": X}, ["nope"])


@pytest.mark.parametrize(
    "name",
    [
        "networks/resnet18_int8_fmt1",
        "layouts/nchw88_mixed_v2",
        "containers/magic_mgbs_old_batchnorm_v1",
        "networks/retinanet_fmt1",
    ],
)
def test_whole_networks_can_be_observed(name, tmp_path):
    case = Case(name)
    network = case.network()
    trace = network.trace(case.feeds[1])
    case.check({name: trace[name] for name in case.facts["outputs"]}, 1)
    trace.save_binary(tmp_path)
    assert len(list(tmp_path.iterdir())) == len(trace) == trace.text().count(" produced: ")
    profile = network.profile(case.feeds[1], runs=1)
    profile.save(tmp_path / "profile.json")
    assert sum(operator.seconds for operator in profile.operators) > 0


def test_the_two_dump_formats(network, tmp_path):
    trace = network.trace({"x": X})
    trace.save_binary(tmp_path / "new")
    data = (tmp_path / "new" / "000009").read_bytes()
    length, *header = struct.unpack_from("<10I", data)
    assert header == [0, 7, 1, 3, 0, 0, 0, 0, 0] and data[40 : 40 + length].isascii()
    assert data[40 + length :] == trace["y"].tobytes()
    assert trace.text().splitlines()[-4:] == [
        "var9 produced: name=y layout={1(3),3(1) Float32} owner_opr=../é\\n{Elemwise} opr8",
        " deps:",
        "  [i0]var7: [2, 0, 4] s",
        " val: [-2, -0, -4]min=-4 max=-0 mean=-2 l2=2.58 sd=2 s",
    ]


def test_a_profile_speaks_of_the_models_operators(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    case = Case("networks/resnet18_fmt2")
    profile = case.network().profile(case.feeds[0])
    convolutions = [o for o in profile.operators if o.type.startswith("Conv")]
    assert len(convolutions) == 16 and all(o.seconds > 0 for o in convolutions)
    first = convolutions[0]
    products = 2 * np.prod(first.inputs[1].shape[1:])
    assert first.flops == np.prod(first.outputs[0].shape) * (products + 1)  # and the ReLU
    profile.save("profile.json")
    assert [path.name for path in tmp_path.iterdir()] == ["profile.json"]
    document = json.loads((tmp_path / "profile.json").read_text())
    graph, times = document["graph_exec"], document["profiler"]["device"]
    assert [graph["operator"][i]["name"] for i in graph["comp_seq"]] == [
        o.name for o in profile.operators
    ]
    assert times.keys() == graph["operator"].keys()
    assert all(
        v in graph["var"] for o in graph["operator"].values() for v in o["input"] + o["output"]
    )
