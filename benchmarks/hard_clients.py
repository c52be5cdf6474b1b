"""The slow, idle and costly clients of serve_load.py, with Java's and a health probe.

Each works on the given server until a deadline, checks what it gets, and counts what it did.
"""

import contextlib
import functools
import gzip
import io
import itertools
import json
import select
import socket
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import dumps
from command_line import SEVEN
from servers import POST_JAVA, Server, answer, assert_right, grinder, grinder_case, infer, npy

SLOW, IDLE = 100, 200  # connections at once
STEPS = 100  # of the grinder, which then takes many seconds for a long input
GZIP = {"Content-Encoding": "gzip"}


def models():
    return {"affine": dumps.affine(), "grinder": grinder(STEPS)}


def slow(server, deadline):
    """Uploads one byte at a time, and sends the rest at the deadline."""
    body, sent = SEVEN.read_bytes(), 0
    with contextlib.ExitStack() as stack:
        uploads = [server.begin("/models/digits", len(body)) for _ in range(SLOW)]
        for opened in uploads:
            stack.enter_context(opened)
        while time.monotonic() < deadline and sent < len(body) - 1:
            for opened in uploads:
                opened.sendall(body[sent : sent + 1])
            sent += 1
            time.sleep(1)
        for opened in uploads:
            opened.sendall(body[sent:])
            assert answer(opened)[1]["digit"] == [7]
    return Counter(slow=SLOW)


def idle(server, deadline):
    """Sends nothing, or half a header. The server must close these within 35 seconds."""
    start = time.monotonic()
    with contextlib.ExitStack() as stack:
        poll = select.poll()
        for number in range(IDLE):
            opened = stack.enter_context(socket.create_connection(server.address))
            opened.sendall(b"POST / HTTP/1.1\r\nHo" * (number % 2))
            poll.register(opened, select.POLLIN)
        time.sleep(max(deadline - time.monotonic(), 0))
        assert deadline - start < 35 or len(poll.poll(0)) == IDLE
    return Counter(idle=IDLE)


@functools.cache
def _costly_requests():
    """Each has a model, a body that is yet to be compressed, and the status that it must get."""

    def picture(mode, size, kind):
        Image.new(mode, size).save(file := io.BytesIO(), kind)
        return file.getvalue()

    requests = [
        ("affine", npy(np.zeros((30_000_000, 0))), 413),
        ("digits", picture("RGB", (4032, 3024), "JPEG"), 200),
        ("digits", picture("1", (12_000, 12_000), "PNG"), 413),
        ("affine", npy(np.zeros((4000, 4000), np.uint8)), 413),  # for the size of its answer
        ("affine", npy(np.zeros((1000, 1000), np.uint8)), 200),
        ("affine", json.dumps({"x": [[0] * 1000] * 2000}).encode(), 200),
        ("affine", b'{"x": [' + b"[]," * 5_000_000 + b"[]]}", 413),
        ("grinder", npy(np.zeros((1, 100_000, 1), np.uint8)), 413),
    ]
    return [(f"/models/{name}", gzip.compress(body), status) for name, body, status in requests]


def costly(server, deadline):
    counts = Counter()
    for path, body, status in itertools.cycle(_costly_requests()):
        with server.begin(path, len(body), GZIP) as opened, opened.makefile("rb") as file:
            opened.sendall(body)
            assert int((line := file.readline()).split()[1]) == status, (path, line)
        counts["costly"] += 1
        if time.monotonic() > deadline:
            return counts
        time.sleep(0.2)


def abandoning(server, deadline):
    """Starts a long run and leaves it. The next request must not have to wait for its end."""
    counts, body = Counter(), npy(np.ones((1, 1500, 1), np.float32))
    feed, expected = grinder_case(4, STEPS)
    while time.monotonic() < deadline:
        with server.begin("/models/grinder", len(body)) as opened:
            opened.sendall(body)
            time.sleep(0.5)
        with server.client() as client:
            assert_right(infer(client, "grinder", feed, timeout=5_000_000), expected)
        counts["abandoned"] += 1
        time.sleep(1)
    return counts


def java(server, deadline):
    seconds = str(deadline - time.monotonic())
    command = ["java", POST_JAVA, server.url + "models/digits", SEVEN, seconds]
    lines = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    assert lines and all(line.startswith(b'200 {"digit": [7]') for line in lines), set(lines)
    return Counter(java=len(lines))


ALL = [slow, idle, costly, abandoning, java]


def probe(url, deadline):
    """Gives the seconds of each health check, on a new connection as a load balancer makes it."""
    server, times = Server(url), []
    while (start := time.monotonic()) < deadline:
        assert server.request("/v2/health/ready") == (200, {"ready": True})
        times.append(time.monotonic() - start)
        time.sleep(0.1)
    return times
