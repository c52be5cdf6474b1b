"""What test_ray.py runs, each in a process of its own: `ray_scenarios.py NAME [COUNT]`.

The counts default to small ones. The current folder must be empty.
"""

import contextlib
import faulthandler
import io
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import ray
from PIL import Image

import lite
import servers
from batches import assert_same, digits, failures, results, saved
from command_line import DIGITS, LITE_RUN, SEVEN, fails, succeeds
from lite.workers.cluster import private_environment
from recorded import MODELS, ROOT
from servers import wait_for

import psutil  # isort: skip (Ray brings it)

# `ray start` adds no node to a cluster on loopback. This is how Ray's own tests do.
NODE = """
import signal, sys
from ray._private import node, parameter

ports = dict.fromkeys(["min_worker_port", "max_worker_port", "node_manager_port"], 0)
sizes = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 2**28}
settings = parameter.RayParams(gcs_address=sys.argv[1], resources={"TPU": 0}, **ports, **sizes)
settings.dashboard_agent_listen_port, settings.include_log_monitor = None, False
node.Node(settings, head=False)
signal.pause()
"""
KILLED_DRIVER = """
import glob, os, sys, time, lite

def kill_midway(summary):
    if summary.done > summary.total / 3:
        if glob.glob("again/*.parquet"):
            os.kill(os.getpid(), 9)
        time.sleep(1)  # a file is closed by the clock

model, address = sys.argv[1:]
lite.batch.run(model, "private/in", "again", ray=address, workers=2, on_progress=kill_midway)
"""


def workers(root):
    found = []
    for process in root.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            found += [process] * "".join(process.cmdline()).startswith("ray::MapWorker")
    return found


def refused_to_restart():
    return "RunFailed: a worker died" in str(ray._private.state.actors())


@contextlib.contextmanager
def second_node(address):
    """Where the system allows it, this node finds the folder `private` empty."""
    command = [sys.executable, "-c", NODE, address]
    hiding = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none private && exec "$@"', "-"]
    can_hide = subprocess.run([*hiding, "true"], capture_output=True).returncode == 0
    with subprocess.Popen(
        hiding * can_hide + command,
        env=os.environ | private_environment(),
        stdout=subprocess.DEVNULL,
    ) as node:
        try:
            wait_for(lambda: node.poll() is not None or len(ray.nodes()) == 2)
            assert node.returncode is None
            yield psutil.Process(node.pid)
        finally:
            node.terminate()


def two_nodes(count=2000):
    saved("private/in", digits(count))
    Path("private/in/cut.npy").write_bytes(b"\x93NUMPY")
    lite.update_cipher("AES_default", key=b"k" * 32)
    Path("private/m").write_bytes(lite.encrypt(DIGITS.read_bytes(), "AES_default"))
    model = lite.Model("private/m", decryption="AES_default")
    lite.batch.run(model, "private/in", "here")
    expected = results("here", "probabilities")
    assert len(expected) == count
    with lite.batch.ray_cluster():
        address = ray.get_runtime_context().gcs_address
        with second_node(address) as node:
            with pytest.raises(lite.DeviceUnavailable, match="no node of the Ray cluster"):
                lite.batch.run(model, "private/in", "none", ray=address, threads=1024)

            environment = os.environ | private_environment()
            script = [sys.executable, "-c", KILLED_DRIVER, DIGITS, address]
            assert subprocess.run(script, env=environment).returncode == -signal.SIGKILL
            kept = len(results("again", "probabilities"))
            assert 0 < kept < count
            command = [LITE_RUN, "batch", DIGITS, "private/in", "-o", "again", "--json"]
            command += ["--ray", address, "--workers", "2"]
            done = subprocess.run(command, env=environment, capture_output=True, text=True)
            assert (done.returncode, done.stderr) == (1, ""), done.stderr
            report = json.loads(done.stdout)
            assert (report["skipped"], report["done"]) == (kept, count - kept)
            assert_same(results("again", "probabilities"), expected)
            assert not list(Path("again").glob(".*"))

            killed = []

            def kill_a_worker_and_then_its_node(summary):
                if summary.done > count * (len(killed) + 1) / 4 and len(killed) < 2:
                    wait_for(
                        lambda: killed or workers(node)
                    )  # the first may have been its only one
                    node.terminate() if killed else workers(node)[0].send_signal(signal.SIGKILL)
                    killed.append(summary.done)
                    wait_for(refused_to_restart)

            with mock.patch("lite.batch.on_ray._no_restarts", dict):  # as on a later Ray
                more = {"workers": 3, "on_progress": kill_a_worker_and_then_its_node}
                summary = lite.batch.run(model, "private/in", "there", ray=address, **more)
            assert killed[1] < count and (summary.done, summary.failed) == (count, 1)
            assert_same(results("there", "probabilities"), expected)
            assert failures("there") == failures("here")
    print(f"{count} inputs; the driver was killed after {kept}, a worker and a node after {killed}")


