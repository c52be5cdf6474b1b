"""An installation that was made with no compiler runs, and says what it lacks."""

import os
import shutil
import sys
from pathlib import Path

import c
import lite
from command_line import DIGITS, SEVEN
from lite.kernels.builds import for_this_machine
from recorded import ROOT

SCRIPT = """
import sys, numpy as np, lite
for _ in range(2):
    assert lite.Network(sys.argv[1]).run({"pixels": np.load(sys.argv[2])})["digit"] == 7
"""


def test_without_the_compiled_parts(tmp_path):
    ignore = shutil.ignore_patterns("*.so", "*.pyd", "*.pyc.*")  # the last are being written
    shutil.copytree(Path(lite.__file__).parent, tmp_path / "lite", ignore=ignore)
    # No .pth file runs, so that an editable install cannot lend its modules.
    folders = [str(tmp_path), str(ROOT / "cli"), str(ROOT / "capi"), *sys.path]
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join(folders)}

    def run(script, *arguments):
        command = [sys.executable, "-S", "-W", "always::UserWarning", "-c", script, *arguments]
        done = c.attempt(*command, cwd=tmp_path, env=variables)
        assert done.returncode == 0, done.stderr
        return done

    warning = run(SCRIPT, DIGITS, SEVEN).stderr
    assert warning.count("UserWarning: this installation of lite lacks") == 1
    assert "denormals" in warning and "RC4" in warning and "a C compiler" in warning
    assert ("CPU kernels" in warning) == any(build.is_timed for build in for_this_machine())
    done = run("from lite_cli.main import main; main()", DIGITS)
    assert done.stderr.startswith("warning: this installation") and done.stderr.count("\n") == 1
    assert "digit" in done.stdout
