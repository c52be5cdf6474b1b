#!/usr/bin/env python3
"""Loads `lite-run serve` with 32 clients, and checks every answer and that nothing grows.

The clients mix good requests at many shapes with bad ones and with dropped connections. Beside
them are slow uploads, idle connections, costly requests and Java's client, and a probe whose
health checks must each be answered within a second. At the end, SIGTERM must let the requests in
flight finish. The limits are the default ones; other flags, such as --batch-size 8, go to the
server. It needs the `test` extra, Java, and Linux.
"""

import argparse
import collections
import contextlib
import io
import json
import multiprocessing
import os
import socket
import struct
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import hard_clients
import numpy as np
from tritonclient.utils import InferenceServerException

import lite
from lite.inputs.arrays import numpy_from

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from command_line import DIGITS
from servers import answer, assert_right, encoded, infer, picker, picker_case, serving, wait_for

CLIENTS, ROUNDS = 32, 12  # the first third of the rounds is for arenas and caches to fill
# How far the least value of the last third may lie above the largest of the middle third.
SLACK = {"MiB": 4, "threads": 0, "files": 0}
INFER = "/v2/models/picker/infer"


class Client:
    def __init__(self, server, digits, seed):
        self.server, self.digits, self.random = server, digits, np.random.default_rng(seed)
        self.triton = server.client()

    def choice(self, items):
        return items[self.random.integers(len(items))]

    def case(self):
        """Half have the same shape, so that a server may join them."""
        sizes = self.choice([(8, 8), self.random.integers(3, 24, size=2)])
        return picker_case(self.random, self.random.integers(1, 4), *sizes)

    def binary(self):
        feed, expected = self.case()
        packing = self.choice([None, None, "gzip", "deflate"])
        got = infer(self.triton, "picker", feed, request_compression_algorithm=packing)
        assert_right(got, expected)

    def text(self):
        feed, expected = self.case()
        assert_right(infer(self.triton, "picker", feed, expected, binary=False), expected)

    def digit(self):
        feed, expected = self.choice(self.digits)
        assert_right(infer(self.triton, "digits", feed), expected)

    def plain(self):
        (feed, expected), file = self.case(), io.BytesIO()
        np.savez(file, **feed)
        headers = {"Accept": "application/x-npz"}
        status, body = self.server.request("/models/picker", file.getvalue(), headers)
        assert status == 200, body
        assert_right(numpy_from(body, "the answer"), expected)

    def bad_tensor(self):
        feed = self.case()[0]
        x, index = feed.values()
        model, change, status, cause = self.choice(
            [
                ("pickr", {}, 404, "no model"),
                ("picker", {"z": x}, 400, "no input"),
                ("picker", {"x": x.astype(np.float64)}, 400, "must be FP32"),
                ("picker", {"x": x[:, :2]}, 400, "shape"),
                ("picker", {"index": index + 16}, 422, ""),
                ("picker", {"x": np.zeros((20_000, 3, 1, 1), np.float32)}, 413, "--max-rows"),
            ]
        )
        try:
            infer(self.triton, model, feed | change)
        except InferenceServerException as error:
            assert error.status() == str(status) and cause in error.message(), error
        else:
            raise AssertionError(f"there was no status {status}")

    def bad_body(self):
        body, headers = encoded(self.case()[0])
        cut = body[: self.random.integers(len(body))]
        noise = self.random.bytes(self.random.integers(1, 5000))
        status, document = self.server.request(
            INFER, self.choice([cut, noise, body + noise]), self.choice([headers, {}])
        )
        assert status == 400 and document["error"], document

    def drop(self):
        """Leaves before the body, within it, or without reading the answer."""
        body, headers = encoded(self.case()[0])
        with self.server.begin(INFER, len(body), headers) as opened:
            opened.sendall(body[: self.choice([0, self.random.integers(len(body)), len(body)])])
            if self.choice([True, False]):  # with a reset
                opened.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def work(self, deadline):
        steps = [self.binary] * 8 + [self.text, self.digit, self.bad_tensor, self.drop] * 2
        steps, counts = [*steps, self.plain, self.bad_body], collections.Counter()
        with self.triton:
            while time.monotonic() < deadline:
                (step := self.choice(steps))()
                counts[step.__name__] += 1
        return counts