def left_of_the_cluster():
    """The other processes that have this scenario's folder for Ray, and run Ray's code."""
    found = psutil.process_iter(["environ", "cmdline"])
    return [
        process
        for process in found
        if (process.info["environ"] or {}).get("RAY_TMPDIR") == os.environ["RAY_TMPDIR"]
        and re.search("^ray::|/ray/", " ".join(process.info["cmdline"] or ()))
    ]


def own_cluster():
    saved("in", digits(20))
    flags = ["--ray", "--workers", 1, "--batch-size", 4]
    succeeds("batch", DIGITS, "in", "-o", "out", *flags, timeout=600)
    assert len(results("out", "digit")) == 20
    wait_for(lambda: not left_of_the_cluster())
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert "cannot join Ray" in fails("batch", DIGITS, "in", "-o", "none", "--ray", address)
    assert "HOST:PORT" in fails("batch", DIGITS, "in", "-o", "none", "--ray", "127.0.0.1")


def deadly_model():
    """Too slow for the suite. No worker survives this model, and the job must still end."""
    driver = os.getpid()
    lite.register_cipher(
        "deadly", lambda data, key: bytes(data) if os.getpid() == driver else os._exit(1)
    )
    saved("in", digits(20))
    with pytest.raises(lite.RunFailed, match="gave no result for 20 inputs"):
        lite.batch.run(lite.Model(DIGITS, decryption="deadly"), "in", "out", ray="local", workers=1)


def encoded(save, *arguments, **more):
    file = io.BytesIO()
    save(file, *arguments, **more)
    return file.getvalue()


LIMIT = 50_000
BAD_REQUESTS = [
    (b"", 400, "empty"),
    (b"seven", 400, "no numpy file or picture"),
    (b'{"pixels": [1,', 400, "JSON"),
    (b'{"pixels": [[1], [2, 3]]}', 400, "equal rows"),
    (b'{"pixel": [1]}', 400, 'no input "pixel"'),
    (b'{"pixels": ["a"]}', 400, "lists of numbers"),
    (b'{"pixels": [null]}', 400, "lists of numbers"),
    (b"{}", 400, "missing"),
    (encoded(np.save, np.zeros((1, 2, 8, 8), np.float32)), 400, "expected a shape"),
    (encoded(np.save, np.array([print])), 400, "Python objects"),
    (encoded(np.save, np.zeros(LIMIT, np.float32)), 413, "more than 50,000 bytes"),
    ([b"0" * 20_000] * 3, 413, "more than 50,000 bytes"),  # in chunks, with no length ahead
    (encoded(np.savez_compressed, pixels=np.zeros((1000, 1, 8, 8))), 413, "unpacks"),
    (encoded(Image.new("L", (1000, 1000)).save, "PNG"), 413, "--max-pixels"),
]


