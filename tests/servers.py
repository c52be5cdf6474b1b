"""Starts `lite-run serve`, and talks to it: with Triton's client, plain HTTP or a bare socket."""

import asyncio
import contextlib
import http.client
import io
import json
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.parse
from pathlib import Path

import numpy as np
import tritonclient.http as triton
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.utils import np_to_triton_dtype

from command_line import LITE_RUN
from dumps import Writer
from lite.frontends.megengine import params as p

JSON_LENGTH = "Inference-Header-Content-Length"
POST_JAVA = Path(__file__).parent / "clients/Post.java"
FILTERS = np.random.default_rng(0).standard_normal((16, 3, 3, 3), np.float32)


def picker():
    """features = relu(conv(x)), and picked[n, 0, h, w] = features[n, index[n, h, w], h, w]"""
    w = Writer()
    x, index = w.input("x", (1, 3, 8, 8)), w.input("index", (1, 6, 6), "int32")
    features = w.elemwise("RELU", w.op("Convolution", p.Convolution(), x, w.const(FILTERS)))
    return w.v2(features=features, picked=w.op("IndexingOneHot", p.Axis(1), features, index))


def picker_case(random, rows=1, height=8, width=8):
    """A feed for `picker`, and its outputs from float64."""
    x = random.standard_normal((rows, 3, height, width), np.float32)
    index = random.integers(16, size=(rows, height - 2, width - 2), dtype=np.int32)
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(np.float64), (3, 3), (2, 3))
    features = np.maximum(np.einsum("nchwij,ocij->nohw", windows, FILTERS), 0).astype(np.float32)
    picked = np.take_along_axis(features, index[:, None], 1)
    return {"x": x, "index": index}, {"features": features, "picked": picked}


def grinder(steps=1000):
    """y = (x x') x, where the square matrix is first squared many times. Its time grows with the
    cube of x's length, so 3,000 values take many minutes."""
    w = Writer()
    x = w.input("x", (1, 4, 1))
    square = w.op("BatchedMatrixMul", p.MatrixMul(False, True), x, x)
    for _ in range(steps):
        square = w.elemwise("TANH", w.op("BatchedMatrixMul", p.MatrixMul(), square, square))
    return w.v2(y=w.op("BatchedMatrixMul", p.MatrixMul(), square, x))


def grinder_case(length, steps=1000):
    x = np.linspace(1, 2, length, dtype=np.float32).reshape(1, -1, 1)
    square = x.astype(np.float64) @ x.mT
    for _ in range(steps):
        square = np.tanh(square @ square)
    return {"x": x}, {"y": (square @ x).astype(np.float32)}


def npy(values):
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


def assert_right(got, expected):
    assert got.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(got[name], expected[name], 1e-5, 1e-5, strict=True)


def triton_inputs(feed, binary=True):
    inputs = []
    for name, values in feed.items():
        inputs.append(triton.InferInput(name, values.shape, np_to_triton_dtype(values.dtype)))
        inputs[-1].set_data_from_numpy(values, binary)
    return inputs


def infer(client, model, feed, outputs=(), binary=True, **more):
    wanted = [triton.InferRequestedOutput(name, binary) for name in outputs] or None
    result = client.infer(model, triton_inputs(feed, binary), outputs=wanted, **more)
    return {o["name"]: result.as_numpy(o["name"]) for o in result.get_response()["outputs"]}


def encoded(feed):
    """The body and the headers that Triton's client would send."""
    body, length = triton.InferenceServerClient.generate_request_body(triton_inputs(feed))
    return body, {JSON_LENGTH: str(length)}


def wait_for(condition):
    end = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.02)


class Server:
    def __init__(self, url, process=None, log=None):
        self.url, self.process, self._log = url, process, log
        self._parts = urllib.parse.urlsplit(url)
        self.address = self._parts.hostname, self._parts.port

    def client(self):
        return triton.InferenceServerClient(self._parts.netloc, network_timeout=180)

    def connection(self):
        return contextlib.closing(http.client.HTTPConnection(*self.address, timeout=180))

    def request(self, path, body=None, headers=(), method=None):
        """The status, and the body: parsed if it is JSON."""
        with self.connection() as connection:
            connection.request(
                method or ("GET", "POST")[body is not None], path, body, dict(headers)
            )
            return answer(connection.getresponse())

    def begin(self, path, length, headers=()):
        """A socket that has sent a POST's headers, and none of its body."""
        lines = [f"POST {path} HTTP/1.1", "Host: test", f"Content-Length: {length}"]
        lines += [f"{name}: {value}" for name, value in dict(headers).items()]
        opened = socket.create_connection(self.address, timeout=180)
        opened.sendall("\r\n".join([*lines, "", ""]).encode())
        return opened

    def metric(self, name, headers=(), **labels):
        families = text_string_to_metric_families(
            self.request("/metrics", None, headers)[1].decode()
        )
        samples = (sample for family in families for sample in family.samples)
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )

    def is_connected_to(self, opened):
        """Whether the server's end of this socket is still open."""
        ends = [f":{port:04X}" for port in (self.address[1], opened.getsockname()[1])]
        rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
        return any([row[1][-5:], row[2][-5:], row[3]] == [*ends, "01"] for row in rows)

    def log(self):
        self._log.seek(0)
        return self._log.read()


def answer(response):
    """The status and body of a response, or of the one that comes on a socket."""
    if isinstance(response, socket.socket):
        response = http.client.HTTPResponse(response)
        response.begin()
    with response:
        body = response.read()
    is_json = response.getheader("Content-Type") == "application/json"
    return response.status, json.loads(body, parse_constant=_no_json) if is_json else body


async def call(application, path, body, leaves=None, root="", headers=()):
    """A POST as any ASGI server makes it. `body` is a document, bytes, or a list of pieces after
    which no more comes. The client leaves when the event `leaves` is set."""
    body = json.dumps(body).encode() if isinstance(body, dict) else body
    pieces, sent = body if isinstance(body, list) else [body], []
    messages = [{"type": "http.request", "body": b, "more_body": pieces is body} for b in pieces]

    async def receive():
        if messages:
            return messages.pop(0)
        await (leaves or asyncio.Event()).wait()
        return {"type": "http.disconnect"}

    async def send(message):
        sent.append(message)

    raw = [(name.lower().encode(), value.encode()) for name, value in dict(headers).items()]
    scope = {"type": "http", "method": "POST", "headers": raw, "query_string": b""}
    await application(scope | {"path": path, "root_path": root}, receive, send)
    return sent[0]["status"], json.loads(b"".join(m.get("body", b"") for m in sent[1:]))


def _no_json(constant):
    raise AssertionError(f"{constant} is no JSON")


@contextlib.contextmanager
def serving(*arguments, prelude=None, **more):
    """`lite-run serve` on a free port. `prelude` is code that its process runs first."""
    program = [LITE_RUN]
    if prelude is not None:
        program = [sys.executable, "-c", f"{prelude}\nfrom lite_cli.main import main\nmain()"]
    command = [*program, "serve", *map(str, arguments), "--port", "0"]
    # A shell starts a background job with SIGINT ignored, and its children inherit that.
    more.setdefault("preexec_fn", lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    with (
        tempfile.TemporaryFile("a+") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, **more) as process,
    ):
        try:
            server = Server(process.stdout.readline().rpartition(" at ")[2].strip(), process, log)
            assert server.url, server.log()
            yield server
        finally:
            process.terminate()
            try:
                process.wait(120)
            finally:
                process.kill()
