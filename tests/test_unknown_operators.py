"""An operator of an unknown type stops only the outputs that need it."""

import pickle

import numpy as np
import pytest

import lite
import megenginelite as ml
from dumps import Writer

X = np.float32([[1, -2]])
REFUSAL = "1 operator is not supported\n  #1 TensorRTRuntimeOpr: holds a prebuilt"


def branches():
    w = Writer()
    x = w.input("x", (1, 2))
    engine = w.op("TensorRTRuntimeOpr", None, x, outputs=3)
    return w, w.elemwise("RELU", engine), w.elemwise("NEGATE", w.elemwise("ABS", x))


def model():
    w, vendor, plain = branches()
    return w.v2(vendor=vendor, plain=plain)


def test_the_other_outputs_run(tmp_path):
    for _ in range(2):  # the second from the cache
        network = lite.Network(model(), outputs=["plain"], cache_dir=tmp_path)
        for each in (network, pickle.loads(pickle.dumps(network))):
            np.testing.assert_equal(each.run({"x": X}), {"plain": -abs(X)})
    assert (network.trace({"x": X})["plain"] == -abs(X)).all()
    assert lite.inspect(network.model).operators == {"Elemwise": 2}


def test_batches_and_the_old_api_take_the_option():
    got = lite.batch.Predictor(model(), outputs=["plain"])({"x": X})
    assert list(got) == ["plain"] and (got["plain"] == -abs(X)).all()
    old, other = ml.LiteNetwork(), ml.LiteNetwork()
    old.set_option("outputs", ["plain"])
    old.load(model())
    assert old.get_all_output_name() == ["plain"]
    with pytest.raises(lite.UnsupportedModel, match=REFUSAL):
        other.share_weights_with(old)


@pytest.mark.parametrize(
    "load",
    [
        lite.Model,
        lite.Network,
        lite.inspect,
        lambda data: lite.Network(data, outputs=["plain", "vendor"]),
        lambda data: ml.LiteNetwork().load(data),
        ml.get_model_io_info,
    ],
)
def test_whatever_needs_it_is_refused(load):
    with pytest.raises(lite.UnsupportedModel, match=REFUSAL):
        load(model())


def test_a_file_that_does_not_count_its_outputs_is_refused():
    w, _, plain = branches()
    with pytest.raises(lite.UnsupportedModel, match=REFUSAL):
        lite.Network(w.v1(100700, plain), outputs=["plain"])
