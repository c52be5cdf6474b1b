"""What a request may cost is bounded before it runs, and work that nobody wants is stopped."""

import asyncio
import contextlib
import gc
import gzip
import io
import json
import sys
import threading
import weakref
import zipfile

import numpy as np
import pytest
from PIL import Image
from tritonclient.utils import InferenceServerException

import dumps
import lite
from command_line import DIGITS
from lite.frontends.megengine import params as p
from lite.serving import json_text
from lite.serving.limits import DEFAULT
from lite.workers.worker_spec import WorkerSpec
from lite_cli.commands import SUBCOMMANDS
from servers import answer, assert_right, call, grinder, grinder_case, infer, npy, serving, wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="signals")

GZIP = {"Content-Encoding": "gzip"}
ENDLESS = {"x": np.ones((1, 3000, 1), np.float32)}  # for the grinder
SMALL, SMALL_ANSWER = grinder_case(4)


def outer():
    w = dumps.Writer()
    x = w.input("x", (2, 1))
    return w.v2(y=w.op("MatrixMul", p.MatrixMul(False, True), x, x))


def png(width, height):
    Image.new("1", (width, height)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def zeros(*shape):
    return npy(np.zeros(shape, np.uint8))


def post(application, body, headers=(), path="/"):
    return asyncio.run(call(application, path, body, headers=headers))


@pytest.fixture
def runs(monkeypatch):
    """The shapes that networks have been run on."""
    seen, run = [], lite.Network.run

    def noted(network, feed):
        seen.extend(values.shape for values in feed.values())
        return run(network, feed)

    monkeypatch.setattr(lite.Network, "run", noted)
    return seen


EMPTY = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [100, 10**7, 0], "data": []}]}
PAST_A_LIMIT = {
    "empty rows": (dumps.affine, lambda: zeros(30_000_000, 0), "--max-input-bytes"),
    "empty columns": (dumps.affine, lambda: zeros(16_000, 1000, 0), "--max-response-bytes"),
    "rows": (lambda: DIGITS, lambda: zeros(20_000, 1, 1, 1), "--max-rows"),
    "pixels": (lambda: DIGITS, lambda: png(9000, 9000), "--max-pixels"),
    "pixels past Pillow's limit": (lambda: DIGITS, lambda: png(20_000, 20_000), "--max-pixels"),
    "a thin picture": (lambda: DIGITS, lambda: png(1, 2_000_000), "--max-pixels"),
    "lists": (dumps.affine, lambda: b'{"x": [' + b"[]," * 2**21 + b"[]]}", "--max-input-bytes"),
    "a tensor": (lambda: grinder(1), lambda: zeros(1, 30_000, 1), "--max-tensor-bytes"),
    "the answer": (outer, lambda: zeros(5000, 1), "--max-response-bytes"),
}


@pytest.mark.parametrize(("model", "body", "flag"), PAST_A_LIMIT.values(), ids=PAST_A_LIMIT)
def test_past_a_default_limit_nothing_runs(runs, model, body, flag):
    status, document = post(lite.serving.application(model()), gzip.compress(body(), 1), GZIP)
    assert (status, runs) == (413, []) and flag in document["error"]


def test_an_empty_tensor_of_the_protocol_counts_by_its_other_axes(runs):
    status, document = post(
        lite.serving.application(dumps.affine()), EMPTY, (), "/v2/models/model/infer"
    )
    assert (status, runs) == (413, []) and "--max-input-bytes" in document["error"]


@pytest.mark.parametrize(
    ("model", "keyword", "limit", "within", "past"),
    [
        (dumps.affine, "max_rows", 10, (10, 3), (11, 3)),
        (dumps.affine, "max_input_bytes", 400, (10, 10), (1, 101)),
        (dumps.affine, "max_response_bytes", 2000, (10, 10), (1, 101)),
        (outer, "max_tensor_bytes", 400, (10, 1), (11, 1)),
        (outer, "max_response_bytes", 2000, (10, 1), (11, 1)),
    ],
)
def test_each_limit_is_exact(model, keyword, limit, within, past):
    application = lite.serving.application(model(), **{keyword: limit})
    assert post(application, zeros(*within))[0] == 200
    status, document = post(application, zeros(*past))
    assert status == 413 and f"--{keyword.replace('_', '-')} is {limit:,}" in document["error"]


def test_the_dumped_sizes_always_run():
    application = lite.serving.application(
        outer(), max_rows=1, max_input_bytes=1, max_tensor_bytes=1
    )
    assert post(application, npy(np.float32([[1], [2]]))) == (200, {"y": [[1, 2], [2, 4]]})


def test_ordinary_large_requests_pass():
    status, document = post(lite.serving.application(DIGITS), zeros(10_000, 1, 8, 8))
    assert status == 200 and np.shape(document["probabilities"]) == (10_000, 10)


