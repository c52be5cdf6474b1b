"""`verify` as a gate: bounds on the norm, the top classes and the PSNR, accuracy, and MegEngine."""

import json
import math
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lite
from batches import digits, saved
from command_line import DIGITS, in_process
from dumps import Writer
from lite.tools.packaging import packed
from onnx_files import classifier
from recorded import MODELS, Case
from test_convert import PYTHON, needs_megengine
from test_verify import files, scaled  # noqa: F401  (The fixture serves these tests too.)

# Of the twelve values one is off by 2, and the reference's span 3.
NORM, PSNR = 2 / 6, 10 * math.log10(3**2 / (2**2 / 12))
COMMAND = ("verify", "m.mge", "--against-model=other.mge", "--inputs", "in")


@pytest.mark.parametrize(
    ("gates", "failure"),
    [
        ({}, "the error is over 0.001"),
        ({"max_norm": 0.34}, None),
        ({"max_norm": 0.33}, "the norm is over 0.33"),
        ({"min_top1": 0.75}, None),
        ({"min_top1": 0.76}, "top-1 is under 76%"),
        ({"min_psnr": 14}, None),
        ({"min_psnr": 15}, "the PSNR is under 15 dB"),
        ({"max_norm": 1, "min_top1": 1, "min_psnr": 0}, "top-1 is under 100%"),
    ],
    ids=str,
)
def test_each_gate_replaces_the_worst_element(gates, failure):
    found = lite.verify("m.mge", "in", against="other.mge", **gates)
    y = found.outputs["y"]
    assert (y.norm, y.top1, y.psnr) == pytest.approx((NORM, 0.75, PSNR))
    assert (bool(found), y.failures) == (not failure, (failure,) if failure else ())
    assert (found.inputs, found.worst_input) == (4, "in/b.npy")
    flags = [f"--{name.replace('_', '-')}={bound}" for name, bound in gates.items()]
    text = in_process(*COMMAND, *flags, status=int(bool(failure)))
    assert not gates or (failure or "all agree") in text
    report = json.loads(in_process(*COMMAND, *flags, "--json", status=int(bool(failure))))
    assert report["ok"] == report["outputs"][0]["ok"] == found.ok


def test_expected_outputs_take_gates_too():
    feed, expected = {"x": np.float32([[1, 2, 3]])}, {"y": np.float32([[1, 2, 3.1]])}
    assert not lite.verify("m.mge", feed, expect=expected)
    assert lite.verify("m.mge", feed, expect=expected, max_norm=0.05, min_top1=1)
    np.savez("e.npz", **feed, **expected)
    assert "100%" in in_process("verify", "m.mge", "--expect", "e.npz", "--min-top1", "99%")


def two_outputs(factor):
    w = Writer()
    x = w.input("x", (1, 3))
    return w.v2(
        y=w.op("Identity", None, x), map=w.elemwise("MUL", x, w.const(np.full((1, 2, 3), factor)))
    )


def test_an_output_that_no_gate_covers_keeps_its_test():
    found = lite.verify(two_outputs(1.0), against=two_outputs(2.0), min_top1=0.9)
    assert found.outputs["y"].ok and str(found) == '"map": the error is over 0.001'
    only = lite.Network(two_outputs(1.0), outputs=["map"])
    with pytest.raises(lite.InvalidInput, match="no output holds scores"):
        lite.verify(only, against=only, min_top1=0.9)


@pytest.mark.parametrize("gate", [{"max_norm": 9}, {"min_top1": 0}, {"min_psnr": 0}], ids=str)
def test_no_gate_lets_a_nan_or_another_shape_pass(gate):
    assert "NaN" in str(lite.verify(scaled([1, 1, np.nan]), "in", against="m.mge", **gate))
    assert not lite.verify("m.mge", expect={"y": np.zeros((1, 4), np.float32)}, **gate)


def test_int8_passes_by_its_top_classes_and_shows_its_accuracy():
    with np.load(MODELS / "digits_held_out.npz") as held:
        feed, truth = {"pixels": held["pixels"]}, held["digit"]
    pair = {"network": MODELS / "digits_int8.mge", "samples": feed, "against": DIGITS}
    assert not lite.verify(**pair)
    found = lite.verify(**pair, min_top1=0.98, classes=truth)
    sides = [lite.Network(pair[key]).run(feed)["digit"] for key in ("network", "against")]
    for output in found.outputs.values():
        assert output.ok and output.top1 == np.mean(sides[0] == sides[1])
        assert [output.accuracy, output.reference_accuracy] == [np.mean(s == truth) for s in sides]


CLASSES = {
    "c.txt": "a.npy 0\nb.npy 2\nc.npy 1\nd.npy 1\nelse.npy 0\n",
    "bare.txt": "0\r\n2\r\n1\r\n1\r\n\r\n",
    "c.csv": '\ufefffile,class\n"in\\d.npy","big dog"\n./c.npy, big dog\nb.npy;eel\na.npy\tcat\n',
    "c.json": '{"a.npy": 0, "b.npy": "eel", "c.npy": 1, "in/d.npy": 1}',
    "savetxt.txt": "0.0e+00,\n2.0e+00,\n1.0e+00,\n1.0e+00,\n",
    "list.json": "[0, 2, 1, 1]",
}


