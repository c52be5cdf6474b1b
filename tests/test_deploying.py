"""One file holds a model with its tuning, ranges, labels and preprocessing, for every front end."""

import json
import os
import pickle
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import lite
import megenginelite
from batches import results, saved
from command_line import DIGITS, SEVEN, in_process, report
from lite.aot.runner import RuntimeNetwork
from lite.frontends.megengine.dump import ciphers
from lite.inputs.preprocessing import merged
from lite.model import loaded
from lite.tools.packaging import packed
from onnx_files import File, classifier
from servers import npy, serving
from test_convert import PYTHON, needs_megengine
from test_pictures import echo
from tunings import in_int8, noise

TESTS, FEED = Path(__file__).parent, {"pixels": np.load(SEVEN)}
TUNING = TESTS / "saved/0.2.0/int8.tuning.json"
RANGE = "pixels:1x1x8x8:3x1x8x8"
OPTIONS = {"resample": "bicubic", "crop_ratio": 0.9, "channels": "bgr", "mean": [99], "scale": [60]}
FLAGS = "--resample bicubic --crop-ratio 0.9 --channels bgr --mean 99 --scale 60".split()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def on_the_runtime(path, feed):
    with RuntimeNetwork(Path(path).read_bytes()) as runtime:
        return runtime.run(feed)


def assert_in_int8(got):
    tuned, plain = (
        lite.Network(DIGITS, tuning=t).run(FEED)["probabilities"] for t in (TUNING, None)
    )
    np.testing.assert_allclose(got, tuned, rtol=1e-4)
    assert not np.allclose(got, plain, rtol=1e-2, atol=0)


@pytest.fixture
def tuned():
    in_process("pack", DIGITS, "-o", "m.lite", "--tuning", TUNING, "--shape-range", RANGE)
    return "m.lite"


def test_every_front_end_applies_a_stored_tuning(tuned):
    network = lite.Network(tuned)
    assert network.threads == 1 and network.model.tuning == lite.Tuning.load(TUNING)
    assert_in_int8(network.run(FEED)["probabilities"])
    assert_in_int8(pickle.loads(pickle.dumps(network)).run(FEED)["probabilities"])

    old = megenginelite.LiteNetwork()
    old.load(tuned)
    old.set_network_algo_policy(megenginelite.LiteAlgoSelectStrategy.LITE_ALGO_REPRODUCIBLE)
    old.get_io_tensor("pixels").set_data_by_copy(FEED["pixels"])
    old.forward()
    old.wait()
    assert_in_int8(old.get_io_tensor("probabilities").to_numpy())

    report(tuned, "--input", SEVEN, "--iter", 1, "--save-outputs", "y.npz")
    assert_in_int8(np.load("y.npz")["probabilities"])
    saved("in", {"7.npy": FEED["pixels"]})
    lite.batch.run(tuned, "in", "out")
    assert_in_int8(results("out", "probabilities")["7.npy"])
    lite.compile(tuned, "c.lite")
    assert_in_int8(on_the_runtime("c.lite", FEED)["probabilities"])
    assert lite.export(tuned, "q.onnx", qdq=True)[1].error > 0
    assert f'"{len(network.model.tuning.int8.layers)} layers"' in in_process("inspect", tuned)


def test_an_argument_replaces_what_is_stored(tuned):
    plain = lite.Tuning(lite.Tuning.load(TUNING).model_sha256)
    four, expected = {"pixels": FEED["pixels"].repeat(4, 0)}, lite.Network(DIGITS).run(FEED)
    with pytest.raises(lite.InvalidInput, match="outside its `shape_ranges`"):
        lite.Network(tuned).run(four)
    got = lite.Network(tuned, tuning=plain, shape_ranges=["pixels:1x1x8x8:4x1x8x8"]).run(four)
    np.testing.assert_allclose(got["probabilities"][:1], expected["probabilities"], 1e-4)
    np.testing.assert_equal(lite.Network(lite.Model(tuned, use_settings=False)).run(FEED), expected)