def test_an_answer_whose_size_follows_from_values_is_bounded_too():
    w = dumps.Writer()
    x = w.input("x", (1, 1000))
    taken = w.op("CondTake", p.CondTake("GT"), x, x, outputs=2) - 1
    application = lite.serving.application(w.v2(y=taken), max_response_bytes=2000)
    assert post(application, npy(np.eye(1, 1000))) == (200, {"y": [1]})
    assert "--max-response-bytes" in post(application, npy(np.ones((1, 1000))))[1]["error"]


def test_a_refused_request_is_freed_at_once(monkeypatch):
    arrays, feed = [], WorkerSpec.feed

    def noted(*given):
        arrays.append(weakref.ref((found := feed(*given))["x"]))
        return found

    monkeypatch.setattr(WorkerSpec, "feed", noted)
    application = lite.serving.application(outer())
    gc.disable()
    try:
        assert [post(application, zeros(*shape))[0] for shape in ((5000, 1), (1, 2, 3))] == [
            413,
            400,
        ]
        wait_for(lambda: not any(array() is not None for array in arrays))
    finally:
        gc.enable()


def test_an_archive_that_python_would_unpack_without_bound():
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("x.npy", zeros(1, 1))
    status, document = post(lite.serving.application(dumps.affine()), file.getvalue())
    assert status == 400 and "deflate" in document["error"]


def test_the_flags_have_the_defaults_of_the_keywords():
    given = SUBCOMMANDS["serve"].make_context("serve", [str(DIGITS)]).params
    assert {name: given[name] for name in DEFAULT._fields} == DEFAULT._asdict()


@pytest.mark.parametrize("shape", [(), (3, 0), (50_000,), (2, 3, 20_000), (30_000, 0), (900, 5, 7)])
def test_json_in_pieces_is_the_same_text(shape):
    values = np.random.default_rng(0).standard_normal(shape, np.float32)
    tops = [{"index": n} for n in range(10_000)]
    pieces = list(json_text.pieces({"a": [{"data": values}, "x"], "b": tops, "c": {}}))
    assert "".join(pieces) == json.dumps(
        {"a": [{"data": values.tolist()}, "x"], "b": tops, "c": {}}
    )
    assert max(map(len, pieces)) < 200_000


@pytest.mark.parametrize("is_plain", [True, False])
def test_a_long_json_request_keeps_its_values(is_plain):
    x = np.random.default_rng(0).standard_normal((3, 100_000), np.float32)
    rows = x.tolist()
    x[2, -2:], rows[2][-2:] = (7, -np.inf), (7, "-Infinity")
    body = {"inputs": [{"name": "x", "datatype": "FP32", "shape": x.shape, "data": rows}]}
    body, path = ({"x": rows}, "/") if is_plain else (body, "/v2/models/model/infer")
    status, document = post(lite.serving.application(dumps.affine()), body, (), path)
    got = np.float32(document["y"] if is_plain else document["outputs"][0]["data"])
    assert status == 200
    np.testing.assert_array_equal(got.reshape(x.shape), 2 * x + 1)


@pytest.mark.parametrize(
    "values", [[[1], [2, 3]], [[1], 2], [1, [2]], [[None]], [["a"]], [[{}]], [[10**400]], {"a": 1}]
)
def test_plain_json_that_is_no_array(values):
    status, document = post(lite.serving.application(dumps.affine()), {"x": values})
    assert status == 400 and "lists of numbers with equal rows" in document["error"]


@pytest.fixture
def held(monkeypatch):
    """Runs wait until `go` is set. `ran` has the first value of each run's input."""
    ran, go, run = [], threading.Event(), lite.Network.run

    def waiting(network, feed):
        ran.append(feed["x"].flat[0])
        assert go.wait(120)
        return run(network, feed)

    monkeypatch.setattr(lite.Network, "run", waiting)
    yield ran, go
    go.set()


async def until(condition):
    await asyncio.to_thread(wait_for, condition)


def test_waiting_requests_stay_as_they_were_sent(held, monkeypatch):
    (ran, go), decoded, feed = held, [], WorkerSpec.feed
    monkeypatch.setattr(WorkerSpec, "feed", lambda *given: decoded.append(1) or feed(*given))
    body = gzip.compress(zeros(1, 1000))

    async def scenario():
        calls = [asyncio.create_task(call(application, "/", body, headers=GZIP)) for _ in range(16)]
        await until(lambda: ran)
        await asyncio.sleep(0.3)
        early = len(decoded)
        go.set()
        return early, [status for status, _ in await asyncio.gather(*calls)]

    application = lite.serving.application(dumps.affine(), max_input_bytes=4000)
    early, statuses = asyncio.run(scenario())
    assert early <= 2 and statuses == [200] * 16


