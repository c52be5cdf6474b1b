"""A packed model's picture preprocessing and labels, and the top classes of each front end."""

import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import lite
from batches import failures, results
from command_line import DIGITS, SEVEN, in_process, report
from servers import serving
from test_labels import NAMES
from test_pictures import DEEP, FILES, FLOATS, RGB, echo, pfm, png16

PIXELS = np.load(SEVEN)
# The picture is the negative, with margins: it is a seven only after the stored preprocessing.
FLAGS = ["--crop", "--mean", 255, "--scale", -255 / PIXELS.max()]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "labels.txt").write_text("\n".join(NAMES))
    (tmp_path / "in").mkdir()
    negative = np.rint(255 - PIXELS[0, 0] * 255 / PIXELS.max()).astype(np.uint8)
    Image.fromarray(np.pad(negative, [(0, 0), (8, 8)])).save("in/7.bmp")
    in_process("pack", DIGITS, "-o", "m.lite", "--labels", "labels.txt", *FLAGS)


def tops(folder):
    return pq.read_table(folder)["probabilities_top"].to_pylist()[0]


def test_a_run_needs_no_other_flag():
    def outputs(*arguments):
        return report(*arguments, "--input", "in/7.bmp", "--iter", 1)["outputs"]

    stored = outputs("m.lite")
    assert stored == outputs(DIGITS, *FLAGS, "--labels", "labels.txt")
    assert stored[1]["top"][0]["label"] == "seven" and stored[1]["top"][0]["value"] > 0.99


def test_a_batch_names_its_top_classes():
    in_process("batch", "m.lite", "in", "-o", "a")
    in_process("batch", DIGITS, "in", "-o", "b", "--labels", "labels.txt", "--top", 2, *FLAGS)
    assert len(tops("a")) == 5 and tops("a")[:2] == tops("b")
    assert (tops("a")[0]["index"], tops("a")[0]["label"]) == (7, "seven")
    assert "top was 5" in in_process("batch", "m.lite", "in", "-o", "a", "--top", 1, status=1)


def test_a_flag_replaces_only_its_own_option():
    lite.batch.run("m.lite", "in", "a", pictures={"crop": False}, labels=list("0123456789"))
    in_process("batch", DIGITS, "in", "-o", "b", "--labels", "labels.txt", *FLAGS[1:])
    in_process("batch", "m.lite", "in", "-o", "c", "--no-crop")
    in_process("batch", "m.lite", "in", "-o", "d")
    assert tops("b") == tops("c") != tops("d")
    assert tops("a") == [top | {"label": str(top["index"])} for top in tops("b")]


def test_a_server_uses_them(tmp_path):
    with serving("m.lite") as server:
        picture = (tmp_path / "in/7.bmp").read_bytes()
        status, answer = server.request("/?top=1", picture)[:2]
        assert set(answer) == {"digit", "probabilities_top"}
        for path in ("/", "/?top=1&scores=true", "/?top=1&scores"):
            assert set(server.request(path, picture)[1]) == {*answer, "probabilities"}
        assert server.request("/?top=1&scores=all", picture)[0] == 400
    assert (status, [top["label"] for top in answer["probabilities_top"]]) == (200, ["seven"])


def test_a_server_gives_the_top_classes_of_a_model_with_no_labels():
    with serving(DIGITS) as server:
        whole, top = (server.request(path, SEVEN.read_bytes())[1] for path in ("/", "/?top=2"))
    assert set(whole) == {"digit", "probabilities"} and set(top) == {"digit", "probabilities_top"}
    assert [entry["index"] for entry in top["probabilities_top"]] == np.argsort(
        whole["probabilities"][0]
    )[:-3:-1].tolist()


def test_the_form_of_version_2():
    assert lite.inspect("m.lite").settings["lite_metadata"] == {
        "version": 2,
        "pictures": {"crop": True, "mean": [255], "scale": [-255 / PIXELS.max()]},
        "labels": NAMES,
    }


def of_every_depth(folder):
    """Writes colour pictures, and gives the values that they store."""
    files = {"8.bmp": FILES["a.bmp"][0], "16.png": png16(DEEP[..., :3]), "f.pfm": pfm(FLOATS, "<")}
    folder.mkdir()
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return dict(zip(files, (RGB, DEEP[..., :3], FLOATS), strict=True))


def test_a_pack_of_version_1_means_rgb_and_keeps_every_depth(tmp_path):
    """Release 0.1.0 wrote it, with `--scale 2`, from `echo((5, 6, 3))`."""
    old, stored = (
        Path(__file__).with_name("packs") / "version_1.lite",
        of_every_depth(tmp_path / "p"),
    )
    assert lite.inspect(old).settings["lite_metadata"] == {"version": 1, "pictures": {"scale": [2]}}
    lite.batch.run(old, "p", "rgb")
    np.testing.assert_equal(results("rgb"), {name: x[None] / 2 for name, x in stored.items()})
    lite.batch.run(old, "p", "bgr", pictures={"channels": "bgr"})
    np.testing.assert_equal(results("bgr")["8.bmp"], RGB[None, ..., ::-1] / 2)


def test_a_new_pack_states_only_what_it_was_told(tmp_path):
    stored = of_every_depth(tmp_path / "p")
    echo((5, 6, 3)).save("echo.mge")
    in_process("pack", "echo.mge", "-o", "open.lite", "--scale", 2)
    assert lite.batch.run("open.lite", "p", "a").done == 0
    assert "`channels`" in failures("a")["8.bmp"]
    in_process("pack", "echo.mge", "-o", "told.lite", "--channels", "bgr", "--depth", 16)
    lite.batch.run("told.lite", "p", "b")
    np.testing.assert_equal(results("b"), {"16.png": stored["16.png"][None, ..., ::-1]})


def test_options_can_be_packed_for_four_channels():
    echo((5, 6, 4)).save("echo.mge")
    in_process("pack", "echo.mge", "-o", "four.lite", "--mean", "1,2,3,4")
    assert lite.inspect("four.lite").settings["lite_metadata"]["pictures"] == {"mean": [1, 2, 3, 4]}


@pytest.mark.parametrize(
    ("stored", "words"),
    [
        ({"version": 4}, "knows only 1 to 3"),
        ({"version": [1]}, "knows only 1 to 3"),
        ([], "no JSON object"),
        ({"version": 1, "pictures": {"gamma": 2}}, "gamma"),
        ({"version": 1, "labels": [1]}, "labels"),
    ],
)
def test_wrong_metadata_stops_only_what_reads_it(stored, words):
    settings = {"name": "model", "valid": True, "lite_metadata": stored}
    data = lite.pack(DIGITS.read_bytes(), json.dumps(settings).encode())
    assert lite.Network(data).run({"pixels": PIXELS})["digit"] == [7]
    with pytest.raises(lite.InvalidModel, match=words):
        lite.batch.run(data, "in", "out")


@pytest.mark.parametrize(
    ("flags", "words"),
    [("--labels few.txt", "2 labels"), ("--labels empty.txt", "no labels"), ("--mean 1,2", "mean")],
)
def test_what_does_not_suit_the_model_is_refused(tmp_path, flags, words):
    (tmp_path / "few.txt").write_text("a\nb\n")
    (tmp_path / "empty.txt").touch()
    assert words in in_process("pack", DIGITS, "-o", "out", *flags.split(), status=1)
    assert not (tmp_path / "out").exists()
    assert words in in_process("batch", DIGITS, "in", "-o", "out", *flags.split(), status=1)
