"""`lite-run verify` compares two ways to run a model, over a folder of inputs."""

import json

import numpy as np
import pytest

import lite
from batches import digits, saved
from command_line import DIGITS, in_process
from dumps import Writer
from tunings import in_int8, noise


def scaled(factors, name="y"):
    w = Writer()
    return w.v2(**{name: w.elemwise("MUL", w.input("x", (1, 3)), w.const(np.float32([factors])))})


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """The other model halves the last class, which only b.npy has."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.mge").write_bytes(scaled([1, 1, 1]))
    (tmp_path / "other.mge").write_bytes(scaled([1, 1, 0.5]))
    lite.export("m.mge", "m.onnx")
    lite.export("other.mge", "other.onnx")
    rows = {"a.npy": [3, 0, 0], "b.npy": [0, 3, 4], "c.npy": [0, 1, 0], "d.npy": [1, 0, 0]}
    saved("in", {name: np.float32([row]) for name, row in rows.items()})


@pytest.mark.parametrize("flag", ["--against-onnx=other.onnx", "--against-model=other.mge"])
def test_the_worst_input_the_error_and_the_top_classes(flag):
    found = json.loads(in_process("verify", "m.mge", flag, "--inputs", "in", "--json", status=1))
    assert (found["ok"], found["inputs"], found["worst_input"]) == (False, 4, "in/b.npy")
    (y,) = found["outputs"]
    assert (y["error"], y["top1"], y["norm"]) == (0.5, 0.75, pytest.approx(2 / 6))
    text = in_process("verify", "m.mge", flag, "--inputs", "in", "--tolerance", "0.6")
    assert "75%" in text and 'the worst is "in/b.npy"' in text and text.endswith("all agree\n")


@pytest.mark.parametrize("flag", ["--against-onnx=m.onnx", "--against-device=cpu"])
def test_the_same_agrees(flag):
    assert "100%" in in_process("verify", "m.mge", flag, "--inputs", "in/*.npy", "--tolerance", 0)


def test_a_tuning():
    model = lite.Model(DIGITS)
    in_int8(model, noise(model)).save("t.json")
    saved("digits", digits(5))
    flags = ["--against-tuning", "t.json", "--inputs", "digits", "--tolerance"]
    assert "MISMATCH" in in_process("verify", DIGITS, *flags, 1e-5, status=1)
    in_process("verify", DIGITS, *flags, 0.5, "--steps", 9)


def test_a_nan_on_one_side_is_a_mismatch():
    lite.export(scaled([1, 1, np.nan]), "nan.onnx")
    flags = ["--against-onnx", "nan.onnx", "--inputs", "in", "--tolerance", 99]
    assert "MISMATCH" in in_process("verify", "m.mge", *flags, status=1)


def test_the_only_outputs_may_have_other_names():
    lite.export(scaled([1, 1, 1], "logits"), "named.onnx")
    assert "all agree" in in_process("verify", "m.mge", "--against-onnx", "named.onnx")


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("--against-onnx m.mge", 1, "as ONNX"),
        ("--against-onnx none.onnx", 1, "none.onnx"),
        ("--against-onnx m.onnx --inputs none", 1, "names no file"),
        ("--against-onnx m.onnx --inputs bad", 1, "bad/e.npy"),
        ("--against-precision float16", 1, "float16"),
        ("--against-onnx m.onnx --against-device cpu", 2, "only one"),
        ("--inputs in", 2, "second run"),
    ],
)
def test_refusals(flags, status, words):
    saved("bad", {"e.npy": np.zeros((1, 4), np.float32)})
    assert words in in_process("verify", "m.mge", *flags.split(), status=status)