@pytest.mark.parametrize("name", [*CLASSES, "c.npy", "folders"])
def test_each_sides_accuracy(name):
    Path("labels.txt").write_text("cat\nbig dog\neel\n")
    Path(name).write_text(CLASSES.get(name, ""), "utf-8")
    np.save("c.npy", [0, 2, 1, 1])
    if name == "folders":
        for file, folder in zip("abcd", ("cat", "2", "big dog", "big dog"), strict=True):
            Path("in", folder).mkdir(exist_ok=True)
            shutil.move(f"in/{file}.npy", f"in/{folder}")
    text = in_process(*COMMAND, "--classes", name, "--labels", "labels.txt", "--min-top1", 0.5)
    assert 'accuracy of "y": 75%; of the reference: 50%' in text


@pytest.mark.parametrize(
    ("classes", "words"),
    [
        ([0, 1, 2], "has 3 numbers.*4 items"),
        ([1, 2, 3, 1], "up to 3.*of 3 classes"),
        ([0, 1, "owl", 1], '"owl"'),
        ([0, 1, 0.5, 1], "0.5"),
        ({"a.npy": 0}, "no class for .*b.npy"),
    ],
)
def test_classes_that_do_not_fit_are_refused(classes, words):
    with pytest.raises(lite.InvalidInput, match=words):
        lite.verify("m.mge", "in", against="m.mge", classes=classes)


@pytest.mark.parametrize(
    "wrong",
    [{"min_top1": 99}, {"max_norm": -1}, {"min_psnr": math.nan}, {"against_onnx": "m.onnx"}],
    ids=str,
)
def test_wrong_arguments(wrong):
    with pytest.raises(lite.InvalidInput, match=next(iter(wrong))):
        lite.verify("m.mge", against="m.mge", **wrong)


def test_a_gate_needs_a_reference():
    assert "--against" in in_process("verify", "m.mge", "--max-norm", 1, status=2)


def digits_taking_pictures():
    Path("photos").mkdir()
    for n, side in enumerate((5, 8, 40)):
        pixels = np.random.default_rng(n).integers(256, size=(side, 11), dtype=np.uint8)
        Image.fromarray(pixels).save(f"photos/{n}.png")
    options = {"resample": "opencv", "crop": True, "scale": [255]}
    return packed(lite.Model(DIGITS), {}, "AES_default", pictures=options, picture_input="rgb")


def test_a_model_that_takes_pictures_is_compared_with_one_that_does_not():
    model = digits_taking_pictures()
    assert lite.verify(model, "photos", against=DIGITS, tolerance=1e-5).inputs == 3
    assert lite.verify(model, "photos", against=DIGITS, tolerance=1e-5)
    with pytest.raises(lite.InvalidInput, match="Exchange the two"):
        lite.verify(DIGITS, "photos", against=model)


@needs_megengine
def test_against_the_real_megengine():
    saved("digits", digits(3) | {"many.npy": np.ones((5, 1, 8, 8), np.float32)})
    flags = ("--against-megengine", PYTHON, "--inputs", "digits")
    found = json.loads(in_process("verify", DIGITS, *flags, "--json"))
    assert (found["inputs"], found["outputs"][1]["top1"]) == (4, 1)
    tuning = Path(__file__).with_name("saved") / "0.2.0/int8.tuning.json"
    in_process("verify", DIGITS, *flags, "--tuning", tuning, "--tolerance", 1e-6, status=1)
    assert lite.verify(digits_taking_pictures(), "photos", against_megengine=PYTHON)


@needs_megengine
@pytest.mark.parametrize(
    "name", ["testcases_no_assert_v1", "encrypted_aes_v1", "packed_full_info_v2"]
)
def test_megengine_gets_the_dump_out_of_any_container(name):
    case = Case(f"containers/{name}")
    assert lite.verify(case.model(), case.feeds, against_megengine=PYTHON)


@needs_megengine
def test_a_dump_that_megengine_fails_on():
    w = Writer()
    with pytest.raises(lite.RunFailed, match=r"MegEngine.* while"):
        lite.verify(
            w.v2(y=w.op("Identity", None, w.input("x", (2,), "bool"))), against_megengine=PYTHON
        )


@pytest.mark.parametrize(
    ("python", "words"), [(sys.executable, "is lite's own"), ("absent", "cannot run")]
)
def test_an_interpreter_without_megengine_is_no_reference(python, words):
    text = in_process("verify", "m.mge", "--against-megengine", python, status=1)
    assert words in text and "--against-megengine" in text


def test_megengine_runs_no_onnx_file():
    with pytest.raises(lite.InvalidInput, match="only dumps"):
        lite.verify(classifier().SerializeToString(), against_megengine=sys.executable)
