#!/usr/bin/env python3
"""Uses lite as a busy service does, and checks that nothing goes wrong or grows. Linux only.

Eight threads mix runs at 500 input shapes, loads, closes and bad calls. Every result is compared
with numpy's. Between rounds it counts memory, Python objects, threads and file descriptors.
"""

import argparse
import collections
import gc
import itertools
import os
import random
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import lite
import megenginelite
from lite.frontends.megengine import params as p

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from dumps import Writer

THREADS, ROUNDS = 8, 12  # the first third of the rounds is for arenas and caches to fill
SHAPES = [(n, 3, h, w) for n in range(1, 6) for h in range(8, 38, 3) for w in range(8, 38, 3)]
# How far the least value of the last third may lie above the largest of the middle third.
SLACK = {"MiB": 8, "objects": 2000, "threads": 0, "files": 0}

_random = np.random.default_rng(0)
FILTERS = _random.standard_normal((16, 3, 3, 3), np.float32)
PIXELS = _random.standard_normal((5, 3, 64, 64), np.float32)
_WINDOWS = np.lib.stride_tricks.sliding_window_view(PIXELS, (3, 3), (2, 3))
FEATURES = np.maximum(np.einsum("nchwij,ocij->nohw", _WINDOWS, FILTERS), 0)


def convolution():
    """y = relu(conv(x))[:, picked]"""
    w, index = Writer(), p.Indexing((p.IndexItem(1, False, False, False, True),))
    x, picked = w.input("x", SHAPES[0]), w.input("picked", (2,), "int32")
    y = w.elemwise("RELU", w.op("Convolution", p.Convolution(), x, w.const(FILTERS)))
    return w.v2(y=w.op("IndexingMultiAxisVec", index, y, picked))


def inverse():
    """It needs its sizes, so each new one opens a session."""
    w = Writer()
    return w.v2(y=w.op("MatrixInverse", None, w.input("x", (2, 2))))


def require_close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4, strict=True)


def require_error(kind, call):
    try:
        call()
    except kind:
        return
    raise AssertionError(f"there was no {kind.__name__}")


class Service:
    def __init__(self, folder):
        self.path, self.shapes = folder / "model.mge", itertools.cycle(SHAPES)
        self.path.write_bytes(convolution())
        self.shared = lite.Network(self.path, threads=2)
        self.bounded = lite.Network(self.path, threads=1, memory_limit=2**20)
        self.inverse = lite.Network(inverse(), threads=1)
        self.options = [
            {"threads": 1},
            {"threads": 2},
            {"low_memory": True},
            {"memory_limit": 2**24},
            {"cache_dir": folder / "cache"},
            {"cache_dir": folder / "cache", "low_memory": True},
        ]
        self.seen = set()

    def request(self, dice):
        """A feed and its result. Crops differ, so that a stale result shows."""
        count, _, height, width = shape = next(self.shapes)
        top, left, picked = dice.randrange(20), dice.randrange(20), dice.sample(range(16), 2)
        self.seen.add(shape)
        x = PIXELS[:count, :, top : top + height, left : left + width].copy()
        y = FEATURES[:count, picked, top : top + height - 2, left : left + width - 2]
        return {"x": x, "picked": np.int32(picked)}, y

    def run(self, dice, network=None):
        feed, y = self.request(dice)
        require_close((network or self.shared).run(feed)["y"], y)

    def forward(self, dice):
        with self.shared.clone() as network:
            network.on_done = dice.choice([None, lambda: None])
            for _ in range(3):
                feed, y = self.request(dice)
                for name, array in feed.items():
                    network.input(name).copy_from(array)
                network.forward()
                network.wait()
                require_close(network.output("y").numpy(), y)

    def load(self, dice):
        network = lite.Network(self.path, **dice.choice(self.options))
        for _ in range(3):
            self.run(dice, network)
        if dice.random() < 0.5:  # else it is only dropped
            network.close()
            require_error(lite.Error, lambda: self.run(dice, network))

    def old_api(self, dice):
        network, (feed, y) = megenginelite.LiteNetwork(), self.request(dice)
        network.load(str(self.path))
        for name, array in feed.items():
            tensor = network.get_io_tensor(name)
            tensor.layout = megenginelite.LiteLayout(array.shape, array.dtype.type)
            tensor.set_data_by_copy(array)
        network.forward()
        network.wait()
        require_close(network.get_io_tensor("y").to_numpy(), y)

    def new_session(self, dice):
        size = dice.choice([2, 3, 4, 33, 34, 35, 36])
        x = PIXELS[0, 0, :size, :size] + np.eye(size, dtype=np.float32) * 20
        require_close(self.inverse.run({"x": x})["y"], np.linalg.inv(x))

    def bad_call(self, dice):
        feed, run = self.request(dice)[0], self.shared.run
        x, data = feed["x"], self.path.read_bytes()
        calls = [
            (lite.InvalidInput, lambda: run({"z": x})),
            (lite.InvalidInput, lambda: run(feed | {"x": x.astype(np.float64)})),
            (lite.InvalidInput, lambda: run(feed | {"x": x[:, :, :1]})),
            (lite.InvalidInput, lambda: run(feed | {"x": x[:, :2]})),
            (lite.RunFailed, lambda: run(feed | {"picked": np.int32([0, 16])})),
            (lite.OutOfMemory, lambda: self.bounded.run(feed | {"x": PIXELS})),
            (lite.InvalidModel, lambda: lite.Network(data[: dice.randrange(len(data))])),
            (OSError, lambda: lite.Network(self.path.with_name("missing"))),
        ]
        require_error(*dice.choice(calls))

    def work(self, seed, deadline):
        dice, counts = random.Random(seed), collections.Counter()
        steps = [self.run, self.forward, self.bad_call, self.load, self.old_api, self.new_session]
        while time.monotonic() < deadline:
            (step,) = dice.choices(steps, weights=[80, 8, 8, 2, 1, 1])
            step(dice)
            counts[step.__name__] += 1
        return counts


def usage():
    gc.collect()
    time.sleep(0.2)  # a closed network's worker ends by itself
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return {
        "MiB": int(status["RssAnon"].split()[0]) // 1024,
        "objects": sys.getallocatedblocks(),
        "threads": int(status["Threads"]),
        "files": len(os.listdir("/proc/self/fd")),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    seconds, counts, rounds = parser.parse_args().seconds, collections.Counter(), []
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(THREADS) as pool:
        service = Service(Path(folder))
        for number in range(ROUNDS):
            seeds = range(number * THREADS, (number + 1) * THREADS)
            deadline = time.monotonic() + seconds / ROUNDS
            counts = sum(pool.map(service.work, seeds, [deadline] * THREADS), counts)
            rounds.append(usage())
            shown = ", ".join(f"{value:,} {name}" for name, value in rounds[-1].items())
            print(f"after {counts.total():,} steps: {shown}", flush=True)
    print(f"{len(service.seen)} shapes;", ", ".join(f"{n:,} {name}" for name, n in counts.items()))
    middle, last = rounds[ROUNDS // 3 : -ROUNDS // 3], rounds[-ROUNDS // 3 :]
    grown = [
        name
        for name, slack in SLACK.items()
        if min(found[name] for found in last) > max(found[name] for found in middle) + slack
    ]
    if len(service.seen) < len(SHAPES):
        sys.exit("That was too short to meet every shape.")
    sys.exit(f"These grew: {', '.join(grown)}." if grown else 0)


if __name__ == "__main__":
    main()
