"""The service of docs/serving.md, by that page's commands, on a free port of loopback."""

import contextlib
import json
import os
import re
import subprocess
import sys

import c
from command_line import LITE_RUN
from recorded import MODELS, ROOT


def test_from_a_dump_to_a_service(tmp_path):
    c.tool("curl")
    page = (ROOT / "docs/serving.md").read_text("utf-8").partition("## Run a service")[2]
    blocks = re.findall(r"^```(?:sh|py)\n(.*?)^```", page.partition("\n## ")[0], re.S | re.M)
    first, asking, program, second, watching = blocks
    (tmp_path / "models").symlink_to(MODELS)
    path = os.pathsep.join([str(LITE_RUN.parent), os.environ["PATH"]])
    place = {"cwd": tmp_path, "env": os.environ | {"PATH": path, "no_proxy": "*"}}

    @contextlib.contextmanager
    def served(script):
        script = script.replace("--port 8000", "--port 0").replace("0.0.0.0", "127.0.0.1")
        command = ["sh", "-ec", script.replace("lite-run", "exec lite-run")]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **place) as process:
            try:
                port = re.search(r"127\.0\.0\.1(:\d+)/", process.stdout.readline())[1]
                yield lambda *words: c.run(*(w.replace(":8000", port) for w in words), **place)
            finally:
                process.terminate()
        assert process.returncode == 0

    with served(first) as run:
        about, result = (json.loads(run("sh", "-ec", line)) for line in asking.splitlines())
        assert about["inputs"][0]["name"] == "pixels"
        assert [top["label"] for top in result["probabilities_top"]] == ["seven"]
        run(sys.executable, "-c", program)
    with served(second) as run:
        health, metrics = (run("sh", "-ec", line) for line in watching.splitlines())
        assert json.loads(health) == {"ready": True} and "lite_requests_total" in metrics
