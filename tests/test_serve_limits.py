"""The server under pressure: its address, token, queue, batches and end."""

import ast
import asyncio
import contextlib
import importlib.util
import io
import os
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

import dumps
import lite
from command_line import DIGITS, SEVEN, fails
from lite.frontends.megengine import params as p
from lite.inputs.arrays import numpy_from
from lite.serving.batcher import Batcher
from lite.workers.batching import Runner
from servers import (
    answer,
    assert_right,
    call,
    encoded,
    infer,
    picker,
    picker_case,
    serving,
    wait_for,
)
from tunings import in_int8

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="signals and /proc")

INFER, TOKEN = "/v2/models/digits/infer", {"Authorization": "Bearer s3cret"}
PIXELS = {"pixels": np.load(SEVEN)}
BODY, HEADERS = encoded(PIXELS)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    (token := tmp_path_factory.mktemp("token") / "token").write_text("s3cret\r\n", "utf-8-sig")
    with serving(DIGITS, "--token-file", token, "--max-queue", 2) as server:
        yield server


def pending(server, count):
    wait_for(lambda: server.metric("lite_pending_requests", TOKEN) == count)


def test_it_listens_on_loopback(guarded):
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    port = f":{guarded.address[1]:04X}"
    assert [r[1] for r in rows if r[1].endswith(port) and r[3] == "0A"] == ["0100007F" + port]


def test_the_token(guarded):
    with guarded.client() as client:
        assert client.is_server_live() and client.is_server_ready()
        assert infer(client, "digits", PIXELS, headers=TOKEN)["digit"] == 7
        with pytest.raises(InferenceServerException, match=r"\[401\] .*Authorization: Bearer"):
            infer(client, "digits", PIXELS)
    for wrong in ("Bearer s3cre", "Bearer s3cret2", "Bearer sécret", "Bearer", "Basic s3cret"):
        assert guarded.request(INFER, BODY, HEADERS | {"Authorization": wrong})[0] == 401
    for path in ("/", "/v2", "/metrics", "/models/digits", "/v2/models/digits", "/v2/models/none"):
        assert guarded.request(path)[0] == 401


def test_an_oversized_request_is_refused_before_its_body(guarded):
    with guarded.begin(INFER, 2**24 + 1, TOKEN) as opened:
        reason = "the request has more than 16,777,216 bytes (--max-request-bytes)"
        assert answer(opened) == (413, {"error": reason})


@pytest.mark.parametrize(
    "text",
    [
        b"GET /v2 HTTP/1.1\r\nCookie: ".ljust(2**14, b"a"),
        b"GET /v2 HTTP/1.1\r\nHost: a\r\n" + b"A: b\r\n" * 200 + b"\r\n",
        b"GET /v2 HTTP/1.1\r\nAuthorization: Bearer s3cret\x1b\r\n\r\n",
        b"\x16\x03\x01\x02\x00\x01\x00",
    ],
    ids=["a long header", "many headers", "a control character", "TLS"],
)
def test_what_is_no_http_gets_one_line_in_the_log(guarded, text):
    before = len(guarded.log())
    with socket.create_connection(guarded.address, timeout=60) as opened:
        opened.sendall(text)
        assert answer(opened)[0] == 400
    (line,) = guarded.log()[before:].splitlines()
    assert "400: the request is no valid HTTP/1.1" in line and "s3cret" not in line


def is_closed(server):
    with contextlib.suppress(ConnectionError), socket.create_connection(server.address):
        return False
    return True


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 0), (signal.SIGINT, 130)])
def test_a_signal_finishes_the_requests_in_flight(number, status):
    """One request waits for its batch, and the other has not sent its body."""
    body, environment = SEVEN.read_bytes(), os.environ | {"LITE_SERVE_TOKEN": "s3cret"}
    with (
        serving(DIGITS, "--batch-size", 2, "--batch-wait", 600, env=environment) as server,
        server.begin("/", len(body), TOKEN) as first,
        server.begin("/", len(body), TOKEN) as second,
        server.connection() as idle,
    ):
        idle.request("GET", "/")
        assert answer(idle.getresponse())[0] == 401
        first.sendall(body)
        pending(server, 2)
        server.process.send_signal(number)
        wait_for(lambda: is_closed(server))
        second.sendall(body)
        assert [answer(opened)[1]["digit"] for opened in (first, second)] == [[7], [7]]
        assert server.process.wait(60) == status
        assert [line.split()[6] for line in server.log().splitlines() if line] == ["401:"]


