"""An ONNX file loads wherever a dump does."""

import json
import pickle

import numpy as np
import pytest
from PIL import Image

import c
import lite
import megenginelite
from batches import results, saved
from command_line import DIGITS, SEVEN, fails, in_process, report
from onnx_files import File, classifier, ints, node_counts, plainly, scorer
from recorded import ROOT
from servers import infer, serving
from tunings import in_int8

RANDOM = np.random.default_rng(0)
TOKENS = {"tokens": ints(2**53 + 1, 7)[None], "gain": np.array(3.0)}
SCORES = {"sums": [100.0], "next": [[2**53 + 2, 8]], "count": 2}
SAVED = ROOT / "tests" / "saved" / "onnx"


def pictures(count, size=16):
    return RANDOM.standard_normal((count, 3, size, size), np.float32)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("onnx")
    (folder / "net.onnx").write_bytes(classifier().SerializeToString())
    (folder / "open.onnx").write_bytes(classifier(size=None).SerializeToString())
    (folder / "scorer.onnx").write_bytes(scorer())
    lite.export(DIGITS, folder / "digits.onnx")
    return folder


def test_the_old_python_api(files):
    network = megenginelite.LiteNetwork()
    network.load(str(files / "digits.onnx"))
    pixels, digit = network.get_io_tensor("pixels"), network.get_io_tensor("digit")
    assert (pixels.layout.shapes, digit.layout.shapes) == ([1, 1, 8, 8], [1])
    pixels.set_data_by_copy(np.load(SEVEN))
    network.forward()
    network.wait()
    assert digit.to_numpy() == [7]

    network = megenginelite.LiteNetwork()
    network.load(str(files / "scorer.onnx"))
    network.get_io_tensor("tokens").set_data_by_copy(TOKENS["tokens"])
    network.get_io_tensor("gain").set_data_by_copy([3.0])
    network.forward()
    network.wait()
    got = {name: network.get_io_tensor(name).to_numpy().tolist() for name in SCORES}
    assert got == SCORES | {"count": [2]}


@pytest.mark.parametrize(("compiler", "source"), [("cc", "c/digits.c"), ("c++", "cpp/digits.cpp")])
def test_an_old_program_needs_only_the_other_file(files, tmp_path, compiler, source):
    flags = c.flags("--cflags", "--libs")
    c.run(c.tool(compiler), ROOT / "capi/examples" / source, "-o", tmp_path / "digits", *flags)
    assert c.run(tmp_path / "digits", files / "digits.onnx") == "digit: 7\n"


WIDE = r"""
#include <cstdio>
#include "lite/network.h"
int main(int, char** argv) {
    lite::Network network;
    network.load_model(argv[1]);
    int64_t tokens[] = {(int64_t{1} << 53) + 1, 7};
    network.get_io_tensor("tokens")->reset(tokens, lite::Layout{{1, 2}, 2, LITE_INT64});
    auto gain = network.get_io_tensor("gain");
    if (!(gain->get_layout() == lite::Layout{{1}, 1, LITE_DOUBLE})) return 1;
    *static_cast<double*>(gain->get_memory_ptr()) = 3;
    network.forward();
    network.wait();
    auto read = [&](const char* name) { return network.get_io_tensor(name)->get_memory_ptr(); };
    std::printf("%g %lld %lld", *(double*)read("sums"), *(long long*)read("next"),
                *(long long*)read("count"));
}
"""


def test_wide_types_and_scalars_in_cpp(files, tmp_path):
    (tmp_path / "wide.cpp").write_text(WIDE)
    c.run(
        c.tool("c++"),
        tmp_path / "wide.cpp",
        "-o",
        tmp_path / "wide",
        *c.flags("--cflags", "--libs"),
    )
    assert c.run(tmp_path / "wide", files / "scorer.onnx") == f"100 {2**53 + 2} 2"


def test_the_crates_sample_is_that_model():
    assert (SAVED / "scorer.onnx").read_bytes() == scorer()


def test_run_makes_up_the_open_sizes_or_takes_a_pictures_own(files, tmp_path):
    Image.fromarray(pixels := RANDOM.integers(0, 256, (20, 28, 3), np.uint8)).save(
        tmp_path / "a.png"
    )
    flags = ["--channels", "rgb", "--save-outputs", tmp_path / "y.npz"]
    report(files / "open.onnx", "--input", tmp_path / "a.png", *flags)
    (want,) = plainly(files / "open.onnx", {"data": np.float32(pixels.transpose(2, 0, 1)[None])})
    np.testing.assert_allclose(np.load(tmp_path / "y.npz")["logits"], want, 1e-4, 1e-3)
    report(files / "open.onnx", "--batch-size", 3, *flags[2:])
    assert np.load(tmp_path / "y.npz")["logits"].shape == (3, 10)
    report(files / "scorer.onnx", "--input", f"tokens:[{2**53 + 1},7];gain:3", *flags[2:])
    assert {name: y.tolist() for name, y in np.load(tmp_path / "y.npz").items()} == SCORES
    report(files / "scorer.onnx", "--batch-size", 3, *flags[2:])
    assert np.load(tmp_path / "y.npz")["next"].shape == (3, 64)