def test_a_full_queue_refuses_until_a_client_leaves(held):
    ran, go = held

    async def scenario():
        first, gone = asyncio.create_task(call(application, "/", {"x": [[1]]})), asyncio.Event()
        await until(lambda: ran)
        second = asyncio.create_task(call(application, "/", {"x": [[2]]}, gone))
        await asyncio.sleep(0.1)
        status, document = await call(application, "/", [])  # before its body
        assert status == 503 and 'queue of "model" is full (--max-queue)' in document["error"]
        gone.set()
        assert (await second)[0] == 499
        third = asyncio.create_task(call(application, "/", {"x": [[3]]}))
        await asyncio.sleep(0.1)
        go.set()
        return await first, await third

    application = lite.serving.application(dumps.affine(), max_queue=1)
    assert asyncio.run(scenario()) == ((200, {"y": [[3]]}), (200, {"y": [[7]]}))
    assert ran == [1, 3]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    (path := tmp_path_factory.mktemp("models") / "grinder.mge").write_bytes(grinder())
    return path


@pytest.fixture(scope="module")
def server(model):
    """Its process writes a line to the log when a run begins."""
    with serving(model, "--threads", 1, prelude=ANNOUNCING) as server:
        yield server


ANNOUNCING = """
import sys
from lite.execution.ort.session import Session
run = Session.run
Session.run = lambda *given: print("running", file=sys.stderr, flush=True) or run(*given)
"""


@contextlib.contextmanager
def grinding(server):
    body, before = npy(ENDLESS["x"]), server.log().count("running")
    with server.begin("/", len(body)) as opened:
        opened.sendall(body)
        wait_for(lambda: server.log().count("running") > before)
        yield opened


def assert_free(server):
    with server.client() as client:
        assert_right(infer(client, "grinder", SMALL), SMALL_ANSWER)


def test_a_run_stops_when_its_client_leaves(server):
    with grinding(server):
        assert server.request("/v2/health/ready")[0] == 200
    assert_free(server)
    assert server.metric("lite_requests_total", status="499") == 1


def test_tritons_timeout_ends_a_wait_and_a_run(server):
    with server.client() as client:
        with grinding(server), pytest.raises(InferenceServerException, match=r"504.* 0\.2 seconds"):
            infer(client, "grinder", SMALL, timeout=200_000)
        with pytest.raises(
            InferenceServerException, match=r'504.* 3 seconds, as its own "timeout"'
        ):
            infer(client, "grinder", ENDLESS, timeout=3_000_000)
    assert_free(server)


def test_the_servers_timeout_stops_a_run_whatever_the_client_asks(model):
    with serving(model, "--timeout", 3, "--threads", 1) as server, server.client() as client:
        with pytest.raises(InferenceServerException, match=r"504.* as --timeout demands"):
            infer(client, "grinder", ENDLESS, timeout=10**12)
        wait_for(lambda: server.metric("lite_run_duration_seconds_count") == 1)


@pytest.mark.parametrize(("leaving", "expected"), [(1, [3]), (2, [3, 1])])
def test_those_who_leave_a_batch_do_not_spoil_it(held, runs, leaving, expected):
    ran, go = held

    async def scenario():
        gone = asyncio.Event()
        calls = [
            asyncio.create_task(call(application, "/", {"x": [[n]]}, gone if n < leaving else None))
            for n in range(3)
        ]
        await until(lambda: ran)
        gone.set()
        assert [status for status, _ in await asyncio.gather(*calls[:leaving])] == [499] * leaving
        go.set()
        return await asyncio.gather(*calls[leaving:])

    application = lite.serving.application(dumps.affine(), batch_size=3, batch_wait=600)
    assert asyncio.run(scenario()) == [(200, {"y": [[2 * n + 1]]}) for n in range(leaving, 3)]
    assert [rows for rows, _ in runs] == expected


def test_requests_that_are_too_large_together_run_apart(runs):
    async def scenario():
        return await asyncio.gather(*(call(application, "/", zeros(1, 10, 1)) for _ in range(2)))

    application = lite.serving.application(
        grinder(1), batch_size=2, batch_wait=0.2, max_tensor_bytes=500
    )
    assert [status for status, _ in asyncio.run(scenario())] == [200, 200]
    assert runs == [(1, 10, 1)] * 2


def test_sigterm_ends_uploads_and_runs_that_outlast_its_grace(model):
    prelude = ANNOUNCING + "import lite.serving.on_aiohttp as g; g.GRACE = 0.5"
    with (
        serving(model, "--threads", 1, prelude=prelude) as server,
        server.begin("/", 1000) as upload,
        grinding(server) as run,
    ):
        server.process.terminate()
        assert [answer(run), answer(upload)] == [(503, {"error": "the server is stopping"})] * 2
        assert server.process.wait(60) == 0


def test_sigterm_ends_a_run_that_cannot_be_stopped(model):
    prelude = ANNOUNCING + "import lite.serving.on_aiohttp as g, time; g.GRACE = 0.5\n"
    prelude += "run = lambda *_: time.sleep(600)"
    with serving(model, prelude=prelude) as server, grinding(server):
        server.process.terminate()
        assert server.process.wait(60) == 0
