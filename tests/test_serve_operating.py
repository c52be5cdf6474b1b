"""What an operator sees of the server: its readiness, metadata, log and metrics."""

import asyncio
import logging
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dumps
import lite
from command_line import DIGITS, SEVEN
from lite.compilation import Compiler
from servers import assert_right, call, npy, picker, picker_case, serving, wait_for

RANGES = ["x:1x3x8x8:1x3x12x8", "index:1x6x6:1x10x6"]


@pytest.fixture
def model(tmp_path):
    (path := tmp_path / "picker.mge").write_bytes(picker())
    return path


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ({"batch_size": 4}, [(1,), (2,), (3,), (1,)]),
        ({"shape_ranges": RANGES}, [(1, 8), (1, 12), (1, 9), (1, 10)]),
        ({"batch_size": 4, "shape_ranges": RANGES}, [(1, 8), (1, 8), (1, 12), (2, 12)]),
    ],
    ids=["batches", "ranges", "both"],
)
def test_nothing_is_compiled_once_it_is_ready(monkeypatch, options, sizes):
    application, rows = lite.serving.application(picker(), batch_wait=600, **options), []
    run, cases = lite.Network.run, [picker_case(np.random.default_rng(0), *s) for s in sizes]
    monkeypatch.setattr(Compiler, "compile", None)
    monkeypatch.setattr(lite.Network, "run", lambda n, f: rows.append(len(f["x"])) or run(n, f))

    async def scenario():
        bodies = [{name: values.tolist() for name, values in feed.items()} for feed, _ in cases]
        return await asyncio.gather(*(call(application, "/", body) for body in bodies))

    for (status, got), (_, expected) in zip(asyncio.run(scenario()), cases, strict=True):
        assert status == 200, got
        assert_right({name: np.float32(values) for name, values in got.items()}, expected)
    assert len(rows) == (4 if "batch_size" not in options else 2 if len(options) == 2 else 1)


def shapes(document, key="shape"):
    ports = [document[role] for role in document if role.startswith(("input", "output"))]
    return {port["name"]: port.get(key) for group in ports for port in group}


def test_a_range_applies_to_the_models_that_have_its_input(model):
    with serving(model, DIGITS, *(f"--shape-range={text}" for text in RANGES)) as server:
        opened = {"x": [1, 3, -1, 8], "index": [1, -1, 6]}
        opened |= {"features": [1, 16, -1, 6], "picked": [1, 1, -1, 6]}
        assert shapes(server.request("/v2/models/picker")[1]) == opened
        assert shapes(server.request("/v2/models/picker/config")[1], "dims") == opened
        assert shapes(server.request("/models/picker")[1], "open_axes")["x"] == [2]
        assert shapes(server.request("/v2/models/digits")[1])["pixels"] == [1, 1, 8, 8]
        assert server.request("/models/digits", SEVEN.read_bytes())[1]["digit"] == [7]
        feed = {k: v.tolist() for k, v in picker_case(np.random.default_rng(0), 1, 13)[0].items()}
        status, document = server.request("/models/picker", str(feed).replace("'", '"'))
        assert status == 400 and "--shape-range" in document["error"]


def test_the_metrics_count_real_runs(tmp_path):
    (path := tmp_path / "affine.mge").write_bytes(dumps.affine())
    with (
        serving(path, "--batch-size", 4, "--batch-wait", 600) as server,
        ThreadPoolExecutor(4) as pool,
    ):
        for widths, expected in (([1, 2, 3, 4], [4, 4]), ([5, 5, 5, 6], [6, 8])):
            bodies = [npy(np.zeros((1, width), np.float32)) for width in widths]
            assert [status for status, _ in pool.map(server.request, "////", bodies)] == [200] * 4
            assert [
                server.metric(f"lite_batch_size_{part}") for part in ("count", "sum")
            ] == expected
        assert server.metric("lite_run_duration_seconds_count") == 6


def entries(server, count):
    wait_for(lambda: server.log().count("\n") >= count)
    pattern = r"\d{4}-\d\d-\d\d [\d:,]+ (\w+) 127\.0\.0\.1 (.*)"
    return [" ".join(re.fullmatch(pattern, line).groups()) for line in server.log().splitlines()]


def test_each_refusal_is_one_line_of_plain_text():
    with serving(DIGITS) as server:
        server.request("/", SEVEN.read_bytes())
        server.request("/a%0D%0AERROR%20%1B[2J%25s")
        server.request("/", b'{"\\n\\u001b\\u2028": [1]}')
        server.request("/models/none")
        server.begin("/", 10).close()
        path = r'"/a\r\nERROR \x1b[2J%s"'
        assert entries(server, 4) == [
            f"WARNING GET {path} 404: there is no path {path}; "
            "inference is at /v2/models/NAME/infer",
            r'WARNING POST "/" 400: there is no input "\n\x1b\u2028"; there are "pixels"',
            'WARNING GET "/models/none" 404: there is no model "none"; there are "digits"',
            'WARNING POST "/" 499: the client left before its answer',
        ]


def test_the_access_log():
    with serving(DIGITS, "--access-log") as server:
        server.request("/v2/health/live?token=s3cret", None, {"Authorization": "Bearer s3cret"})
        (line,) = entries(server, 1)
        assert re.fullmatch(r'INFO GET "/v2/health/live" 200 14 bytes [\d.]+ ms', line)


def test_an_unexpected_error_is_told_to_the_log_alone(monkeypatch, caplog):
    def fail(*_):
        raise KeyError("a\nsecret")

    application = lite.serving.application(dumps.affine())
    monkeypatch.setattr(lite.Network, "run", fail)
    status, document = asyncio.run(call(application, "/", {"x": [[1]]}))
    assert (status, document) == (500, {"error": "the server failed; its log has the cause"})
    ((name, level, line),) = caplog.record_tuples
    assert (name, level) == ("lite.serving", logging.ERROR)
    assert re.match(r"""- POST "/" 500: KeyError: 'a\\nsecret' \(at test_serve_operating""", line)
