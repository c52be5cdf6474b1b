"""An argument of the wrong type gives one error that names it, and Python's errors name no flag."""

import ast
import re
from pathlib import Path

import numpy as np
import pytest

import dumps
import lite
from command_line import DIGITS, fails, lite_run
from lite.batch import Pictures
from recorded import ROOT

DUMP = dumps.affine()
FEED = {"x": np.ones((2, 3), np.float32)}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "lite.frontends.megengine.dump.ciphers._ciphers",
        dict(lite.frontends.megengine.dump.ciphers._ciphers),
    )


@pytest.fixture(scope="module")
def network():
    with lite.Network(DUMP, threads=1) as opened:
        yield opened


# A call, and what its error must name. `_` stands for each wrong value in turn.
CALLS = """
lite.Model(_): model
lite.Model(DUMP, decryption=_): decryption
lite.Model(DUMP, writer=_): writer
network.model.with_io(_): shapes
network.model.with_io({"x": _}): shape
network.model.with_io(shape_only=_): shape_only
network.model.save(_): path
lite.Network(_): model
lite.Network(DUMP, _): device
lite.Network(DUMP, threads=_): threads
lite.Network(DUMP, on_device=_): on_device
lite.Network(DUMP, tuning=_): tuning
lite.Network(DUMP, precision=_): precision
lite.Network(DUMP, cache_dir=_): cache_dir
lite.Network(DUMP, memory_limit=_): memory_limit
lite.Network(DUMP, stream=_): stream
lite.Network(DUMP, skip_passes=_): skip_passes
network.clone(on_device=_): on_device
network.run(_): inputs
network.input(_): name
network.output(_): name
network.input_items(_): name
network.check(_): inputs
network.trace(FEED, _): names
network.trace(FEED).save_binary(_): folder
network.trace(FEED).save_binary("out", _): run
network.profile(FEED, _): runs
network.profile(FEED, 1).save(_): path
lite.Timeline().save(_): path
lite.Tensor(_): shape
lite.Tensor(device=_): device
lite.Tensor.concat(_): tensors
lite.Tensor.concat([FEED["x"]], _): join
lite.Tensor((1,)).share_address(_, 4): address
lite.Tensor((1,)).share_address(64, _): nbytes
lite.Tuning(_): model_sha256
lite.Tuning("0", device=_): device
lite.Tuning("0", threads=_): threads
lite.Tuning("0", variants=_): variants
lite.Tuning("0", int8=_): int8
lite.Tuning.load(_): path
lite.Tuning("0").save(_): path
lite.tune(_): model
lite.tune(DUMP, _): inputs
lite.tune(DUMP, devices=_): devices
lite.tune(DUMP, log=_): log
lite.inspect(_): model
lite.export(_, "out.onnx"): model
lite.export(DUMP, _): path
lite.export(DUMP, "out.onnx", dynamic=_): dynamic
lite.export(DUMP, "out.onnx", tuning=_): tuning
lite.export(DUMP, "out.onnx", samples=_): samples
lite.compare(_, FEED): got
lite.compare(FEED, _): expected
lite.compare(FEED, FEED, [_]): tolerance
lite.compare(FEED, FEED, steps=[_]): steps
lite.read_dumps(_): folder
lite.device_count(_): device
lite.kernel_cache.load(_): path
lite.kernel_cache.save(_): path
lite.pack(_): dump
lite.pack(DUMP, _): settings
lite.pack(DUMP, cipher=_): cipher
lite.pack(DUMP, settings_cipher=_): settings_cipher
lite.pack(DUMP, kernel_cache=_): kernel_cache
lite.encrypt(_, "AES_default"): data
lite.encrypt(DUMP, _): name
lite.register_cipher(_, bytes): name
lite.register_cipher("mine", _): decrypt
lite.register_cipher("mine", bytes, _): key
lite.update_cipher(_): name
lite.update_cipher("AES_default", decrypt=_): decrypt
lite.update_cipher("AES_default", key=_): key
lite.batch.run(_, "in", "out"): model
lite.batch.run(DUMP, _, "out"): inputs
lite.batch.run(DUMP, "in", _): output
lite.batch.run(DUMP, "in", "out", key=_): key
lite.batch.run(DUMP, "in", "out", pictures=_): pictures
lite.batch.run(DUMP, "in", "out", on_progress=_): on_progress
lite.batch.run(DUMP, "in", "out", on_failure=_): on_failure
lite.batch.run(DUMP, "in", "out", on_device=_): on_device
lite.batch.run(DUMP, "in", "out", tuning=_): tuning
lite.batch.run(DUMP, "in", "out", cache_dir=_): cache_dir
lite.batch.Predictor(DUMP, columns=_): columns
lite.batch.Predictor(DUMP, columns={"x": _}): columns
lite.serving.application(_): model
lite.serving.application(DUMP, workers=_): workers
lite.serving.application(DUMP, max_queue=_): max_queue
lite.serving.application(DUMP, max_request_bytes=_): max_request_bytes
lite.serving.application(DUMP, max_pixels=_): max_pixels
lite.serving.application(DUMP, access_log=_): access_log
lite.serving.application(DUMP, token=_): token
lite.serving.application(DUMP, labels=_): labels
lite.serving.run(_): application
lite.serving.run(print, port=_): port
lite.serving.run(print, on_ready=_): on_ready
lite.serving.start(None, host=_).__enter__(): host
lite.serving.start(None, port=_).__enter__(): port
"""


