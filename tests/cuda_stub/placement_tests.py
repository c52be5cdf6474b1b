"""What the provider is given: nodes that it takes, legal launches, and few copies."""

import os
from pathlib import Path

import numpy as np
import pytest

import dumps
import lite
import recorded
from command_line import DIGITS, report
from cuda_stub.events import logged, steady
from lite.frontends.megengine import params as p
from lite.model import loaded
from onnx_files import File, ints
from sketches import sketched
from test_gpu_forms import padded, pooled, relu, with_sizes

FOLDER = Path(os.environ.get("LITE_CORPUS", recorded.CASES))
PRECISIONS = pytest.mark.parametrize("precision", ["float32", "float16"])
# A kernel computes these cases' sizes, and on the stub those are zeros.
SIZED_BY_VALUES = ("_input", "mat_idx")


@PRECISIONS
@pytest.mark.parametrize("name", recorded.names("", FOLDER))
def test_a_recorded_case_makes_no_illegal_call(name, precision):
    case = recorded.Case(name, FOLDER)
    with logged() as events:
        network = case.network(device="cuda", threads=1, precision=precision)
        for feed in () if name.endswith(SIZED_BY_VALUES) else case.feeds[:1]:
            network.run(feed)
    assert not events["unordered"]


def sizes_of(arrays):
    return sorted(array.nbytes for array in arrays.values())


@PRECISIONS
@pytest.mark.parametrize("name", ["bert_fmt2", "resnet18_fmt2", "resnet18_int8_fmt1", "digits"])
def test_a_pass_copies_only_its_inputs_and_outputs(name, precision):
    if name == "digits":
        model, feeds = lite.Model(DIGITS), [{"pixels": np.load(recorded.MODELS / "seven.npy")}]
        feeds += [{"pixels": feeds[0]["pixels"].repeat(3, 0)}]
    else:
        model, feeds = (case := recorded.Case(f"networks/{name}")).model(), case.feeds
    network = lite.Network(model, "cuda", threads=1, precision=precision)
    assert network.cpu_nodes() == []
    assert len({tuple(x.shape for x in feed.values()) for feed in feeds}) > 1
    for feed in feeds:
        events = steady(lambda feed=feed: network.run(feed))
        assert events.sizes("upload") == sizes_of(feed)
        assert events.sizes("download") == sizes_of(network.run(feed))


def launches(model, **options):
    network = lite.Network(model, "cuda", threads=1, **options)
    feed = {info.name: np.zeros(info.shape, info.dtype) for info in network.inputs}
    return steady(lambda: network.run(feed))


@PRECISIONS
def test_bert_runs_on_the_fused_kernels(precision):
    events = launches(recorded.Case("networks/bert_fmt2").model(), precision=precision)
    assert (events.launches("AddBiasTranspose"), events.launches("SkipLayerNorm")) == (2, 4)
    assert events.launches("OP_Cast") < 10


def layers(x):
    x = relu(x.deconv(8, 2, 2) + np.ones((1, 8, 1, 1)))
    x = relu(x.conv(8, 3) + x.random())
    return pooled(relu(x.conv(8, 3) + x.random() + x))


def test_a_convolution_takes_in_what_the_provider_lets_it():
    model = sketched(layers, (1, 8, 9, 9))
    assert launches(model).launches("cudnnConvolutionBiasActivationForward") == 2
    assert launches(model).launches("cudnnAddTensor") == 1  # for the transposed one
    assert launches(model, precision="float16").launches("cudnnAddTensor") == 0
    plain = lite.Tuning(loaded(model).sha256, "cuda", variants=("plain_convolutions",))
    for precision in ("float32", "float16"):
        assert launches(model, tuning=plain, precision=precision).launches("cudnnAddTensor") >= 2


def test_the_fused_kernel_still_drops_a_nan():
    """Once it does not, the pass `fused_relus` can fuse every ReLU, and mend no mean."""
    with logged() as events:
        lite.Network(sketched(layers, (1, 8, 9, 9)), "cuda")
    assert set(events["activation"]) == {"that drops NaN"}


def test_search_kernels_times_the_fused_convolutions_and_ranks_the_others():
    def first_run(**options):
        with logged() as events:
            network = lite.Network(sketched(layers, (1, 8, 9, 9)), "cuda", **options)
            network.run({"x": np.zeros((1, 8, 9, 9), np.float32)})
        return len(events["search"]), set(events["heuristic"])

    assert first_run() == (0, {"3"})  # cuDNN's numbers for its heuristics A and B
    assert first_run(search_kernels=True) == (2, {"1"})


@PRECISIONS
def test_deterministic_leaves_cudnn_no_choice(precision):
    events = launches(sketched(layers, (1, 8, 9, 9)), deterministic=True, precision=precision)
    assert events.launches("cublas") >= 3 and events.launches("cudnn") == events.launches("Pooling")


def alone(op, dtype, *constants, **attributes):
    f = File()
    return f.bytes(f.op(op, f.input("x", [4, 6], dtype), *constants, **attributes))


@pytest.mark.parametrize(
    "data",
    [
        alone("ArgMax", "float32", axis=1, select_last_index=1),
        alone("ArgMin", "int32", axis=1),
        alone("ArgMax", "uint8", axis=0),
        alone("Pad", "int64", ints(1, 0, 0, 2)),
        alone("Pad", "uint8", ints(1, 0, 0, 2)),
    ],
    ids=range(5),
)
def test_a_node_with_no_kernel_is_spelled_in_others(data):
    assert lite.Network(data, "cuda").cpu_nodes() == []


@pytest.mark.parametrize("mode", ["REPLICATE", "REFLECT"])
@pytest.mark.parametrize("dtype", ["uint8", "int32"])
def test_integers_are_padded_with_their_own(dtype, mode):
    assert lite.Network(padded(dtype, mode), "cuda").cpu_nodes() == []


@PRECISIONS
def test_sizes_reach_the_kernels_with_no_copy(precision):
    network = lite.Network(sketched(with_sizes, (1, 8, 6, 6)), "cuda", precision=precision)
    for shape in ((1, 8, 6, 6), (2, 8, 9, 7)):
        events = steady(lambda shape=shape: network.run({"x": np.zeros(shape, np.float32)}))
        assert (len(events["upload"]), len(events["download"])) == (1, 1)


def with_asin():
    w = dumps.Writer()
    product = w.op("MatrixMul", p.MatrixMul(), w.input("x", (2, 2)), w.const(np.eye(2)))
    return w.v2(y=w.elemwise("EXP", w.elemwise("ASIN", product)))


def test_inspect_shows_what_is_left_to_the_cpu(tmp_path):
    (path := tmp_path / "asin.mge").write_bytes(with_asin())
    (node,) = report("inspect", path, "--device", "cuda")["cpu_nodes"]
    assert node.startswith("Asin, for #")


def test_a_graph_is_refused_with_the_node_that_prevents_it():
    with pytest.raises(lite.UnsupportedModel, match=r"Asin, for #\d+ .*without `cuda_graph`"):
        lite.Network(with_asin(), "cuda", cuda_graph=True)
