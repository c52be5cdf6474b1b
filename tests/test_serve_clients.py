"""The clients that people really use reach the server, and clumsy ones keep nobody out."""

import asyncio
import contextlib
import io
import json
import socket
import sys

import numpy as np
import pytest
from PIL import Image

import c
import dumps
import lite
from command_line import DIGITS, SEVEN
from lite.frontends.megengine import params as p
from lite.serving import transfers
from lite.serving.bodies import Answer
from servers import (
    POST_JAVA,
    answer,
    assert_right,
    call,
    npy,
    picker,
    picker_case,
    serving,
    wait_for,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="signals and /proc")

IMPATIENT = "import lite.serving.transfers as t; t.STALL = 1"
ONE = npy(np.ones((1, 1), np.float32))


def colours():
    w = dumps.Writer()
    return w.v2(y=w.op("Dimshuffle", p.Dimshuffle((0, 2, 3, 1)), w.input("x", (1, 3, 2, 2))))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, dump in {"affine": dumps.affine(), "picker": picker(), "colours": colours()}.items():
        (folder / f"{name}.mge").write_bytes(dump)
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with serving(DIGITS, *sorted(folder.glob("*.mge")), "--channels", "bgr") as server:
        yield server
        assert " ERROR " not in server.log()


def curl(server, path, *flags):
    return json.loads(c.run(c.tool("curl"), "-sS", "--noproxy", "*", *flags, server.url + path))


def test_javas_client(server):
    lines = c.run(
        c.tool("java"), POST_JAVA, server.url + "models/digits", SEVEN, "0.2"
    ).splitlines()
    assert lines and all(line.startswith('200 {"digit": [7]') for line in lines)


@pytest.mark.parametrize(
    "flags",
    [
        ["--http2"],
        ["--http1.0"],
        ["-H", "Transfer-Encoding: chunked"],
        ["-H", "Expect: 100-continue"],
    ],
    ids=str,
)
def test_curl(server, flags):
    assert curl(server, "models/digits", *flags, "--data-binary", f"@{SEVEN}")["digit"] == [7]


def test_a_phones_photo(server):
    Image.new("RGB", (4032, 3024), (200, 100, 0)).save(file := io.BytesIO(), "JPEG", quality=95)
    status, document = server.request("/models/colours", file.getvalue())
    assert status == 200
    np.testing.assert_allclose(document["y"], np.broadcast_to([0, 100, 200], (1, 2, 2, 3)), atol=1)


@pytest.mark.parametrize("field", ["file", "pixels"])
def test_a_form_with_one_file(server, field):
    flags = ["-F", "submit=Upload", "-F", f"{field}=@{SEVEN}"]
    assert curl(server, "models/digits", *flags)["digit"] == [7]


def test_a_form_with_a_file_for_each_input(server, tmp_path):
    feed, expected = picker_case(np.random.default_rng(0), 2, 300, 300)  # over a megabyte
    for name, values in feed.items():
        np.save(tmp_path / name, values)
    flags = [f"-F{name}=@{tmp_path / name}.npy" for name in feed]
    got = curl(server, "models/picker", *flags)
    assert_right({name: np.float32(values) for name, values in got.items()}, expected)


@pytest.mark.parametrize(
    ("path", "fields", "cause"),
    [
        ("models/digits", ["file=seven.npy"], "write -F file=@FILE"),
        ("models/digits", ["pixels=<{}"], "must be a file"),
        ("models/digits", ["file=@{}", "file=@{}"], "twice"),
        ("models/digits", ["pixels=@{}", "more=@{}"], '"more" does not'),
        ("v2/models/digits/infer", ["file=@{}"], "forms go to /models/NAME"),
    ],
)
def test_a_form_that_cannot_be_used(server, path, fields, cause):
    assert cause in curl(server, path, *(f"-F{field.format(SEVEN)}" for field in fields))["error"]


@pytest.mark.parametrize("kind", ["", "; boundary=cut"])
def test_a_damaged_form(server, kind):
    status, document = server.request(
        "/models/affine", ONE, {"Content-Type": f"multipart/form-data{kind}"}
    )
    assert status == 400 and "form" in document["error"]


@pytest.mark.parametrize(("path", "status"), [("/models/affine", 413), ("/models/none", 404)])
def test_a_client_that_sends_all_before_it_reads_gets_its_refusal(server, path, status):
    with server.connection() as connection:
        for body, expected in (
            (bytes(40_000_000), status),
            (ONE, status if status == 404 else 200),
        ):
            connection.request("POST", path, body)
            assert answer(connection.getresponse())[0] == expected


def test_slow_uploads_hold_no_place(server):
    with contextlib.ExitStack() as stack:
        slow = [stack.enter_context(server.begin("/models/affine", len(ONE))) for _ in range(200)]
        for opened in slow:
            opened.sendall(ONE[:9])
        wait_for(lambda: server.metric("lite_pending_requests") == 200)
        assert server.request("/models/affine", ONE) == (200, {"y": [[3]]})
        for opened in slow:
            opened.sendall(ONE[9:])
            assert answer(opened) == (200, {"y": [[3]]})


def test_silent_connections_are_closed(folder):
    with serving(folder / "affine.mge", prelude=IMPATIENT) as server:
        for start in (b"", b"POST / HT", b"POST / HTTP/1.1\r\nHost: test\r\n"):
            with socket.create_connection(server.address, timeout=60) as opened:
                opened.sendall(start)
                assert opened.recv(100) == b""
        with server.begin("/", 100) as opened:
            assert answer(opened) == (408, {"error": "the request made no progress for 1 seconds"})
            assert opened.recv(100) == b""
        with socket.create_connection(server.address, timeout=60) as opened:
            opened.sendall(b"POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n")
            wait_for(lambda: server.metric("lite_pending_requests") == 1)
            opened.sendall(b"no size\r\n")
            assert answer(opened)[0] in (400, 408)


def test_a_client_that_does_not_read_its_answer_is_dropped(folder):
    body = npy(np.ones((1, 4_000_000), np.uint8))
    with (
        serving(folder / "affine.mge", prelude=IMPATIENT) as server,
        server.begin("/", len(body), {"Accept": "application/x-npz"}) as opened,
    ):
        opened.sendall(body)
        wait_for(lambda: server.metric("lite_requests_total", model="affine") == 1)
        wait_for(lambda: not server.is_connected_to(opened))
        assert server.request("/", ONE)[0] == 200


def test_the_slowest_upload_gives_way_when_their_memory_is_full():
    async def scenario():
        slow = []
        for size in (2**20, 2**24, 2**20, *[2**24] * 64):
            slow.append(asyncio.create_task(call(application, "/", [bytes(size)])))
            await asyncio.sleep(0.01)
        done, _ = await asyncio.wait(slow, timeout=60, return_when=asyncio.FIRST_COMPLETED)
        assert done == {slow[1]} and "slowest" in slow[1].result()[1]["error"]
        assert await call(application, "/", ONE) == (200, {"y": [[3]]})

    application = lite.serving.application(dumps.affine(), max_response_bytes=1000)
    asyncio.run(scenario())


def test_an_answer_that_stalls_gives_its_memory_back(monkeypatch, caplog):
    async def scenario():
        async def send(message):
            if message.get("body"):
                await asyncio.Event().wait()

        budget = transfers.Transfers(2**30)
        await Answer([bytes(2**20)], [], budget)({"method": "POST", "path": "/"}, None, send)
        assert (budget._open, budget._free) == (set(), 2**30)

    monkeypatch.setattr(transfers, "STALL", 0.01)
    asyncio.run(scenario())
    assert "408: the answer made no progress" in caplog.text