def test_verify_compares_a_stored_tuning_with_float(tuned):
    in_process("verify", tuned, "--against-device", "cpu", "--tolerance", 1e-6, status=1)


def test_each_model_of_a_server_brings_its_own_settings(tuned):
    with serving(tuned, DIGITS, "--batch-size", 2) as server:
        assert_in_int8(server.request("/models/m", SEVEN.read_bytes())[1]["probabilities"])
        wide = npy(np.zeros((1, 1, 9, 9), np.float32))
        assert "--shape-range" in server.request("/models/m", wide)[1]["error"]
        plain = server.request("/models/digits", SEVEN.read_bytes())[1]["probabilities"]
    np.testing.assert_allclose(plain, lite.Network(DIGITS).run(FEED)["probabilities"], 1e-4)


def forms_of(path):
    in_process("pack", path, "-o", "labelled", "--labels", "labels.txt")
    yield lite.Model("labelled")
    for cipher in ciphers.BUILT_IN:
        in_process("pack", path, "-o", "packed", "--encrypt", cipher, "--builtin-key")
        yield lite.Model("packed")
        if not loaded(lite.Model(path)).side_files:
            yield lite.Model(lite.encrypt(Path(path).read_bytes(), cipher), decryption=cipher)


@pytest.mark.parametrize("kind", ["dump", "onnx", "side files"])
def test_a_tuning_survives_packing_labels_and_encryption(kind):
    Path("labels.txt").write_text("\n".join("0123456789"))
    path, graph = DIGITS if kind == "dump" else "m.onnx", classifier(1)
    graph.doc_string = "x" * ((3 - graph.ByteSize()) % 8 + 8)  # so that RC4 pads it
    onnx.save(graph, "m.onnx", save_as_external_data=kind == "side files", size_threshold=0)
    model = lite.Model(path)
    tuning, feed = in_int8(model, noise(model)), noise(model)[0]
    expected = lite.Network(model, tuning=tuning).run(feed)
    for form in forms_of(path):
        np.testing.assert_equal(lite.Network(form, tuning=tuning).run(feed), expected)
        lite.Network(model, tuning=lite.Tuning(loaded(form).identities[0]))
        lite.Network(form, tuning=lite.Tuning(loaded(form).sha256))  # as 0.2 named a pack
    with pytest.raises(lite.InvalidInput, match="another model"):
        packed(echo((3, 5, 5)), {}, tuning=tuning)


def test_tune_names_the_graph_and_starts_afresh(tuned):
    found = lite.tune(tuned, threads=1, devices=["cpu"])
    assert found.int8 is None and found.model_sha256 == lite.Tuning.load(TUNING).model_sha256


@pytest.mark.parametrize("wrong", ["pixels:1x1x8x8:1x2x8x8", "other:1:2", "pixels:2:1"])
def test_a_range_that_does_not_suit_is_not_packed(wrong):
    in_process("pack", DIGITS, "-o", "m.lite", "--shape-range", wrong, status=1)
    assert not os.path.exists("m.lite")


@pytest.mark.parametrize(
    "part", [{"tuning": {"format": "x"}}, {"shape_ranges": [1]}, {"picture_input": "hsv"}], ids=str
)
def test_wrong_stored_settings_fail_the_load(part):
    settings = {"name": "model", "valid": True, "lite_metadata": {"version": 3, **part}}
    with pytest.raises(lite.InvalidModel, match=next(iter(part))):
        lite.Network(lite.pack(DIGITS.read_bytes(), json.dumps(settings).encode()))


@pytest.fixture
def photos():
    """Gives each picture with the logits of the plain classifier, whose batch is open."""
    onnx.save(classifier(), "net.onnx")
    Path("labels.txt").write_text("\n".join("abcdefghij"))
    os.mkdir("in")
    pictures = {}
    for n, sides in enumerate([(30, 41), (30, 41), (9, 7), (200, 180)]):
        pictures[f"{n}.png"] = np.random.default_rng(n).integers(256, size=(*sides, 3), dtype="u1")
        Image.fromarray(pictures[f"{n}.png"]).save(f"in/{n}.png")
    lite.batch.run("net.onnx", "in", "plain", pictures=OPTIONS)
    return {name: (pictures[name], y) for name, y in results("plain", "logits").items()}


