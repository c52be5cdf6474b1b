import os
import subprocess
import sys

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture
def python(tmp_path):
    """Runs a script in a fresh interpreter, which must succeed. It can import the test helpers."""

    def run(script, *arguments):
        done = subprocess.run(
            [sys.executable, "-c", script, *map(str, arguments)],
            capture_output=True,
            text=True,
            timeout=120,
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": os.path.dirname(__file__)},
        )
        assert done.returncode == 0, done.stderr
        return done

    return run
