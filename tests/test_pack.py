"""`lite-run pack` writes only what loads, and encrypts only with a key that was chosen."""

import json
from pathlib import Path

import pytest

import lite
from command_line import DIGITS, fails, in_process


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pack(settings, status=0):
    Path("s.json").write_text(json.dumps(settings))
    return in_process("pack", DIGITS, "-o", "out", "--settings", "s.json", status=status)


def pixels(**fields):
    return {"IO": {"inputs": [{"name": "pixels", **fields}]}}


def shape(*sizes):
    return {f"dim{axis}": size for axis, size in enumerate(sizes)}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--encrypt AES_default", "either --key-file, or --builtin-key"),
        ("--encrypt AES_default --bare", "either --key-file"),
        ("--encrypt AES_default --key-file=", "either --key-file"),
        ("--encrypt AES_default --key-file key --builtin-key", "either --key-file"),
        ("--encrypt= --builtin-key", "--encrypt is empty"),
        ("--builtin-key", "need --encrypt"),
    ],
)
def test_encrypting_needs_one_key(flags, words):
    assert words in in_process("pack", DIGITS, "-o", "out", *flags.split(), status=2)
    assert not Path("out").exists()


def test_the_public_key_is_taken_when_asked_for():
    in_process("pack", DIGITS, "-o", "out", "--encrypt", "AES_default", "--builtin-key")
    assert b"pixels" not in Path("out").read_bytes()
    assert lite.Model("out").inputs[0].name == "pixels"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"devcie": {"type": "CPU"}}, '"devcie"'),
        ({"device": {"type": "CPU", "threads": 2}}, '"device.threads"'),
        ({"device": {"type": "cpu "}}, 'not "cpu "'),
        ({"device": {"type": "cpu"}}, 'one of "CPU"'),
        ({"device": {"number_threads": 2}}, 'needs a "type"'),
        ({"device": {"type": "CPU", "number_threads": "2"}}, "a whole number"),
        ({"device": {"type": "CPU", "number_threads": -1}}, "number_threads"),
        ({"device": "CPU"}, "an object"),
        ({"options": {"const_shapes": True}}, '"options.const_shapes"'),
        ({"options": {"const_shape": 1}}, "true or false"),
        ({"version": "latest"}, "a release"),
        ({"extra_info": float("nan")}, "NaN"),
        ({"IO": {"input": []}}, '"IO.input"'),
        ({"IO": {"inputs": [{"name": "pixel"}]}}, 'input "pixel", and the model has "pixels"'),
        ({"IO": {"outputs": [{"name": "digits"}]}}, 'output "digits"'),
        ({"IO": {"inputs": [{"name": "pixels"}] * 2}}, "twice"),
        (pixels(shapes={}), '"IO.inputs[0].shapes"'),
        (pixels(dtype="float"), '"float32"'),
        (pixels(shape=[2, 1, 8, 8]), "an object"),
        (pixels(shape={"dim1": 2}), 'leave out a "dim"'),
        (pixels(shape=shape(1, 3, 8, 8)), "takes 1 channels"),
    ],
    ids=str,
)
def test_a_slip_in_the_settings_is_refused(settings, words):
    assert words in pack(settings, status=1)
    assert not Path("out").exists()


def test_the_flags_of_load_and_run_are_checked_too():
    Path("s.json").write_text('{"device": {"type": "cpu "}}')
    assert '"cpu "' in fails(DIGITS, "--packed_model_dump=out", "--pack_info_json=s.json")


def test_what_megengine_lite_takes_is_accepted():
    common = {"io_type": "value", "is_host": True, "dtype": "float32"}
    ports = pixels(shape=shape(2, 1, 8, 8), **common)["IO"]
    ports["outputs"] = [{"name": "probabilities", "shape": shape(2, 10, 0, 0), **common}]
    device = {"type": "CPU", "device_id": 0, "number_threads": 2.0, "use_tensor_rt": False}
    options = {"const_shape": False, "jit_level": 0, "record_level": 0, "enable_nchw44": True}
    pack(
        {"version": "8.9999.0", "backend": "MGE", "device": device, "options": options, "IO": ports}
    )
    network = lite.Network("out")
    assert (network.outputs[0].shape, network.model.threads) == ((2, 10), 2)
    pack({"device": {"type": "ATLAS"}, "options": None})
    assert lite.Model("out").device == "atlas:0"
