"""A bundle that is made and moved as docs/deploy.md says needs nothing of this installation."""

import json
import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

import c
import lite
from lite.tools import bundle
from lite.tools.bundle import binaries, contents
from lite.tools.doctor import examine
from lite_capi.locations import include_folder
from recorded import MODELS, ROOT
from test_rust import built_example

SYSTEM = r"(lib(c|m|dl|rt|util|pthread|z|gcc_s|stdc\+\+)|ld-linux[\w-]*)\.so[.\d]*"


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    c.library()
    for tool in ("patchelf", "strip", "cc"):
        c.tool(tool)
    section = (ROOT / "docs/deploy.md").read_text("utf-8").partition("## Ship a folder")[2]
    making, using = re.findall(r"^```sh\n(.*?)^```", section, re.S | re.M)
    here, there = tmp_path_factory.mktemp("here"), tmp_path_factory.mktemp("there") / "a 文"
    for name in ("capi", "models"):
        (here / name).symlink_to(ROOT / name)
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    assert 'wrote "app"' in c.run("sh", "-ec", making, cwd=here, env={**os.environ, "PATH": path})
    there.mkdir()
    shutil.move(here / "app.tar", there)
    shutil.rmtree(here)
    printed = c.run("/bin/sh", "-ec", using, cwd=there, env={})
    assert printed.startswith("digit: 7\n") and 'output "digit"' in printed
    yield there / "app"
    shutil.rmtree(there)


def alone(app, *command):
    """What it prints, having sought no file of another Python, and loaded only common libraries."""
    log = app.with_name("calls")
    trace = [c.tool("strace"), "-f", "--seccomp-bpf", "-xx", "-e", "trace=%file", "-o", log]
    done = c.attempt(*trace, *command, env={}, cwd="/")
    assert (done.returncode, done.stderr) == (0, "")
    found = re.findall(r'"((?:\\x..)+)"(.*)', log.read_text())
    calls = [(os.fsdecode(bytes.fromhex(name.replace("\\x", ""))), rest) for name, rest in found]
    assert any(name.startswith(str(app)) and "onnxruntime" in name for name, _ in calls)
    for name, rest in calls:
        if name.startswith("/") and not Path(os.path.normpath(name)).is_relative_to(app):
            assert not re.search("python|site-packages", name), name
            assert not Path(name).is_relative_to(ROOT), name
            if re.search(r"\.so[.\d]*$", name) and "= -1" not in rest:
                assert re.fullmatch(SYSTEM, Path(name).name), name
    return done.stdout


def test_it_is_small_and_has_no_links(app):
    paths = list(app.rglob("*"))
    assert sum(path.stat().st_size for path in paths) < 200e6
    assert [path for path in paths if path.is_symlink()] == []


def test_c(app):
    assert alone(app, app / "bin/digits", app / "digits.mge") == "digit: 7\n"


def test_cpp(app):
    source, program = ROOT / "capi/examples/cpp/digits.cpp", app.with_name("digits")
    flags = [f"-I{app}/include", f"-L{app}/lib", "-llite", f"-Wl,-rpath,{app}/lib"]
    c.run(c.tool("c++"), source, "-o", program, *flags)
    assert alone(app, program, app / "digits.mge") == "digit: 7\n"


def test_rust(app):
    program = shutil.copy(built_example(), app / "bin/rust")
    assert alone(app, program, app / "digits.mge") == "digit 7, probability 0.9999\n"
    os.remove(program)


def test_the_library_is_where_megenginelite_rs_looks_for_it(app):
    question = "import megenginelite;print(megenginelite.__file__)"
    package = Path(c.run("python3", "-c", question, env={"PATH": str(app / "bin")}).strip()).parent
    (library,) = (package / "libs").glob("*.so")
    client = c.build(c.HERE / "abi_client.c", app.with_name("client"), "-ldl")
    model = shutil.copy(c.MODEL, app.parent)
    assert library.is_relative_to(app)
    assert alone(app, client, library, model, "--abi-1.8").endswith(" 0 failed\n")


