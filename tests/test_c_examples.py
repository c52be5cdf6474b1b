"""Each example builds as its opening comment says, and reads the seven."""

import os
import shlex
import subprocess
from pathlib import Path

import numpy as np

import c
import lite
from recorded import MODELS, ROOT

EXAMPLES, DIGITS = ROOT / "capi" / "examples", MODELS / "digits.mge"


@c.on_both
def test_c(library, tmp_path):
    (model := tmp_path / "digits.mge").write_bytes(library.file(DIGITS))
    program = c.build(EXAMPLES / "c" / "digits.c", tmp_path / "digits", *library.flags())
    assert c.run(program, model, env=c.BARE_ENVIRONMENT) == "digit: 7\n"


@c.on_both
def test_c_with_no_preprocessing_of_its_own(library, tmp_path):
    (model := tmp_path / "m").write_bytes(library.file(ROOT / "tests/packs/version_3.lite"))
    program = c.build(EXAMPLES / "c" / "classify.c", tmp_path / "classify", *library.flags())
    network, names = lite.Network(ROOT / "tests/packs/version_3.lite"), set()
    for x in np.random.default_rng(0).integers(256, size=(6, 9, 14, 3), dtype=np.uint8):
        picture = b"P6\n14 9\n255\n" + x.tobytes()
        done = subprocess.run([program, model], input=picture, capture_output=True, check=True)
        top = network.run({"x": x[None]})["y"].argmax()
        assert done.stdout.decode() == f"{top} {network.model.labels[top]}\n"
        names.add(top)
    assert len(names) == 2


def test_go():
    environment = {
        **os.environ,
        "CC": c.tool("cc"),
        "CGO_ENABLED": "1",
        "CGO_CFLAGS": shlex.join(c.flags("--cflags")),
        "CGO_LDFLAGS": shlex.join(c.flags("--libs")),
    }
    source = EXAMPLES / "go" / "digits.go"
    assert c.run(c.tool("go"), "run", source, DIGITS, env=environment) == "digit: 7\n"


def test_java(tmp_path):
    home = Path(c.tool("javac")).resolve().parents[1]
    flags = ["-shared", "-fPIC", f"-I{home}/include", f"-I{home}/include/linux"]
    flags += c.flags("--cflags", "--libs")
    c.build(EXAMPLES / "java" / "digits_jni.c", tmp_path / "libdigits.so", *flags)
    java = [home / "bin" / "java", f"-Djava.library.path={tmp_path}"]
    assert c.run(*java, EXAMPLES / "java" / "Digits.java", DIGITS) == "digit: 7\n"
