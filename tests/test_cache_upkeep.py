"""The cache knows lite's code however that is packaged, and clears up after killed processes."""

import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import dumps
import lite
from lite.execution.caching import folder
from lite.execution.caching.stamp import code_digest

posix = pytest.mark.skipif(sys.platform == "win32", reason="it needs signals and modes")


@pytest.mark.parametrize("name", ["lower/emit.py", "lower/emit.pyc", "kernels/libconv.so"])
def test_the_stamp_follows_modules_and_libraries(tmp_path, name):
    (tmp_path / "__init__.py").touch()
    (path := tmp_path / name).parent.mkdir()
    path.write_bytes(b"one")
    before = code_digest(tmp_path)
    (tmp_path / "__pycache__").mkdir()
    (tmp_path / "__pycache__/__init__.pyc").write_bytes(b"comes and goes")
    assert code_digest(tmp_path) == before
    path.write_bytes(b"two")
    assert code_digest(tmp_path) != before


def test_a_frozen_application_is_known_by_its_executable_and_libraries(tmp_path, monkeypatch):
    package, executable = tmp_path / "lite", tmp_path / "app"
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    monkeypatch.setattr(sys, "executable", str(executable))
    digests = set()
    for path in (executable, executable, package / "kernels.so", package / "kernels.so"):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(bytes([len(digests)]))
        digests.add(code_digest(package))
    assert len(digests) == 4


def test_lite_in_a_zip_file_keeps_a_cache_until_its_code_changes(tmp_path, python):
    package, archive = Path(lite.__file__).parent, tmp_path / "app.zip"
    with zipfile.PyZipFile(archive, "w") as file:
        file.writepy(package)
    script = f"""
import os, sys
sys.path.insert(0, {str(archive)!r})
import lite
assert not os.path.exists(lite.__file__)
lite.Network("m.mge", threads=1, cache_dir="cache")
print("compiled" if "lite.frontends.megengine.lowering" in sys.modules else "cached")
"""
    (tmp_path / "m.mge").write_bytes(dumps.affine())
    assert [python(script).stdout for _ in range(2)] == ["compiled\n", "cached\n"]
    with zipfile.ZipFile(archive, "a") as file:
        file.writestr("lite/newer.py", "")
    assert python(script).stdout == "compiled\n"


def test_code_that_cannot_be_found_means_no_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "_code", lambda: code_digest(tmp_path / "nowhere"))
    with pytest.warns(UserWarning, match="keeps no cache: lite cannot find its own code"):
        lite.Network(dumps.affine(), cache_dir=tmp_path)
    assert not list(tmp_path.iterdir())


def age(path):
    for each in path.rglob("*"):
        os.utime(each, (1e9, 1e9))


@posix
def test_the_draft_of_a_killed_process_goes_once_it_is_old(tmp_path):
    script = """
import os, pathlib, signal, sys, lite
pathlib.Path.replace = lambda *_: os.kill(os.getpid(), signal.SIGTERM)
lite.Network(sys.stdin.buffer, cache_dir=sys.argv[1])
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path], input=dumps.affine())
    assert done.returncode == -signal.SIGTERM
    (draft,) = tmp_path.iterdir()
    lite.Network(dumps.affine(), cache_dir=tmp_path)
    assert draft.exists()  # its writer could be alive
    age(tmp_path)
    lite.Network(dumps.affine(), cache_dir=tmp_path)
    assert [path.suffix for path in tmp_path.iterdir()] == [".litecache"]


def test_other_hidden_files_in_the_folder_stay(tmp_path):
    (notes := tmp_path / ".notes.0123abcd").touch()
    age(tmp_path)
    lite.Network(dumps.affine(), cache_dir=tmp_path)
    assert notes.exists()