def test_inspect_and_profile(files, tmp_path):
    found = report("inspect", files / "net.onnx")
    assert (found["format"], found["operators"]["Conv"]) == ("ONNX opset 17", 3)
    assert found["outputs"] == [{"name": "logits", "shape": [None, 10], "dtype": "float32"}]
    assert found["flops"] > 10**6 and report("inspect", files / "open.onnx")["flops"] is None
    assert "Conv" in in_process("profile", files / "net.onnx")
    assert "ReduceSum" in in_process("profile", files / "scorer.onnx")
    network = lite.Network(files / "scorer.onnx")
    profile = network.profile(TOKENS)
    profile.save(tmp_path / "profile.json")
    profile.save_memory_flow(tmp_path / "flow.svg")
    assert len(json.loads((tmp_path / "profile.json").read_text())["graph_exec"]["operator"]) == 9
    trace = network.trace(TOKENS)
    trace.save_binary(tmp_path / "values")
    assert trace["sums"] == [100] and "name=count" in trace.text()


def test_verify(files, tmp_path):
    in_process("verify", files / "digits.onnx", "--against-model", DIGITS)
    in_process("verify", files / "scorer.onnx", "--against-onnx", files / "scorer.onnx")
    np.savez(tmp_path / "right.npz", **TOKENS, **SCORES)
    in_process("verify", files / "scorer.onnx", "--expect", tmp_path / "right.npz")
    np.savez(tmp_path / "wrong.npz", **TOKENS, **SCORES | {"next": [[2**53 + 1, 8]]})
    in_process("verify", files / "scorer.onnx", "--expect", tmp_path / "wrong.npz", status=1)


def test_pack(files, tmp_path):
    (tmp_path / "labels.txt").write_text("\n".join("abcdefghij"))
    flags = ["--encrypt", "AES_default", "--builtin-key", "--labels", tmp_path / "labels.txt"]
    in_process("pack", files / "net.onnx", "-o", tmp_path / "net.lite", *flags)
    feed, network = {"data": pictures(2)}, lite.Network(tmp_path / "net.lite")
    for each in (network, pickle.loads(pickle.dumps(network))):
        np.testing.assert_allclose(
            each.run(feed)["logits"], plainly(files / "net.onnx", feed)[0], 1e-4, 1e-5
        )


@pytest.mark.parametrize("batch_size", [None, 4])
def test_batch_jobs(files, tmp_path, batch_size):
    given = saved(tmp_path / "in", {f"{n}.npy": pictures(1, 16 + n % 2 * 8) for n in range(9)})
    summary = lite.batch.run(
        files / "open.onnx", tmp_path / "in", tmp_path / "out", batch_size=batch_size
    )
    assert (summary.done, summary.failed) == (9, 0)
    for key, logits in results(tmp_path / "out", "logits").items():
        np.testing.assert_allclose(
            logits, plainly(files / "open.onnx", {"data": given[key]})[0], 1e-4, 1e-5
        )


def test_a_batch_job_of_scalars(files, tmp_path):
    saved(tmp_path / "in", {"a.npz": TOKENS})
    lite.batch.run(files / "scorer.onnx", tmp_path / "in", tmp_path / "out")
    assert {n: results(tmp_path / "out", n)["a.npz"].tolist() for n in SCORES} == SCORES


def test_rows_are_joined_only_if_they_are_proved_apart(tmp_path):
    def model(op, **attributes):
        f = File()
        (tmp_path / "m.onnx").write_bytes(f.bytes(y=f.op(op, f.input("x", ["n", 4]), **attributes)))
        return tmp_path / "m.onnx"

    saved(tmp_path / "in", {f"{n}.npy": np.full((1, 4), n, np.float32) for n in range(3)})
    arguments = tmp_path / "in", "-o", tmp_path / "out", "--batch-size", 3
    assert "LogSoftmax mixes the rows" in fails("batch", model("LogSoftmax", axis=0), *arguments)
    assert "Trilu cannot be shown" in fails("batch", model("Trilu"), *arguments)
    in_process("batch", model("LogSoftmax"), *arguments)


