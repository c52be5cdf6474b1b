"""Runs the tests of tests/cuda_stub, in processes that have the stub for NVIDIA's libraries."""

import subprocess
import sys

import pytest

from cuda_stub import building
from recorded import ROOT

pytestmark = pytest.mark.skipif(not building.provider(), reason="there is no CUDA provider")


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    return building.build(tmp_path_factory.mktemp("stub")) | {"PYTEST_ADDOPTS": ""}


@pytest.mark.parametrize("path", sorted(building.HERE.glob("*_tests.py")), ids=lambda p: p.stem)
def test_on_the_stub(environment, path, tmp_path):
    command = [sys.executable, "-m", "pytest", path, f"--basetemp={tmp_path}", "-pno:cacheprovider"]
    done = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-2000:]
