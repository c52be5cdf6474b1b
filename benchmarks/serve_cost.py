#!/usr/bin/env python3
"""What `lite-run serve` costs: memory and latency on the digits model, throughput on MODEL.

Each round times `lite-run` and then the server, at the same --threads, and the median of the
rounds counts. The client runs on this machine, so its work counts against the server. It sends
what Triton's client would, on a kept connection. It needs the `test` extra, and Linux.
"""

import argparse
import re
import socket
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import lite
from lite.inputs.seeded import seeded

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from command_line import DIGITS, SEVEN, report
from servers import answer, assert_right, encoded, infer, serving

CLIENTS = 4  # for throughput, so that a request always waits


def repeated(call, seconds):
    """The seconds that each call took."""
    ends = [time.perf_counter()]
    while ends[-1] - ends[0] < seconds:
        call()
        ends.append(time.perf_counter())
    return np.diff(ends)


def requests(server, name, feed, seconds):
    """From a client that costs little. Every answer must equal the first."""
    body, headers = encoded(feed)
    lines = [f"POST /v2/models/{name}/infer HTTP/1.1", "Host: test", f"Content-Length: {len(body)}"]
    lines += [f"{key}: {value}" for key, value in headers.items()]
    message = "\r\n".join([*lines, "", ""]).encode() + body
    with socket.create_connection(server.address) as opened:
        opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        opened.sendall(message)
        status, first = answer(opened)
        assert status == 200, first

        def call():
            opened.sendall(message)
            got = b""
            while not got.endswith(first):
                got += (piece := opened.recv(2**16))
                assert piece and len(got) < len(first) + 1000 and b"200 OK" in got[:20], got[:500]

        return repeated(call, seconds)


def shown(values, digits):
    least, middle, most = np.percentile(values, [0, 50, 100])
    return f"{middle:.{digits}f} ({least:.{digits}f} to {most:.{digits}f})"


def latency(rounds, seconds):
    feed, own, bare, full = {"pixels": np.load(SEVEN)}, [], [], []
    with serving(DIGITS) as server, server.client() as client:
        assert infer(client, "digits", feed)["digit"] == 7
        for _ in range(rounds):
            run = report(DIGITS, "--input", f"pixels:{SEVEN}", "--duration", seconds)["tests"][0]
            own.append(run["p50_ms"])
            bare.append(np.median(requests(server, "digits", feed, seconds)) * 1000 - own[-1])
            times = repeated(lambda: infer(client, "digits", feed), seconds)
            full.append(np.median(times) * 1000 - own[-1])
        status = Path(f"/proc/{server.process.pid}/status").read_text()
    peak = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6
    print(f"digits: the server's peak memory is {peak:.0f} MB")
    print(f"digits: lite-run takes {shown(own, 3)} ms, and the server adds {shown(bare, 2)} ms")
    print(f"digits: the server and tritonclient together add {shown(full, 2)} ms", flush=True)


def throughput(path, threads, rounds, seconds):
    network, own, served = lite.Network(path, threads=threads), [], []
    feed = {info.name: seeded(info, np.random.default_rng(0)) for info in network.inputs}
    with serving(path, "--threads", threads) as server, ThreadPoolExecutor(CLIENTS) as pool:
        with server.client() as client:
            assert_right(infer(client, path.stem, feed), network.run(feed))
        for _ in range(rounds):
            run = report(path, "--threads", threads, "--duration", seconds)["tests"][0]
            own.append(run["runs_per_second"])
            start = time.perf_counter()
            clients = [
                pool.submit(requests, server, path.stem, feed, seconds) for _ in range(CLIENTS)
            ]
            count = sum(len(client.result()) + 1 for client in clients)
            served.append(count / (time.perf_counter() - start))
    print(
        f"{path.stem}, --threads {threads}: lite-run makes {statistics.median(own):.1f} runs a "
        f"second, and the server {shown(np.divide(served, own) * 100, 0)}% of that",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, nargs="?", help="such as make_zoo.py's resnet18.mge")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=3, help="of one turn")
    options = parser.parse_args()
    latency(options.rounds, options.seconds / 3)
    for threads in options.threads if options.model else ():
        throughput(options.model, threads, options.rounds, options.seconds)


if __name__ == "__main__":
    main()