@pytest.mark.parametrize("line", CALLS.strip().splitlines())
def test_a_wrong_type_is_named(line, network):
    call, _, argument = line.rpartition(": ")
    for wrong in (2.5, object(), {2.5}):
        with pytest.raises(lite.InvalidInput, match=argument):
            eval(call, globals(), {"network": network, "_": wrong})


@pytest.mark.parametrize(
    "call",
    [
        'lite.pack("m.mge")',
        'lite.pack(DUMP, "{}")',
        'lite.encrypt("m.mge", "AES_default")',
        'lite.update_cipher("AES_default", key=32)',
        'lite.register_cipher("mine", bytes, "secret")',
        "lite.Tuning.load(0)",
        'Pictures(mean="123")',
        'Pictures(scale="255")',
        'Pictures(size=b"ab")',
    ],
)
def test_text_and_numbers_are_not_taken_for_what_they_could_convert_to(call):
    with pytest.raises(lite.InvalidInput):
        eval(call)


def test_one_name_is_no_list_of_letters():
    model = lite.Model(DIGITS)
    network = lite.Network(model.with_io(shape_only="digit"), on_device="pixels")
    seven = {"pixels": np.load(DIGITS.with_name("seven.npy"))}
    assert network.clone(on_device="pixels").run(seven)["digit"] == [0]
    assert list(network.trace(seven, "pixels")) == ["pixels"]
    assert lite.Tuning("0", variants="winograd").variants == ("winograd",)
    predictor = lite.batch.Predictor(model, on_device="pixels")
    assert predictor(seven)["digit"] == [7]


def test_inspect_takes_what_export_takes():
    expected = lite.inspect(lite.Model(DIGITS))
    assert lite.inspect(DIGITS) == lite.inspect(str(DIGITS)) == expected
    assert lite.inspect(DIGITS.read_bytes()) == expected


def test_no_text_of_the_library_names_a_flag():
    with_others_flags = (ROOT / "lite/tools/bundle").glob("*.py")  # of patchelf, strip and dpkg
    to_clients = ROOT / "lite/serving/refusals.py"  # no front end stands between it and them
    for path in {*(ROOT / "lite").rglob("*.py")} - {*with_others_flags, to_clients}:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                assert not re.search(r"(?<![\w-])--[a-z]", node.value), (path, node.value)


def test_python_names_keywords_where_the_command_names_flags():
    with pytest.raises(lite.InvalidInput, match=r"`workers` counts .* needs `ray`"):
        lite.batch.run(DIGITS, "in", "out", workers=2)
    with pytest.raises(lite.InvalidInput, match="`scale` divides"):
        Pictures(scale=[0])
    job = ("batch", DIGITS, "in", "-o", "out")
    assert re.search("--workers counts .* needs --ray", fails(*job, "--workers", 2))
    assert "--scale divides" in fails(*job, "--scale", 0)


def test_the_reason_of_a_failed_input_names_flags_and_leaves_names_alone():
    Path("in").mkdir()
    Path("in/a.pgm").write_bytes(b"P5 8 8 255 " + bytes(64))
    done = lite_run("batch", DIGITS, "in", "-o", "out", "--mean", "1,2")
    assert "--mean has 2 numbers" in done.stderr
    assert '"`mean`"' in fails(DIGITS, "--input", "`mean`:1,2")