@pytest.mark.parametrize("command", ["pack", "export", "compile"])
@pytest.mark.parametrize("order", ["rgb", "bgr"])
def test_a_file_takes_decoded_pictures(photos, command, order):
    flags = (*FLAGS, "--labels", "labels.txt", "--picture-input", order)
    in_process(command, "net.onnx", "-o", "made", *flags)
    if command != "compile":
        model = lite.Model("made")
        assert str(model.inputs[0]) == '"data" uint8[?,?,?,3]' and model.picture_input == order
        assert (model.labels[2], model.pictures) == ("c", lite.Pictures(**OPTIONS))
        lite.batch.run("made", "in", "out", batch_size=2 if command == "pack" else None)
        for name, y in results("out", "logits").items():
            np.testing.assert_allclose(y, photos[name][1], atol=1e-5)
        lite.compile(pickle.loads(pickle.dumps(model)), "made")
    for x, y in photos.values():
        feed = {"data": np.ascontiguousarray(x[None, ..., :: 1 if order == "rgb" else -1])}
        np.testing.assert_allclose(on_the_runtime("made", feed)["logits"], y, atol=1e-5)


def test_an_export_that_takes_pictures_can_be_packed_and_prepares_them_once(photos):
    lite.export("net.onnx", "e.onnx", pictures=OPTIONS, picture_input="rgb")
    in_process("pack", "e.onnx", "-o", "m.lite", "--labels", "labels.txt")
    x, y = photos["3.png"]
    np.testing.assert_allclose(
        lite.Network("m.lite").run({"data": x[None]})["logits"], y, atol=1e-5
    )
    assert "itself" in in_process("pack", "e.onnx", "-o", "n.lite", "--mean", 1, status=1)


def test_the_commands_and_a_server_give_such_a_model_its_pictures(photos):
    in_process("pack", "net.onnx", "-o", "m.lite", *FLAGS, "--picture-input")
    report("m.lite", "--input", "in/3.png", "--iter", 1, "--save-outputs", "y.npz", *FLAGS)
    np.testing.assert_allclose(np.load("y.npz")["logits"], photos["3.png"][1], atol=1e-5)
    assert "PictureInput" in in_process("profile", "m.lite", "--input", "in/3.png", "-o", "p")
    in_process("tune", "m.lite", "--int8", "in", "--threads", 1, "--device", "cpu")
    assert "itself" in in_process("batch", "m.lite", "in", "-o", "o", "--letterbox", 0, status=1)
    with serving("m.lite", "--batch-size", 4) as server:
        for name, (_, y) in photos.items():
            got = server.request("/", Path("in", name).read_bytes())[1]["logits"]
            np.testing.assert_allclose(got, y, atol=1e-5)
        status, answer = server.request("/", npy(np.zeros((1, 10**6, 1, 3), np.uint8)))[:2]
    assert status == 400 and "65,535" in answer["error"]


@pytest.mark.parametrize(
    "shape", [(1, 3, 9, 9), (1, 0, 9, 3), (9, 9, 3), (1, 1, 2**16, 3)], ids=str
)
def test_what_is_no_batch_of_pictures_is_refused(shape):
    model = packed(echo((3, 5, 5)), {}, pictures={"channels": "rgb"}, picture_input="rgb")
    with pytest.raises((lite.InvalidInput, lite.RunFailed), match=r"pictures have|a side has"):
        lite.Network(model).run({"x": np.zeros(shape, np.uint8)})