def test_batching_joins_requests_and_keeps_them_apart(tmp_path):
    (model := tmp_path / "picker.mge").write_bytes(picker())
    random = np.random.default_rng(0)
    cases = [picker_case(random, *sizes) for sizes in [(1,), (3,), (2, 9, 9), (1,), (2,), (1,)]]
    cases[3][0]["index"] += 16

    def ask(case):
        with server.client() as client:
            try:
                return assert_right(infer(client, "picker", case[0]), case[1])
            except InferenceServerException as error:
                return error.status()

    with serving(model, "--batch-size", 6, "--batch-wait", 600) as server:
        with ThreadPoolExecutor(6) as pool:
            assert list(pool.map(ask, cases)) == [None, None, None, "422", None, None]
        assert server.metric("lite_batch_size_bucket", le="4.0") < server.metric(
            "lite_batch_size_count"
        )  # the five of one size ran together first
        with server.client() as client:
            assert client.get_model_config("picker")["max_batch_size"] == 6
            shapes = {i["name"]: i["shape"] for i in client.get_model_metadata("picker")["inputs"]}
            assert shapes == {"x": [-1, 3, 8, 8], "index": [-1, 6, 6]}


@pytest.mark.parametrize("path", ["/a", "/a/", "/a/models/model"])
def test_under_a_prefix(path):
    application = lite.serving.application(dumps.affine())
    assert asyncio.run(call(application, path, {"x": [[1]]}, root="/a")) == (200, {"y": [[3]]})


def test_a_model_that_mixes_rows_is_refused_at_the_start():
    w = dumps.Writer()
    dump = w.v2(y=w.op("Softmax", p.Softmax(0), w.input("x", (1, 1))))
    with pytest.raises(lite.UnsupportedModel, match=r"Softmax.* mixes the rows"):
        lite.serving.application(dump, batch_size=2)


def test_an_npz_file_outlasts_pythons_race_in_literal_eval(monkeypatch):
    def fail_once(text):
        monkeypatch.undo()
        raise SystemError("AST constructor recursion depth mismatch")

    np.savez(file := io.BytesIO(), **PIXELS)
    monkeypatch.setattr(ast, "literal_eval", fail_once)
    assert_right(numpy_from(file.getvalue(), "it"), PIXELS)


def test_the_options_of_network_and_a_tuning(tmp_path):
    tuning = in_int8(lite.Model(DIGITS), [PIXELS] * 2)
    tuning.save(tmp_path / "t.json")
    expected = lite.Network(DIGITS, tuning=tuning).run(PIXELS)["probabilities"]
    assert (expected != lite.Network(DIGITS).run(PIXELS)["probabilities"]).any()
    with (
        serving(DIGITS, "--tuning", tmp_path / "t.json", "--memory-limit", "1MiB") as server,
        server.client() as client,
    ):
        np.testing.assert_array_equal(infer(client, "digits", PIXELS)["probabilities"], expected)
        with pytest.raises(InferenceServerException, match=r"\[413\] .*memory"):
            infer(client, "digits", {"pixels": np.zeros((10_000, 1, 8, 8), np.float32)})


@pytest.mark.parametrize(
    ("models", "options", "cause"),
    [
        ([], {}, "no model"),
        ([DIGITS, DIGITS], {}, 'two models have the name "digits"'),
        ({"a/b": DIGITS}, {}, "cannot name a model"),
        (DIGITS, {"timeout": 0}, "timeout must be seconds above 0"),
        (DIGITS, {"timeout": "1"}, "timeout must be seconds above 0"),
        (DIGITS, {"max_rows": 0}, "max_rows must be a number from 1 up"),
        (DIGITS, {"shape_ranges": ["x:1x1:2x2"]}, 'no input "x"; there are "pixels"'),
        (DIGITS, {"token": ""}, "cannot be empty"),
        (DIGITS, {"labels": []}, "no labels"),
        (DIGITS, {"labels": ["a", "b"]}, '"digits": there are 2 labels'),
        (DIGITS, {"labels": {"digit": ["a"]}}, 'no model "digit"'),
    ],
)
def test_what_cannot_be_served(models, options, cause):
    with pytest.raises(lite.InvalidInput, match=cause):
        lite.serving.application(models, **options)


def test_what_the_command_refuses(guarded):
    assert "cannot listen" in fails("serve", DIGITS, "--port", guarded.address[1])
    assert "two models" in fails("serve", DIGITS, DIGITS, status=2)


def test_without_the_extra(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(lite.Error, match="serving needs starlette: run `pip install "):
        lite.serving.application(DIGITS)


def test_only_sizes_that_were_just_quick_go_without_a_thread(monkeypatch):
    runner = Runner(lite.Network(DIGITS))
    alone, joining = (Batcher(r, 1, 0, 2**30) for r in (runner, Runner(runner.network, 2)))
    one, two = ({"pixels": np.zeros((n, 1, 8, 8), np.float32)} for n in (1, 2))
    monkeypatch.setattr("lite.serving.batcher._QUICK", np.inf)
    assert not alone.is_quick(one)
    alone.run([one]), joining.run([one])
    assert alone.is_quick(one) and not alone.is_quick(two) and not joining.is_quick(one)
    monkeypatch.setattr("lite.serving.batcher._QUICK", 0)
    alone.run([one])
    assert not alone.is_quick(one)
