"""Exports for other runtimes: named axes, and int8 as Q/DQ pairs."""

import json

import numpy as np
import onnx
import pytest

import dumps
import lite
import recorded
from batches import digits, saved
from command_line import DIGITS, MODELS, in_process
from dumps import Writer
from lite.frontends.megengine import params as p
from onnx_files import plainly
from recorded import Case, assert_close
from test_export import opened
from tunings import Layers, in_int8, noise


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.onnx"


def shapes(path):
    graph = onnx.load(path).graph
    return {
        port.name: [d.dim_param or d.dim_value for d in port.type.tensor_type.shape.dim]
        for port in (*graph.input, *graph.output)
    }


@pytest.mark.parametrize("name", [n for n in recorded.names("networks") if "fmt2" in n])
def test_only_the_batch_is_open(name, path):
    case = Case(name)
    lite.export(case.model(), path, dynamic=["batch"])
    for first, *others in shapes(path).values():
        assert first == "batch" and all(isinstance(size, int) and size for size in others)
    feed = {n: np.concatenate([x, x[..., ::-1], x]) for n, x in case.feeds[0].items()}
    expected = case.network().run(feed)
    for got, wanted in zip(opened(path).run(list(expected), feed), expected.values(), strict=True):
        assert_close(got, wanted, case.facts["tolerance"])


def test_other_axes_have_names_too(path):
    w = Layers()
    x = w.input("x", (1, 3, 8, 8))
    model = w.v2(same=w.conv(x, 3, 4), half=w.conv(x, 3, 4, stride=2))
    lite.export(model, path, dynamic=["batch, height=x:2", "width=-1"])
    found = shapes(path)
    assert found["x"] == ["batch", 3, "height", "width"]
    assert found["same"] == ["batch", 4, "height", "width"]
    assert found["half"][:2] == ["batch", 4] and not {"height", "width", 4} & {*found["half"][2:]}
    feed = {"x": np.ones((2, 3, 5, 12), np.float32)}
    np.testing.assert_allclose(
        opened(path).run(["half"], feed)[0], lite.Network(model).run(feed)["half"], atol=1e-5
    )


def two_inputs():
    w = Writer()
    return w.v2(y=w.elemwise("ADD", w.input("a", (2, 3)), w.input("b", (1, 3))))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"dynamic": ["rows"]}, "NAME=AXIS"),
        ({"dynamic": ["n=2"]}, "no input has axis 2"),
        ({"dynamic": ["n=c:0"]}, 'no input "c"'),
        ({"dynamic": ["n=a:0", "m=a:0"]}, "both n and m"),
        ({"dynamic": ["batch"]}, "batch=INPUT:0"),
        ({"dynamic": ["n=1"], "fixed": True}, "`fixed`"),
        ({"qdq": True}, "has no int8"),
        ({"samples": []}, "`qdq`"),
    ],
)
def test_a_refusal_writes_nothing(path, options, words):
    with pytest.raises(lite.InvalidInput, match=words):
        lite.export(two_inputs(), path, **options)
    assert not path.exists()


def test_a_size_that_the_graph_holds_cannot_be_open(path):
    with pytest.raises(lite.UnsupportedModel, match="the size 64 of n"):
        lite.export(dumps.slow(size=64, depth=1), path, dynamic=["n=1"])


@pytest.mark.parametrize("is_tuned", [False, True])
def test_pairs_and_how_far_they_move_the_results(path, is_tuned):
    model = lite.Model(DIGITS if is_tuned else MODELS / "digits_int8.mge")
    feeds = noise(model)
    tuning = in_int8(model, feeds) if is_tuned else None
    moved = lite.export(model, path, dynamic=["batch"], qdq=True, tuning=tuning, samples=feeds)
    nodes = onnx.load(path).graph.node
    makers = {name: node.op_type for node in nodes for name in node.output}
    read = [makers[name] for node in nodes if node.op_type == "Conv" for name in node.input[:2]]
    assert set(read) == {"DequantizeLinear"}
    assert not [kind for kind in makers.values() if "QLinear" in kind or "Integer" in kind]

    session, network = opened(path), lite.Network(model)
    theirs = np.concatenate([session.run(["probabilities"], feed)[0] for feed in feeds])
    ours = np.concatenate([network.run(feed)["probabilities"] for feed in feeds])
    (found,) = [entry for entry in moved if entry.name == "probabilities"]
    assert found.error == pytest.approx(np.abs(theirs - ours).max(), abs=1e-4)
    assert found.top1 == np.mean(theirs.argmax(1) == ours.argmax(1))
    assert found.error < 0.2 and (found.error > 1e-4 or not is_tuned)


def test_the_command(path, tmp_path):
    saved(tmp_path / "in", digits(3))
    flags = ["-o", path, "--dynamic", "batch", "--qdq", "--inputs", tmp_path / "in"]
    assert "on 3 inputs" in in_process("export", MODELS / "digits_int8.mge", *flags)
    assert shapes(path) == {
        "pixels": ["batch", 1, 8, 8],
        "probabilities": ["batch", 10],
        "digit": ["batch"],
    }
    rounding = json.loads(in_process("export", MODELS / "digits_int8.mge", *flags, "--json"))
    assert [entry["top1"] for entry in rounding["rounding"]] == [None, 1]


@pytest.mark.parametrize("most", [1, 7, 100])
@pytest.mark.parametrize("inside_out", [0, 0.02, 0.5])
def test_an_export_suppresses_boxes_that_are_inside_out_as_the_dump_does(
    tmp_path, inside_out, most
):
    w, rng = dumps.Writer(), np.random.default_rng(most)
    last = w.op("NMSKeepMGB", p.NMSKeep(0.4, most), w.input("boxes", (3, 60, 4)), outputs=2)
    model = lite.Model(w.v2(kept=last - 1, count=last))
    lite.export(model, path := tmp_path / "nms.onnx")
    for batch in (3, 1):
        low = rng.integers(0, 20, (batch, 60, 2))
        sides = rng.integers(0, 12, low.shape) * np.where(rng.random(low.shape) < inside_out, -1, 1)
        feed = {"boxes": np.concatenate([low, low + sides], 2).astype(np.float32)}
        wanted = lite.Network(model).run(feed).values()
        for got, want in zip(plainly(path.read_bytes(), feed), wanted, strict=True):
            np.testing.assert_array_equal(got, want, strict=True)
