"""`lite-run` inspect, export, verify, profile and pack."""

import json
import shutil
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

import lite
from command_line import DIGITS, SEVEN, fails, lite_run, report, succeeds
from dumps import Writer
from lite.frontends.megengine import params as p
from recorded import CASES, MODELS, Case

HOSTILE = '<script>&"\x1b[2J'


def saved(tmp_path, dump, name="m.mge"):
    (tmp_path / name).write_bytes(dump)
    return tmp_path / name


def chain(factor=2.0, name="scaled"):
    w = Writer()
    x = w.elemwise("TANH", w.input("x", (64, 64)), name="first")
    y = w.elemwise("MUL", x, w.const([factor]), name=name)
    return w.v2(y=w.elemwise("SIN", y, name="last"))


def test_inspect(tmp_path):
    w = Writer()
    product = w.op("MatrixMul", p.MatrixMul(), w.input("x", (2, 3)), w.const(np.ones((3, 5), "f")))
    found = report("inspect", saved(tmp_path, w.v2(y=product)))
    assert (found["parameters"], found["flops"], found["operators"]) == (15, 60, {"MatrixMul": 1})
    assert found["outputs"] == [{"name": "y", "shape": [2, 5], "dtype": "float32"}]
    assert found["unsupported"] == found["warnings"] == []
    assert "packed settings" in succeeds("inspect", CASES / "containers/packed_full_info_v2.mge")


@pytest.mark.parametrize(("high", "warned"), [(1.0, True), (6.0, False)])
def test_inspect_warns_of_the_broken_clip(tmp_path, high, warned):
    w = Writer()
    y = w.elemwise("MIN", w.const([high]), w.elemwise("MAX", w.input("x", (3,)), w.const([1.0])))
    assert ("`clip`" in succeeds("inspect", saved(tmp_path, w.v2(y=y)))) == warned


def test_inspect_lists_what_is_unsupported(tmp_path):
    w = Writer()
    x = w.input("x", (1, 1, 1))
    gradient = w.op("RNNBackward", p.RNN(), *[x] * 7, outputs=3)
    found = report("inspect", saved(tmp_path, w.v2(y=gradient)))
    assert "RNNBackward" in found["unsupported"][0] and found["inputs"][0]["name"] == "x"
    (vendor,) = report("inspect", next(CASES.rglob("extern_operator_v2.mge")))["unsupported"]
    assert "ExternCOprRunner" in vendor


@pytest.mark.parametrize(("flags", "batch"), [([], 0), (["--fixed"], 1)])
def test_export(tmp_path, flags, batch):
    succeeds("export", DIGITS, "-o", tmp_path / "d.onnx", *flags)
    (pixels,) = onnx.load(tmp_path / "d.onnx").graph.input
    assert pixels.type.tensor_type.shape.dim[0].dim_value == batch


@pytest.mark.parametrize("command", ["export", "pack"])
def test_no_command_overwrites_the_model(tmp_path, command):
    model = shutil.copy(DIGITS, tmp_path)
    assert "the model itself" in fails(command, model, "-o", model)
    assert "missing" in fails(command, model, "-o", tmp_path / "missing" / "x")


def test_verify_embedded_cases(tmp_path):
    path = CASES / "containers/testcases_assert_v2.mge"
    assert report("verify", path)["ok"]
    expected = lite.Model(path).test_cases[-1]["mean:expect"]
    altered = path.read_bytes().replace(expected.tobytes(), (expected + 1).tobytes())
    outputs = report("verify", saved(tmp_path, altered), status=1)["outputs"]
    assert [entry["ok"] for entry in outputs] == [True] * (len(outputs) - 1) + [False]
    assert "embeds no expected" in fails("verify", DIGITS)


def test_verify_against_a_file(tmp_path):
    case, path = Case("networks/resnet18_fmt2"), tmp_path / "e.npz"
    np.savez(path, **case.feeds[1], **case.expected[1])
    assert "all agree" in succeeds("verify", case.path, "--expect", path)
    for wrong in (lambda x: x + 1, lambda x: x * np.nan, lambda x: x[:, :1]):
        np.savez(path, **case.feeds[1], **{n: wrong(x) for n, x in case.expected[1].items()})
        assert not report("verify", case.path, "--expect", path, status=1)["ok"]
    np.savez(path, other=[1])
    assert '"other"' in fails("verify", case.path, "--expect", path)


def test_verify_against_the_dumps_of_megengine():
    assert report("verify", DIGITS, "--dumps", CASES / "io_dumps/digits")["ok"]


def test_verify_makes_up_no_input_that_the_dumps_lack(tmp_path):
    w = Writer()
    model = saved(tmp_path, w.v2(y=w.elemwise("ADD", w.input("a", (1,)), w.input("b", (1,)))))
    succeeds(model, "--input", "a:1;b:2", "--bin_io_dump", tmp_path / "dumps")
    for path in (tmp_path / "dumps").iterdir():
        if b"name=b " in path.read_bytes():
            path.unlink()
    command = ("verify", model, "--dumps", tmp_path / "dumps", "--input")
    assert 'lack the input "b"' in fails(*command, "a:1")
    assert report(*command, "b:2")["ok"]


