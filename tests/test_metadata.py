"""A packed model's picture preprocessing and labels, and the top classes of each front end."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import lite
from command_line import DIGITS, SEVEN, in_process, report
from servers import serving
from test_labels import NAMES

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
        status, answer = server.request("/?top=1", (tmp_path / "in/7.bmp").read_bytes())[:2]
    assert (status, [top["label"] for top in answer["probabilities_top"]]) == (200, ["seven"])


def test_the_form_of_version_1():
    assert lite.inspect("m.lite").settings["lite_metadata"] == {
        "version": 1,
        "pictures": {"crop": True, "mean": [255], "scale": [-255 / PIXELS.max()]},
        "labels": NAMES,
    }


@pytest.mark.parametrize(
    ("stored", "words"),
    [
        ({"version": 2}, "knows only 1"),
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