def open_width():
    f = File()
    return lite.Model(f.bytes(y=f.op("Relu", f.input("x", [1, 3, 48, "width"]))))


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        (echo((3, 5, 5)), {}, "give `channels`"),
        (echo((7,)), {}, "4 axes"),
        (echo((1, 5, 5), "uint8"), {"scale": [2]}, "cannot hold"),
        (echo((1, 5, 5)), {"depth": 16}, "8 bits"),
        (open_width(), {"channels": "rgb"}, "one side open"),
        (open_width(), {"channels": "rgb", "size": (48, 320)}, "fixes the sides"),
    ],
)
def test_a_picture_input_that_cannot_be_exact_is_refused(model, options, words):
    with pytest.raises(lite.InvalidInput, match=words):
        packed(model, {}, pictures=options, picture_input="rgb")


def test_an_export_with_named_axes_keeps_a_pictures_sides_open():
    lite.export(DIGITS, "m.onnx", dynamic=["batch", "height=1"], picture_input="rgb")
    dims = onnx.load("m.onnx").graph.input[0].type.tensor_type.shape.dim
    assert [dim.dim_param or dim.dim_value for dim in dims][::3] == ["batch", 1]
    assert lite.Network("m.onnx").run({"pixels": np.ones((2, 9, 30, 1), "u1")})["digit"].shape == (
        2,
    )


@pytest.mark.parametrize("label", ["a\0b", "\ud800"], ids=ascii)
def test_a_label_that_c_cannot_have_is_not_compiled(label):
    with pytest.raises(lite.InvalidInput, match="C cannot have it"):
        lite.compile(DIGITS, "c", labels=[label, *"123456789"])


def test_two_preprocessings_never_share_a_cache_entry(monkeypatch):
    monkeypatch.setenv("LITE_CACHE_DIR", "cache")
    for scale in (2, 4):
        lite.compile(echo((1, 5, 5)), "c", pictures={"scale": [scale]}, picture_input="rgb")
        assert on_the_runtime("c", {"x": np.full((1, 2, 2, 1), 8, "u1")})["y"].max() == 8 / scale


def test_a_crop_or_a_letterbox_replaces_the_stored_one(photos):
    in_process("pack", "net.onnx", "-o", "m.lite", *FLAGS)
    lite.batch.run("m.lite", "in", "a", pictures={"letterbox": 3})
    lite.batch.run("net.onnx", "in", "b", pictures=OPTIONS | {"crop_ratio": None, "letterbox": 3})
    np.testing.assert_equal(results("a", "logits"), results("b", "logits"))


@pytest.mark.parametrize(
    ("stored", "kept"), [({"letterbox": 3}, True), ({"crop_ratio": 0.9}, False)], ids=str
)
def test_no_crop_undoes_a_stored_crop_and_no_letterbox(stored, kept):
    model = packed(echo((1, 5, 5)), {}, pictures=stored)
    assert merged(model, {"crop": False}) == lite.Pictures(**(stored if kept else {}))


def test_the_saved_files_keep_their_meaning():
    """They hold one convolution. The pack has a tuning whose range cuts off the first score."""
    feed, packs = {"x": np.arange(0, 252, 2, np.uint8).reshape(1, 6, 7, 3)}, TESTS / "packs"
    for name, scores in (("version_3.lite", [1.157, 0.454]), ("version_3.onnx", [2.005, 0.465])):
        network = lite.Network(packs / name)
        assert (network.model.labels, network.model.pictures.crop_ratio) == (["cat", "Bär"], 0.8)
        np.testing.assert_allclose(network.run(feed)["y"].ravel(), scores, atol=0.012)
    assert lite.Model(packs / "version_3.lite").shape_ranges["x"][2] == [2, 64, 64, 3]
    got = on_the_runtime(packs / "version_2.compiled", feed)["y"]
    np.testing.assert_allclose(got.ravel(), [1.157, 0.454], atol=0.012)


@needs_megengine
def test_megengine_lite_loads_a_pack_unless_it_takes_pictures(tuned):
    def load(path):
        code = f"import megenginelite as m; n = m.LiteNetwork(); n.load({path!r}); n.forward()"
        return subprocess.run([PYTHON, "-c", code], capture_output=True, text=True)

    in_process("pack", DIGITS, "-o", "p.lite", "--picture-input")
    assert load(tuned).returncode == 0
    assert "lite_picture_input" in (refused := load("p.lite")).stderr and refused.returncode
