"""Every recorded case gives MegEngine's outputs."""

import os
from pathlib import Path

import numpy as np
import pytest

import lite
import recorded
from lite.frontends.megengine.catalogue import OPERATORS
from lite.frontends.megengine.lowering.registry import LOWERINGS
from recorded import MODELS, Case
from routes import run_dynamic

FOLDER = Path(os.environ.get("LITE_CORPUS", recorded.CASES))
DEVICE = os.environ.get("LITE_TEST_DEVICE", "cpu")


@pytest.mark.parametrize("name", recorded.names(folder=FOLDER))
def test_case(name):
    case = Case(name, FOLDER)
    network = case.network(device=DEVICE, threads=1)
    inputs = [info.name for info in network.inputs]
    order = list if case.facts.get("reference_runs", True) else sorted
    assert order(inputs) == order(case.facts["inputs"])
    for run, feed in enumerate(case.feeds):
        case.check(network.run(feed), run)
        # This run also takes the int8 kernels of a processor without VNNI.
        outputs = run_dynamic(network, feed, device=DEVICE)
        warps = any(array.dtype == np.uint8 for array in feed.values())  # those need the channels
        if outputs is not None or (name.startswith(("networks/", "layouts/")) and not warps):
            case.check(outputs, run)


@pytest.mark.parametrize("model", ["digits.mge", "digits_int8.mge"])
def test_the_trained_models_read_digits(model):
    with np.load(MODELS / "digits_held_out.npz") as held_out:
        outputs = lite.Network(MODELS / model).run({"pixels": held_out["pixels"]})
        assert (outputs["digit"] == held_out["digit"]).mean() > 0.97


def test_every_operator_that_is_read_is_lowered_or_known_to_be_missing():
    assert OPERATORS.keys() - LOWERINGS.keys() == {"RNNBackward", "LSTMBackward"}
