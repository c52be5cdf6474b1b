"""How passes run: their checks, their replays, and the cache."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dumps
import lite
from command_line import DIGITS
from cuda_stub.events import failing_verdicts, logged, steady
from lite.execution.ort import cuda
from recorded import Case
from test_bad_indices import dump, feed_of

WAYS = {
    "run": {},
    "forward": {},
    "resident": {"on_device": ["x", "i", "y"]},
    "resident, on a stream": {"on_device": ["x", "i", "y"], "stream": cuda.Stream(0).handle},
}


def runner(model, way, **options):
    network = lite.Network(model, "cuda", **WAYS[way], **options)

    def forward(feed):
        for name, array in feed.items():
            network.input(name).copy_from(array)
        network.forward()
        network.wait()

    return network.run if way == "run" else forward


@pytest.mark.parametrize("graph", [False, True])
@pytest.mark.parametrize("way", WAYS)
def test_a_bad_token_fails_before_any_launch(way, graph):
    model = lite.Model(dump(is_computed=False))
    run = runner(model, way, cuda_graph=graph)
    for more in ([], [1], [1]):  # The last is bound at a size that the program does not know.
        run(feed_of(model, 4, -5, *more))
        with (
            logged() as events,
            pytest.raises(lite.RunFailed, match="99 is outside an axis of size 5"),
        ):
            run(feed_of(model, 0, 99, *more))
        assert not events["launch"] and not events["replay"]


@pytest.mark.parametrize("graph", [False, True])
@pytest.mark.parametrize("way", WAYS)
def test_a_verdict_of_the_gpu_fails_the_run(way, graph):
    model = lite.Model(dump(is_computed=True))
    run = runner(model, way, cuda_graph=graph)
    for more in ([], [1], [1]):
        feed = feed_of(model, 0, 1, *more)
        with failing_verdicts(), pytest.raises(lite.RunFailed, match="an index is out of range"):
            run(feed)
        run(feed)


@pytest.mark.parametrize("graph", [False, True])
def test_resident_tensors_leave_the_gpu_only_as_a_verdict(graph):
    network = lite.Network(dump(is_computed=True), "cuda", cuda_graph=graph, **WAYS["resident"])
    events = steady(lambda: network.forward(block=True))
    assert (events.sizes("upload"), events.sizes("download")) == ([], [4])


@pytest.mark.parametrize("precision", ["float32", "float16"])
@pytest.mark.parametrize("name", ["bert_fmt2", "resnet18_fmt2", "resnet18_int8_fmt1", "digits"])
def test_a_network_is_recorded_and_replayed(name, precision):
    model = DIGITS if name == "digits" else Case(f"networks/{name}").model()
    with logged():
        network = lite.Network(model, "cuda", cuda_graph=True, precision=precision)
    events = steady(lambda: network.forward(block=True))
    assert len(events["replay"]) == len(events["wait"]) == 1 and not events["launch"]


def test_a_replay_stays_on_the_thread_that_loaded_and_waits_once(monkeypatch):
    network = lite.Network(dumps.affine(), "cuda", cuda_graph=True, on_device=["x", "y"])
    threads, wait = [], cuda.synchronize
    monkeypatch.setattr(
        cuda, "synchronize", lambda s: (threads.append(threading.get_ident()), wait(s))
    )
    events = steady(lambda: network.forward(block=True))
    assert len(events["wait"]) == 1 and set(threads) == {threading.get_ident()}


def test_no_other_thread_records_again():
    network, feed = (
        lite.Network(dumps.affine(), "cuda", cuda_graph=True),
        {"x": np.ones((2, 3), "f")},
    )
    with logged() as events, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: network.run(feed), range(40)))
    assert len(events["replay"]) == 40 and not events["capture"]


def test_a_cached_program_keeps_its_checks_and_its_options(tmp_path):
    def pass_of(name):
        case = Case(f"networks/{name}")
        network = case.network(device="cuda", precision="float16", cache_dir=tmp_path)
        return network, case.feeds[0], steady(lambda: network.run(case.feeds[0]))["launch"]

    assert pass_of("resnet18_fmt2")[2] == pass_of("resnet18_fmt2")[2]
    network, feed, _ = [pass_of("bert_fmt2") for _ in range(2)][1]
    assert len(list(tmp_path.iterdir())) == 2
    network.run(feed | {"tokens": feed["tokens"] * 0 - 100})
    with pytest.raises(lite.RunFailed, match="-101 is outside"):
        network.run(feed | {"tokens": feed["tokens"] * 0 - 101})