def digit_cases():
    network = lite.Network(DIGITS, threads=1)
    pixels = np.random.default_rng(0).integers(17, size=(200, 1, 1, 8, 8)).astype(np.float32)
    return [({"pixels": one}, network.run({"pixels": one})) for one in pixels]


def usage(server):
    wait_for(lambda: server.metric("lite_pending_requests") == 0)
    time.sleep(0.5)  # for the last connections to close
    own = Path(f"/proc/{server.process.pid}")
    status = dict(line.split(":", 1) for line in (own / "status").read_text().splitlines())
    return {
        "MiB": int(status["VmRSS"].split()[0]) // 1024,
        "threads": int(status["Threads"]),
        "files": len(os.listdir(own / "fd")),
    }


def stop_in_flight(server):
    cases = [picker_case(np.random.default_rng(seed)) for seed in range(CLIENTS)]
    with contextlib.ExitStack() as stack:
        bodies = [json.dumps({k: v.tolist() for k, v in f.items()}).encode() for f, _ in cases]
        sockets = [stack.enter_context(server.begin("/models/picker", len(b))) for b in bodies]
        wait_for(lambda: server.metric("lite_pending_requests") == CLIENTS)
        server.process.terminate()
        time.sleep(1)
        for opened, body, (_, expected) in zip(sockets, bodies, cases, strict=True):
            opened.sendall(body)
            assert_right({k: np.float32(v) for k, v in answer(opened)[1].items()}, expected)
    assert server.process.wait(30) == 0
    others = [line for line in server.log().splitlines() if line.split()[2:3] != ["WARNING"]]
    assert not others, others[:10]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    options, flags = parser.parse_known_args()
    digits, counts, rounds, checks = digit_cases(), collections.Counter(), [], []
    with (
        tempfile.TemporaryDirectory() as folder,
        ThreadPoolExecutor(2 * CLIENTS) as pool,
        # Here the probe would also time its own waits for the other clients' threads.
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart,
    ):
        for name, dump in {"picker": picker(), **hard_clients.models()}.items():
            Path(folder, f"{name}.mge").write_bytes(dump)
        with serving(DIGITS, *Path(folder).iterdir(), "--channels", "rgb", *flags) as server:

            def work(seed, deadline):
                return Client(server, digits, seed).work(deadline)

            for number in range(ROUNDS):
                seeds = range(number * CLIENTS, (number + 1) * CLIENTS)
                deadline = time.monotonic() + options.seconds / ROUNDS
                hard = [pool.submit(client, server, deadline) for client in hard_clients.ALL]
                probe = apart.submit(hard_clients.probe, server.url, deadline)
                counts = sum(pool.map(work, seeds, [deadline] * CLIENTS), counts)
                counts = sum((client.result() for client in hard), counts)
                checks += probe.result()
                rounds.append(usage(server))
                shown = ", ".join(f"{value:,} {name}" for name, value in rounds[-1].items())
                print(f"after {counts.total():,} requests: {shown}", flush=True)
            joined = server.metric("lite_batch_size_sum") / server.metric("lite_batch_size_count")
            stop_in_flight(server)
    print(", ".join(f"{n:,} {name}" for name, n in counts.most_common()), end="; ")
    print(f"{joined:.1f} requests in a run. Every answer was right.")
    median, longest = np.percentile(checks, [50, 100]) * 1000
    print(f"{len(checks):,} health checks took {median:.1f} ms, and {longest:.0f} ms at most.")
    if longest > 1000:
        sys.exit("A health check took more than a second.")
    middle, last = rounds[ROUNDS // 3 : -ROUNDS // 3], rounds[-ROUNDS // 3 :]
    grown = [
        name
        for name, slack in SLACK.items()
        if min(found[name] for found in last) > max(found[name] for found in middle) + slack
    ]
    sys.exit(f"These grew: {', '.join(grown)}." if grown else 0)


if __name__ == "__main__":
    main()