def test_the_command_through_a_link(app):
    (link := app.with_name("lite-run")).symlink_to(app / "bin/lite-run")
    report = json.loads(alone(app, link, "doctor", "--json"))
    assert report["versions"]["lite"] == lite.__version__
    cpu, *others = report["devices"]
    assert cpu["problem"] is None
    assert cpu["facts"] == examine("cpu")[0].facts  # the same kernels
    assert all("a bundle has only the CPU" in other["problem"] for other in others)


EVERYTHING = """
import importlib, io, pkgutil, sys, numpy as np, PIL.Image, lite, megenginelite
from cryptography.hazmat.primitives.ciphers import Cipher
for module in pkgutil.walk_packages(lite.__path__, "lite.", onerror=lambda name: None):
    if not any(word in module.name for word in ("batch", "serving", "libk", "liblite", "worker")):
        importlib.import_module(module.name)
PIL.Image.new("RGB", (8, 8)).save(picture := io.BytesIO(), "jpeg")
assert PIL.Image.open(picture).size == (8, 8)
print(lite.devices(), lite.Network(sys.argv[1]).run({"pixels": np.load(sys.argv[2])})["digit"])
"""


def test_its_python_has_all_that_lite_imports(app):
    files = [shutil.copy(MODELS / name, app.parent) for name in ("digits_int8.mge", "seven.npy")]
    assert alone(app, app / contents.INTERPRETER, "-c", EVERYTHING, *files) == "['cpu'] [7]\n"


def test_it_says_what_it_cannot_do(app, tmp_path):
    hostile = {"PYTHONHOME": "/nowhere", "PYTHONPATH": str(tmp_path), "PATH": str(tmp_path)}
    (tmp_path / "click.py").write_text("raise SystemExit(9)")
    for arguments, words in [
        (["batch", app / "digits.mge", MODELS, "-o", "out"], "a bundle leaves out"),
        ([app / "digits.mge", "--device", "cuda"], "a bundle has only the CPU"),
        (["bundle", "-o", "out"], "a bundle already"),
    ]:
        done = c.attempt(app / "bin/lite-run", *arguments, env=hostile, cwd=tmp_path)
        assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
        assert words in done.stderr


def test_each_part_has_its_licence(app):
    manifest = json.loads((app / "lite-bundle.json").read_text())
    held = {path.name.partition("-")[0] for path in (app / contents.SITE).glob("*.dist-info")}
    assert {name.replace("-", "_") for name in manifest["packages"]} == {*held, "python"}
    libraries = sorted(path.name for path in (app / binaries.PRIVATE).glob("*"))
    assert manifest["libraries"] == libraries
    known = libraries if shutil.which("dpkg-query") else []
    for name in {*manifest["packages"], *known} - {"lite"}:
        texts = [p.read_bytes() for p in (app / "licenses" / name).rglob("*") if p.is_file()]
        assert re.search(b"(?i)copyright", b"".join(texts)), name
    assert list(app.glob("licenses/onnxruntime*/onnxruntime/ThirdPartyNotices.txt"))


@pytest.mark.skipif(sys.platform != "linux", reason="a bundle is for Linux")
def test_a_refusal_or_a_failure_leaves_the_folders_as_they_were(tmp_path, monkeypatch):
    def write(name):
        bundle.write(tmp_path / name, c.library(), include_folder())

    (tmp_path / "full").mkdir()
    (kept := tmp_path / "full/file").write_text("mine")
    for name, words in [("full", "exists"), ("full/file", "exists"), ("a:b", "colon")]:
        with pytest.raises(lite.InvalidInput, match=words):
            write(name)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(lite.Error, match="apt install patchelf binutils"):
        write("new")
    monkeypatch.setattr(binaries, "require_tools", lambda: None)
    monkeypatch.setattr(contents, "dependencies", list)
    with pytest.raises(FileNotFoundError, match="ldd"):  # after the first files are copied
        write("new")
    assert sorted(tmp_path.rglob("*")) == [kept.parent, kept] and kept.read_text() == "mine"
