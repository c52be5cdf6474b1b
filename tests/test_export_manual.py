"""The commands for exporting in docs/converting.md."""

import os
import re

import numpy as np

import c
from batches import saved
from command_line import LITE_RUN
from recorded import MODELS, ROOT
from test_convert import PYTHON, needs_megengine

PAGE = (ROOT / "docs/converting.md").read_text("utf-8").partition("## From a dump to ONNX")[2]
CONVERTING, EXPORTING, IN_PAIRS, _ = re.findall(r"^```sh\n(.*?)^```", PAGE, re.S | re.M)


def shell(folder, script):
    (folder / "models").symlink_to(MODELS)
    path = os.pathsep.join([str(LITE_RUN.parent), os.environ["PATH"]])
    return c.run(
        "sh", "-ec", script, cwd=folder, env=os.environ | {"PATH": path, "PYTHON": PYTHON or ""}
    )


@needs_megengine
def test_from_a_checkpoint_to_a_checked_onnx_file(tmp_path):
    random = np.random.default_rng(0)
    saved(tmp_path / "samples", {f"{n}.npy": random.normal(size=(n, 3, 8, 8)) for n in (1, 2, 5)})
    printed = shell(tmp_path, f'"$PYTHON" -B models/net.py\n{CONVERTING}{EXPORTING}')
    assert "inputs: 3" in printed and printed.endswith("all agree\n")


def test_int8(tmp_path):
    assert re.search(r"100% +probabilities", shell(tmp_path, IN_PAIRS))