def test_serving(files):
    with serving(files / "open.onnx", files / "scorer.onnx") as server, server.client() as client:
        metadata = client.get_model_metadata("open")
        assert (metadata["platform"], metadata["inputs"][0]["shape"]) == (
            "lite_onnx",
            [-1, 3, -1, -1],
        )
        for feed in ({"data": pictures(2)}, {"data": pictures(1, 200)}):
            (want,) = plainly(files / "open.onnx", feed)
            np.testing.assert_allclose(infer(client, "open", feed)["logits"], want, 1e-4, 1e-5)
        for binary in (False, True):
            got = infer(client, "scorer", TOKENS, list(SCORES), binary)
            assert {name: y.tolist() for name, y in got.items()} == SCORES
        body = json.dumps({name: x.tolist() for name, x in TOKENS.items()})
        status, answer = server.request(
            "/models/scorer", body, {"Content-Type": "application/json"}
        )
        assert (status, answer) == (200, SCORES)


def test_serving_in_batches(files):
    with serving(files / "net.onnx", "--batch-size", 4) as server, server.client() as client:
        feed = {"data": pictures(3)}
        (want,) = plainly(files / "net.onnx", feed)
        np.testing.assert_allclose(infer(client, "net", feed)["logits"], want, 1e-4, 1e-5)


def mixed():
    """A network with each step that a tuning can run in int8."""
    f = File(13)

    def weights(*shape):
        return RANDOM.standard_normal(shape, np.float32) / np.float32(np.prod(shape[1:]) ** 0.5)

    x = f.op(
        "Conv",
        f.input("data", ["n", 3, 16, 16]),
        weights(16, 3, 3, 3),
        auto_pad="SAME_UPPER",
        strides=[2, 2],
    )
    x = f.op("BatchNormalization", x, *(abs(weights(16)) + 0.5 for _ in range(4)))
    x = f.op("Clip", x, np.float32(0), np.float32(6))
    y = f.op(
        "Conv",
        f.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]),
        weights(16, 1, 3, 3),
        group=16,
        pads=[1] * 4,
    )
    y = f.op("Add", y, f.op("Reshape", weights(16), ints(1, 16, 1, 1)))
    y = f.op("Mul", f.op("Sigmoid", y), y)
    up = f.op("Resize", y, None, np.float32([1, 1, 2, 2]))
    wide = f.op("ConvTranspose", f.op("LeakyRelu", y), weights(16, 16, 2, 2), strides=[2, 2])
    x = f.op("Concat", f.op("Relu", f.op("Add", x, up)), wide, axis=1)
    x = f.op("Conv", f.op("Slice", x, ints(4), ints(28), ints(1)), weights(32, 24, 1, 1))
    rows = f.op("Transpose", f.op("Reshape", x, ints(0, 32, -1)), perm=[0, 2, 1])
    tokens = f.op("Add", f.op("MatMul", rows, weights(8, 32).T), weights(8))
    logits = f.op(
        "Gemm", f.op("Flatten", f.op("GlobalAveragePool", x)), weights(32, 10), weights(10)
    )
    return f.bytes(logits=logits, tokens=tokens)


@pytest.mark.parametrize("kernels", ["auto", "onnxruntime"])
def test_every_layer_can_run_in_int8(kernels, monkeypatch, tmp_path):
    monkeypatch.setenv("LITE_KERNELS", kernels)
    data, feeds = mixed(), [{"data": pictures(1)} for _ in range(12)]
    tuning = in_int8(lite.Model(data), feeds)
    assert len(tuning.int8.layers) == 6
    found = node_counts(data, [(1, 3, 16, 16)], int8=tuning.int8)
    assert found["lite.Int8Quantize"] + found["QuantizeLinear"] == 1
    lite.export(data, tmp_path / "pairs.onnx", qdq=True, tuning=tuning)
    for network in (
        lite.Network(data, tuning=tuning, verify_passes=True),
        lite.Network(tmp_path / "pairs.onnx"),
    ):
        for feed in (feeds[0], {"data": pictures(3)}):
            for got, want in zip(network.run(feed).values(), plainly(data, feed), strict=True):
                assert 1e-4 < np.linalg.norm(got - want) / np.linalg.norm(want) < 0.08


def test_tune(files, tmp_path):
    np.savez(tmp_path / "samples.npz", data=pictures(9))
    flags = ["--int8", tmp_path / "samples.npz", "--threads", 1]
    said = in_process("tune", files / "net.onnx", "-o", tmp_path / "tuning.json", *flags)
    assert "4 of 4 layers in int8" in said
    assert lite.Network(files / "net.onnx", tuning=tmp_path / "tuning.json").run(
        {"data": pictures(2)}
    )


def test_a_stored_tuning_of_an_onnx_file_keeps_its_meaning():
    with np.load(SAVED / "mixed.npz") as held:
        network = lite.Network(SAVED / "mixed.onnx", tuning=SAVED / "mixed.tuning.json")
        for name, got in network.run({"data": held["data"]}).items():
            np.testing.assert_allclose(got, held[name], 1e-4, 1e-5)