def serving(count=160):
    network = lite.Network(DIGITS)
    pixels = np.random.default_rng(0).integers(17, size=(count, 3, 1, 8, 8), dtype=np.uint8)

    def post(connection, body, **headers):
        connection.request("POST", "/", iter(body) if isinstance(body, list) else body, headers)
        answer = connection.getresponse()
        return answer.status, answer.read()

    def ask(connection, number):
        values = pixels[number, : 3 if number % 4 == 1 else 1]
        body = [
            encoded(np.save, values[0]),
            encoded(np.savez, pixels=values),
            json.dumps({"pixels": values.tolist()}).encode(),
            encoded(Image.fromarray(values[0, 0]).save, "PNG"),
        ][number % 4]
        as_json = number % 3
        status, data = post(connection, body, Accept="*/*" if as_json else "application/x-npz")
        assert status == 200, data
        got = json.loads(data) if as_json else np.load(io.BytesIO(data))
        expected = network.run({"pixels": values.astype(np.float32)})
        assert list(got["digit"]) == list(expected["digit"])
        np.testing.assert_allclose(got["probabilities"], expected["probabilities"], 1e-4, 1e-6)

    def client(first):
        with server.connection() as connection:
            for number in range(first, count, 16):
                ask(connection, number)
                if number % 5 == 0:
                    body, wanted, reason = BAD_REQUESTS[number // 5 % len(BAD_REQUESTS)]
                    status, data = post(connection, body)
                    assert status == wanted and reason in json.loads(data)["error"], data

    Path("labels.txt").write_text("\n".join("abcdefghij"))
    flags = ["--ray", "--batch-size", 8, "--max-request-bytes", LIMIT, "--labels", "labels.txt"]
    flags += ["--max-pixels", 100_000, "--access-log"]
    with servers.serving(DIGITS, *flags) as server, ThreadPoolExecutor(16) as pool:
        start, seven = time.monotonic(), SEVEN.read_bytes()
        list(pool.map(client, range(16)))
        print(f"{count} good and {count // 5} bad requests in {time.monotonic() - start:.1f} s")
        assert server.request("/")[1]["inputs"][0]["shape"] == [1, 1, 8, 8]
        assert server.request("/", json.dumps({"pixels": [[["NaN"] * 8] * 8]}))[0] == 200
        assert server.request("/", seven)[1]["probabilities_top"][0]["label"] == "h"
        assert server.request("/predict", seven)[0] == 404
        offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
        assert "Send HTTP/1.1" in server.request("/", seven, offer)[1]["error"]
        with server.client() as triton:
            assert triton.is_model_ready("digits")
            feed = {"pixels": pixels[0].astype(np.float32)}
            expected = network.run(feed)
            for binary in (True, False):
                got = servers.infer(triton, "digits", feed, expected, binary)
                servers.assert_right(got, expected)
        assert server.metric("lite_requests_total", status="200") == count + 4
        with server.begin("/", len(seven)) as opened, server.begin("/", 10) as endless:
            endless.sendall(b" ")
            wait_for(lambda: server.metric("lite_pending_requests") == 2)
            start = time.monotonic()
            server.process.terminate()
            time.sleep(3)
            opened.sendall(seven)
            assert servers.answer(opened)[1]["digit"] == [7]
            assert (server.process.wait(180), server.log()) == (0, ""), server.log()
        print(f"it ended {time.monotonic() - start:.1f} s after SIGTERM")


def manual():
    shutil.copytree(MODELS, "models")
    page = (ROOT / "docs/scaling.md").read_text("utf-8")
    serving = (ROOT / "docs/serving.md").read_text("utf-8").partition("\n## Ray Serve\n")[2]
    assert "```py\n" in page and "```py\n" in serving
    page += serving
    with lite.batch.ray_cluster():
        exec("\n".join(re.findall(r"^```py(?:thon)?\n(.*?)^```", page, re.S | re.M)), {})


if __name__ == "__main__":
    faulthandler.dump_traceback_later(850, exit=True)  # just before the test gives up
    globals()[sys.argv[1]](*map(int, sys.argv[2:]))