def test_verify_finds_the_first_operator_that_diverges(tmp_path):
    right, wrong = saved(tmp_path, chain()), saved(tmp_path, chain(3.0), "wrong.mge")
    succeeds(right, "--bin_io_dump", tmp_path / "dumps")
    for path in (tmp_path / "dumps").iterdir():
        if b"name=const" in path.read_bytes():
            path.unlink()
    for flags in (("--dumps", tmp_path / "dumps"), ("--against-model", right)):
        first = report("verify", wrong, *flags, status=1)["first_divergence"]
        assert 'Elemwise "scaled"' in first["operator"]
    path = max((tmp_path / "dumps").iterdir())
    path.write_bytes(path.read_bytes()[:-1])
    assert "no whole binary dump" in fails("verify", right, "--dumps", tmp_path / "dumps")


def test_verify_against_another_device_or_precision():
    assert report("verify", DIGITS, "--against-device", "cpu")["ok"]
    flags = ("--against-model", MODELS / "digits_int8.mge", "--input", SEVEN)
    assert report("verify", DIGITS, *flags, "--tolerance", 0.05)["ok"]
    assert not report("verify", DIGITS, *flags, "--tolerance", 0, status=1)["ok"]


def nested(path):
    """Each event's name, with those of the events around it. They must be in order, and nest."""
    stack, found, latest = [], [], 0
    for event in json.loads(path.read_text())["traceEvents"]:
        start = round(event["ts"] * 1000)
        end = start + round(event["dur"] * 1000)
        assert latest <= start <= end
        stack = [(name, stop) for name, stop in stack if stop > start]
        assert all(end <= stop for _, stop in stack)
        stack, latest = [*stack, (event["name"], end)], start
        found.append([name for name, _ in stack])
    return found


def test_profile(tmp_path):
    found = report("profile", Case("networks/bert_fmt2").path, "-o", tmp_path / "p", "--top", 999)
    times = [entry["ms"] for entry in found["operators"]]
    assert times == sorted(times, reverse=True)
    assert sum(entry["share"] for entry in found["operators"]) == pytest.approx(1)
    paths = [names[:4] for names in nested(tmp_path / "p/chrome_timeline.json")]
    assert ["run", "layers", "layers.0", "layers.0.attention"] in paths


def test_scopes_of_a_program_hold_the_run(tmp_path):
    network = lite.Network(chain())
    with lite.Timeline() as timeline, lite.scope("request"):
        with lite.scope("prepare"):
            feed = {"x": np.ones((64, 64), "f")}
        profile = network.profile(feed)
    with lite.scope("too late"):
        timeline.save(tmp_path / "t.json")
    found = nested(tmp_path / "t.json")
    assert found[:3] == [["request"], ["request", "prepare"], ["request", "run"]]
    assert ["request", "run", "first"] in found
    assert profile.peak_bytes == 2 * 64 * 64 * 4


def test_names_stay_text(tmp_path):
    model = saved(tmp_path, chain(name=HOSTILE))
    text = succeeds("profile", model, "-o", tmp_path)
    assert '<script>&"\\x1b[2J' in text and "\x1b" not in text
    assert ["run", HOSTILE] in nested(tmp_path / "chrome_timeline.json")
    picture = ElementTree.parse(tmp_path / "memory_flow.svg").getroot()
    assert '<script>&"' in "".join(picture.itertext())
    tags = {element.tag.rpartition("}")[2] for element in picture.iter()}
    assert tags == {"svg", "rect", "text", "path", "title"}
    done = lite_run("verify", model, "--against-model", saved(tmp_path, chain(3.0, HOSTILE), "b"))
    assert "<script>" in done.stdout and "\x1b" not in done.stdout


@pytest.mark.parametrize("cipher", ["AES_default", "RC4_default", "SIMPLE_FAST_RC4_default"])
def test_pack_encrypted(tmp_path, cipher):
    key = ("--key-file", saved(tmp_path, bytes(range(1, 33)), "key"))
    succeeds("pack", DIGITS, "-o", tmp_path / "p", "--encrypt", cipher, *key)
    assert b"pixels" not in (tmp_path / "p").read_bytes()
    assert "int32[1]: [7]" in succeeds(tmp_path / "p", "--input", SEVEN, *key)
    assert "key" in fails(tmp_path / "p")
    bare = lite.Model(lite.encrypt(DIGITS.read_bytes(), cipher), decryption=cipher)
    assert bare.inputs[0].name == "pixels"


def test_pack_with_settings_or_bare(tmp_path):
    settings = saved(tmp_path, b'\xef\xbb\xbf{"name": "n", "extra_info": {"a": 1}}\r\n', "s.json")
    succeeds("pack", DIGITS, "-o", tmp_path / "p", "--settings", settings)
    assert lite.Model(tmp_path / "p").extra_info == {"a": 1}
    assert "packed already" in fails("pack", tmp_path / "p", "-o", tmp_path / "q")
    succeeds(
        "pack", DIGITS, "-o", tmp_path / "b", "--bare", "--encrypt", "AES_default", "--builtin-key"
    )
    assert lite.Model(tmp_path / "b", decryption="AES_default").output_names[0] == "digit"
