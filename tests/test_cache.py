"""The compiled-model cache."""

import os
import subprocess
import sys

import numpy as np
import pytest

import dumps
import lite
import megenginelite as ml
import recorded
from command_line import DIGITS, succeeds
from lite.execution.caching import folder
from lite.model import loaded
from recorded import Case

RESNET = Case("networks/resnet18_fmt2")


def entries(path):
    return sorted(path.glob("*.litecache"))


@pytest.mark.parametrize(
    "name",
    [name for family in ("networks", "containers", "reports") for name in recorded.names(family)],
)
def test_cached_models_give_the_recorded_results(name, tmp_path):
    case = Case(name)
    for _ in range(2):
        network = case.network(cache_dir=tmp_path)
        for run, feed in enumerate(case.feeds):
            case.check(network.run(feed), run)
    assert list(tmp_path.iterdir()) or loaded(case.model()).file.cipher or "retinanet" in name
    assert sorted(tmp_path.iterdir()) == entries(tmp_path)


def test_an_entry_spares_the_conversion_and_the_import_of_onnx(python, tmp_path, monkeypatch):
    monkeypatch.setenv("LITE_CACHE_DIR", str(tmp_path / "cache"))
    script = """
import sys, megenginelite
network = megenginelite.LiteNetwork()
network.load(sys.argv[1])
network.forward()
network.wait()
print("onnx" in sys.modules)
"""
    assert [python(script, DIGITS).stdout.strip() for _ in range(2)] == ["True", "False"]


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:10],
        lambda data: data[: len(data) // 2],
        lambda data: data + b"\0",
        lambda data: bytes(len(data)),
        *(lambda data, at=at: flipped(data, at) for at in (0, 9, 13, 40, 3000, -2000)),
    ],
)
@pytest.mark.parametrize("low_memory", [False, True])
def test_a_damaged_entry_is_rebuilt(damage, low_memory, tmp_path):
    RESNET.network(cache_dir=tmp_path, low_memory=low_memory)
    (entry,) = entries(tmp_path)
    damaged = damage(entry.read_bytes())
    entry.write_bytes(damaged)
    RESNET.check(RESNET.network(cache_dir=tmp_path, low_memory=low_memory).run(RESNET.feeds[0]))
    assert entry.read_bytes() != damaged


def test_a_stale_entry_gives_way(tmp_path, monkeypatch):
    RESNET.network(cache_dir=tmp_path)
    (entry,) = entries(tmp_path)
    before = entry.read_bytes()
    monkeypatch.setattr(folder, "_code", lambda: "another release")
    RESNET.check(RESNET.network(cache_dir=tmp_path).run(RESNET.feeds[0]))
    assert entries(tmp_path) == [entry] and entry.read_bytes() != before


def scaled(factor):
    w = dumps.Writer()
    return w.v2(y=w.elemwise("MUL", w.input("x", (3,)), w.const([float(factor)])))


def test_an_entry_serves_only_its_own_model_and_options(tmp_path, monkeypatch):
    def y(model, **options):
        network = lite.Network(model, cache_dir=tmp_path, **options)
        return network.run({"x": np.ones(3, np.float32)})["y"].tolist()

    assert y(scaled(2)) == [2] * 3
    (first,) = entries(tmp_path)
    assert y(scaled(3)) == [3] * 3
    (second,) = set(entries(tmp_path)) - {first}
    second.write_bytes(first.read_bytes())
    assert y(scaled(3)) == [3] * 3
    assert y(lite.Model(scaled(3)).with_io(shape_only=["y"])) == [0] * 3
    monkeypatch.setattr(folder, "_processor", lambda: "another")
    assert y(scaled(3)) == [3] * 3 and len(entries(tmp_path)) == 4


def test_many_first_shapes_do_not_fill_the_disk(tmp_path, monkeypatch):
    for size in range(1, 20):
        lite.Network(scaled(2), cache_dir=tmp_path).run({"x": np.ones(size, np.float32)})
    assert len(entries(tmp_path)) == 8
    monkeypatch.delattr("lite.compilation.Compiler")
    assert lite.Network(scaled(2), cache_dir=tmp_path).outputs[0].shape == (3,)


def test_an_encrypted_model_is_never_written(tmp_path):
    secret = dumps.aes(dumps.affine())
    lite.Network(lite.Model(secret, decryption="AES_default"), cache_dir=tmp_path)
    lite.Network(dumps.packed(secret, cipher="AES_default"), cache_dir=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_folder_that_cannot_be_written_is_only_a_warning(tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="keeps no cache"):
        network = RESNET.network(cache_dir=tmp_path / "file" / "below")
    RESNET.check(network.run(RESNET.feeds[0]))


def test_processes_share_a_folder(tmp_path):
    script = """
import pathlib, sys, recorded
case = recorded.Case("networks/resnet18_fmt2")
for step in range(15):
    case.check(case.network(cache_dir=sys.argv[1], threads=1).run(case.feeds[0]))
    for entry in pathlib.Path(sys.argv[1]).glob("*.litecache") if step % 2 else ():
        entry.unlink(missing_ok=True)
"""
    command = [sys.executable, "-W", "error", "-c", script, tmp_path]
    children = [subprocess.Popen(command, cwd=os.path.dirname(__file__)) for _ in range(3)]
    assert [child.wait(120) for child in children] == [0] * 3
    assert sorted(tmp_path.iterdir()) == entries(tmp_path)


def test_the_old_api_and_the_command_name_a_folder(tmp_path):
    ml.LiteGlobal.set_persistent_cache(tmp_path / "kernels")
    ml.LiteNetwork().load(str(DIGITS))
    assert len(entries(tmp_path / "kernels.lite")) == 1
    for flag in ("--cache-dir", "--tensorrt_cache"):
        succeeds(DIGITS, flag, tmp_path / flag, "--iter", 1)
        assert len(entries(tmp_path / flag)) == 1
