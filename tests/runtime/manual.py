"""Runs the commands of docs/runtime.md."""

import os
import re

import c
from command_line import LITE_RUN
from recorded import MODELS, ROOT


def run(title, folder):
    """Runs the first commands under a heading, in a folder that stands for the repository."""
    section = (ROOT / "docs/runtime.md").read_text("utf-8").partition(f"## {title}\n")[2]
    for name in ("models", "capi"):
        if not (folder / name).exists():
            (folder / name).symlink_to(MODELS.with_name(name))
    script = re.search(r"^```sh\n(.*?)^```", section, re.S | re.M)[1]
    path = os.pathsep.join([str(LITE_RUN.parent), os.environ["PATH"]])
    return c.run("sh", "-ec", script, cwd=folder, env=os.environ | {"PATH": path})
