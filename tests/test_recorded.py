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
# The cases that cannot be compiled with every size unknown.
NEED_SIZES = """
    found/resize_area_uint8 found/resize_linear_uint8_halves ops/conv/deformable_groups
    ops/gradient/batch_norm ops/gradient/conv3d_deformable_window_v2 ops/gradient/conv_groups
    ops/linalg/inverse ops/vision/resize_nhwc_area ops/vision/resize_nhwc_lanczos
    ops/vision/resize_uint8 ops/vision/warp_affine_cubic ops/vision/warp_affine_lanczos4
    ops/vision/warp_affine_reflect ops/vision/warp_affine_reflect_101
    ops/vision/warp_perspective_nhwc ops/vision/warp_perspective_nhwc_cubic
""".split()


@pytest.mark.parametrize("name", recorded.names(folder=FOLDER))
def test_an_export_loads_back(name, tmp_path):
    case = Case(name, FOLDER)
    for run, feed in enumerate(case.feeds):
        try:  # An export fixes the ranks, and the sizes that an operator needs.
            lite.export(case.model().with_io({n: x.shape for n, x in feed.items()}), tmp_path / "m")
        except lite.UnsupportedModel as error:
            assert "ONNX has no such operator" in str(error) or "ONNX forbids" in str(error)
            return
        case.check(lite.Network(tmp_path / "m", DEVICE, threads=1).run(feed), run)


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
        if FOLDER == recorded.CASES:
            assert (outputs is None) == (name in NEED_SIZES)
        warps = any(array.dtype == np.uint8 for array in feed.values())  # those need the channels
        if outputs is not None or (FOLDER != recorded.CASES and not warps):
            case.check(outputs, run)


@pytest.mark.parametrize("model", ["digits.mge", "digits_int8.mge"])
def test_the_trained_models_read_digits(model):
    with np.load(MODELS / "digits_held_out.npz") as held_out:
        outputs = lite.Network(MODELS / model).run({"pixels": held_out["pixels"]})
        assert (outputs["digit"] == held_out["digit"]).mean() > 0.97


def test_every_operator_that_is_read_is_lowered_or_known_to_be_missing():
    assert OPERATORS.keys() - LOWERINGS.keys() == {"RNNBackward", "LSTMBackward"}
