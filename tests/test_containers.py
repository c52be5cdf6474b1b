"""Ciphers, packed settings and embedded cases."""

import os
import pickle
import struct

import numpy as np
import pytest

import dumps
import lite
from dumps import Writer
from lite.frontends.megengine.dump import rc4
from lite.frontends.megengine.dump.input_order import listed_order
from recorded import Case

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def assert_affine(model):
    assert (lite.Network(model).run({"x": X})["y"] == 2 * X + 1).all()


@pytest.fixture(autouse=True)
def own_ciphers(monkeypatch):
    monkeypatch.setattr(
        "lite.frontends.megengine.dump.ciphers._ciphers",
        dict(lite.frontends.megengine.dump.ciphers._ciphers),
    )


def test_the_compiled_rc4_equals_the_python_one():
    assert rc4.apply_stream is not rc4.apply_stream_in_python, "the extension was not built"
    data = os.urandom(4096)
    fast, plain = memoryview(bytearray(data)), memoryview(bytearray(data))
    rc4.apply_stream(fast, 2**63 + 12345)
    rc4.apply_stream_in_python(plain, 2**63 + 12345)
    assert fast == plain != data
    assert rc4.digest(fast, 7) == rc4.digest_in_python(plain, 7)


@pytest.mark.parametrize(
    ("name", "data", "key"),
    [
        ("AES_default", dumps.aes(dumps.affine(), bytes(32)), bytes(32)),
        ("RC4_default", dumps.double_rc4(dumps.affine(), (1, 2)), struct.pack("<QQ", 1, 2)),
    ],
    ids=["aes", "rc4"],
)
def test_a_built_in_cipher_with_an_own_key(name, data, key):
    with pytest.raises(lite.InvalidModel, match="the key or the method is wrong"):
        lite.Model(data, decryption=name)
    lite.update_cipher(name, key=key[:5])
    with pytest.raises(lite.InvalidInput, match="its key has 5"):
        lite.Model(data, decryption=name)
    lite.update_cipher(name, key=key)
    assert_affine(lite.Model(data, decryption=name))
    assert_affine(dumps.packed(data, cipher=name))


def test_a_registered_cipher():
    def xor(data, key):
        return bytes(byte ^ key[0] for byte in data)

    lite.register_cipher("xor", xor, b"\x5a")
    lite.register_cipher("broken", lambda data, key: 1 / 0)
    assert_affine(lite.Model(xor(dumps.affine(), b"\x5a"), decryption="xor"))
    with pytest.raises(lite.InvalidInput, match="already registered"):
        lite.register_cipher("xor", xor)
    with pytest.raises(lite.InvalidModel, match='"broken" failed: ZeroDivisionError'):
        lite.Model(b"secret", decryption="broken")
    with pytest.raises(lite.InvalidModel, match="it is not encrypted"):
        lite.Model(dumps.affine(), decryption="AES_default")


def test_plain_bytes_of_an_encrypted_model_stay_in_memory(tmp_path):
    secret = dumps.aes(dumps.affine())
    network = lite.Network(lite.Model(secret, decryption="AES_default"))
    network.model.save(tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == secret
    assert b"mgv2" not in pickle.dumps(network)
    assert_affine(pickle.loads(pickle.dumps(network)).model)


def test_packed_settings():
    io = {"inputs": [{"name": "x", "shape": {"dim0": 5, "dim1": 3}}]}
    settings = {"device": {"type": "CPU", "number_threads": 1}, "IO": io, "extra_info": {"k": [1]}}
    data = dumps.packed(dumps.affine(), settings)
    network = lite.Network(data)
    assert (network.threads, network.model.extra_info) == (1, {"k": [1]})
    assert network.inputs[0].shape == network.outputs[0].shape == (5, 3)
    assert lite.Network(data, threads=2).threads == 2
    assert lite.Model(data, use_settings=False).inputs[0].shape == (2, 3)


def test_a_packed_device_is_used_or_named():
    data = dumps.packed(dumps.affine(), {"device": {"type": "ATLAS", "device_id": 1}})
    with pytest.raises(lite.DeviceUnavailable, match="atlas:1"):
        lite.Network(data)
    assert lite.Network(data, "cpu").device == "cpu"


def test_settings_for_another_parser_can_be_left_out():
    data = dumps.packed(dumps.affine(), b"vendor bytes", parser="vendor")
    with pytest.raises(lite.UnsupportedModel, match='parser "vendor"'):
        lite.Model(data)
    assert_affine(lite.Model(data, use_settings=False))


@pytest.mark.parametrize("flag", [1, 2])
def test_compressed_weights_in_a_bare_file(flag):
    stored = (
        bytes([flag]) + struct.pack("<ff", 0.5, -1) + np.array([0, 3, 200, 2], f"u{flag}").tobytes()
    )
    w = Writer()
    data = w.v2(y=w.const(np.frombuffer(stored, np.uint8), "float32", shape=(4,)))
    with pytest.raises(lite.InvalidModel, match="look compressed"):
        lite.Model(data)
    assert lite.Network(lite.Model(data, compressed=True)).run({})["y"].tolist() == [-1, 0.5, 99, 0]


@pytest.mark.parametrize("first", [0, 1, 2, 7])
@pytest.mark.parametrize(("dtype", "count"), [("float32", 1), ("float32", 8), ("int32", 3)])
def test_plain_weights_that_are_read_as_compressed(first, dtype, count):
    """Their first byte stands where the kind of compression would."""
    w = Writer()
    data = w.v2(y=w.const(np.full(count, first, np.int32).view(dtype), dtype))
    with pytest.raises(lite.InvalidModel, match="not compressed: load it without `compressed`"):
        lite.Model(data, compressed=True)


def test_embedded_cases_run_and_their_checks_bite():
    case = Case("containers/testcases_assert_v1")
    network = case.network()
    for run, feed in enumerate(network.model.test_cases):
        case.check(network.run(feed), run)
    assert run == 1
    with pytest.raises(lite.RunFailed, match=r"AssertEqual.*differ from the expected ones by"):
        network.run({**feed, "prob:expect": feed["prob:expect"] + 0.5})


def test_many_inputs_are_listed_as_megengine_lists_them():
    names = [f"in{number}" for number in range(31)]
    recorded = "29 15 9 27 10 7 5 4 19 21 2 13 11 6 3 1 25 0 23 14 16 17 26 8 20 24 30 12 22 18 28"
    assert listed_order(names) == [f"in{number}" for number in recorded.split()]
