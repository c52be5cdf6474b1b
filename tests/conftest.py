import gc
import os
import subprocess
import sys

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.pop("LITE_CACHE_DIR", None)

# What `pytest -m quick` runs, by the start of a test's name. None needs a toolchain.
QUICK = (
    "test_architecture.py",
    "test_compatibility.py::test_names",
    "test_containers.py",
    "test_network.py",
    "test_old_api.py",
    "test_recorded.py::test_case[networks/",
    "test_releases.py::test_the_outputs",
    "test_tensor.py",
)


def pytest_itemcollected(item):
    if f"{item.path.name}::{item.name}".startswith(QUICK):
        item.add_marker("quick")


@pytest.fixture(autouse=True)
def no_lasting_cache():
    """The old API sets its cache folders for the whole process."""
    yield
    if process := sys.modules.get("lite.compat.process"):
        process.cache_folders.clear()


@pytest.fixture
def python(tmp_path):
    """Runs a script in a fresh interpreter, which must succeed. It can import the test helpers."""
    folders = [os.path.dirname(__file__), os.environ.get("PYTHONPATH")]

    def run(script, *arguments):
        done = subprocess.run(
            [sys.executable, "-c", script, *map(str, arguments)],
            capture_output=True,
            text=True,
            timeout=120,
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, folders))},
        )
        assert done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture
def driver(monkeypatch):
    """In place of NVIDIA's."""
    from fake_driver import FakeDriver
    from lite.execution.ort import cuda

    fake = FakeDriver()
    monkeypatch.setattr(cuda, "_driver", lambda: fake)
    monkeypatch.setattr(cuda, "_context", cuda._context.__wrapped__)
    yield fake
    gc.collect()
    assert not fake.blocks, "memory was not given back"
