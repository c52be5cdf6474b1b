"""A file that cannot run gets one error, which names it and says what to do."""

import gzip
import io
import pickle
import random

import numpy as np
import pytest

import dumps
import lite
from dumps import Table, Writer
from fuzz_readers import read, samples
from lite.frontends.megengine import params as p
from lite.ir.dtypes import DType
from recorded import CASES

V1, V2 = ((CASES / f"containers/bare_{form}.mge").read_bytes() for form in ("v1", "v2"))


class Bomb:
    def __reduce__(self):
        return pytest.fail, ("a model file was unpickled",)


NOT_MODELS = {
    "empty": (b"", "the file is empty"),
    "pickle": (pickle.dumps(Bomb()), "checkpoint from `megengine.save`.*trace.dump"),
    "traced": (pickle.dumps([Bomb(), "megengine.traced_module"]), "TracedModule"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\nsize 2424\n", "2424 bytes.*git lfs pull"),
    "html": (b"<!DOCTYPE html><title>404 \x1b[2J</title>", r'web page \("404 \\x1b\[2J"\)'),
    "gzip": (gzip.compress(V2), "gzip archive"),
    "zip": (b"PK\x03\x04" + V2, "zip archive"),
    "mgb0001": (b"mgb0001\0" + V2, "mgb0001 format, which has no public reader"),
    "text": (b"hello", "not a MegEngine model"),
    "aes": (dumps.aes(V2), "looks encrypted with AES_default"),
    "rc4": (dumps.double_rc4(V2), "bare_model_cryption_name.*AES_default, RC4_default, SIMPLE"),
    "cut v2": (V2[:500], f"cut short: it has 500 bytes and needs {len(V2):,}"),
    "cut v1": (V1[:-9], f"cut short: .* needs {len(V1):,}"),
    "cut v1 values": (V1[:40], "cut short: it has 40 bytes and needs at least"),
    "cut packed": (dumps.packed(V2)[:200], "packed model is cut short or damaged"),
    "cut cases": (b"mgbtest0\2\0\0\0" + V2, "0 of its 2 test cases"),
    "zero tail": (V2[:600].ljust(len(V2), b"\0"), "the dump is damaged"),
    "cipher": (
        dumps.packed(V2[::-1], cipher="vendor"),
        '"vendor", which is not registered.*AES_default',
    ),
    "no json": (dumps.packed(V2, b"[" * 100_000), "settings are no JSON object"),
    "other json": (dumps.packed(V2, {"name": "other"}), 'settings are those of "other"'),
    "bad json": (dumps.packed(V2, {"device": {"number_threads": "4"}}), "number_threads"),
}


@pytest.mark.parametrize("kind", NOT_MODELS)
def test_what_is_no_model_is_told_apart(kind, tmp_path):
    content, message = NOT_MODELS[kind]
    (tmp_path / "my.mge").write_bytes(content)
    with pytest.raises(lite.InvalidModel, match=f'cannot load ".*my.mge": .*{message}') as caught:
        lite.Network(tmp_path / "my.mge")
    assert "\n" not in str(caught.value)


def test_what_is_no_file():
    with pytest.raises(FileNotFoundError):
        lite.Network("missing.mge")
    for source in (None, 3, io.StringIO("text")):
        with pytest.raises(lite.InvalidInput, match="path, bytes, or a file opened in binary"):
            lite.Network(source)


@pytest.mark.parametrize("form", ["v1", "v2"])
def test_a_vendor_operator_is_named(form):
    with pytest.raises(lite.UnsupportedModel, match='vendor loader "npu_loader"'):
        lite.Network(CASES / f"refused/extern_operator_{form}.mge")


def test_all_unknown_operators_are_named_at_once():
    w = Writer()
    y = w.input("x", (2,))
    for kind in ("TensorRTRuntimeOpr", "Fancy\x1b[0m", "Fancy\x1b[0m"):
        y = w.op(kind, None, y, name="a\nb")
    with pytest.raises(lite.UnsupportedModel) as caught:
        lite.Network(w.v2(y=y))
    head, engine, fancy = str(caught.value).splitlines()
    assert head == "cannot load the model: 3 operators are not supported"
    assert engine.startswith('  #1 TensorRTRuntimeOpr "a\\nb": holds a prebuilt TensorRT engine')
    assert fancy.startswith('  #2 Fancy\\x1b[0m "a\\nb" and 1 more')


def test_unsupported_operators_behind_another_are_named_too():
    w = Writer()
    x = w.input("x", (1, 1, 4, 4))
    y = w.op("Remap", p.Remap("CUBIC", format="NCHW"), x, w.const(np.zeros((1, 4, 4, 2))))
    y = w.op("RNNBackward", p.RNN(), *[y] * 7, outputs=3)
    with pytest.raises(lite.UnsupportedModel, match=r"(?s)2 operators.*CUBIC remap.*RNNBackward"):
        lite.Network(w.v2(y=y))


BEYOND = {
    "8 axes in a tensor": lambda w: w.input("x", (1,) * 8),
    "bytes in a name": lambda w: w.input("x" * 20_000, (1,)),
    "elements in an input": lambda w: w.input("x", (2**31,) * 3),
    "elements in a tensor": lambda w: w.const([1.0], shape=(2**31,) * 3),
    "bytes is stored in 4": lambda w: w.const([1.0], shape=(2**20, 2**10)),
    "has the scale 0": lambda w: w.const(np.int8([1]), DType("qint8", 0.0)),
    "reads a variable that nothing has made": lambda w: w.elemwise("RELU", 7),
    "has 0 inputs": lambda w: w.elemwise("RELU"),
    "has 2 outputs, not 1": lambda w: w.elemwise("RELU", w.input("x", (1,)), outputs=2),
    "parameters of another type": lambda w: w.op("Elemwise", p.Axis(), w.input("x", (1,))),
    "unknown value 999": lambda w: w.op("Elemwise", (17, Table({0: ("I", 999)})), w.const([1.0])),
    "two inputs have one name": lambda w: w.elemwise("ADD", *(w.input("x", (1,)) for _ in "ab")),
}


@pytest.mark.parametrize("message", BEYOND)
def test_limits_and_contradictions(message):
    w = Writer()
    with pytest.raises(lite.InvalidModel, match=message):
        lite.Model(w.v2(y=BEYOND[message](w)))


def test_the_operator_limit(monkeypatch):
    monkeypatch.setattr("lite.frontends.megengine.dump.limits.OPERATORS", 3)
    with pytest.raises(lite.InvalidModel, match="4 operators, and the limit is 3"):
        lite.Model(dumps.affine())


def test_an_absurd_result_is_refused_before_it_is_allocated():
    w = Writer()
    y = w.op("Broadcast", None, w.input("x", (1,)), w.const([2**30] * 3))
    with pytest.raises(lite.UnsupportedModel, match=r"#2 Broadcast.*would have the shape"):
        lite.Network(w.v2(y=y))


def test_a_long_chain_needs_no_recursion():
    w = Writer()
    y, one = w.input("x", (2,), "int32"), w.const([1])
    for _ in range(3000):
        y = w.elemwise("ADD", y, one)
    assert lite.Network(w.v2(y=y)).run({"x": np.int32([0, 5])})["y"].tolist() == [3000, 3005]


@pytest.mark.parametrize("seed", range(4))
def test_damaged_files_raise_only_errors_of_lite(seed):
    dice, files, refused = random.Random(seed), samples(), 0
    for _ in range(1200):
        data = bytearray(dice.choice(files))
        for _ in range(dice.choice([1, 1, 2, 8])):
            data[dice.randrange(len(data))] = dice.choice([0, 1, 2, 3, 255, dice.randrange(256)])
        refused += not read(bytes(data))
    assert 0 < refused < 1200
