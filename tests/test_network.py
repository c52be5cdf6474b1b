"""lite.Network: running, wrong inputs, threads, bound tensors and callbacks."""

import asyncio
import gc
import io
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dumps
import lite
from dumps import Writer
from lite.execution.ort.cpus import usable_cpus
from lite.frontends.megengine import params as p
from recorded import MODELS, Case

X = np.arange(6, dtype=np.float32).reshape(2, 3)
BIG = np.random.default_rng(0).standard_normal((384, 384), np.float32)


@pytest.fixture
def affine():
    with lite.Network(dumps.affine(), threads=1) as network:
        yield network


@pytest.fixture
def slow():
    with lite.Network(dumps.slow(), threads=1) as network:
        yield network


def gather():
    w = Writer()
    index = p.Indexing((p.IndexItem(0, False, False, False, True),))
    table, i = w.const([10.0, 20.0]), w.input("i", (1,), "int32")
    return lite.Network(w.v2(y=w.op("IndexingMultiAxisVec", index, table, i, name="lookup")))


def test_a_model_is_a_path_bytes_or_a_file(tmp_path):
    path = tmp_path / "m.mge"
    path.write_bytes(dumps.affine())
    with path.open("rb") as file:
        for source in (
            path,
            str(path),
            dumps.affine(),
            bytearray(dumps.affine()),
            file,
            io.BytesIO(dumps.affine()),
        ):
            assert (lite.Network(source).run({"x": X})["y"] == 2 * X + 1).all()


def test_inputs_and_outputs_are_described(affine):
    assert affine.inputs == (("x", (2, 3), np.float32),)
    assert affine.outputs == (("y", (2, 3), np.float32),)
    assert (None,) in [info.shape for info in Case("ops/index/cond_take").network().outputs]


def test_a_model_describes_itself_without_a_session(monkeypatch):
    monkeypatch.setattr("onnxruntime.InferenceSession", None)
    model = lite.Model(MODELS / "digits.mge")
    assert [str(info) for info in model.outputs] == [
        '"digit" int32[1]',
        '"probabilities" float32[1,10]',
    ]
    assert (model.format, model.writer) == ("v2 (mgv2)", "1.13.0")


def test_importing_and_running_print_nothing(python):
    done = python("import lite, megenginelite, dumps; lite.Network(dumps.affine()).forward()")
    assert done.stdout == done.stderr == ""


def test_telemetry_is_off_before_onnxruntime_loads(python):
    python(
        "import os, sys\n"
        "del os.environ['ORT_DISABLE_TELEMETRY']\n"
        "seen = []\n"
        "sys.addaudithook(lambda event, about: event == 'import' and about[0] == 'onnxruntime'\n"
        "    and seen.append(os.environ.get('ORT_DISABLE_TELEMETRY')))\n"
        "import lite\n"
        "assert seen == ['1'], seen"
    )


def test_sizes_and_ranks_may_change(affine):
    for shape in [(2, 3), (5, 3), (1, 7), (4,), (2, 0), (1, 2, 3, 4), (2, 3), (1,) * 7, (3,) * 5]:
        x = np.random.default_rng(0).integers(9, size=shape).astype(np.float32)
        np.testing.assert_array_equal(affine.run({"x": x})["y"], 2 * x + 1, strict=True)
    assert affine.run({"x": np.float32(2)})["y"].tolist() == [5]
    assert (affine.run({"x": X.T[::-1]})["y"] == 2 * X.T[::-1] + 1).all()


def test_changing_sizes_open_few_sessions(affine, monkeypatch):
    opened, real = [], lite.execution.ort.session.open_session
    monkeypatch.setattr(
        "lite.execution.ort.session.open_session", lambda *a: opened.append(1) or real(*a)
    )
    for rows in range(2, 40):
        affine.run({"x": np.zeros((rows, 3 + rows // 20), np.float32)})
    assert len(opened) == 2  # one for each axis that changed


def test_a_model_that_needs_its_sizes_still_takes_new_ones():
    w = Writer()
    network = lite.Network(w.v2(y=w.op("MatrixInverse", None, w.input("x", (2, 2)))))
    for size in (2, 3, 4, 5, 6, 7, 40, 2):
        x = np.eye(size, dtype=np.float32)[::-1] * 2
        np.testing.assert_allclose(network.run({"x": x})["y"], x / 4)
    with pytest.raises(lite.RunFailed, match="singular"):
        network.run({"x": np.ones((2, 2), np.float32)})


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({}, r'input "pixels" float32\[1,1,8,8\] is missing'),
        ({"pixel": X}, 'no input "pixel"; there are "pixels"'),
        ({"pixels": np.zeros((1, 1, 8, 8), "f"), "more": X}, 'no input "more"'),
        ({"pixels": np.zeros((1, 1, 8, 8))}, r'"pixels": expected float32\[1,1,8,8\], got float64'),
        (
            {"pixels": np.zeros((1, 3, 8, 8), "f")},
            r'"pixels": .*\[1,1,8,8\], got float32\[1,3,8,8\].*takes 1 channels',
        ),
        ({"pixels": X}, r'"pixels": .*got float32\[2,3\]'),
        ({"pixels": np.zeros((1,) * 8, "f")}, "more than 7 axes"),
        ({"pixels": [[1], [2, 3]]}, "no array"),
        ([X], "a dict by name"),
    ],
)
def test_a_wrong_input_gets_one_line(feed, message):
    network = lite.Network(MODELS / "digits.mge")
    with pytest.raises(lite.InvalidInput, match=message) as caught:
        network.run(feed)
    assert "\n" not in str(caught.value)
    assert network.run({"pixels": np.load(MODELS / "seven.npy")})["digit"] == 7


def test_a_wrong_size_is_explained_after_that_axis_has_become_dynamic():
    network = lite.Network(MODELS / "digits.mge")
    for side in (8, 9):
        network.run({"pixels": np.zeros((1, 1, side, side), "f")})
    with pytest.raises(lite.InvalidInput, match=r"got float32\[1,1,12,12\].*MatrixMul"):
        network.run({"pixels": np.zeros((1, 1, 12, 12), "f")})


def test_a_failed_run_names_the_operator():
    network = gather()
    with pytest.raises(lite.RunFailed, match=r'#2 IndexingMultiAxisVec "lookup": .*bounds'):
        network.run({"i": np.int32([2])})
    network.input("i").fill(2)
    network.forward()
    with pytest.raises(lite.RunFailed, match="lookup"):
        network.output("y").numpy()
    with pytest.raises(lite.RunFailed, match="lookup"):
        network.wait()
    network.input("i").fill(-1)
    network.forward()
    assert network.output("y").numpy() == 20


def test_results_belong_to_the_caller():
    w = Writer()
    network = lite.Network(w.v2(same=w.input("x", (2, 3)), fixed=w.const(np.ones(1000))))
    x = X.copy()
    for result in network.run({"x": x}).values():
        result[...] = -1
    assert (x == X).all() and (network.run({"x": x})["fixed"] == 1).all()


@pytest.mark.parametrize(
    "options",
    [
        {"threads": 0},
        {"threads": 1.5},
        {"device": "gpu"},
        {"device": "cuda:-1"},
        {"on_device": ["z"]},
    ],
)
def test_wrong_options(options):
    with pytest.raises(lite.InvalidInput):
        lite.Network(dumps.affine(), **options)


def test_the_default_threads_follow_the_quota(tmp_path):
    assert lite.Network(dumps.affine()).threads == usable_cpus()
    (tmp_path / "cpu.max").write_text("max 100000\n")
    assert usable_cpus(tmp_path) >= usable_cpus()
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    assert usable_cpus(tmp_path) == 1


def test_many_threads_run_at_once(affine):
    def work(number):
        x = np.full((1 + number % 7, *[3] * (number % 3)), number, np.float32)
        return (affine.run({"x": x})["y"] == 2 * x + 1).all()

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(400)))


def test_a_run_lets_other_threads_go_on(python):
    python(
        "import sys, threading, numpy as np, dumps, lite\n"
        "network, x = lite.Network(dumps.slow(), threads=1), np.zeros((384, 384), 'f')\n"
        "network.run({'x': x})\n"
        "sys.setswitchinterval(1000)\n"
        "go, ran = threading.Event(), []\n"
        "threading.Thread(target=lambda: go.wait() and ran.append(1)).start()\n"
        "go.set()\n"
        "assert any(network.run({'x': x}) and ran for _ in range(200))"
    )


def test_awaiting(affine):
    async def both():
        return await asyncio.gather(*(affine.run_async({"x": x}) for x in (X, -X)))

    first, second = asyncio.run(both())
    assert (first["y"] + second["y"] == 2).all()


def test_closing_frees_the_session(slow):
    slow.input("x").copy_from(BIG)
    slow.forward()
    output, session = slow.output("y"), weakref.ref(slow._parts()[1].session((BIG.shape,)))
    worker = slow._worker
    slow.close()
    slow.close()
    worker.shutdown()
    assert session() is None
    assert (output.numpy() == BIG).all()
    for use in (lambda: slow.run({"x": BIG}), slow.forward, lambda: slow.input("x"), slow.clone):
        with pytest.raises(lite.Error, match="closed"):
            use()


def test_a_dropped_network_goes_without_the_collector():
    gc.disable()
    try:
        network = lite.Network(dumps.affine())
        network.forward(block=True)
        network.wait()
        worker, session = network._worker, weakref.ref(network._parts()[1].session(((2, 3),)))
        del network
        if worker is not None:
            worker.shutdown()
        assert session() is None
    finally:
        gc.enable()


def test_a_network_pickles_with_its_options():
    model = lite.Model(dumps.affine()).with_io({"x": (4, 3)})
    copy = pickle.loads(pickle.dumps(lite.Network(model, threads=1)))
    assert (copy.threads, copy.inputs[0].shape) == (1, (4, 3))
    assert (copy.run({"x": X})["y"] == 2 * X + 1).all()


def test_clones_share_the_session_and_outlive_the_source(affine, monkeypatch):
    monkeypatch.setattr("onnxruntime.InferenceSession", None)
    clone = affine.clone()
    affine.input("x").fill(5)
    affine.close()
    clone.forward()
    assert (clone.output("y").numpy() == 1).all()


def test_views_taken_once_serve_every_pass(affine):
    x, y = affine.input("x").numpy(), affine.output("y").numpy()
    for number in range(4):
        x[...] = number
        affine.forward()
        affine.wait()
        assert (y == 2 * number + 1).all()


@pytest.mark.parametrize("shapes", [[(2, 3)], [(2, 3), (4, 3), (4, 3)]], ids=["fixed", "dynamic"])
def test_outputs_go_into_the_callers_memory(affine, shapes):
    for shape in shapes:
        x, wide = np.ones(shape, np.float32), np.zeros((shape[0], 6), np.float32)
        for y in (np.zeros(shape, np.float32), wide[:, ::2], x):
            affine.input("x").share(x)
            affine.output("y").share(y)
            affine.forward()
            affine.wait()
            assert (y == 3).all()


def test_sizes_that_depend_on_values_follow_each_pass():
    case = Case("ops/index/cond_take")
    network = case.network()
    for run in (0, 1, 0):
        for name, array in case.feeds[run].items():
            network.input(name).copy_from(array)
        network.forward()
        case.check({info.name: network.output(info.name) for info in network.outputs}, run)


def test_tensors_wait_for_a_pass_in_the_background(slow):
    for sign in (1, -1, 1):
        slow.input("x").copy_from(BIG * sign)
        slow.forward()
        slow.input("x").fill(0)
        assert (slow.output("y").numpy() == BIG * sign).all()


def test_callbacks_frame_a_pass(affine):
    seen = []
    affine.on_start = lambda inputs: inputs["x"].copy_from(X[:1])
    affine.on_finish = lambda outputs: seen.append(outputs["y"].numpy().tolist())
    for _ in range(2):
        affine.forward()
        affine.wait()
        affine.wait()
    assert seen == [[[1, 3, 5]]] * 2


def test_on_done_runs_on_a_worker_and_may_start_the_next_pass(affine):
    threads, finished = [], threading.Event()

    def again():
        threads.append(threading.get_ident())
        affine.wait()
        affine.input("x").copy_from(affine.output("y"))
        finished.set() if len(threads) == 3 else affine.forward()

    affine.on_done = again
    affine.forward()
    assert finished.wait(30)
    affine.wait()
    assert (affine.output("y").numpy() == 7).all() and threading.get_ident() not in threads


def test_an_error_in_on_done_reaches_wait(affine):
    affine.on_done = lambda: 1 / 0
    affine.forward()
    with pytest.raises(ZeroDivisionError):
        affine.wait()
    affine.wait()


def with_index(network, index):
    network.input("i").copy_from(np.array([index], np.int32))
    return network


def test_the_next_forward_raises_a_failure_that_nobody_saw():
    network = gather()
    with_index(network, 99).forward()
    with pytest.raises(lite.Error):
        with_index(network, 0).forward()
    network.forward()
    network.wait()
    assert network.output("y").shape == (1,)


@pytest.mark.parametrize("look", [lite.Network.wait, lambda network: network.output("y").numpy()])
def test_a_failure_that_was_seen_does_not_stop_the_next_pass(look):
    network = gather()
    with_index(network, 99).forward()
    with pytest.raises(lite.Error):
        look(network)
    with_index(network, 0).forward()
    network.wait()


def test_an_error_in_a_slow_on_done_outlives_later_passes(affine):
    release, calls = threading.Event(), []

    def on_done():
        calls.append(release.wait(60))
        if len(calls) < 3:
            raise ValueError(f"callback {len(calls)}")

    affine.on_done = on_done
    for _ in range(3):
        affine.forward()
    release.set()
    with pytest.raises(ValueError, match="callback 1") as caught:
        affine.wait()
    assert "callback 2" in caught.value.__notes__[0] and len(calls) == 3
    affine.forward()
    affine.wait()


def test_an_input_item_by_item(affine):
    items = affine.input_items("x")
    for item, row in zip(items, X, strict=True):
        item.share(row[None].copy())
    affine.forward()
    assert (affine.output("y").numpy() == 2 * X + 1).all()
    items[0].resize((1, 5))
    with pytest.raises(lite.InvalidInput, match="must be alike"):
        affine.forward()


def test_a_shape_only_output_is_not_computed():
    network = lite.Network(gather().model.with_io(shape_only=["y"]))
    for count in (1, 3):
        assert network.run({"i": np.full(count, 99, np.int32)})["y"].tolist() == [0] * count


@pytest.mark.parametrize("dtype", ("float32 float16 int32 int16 int8 uint16 uint8 bool").split())
def test_every_type_goes_in_and_out(dtype):
    w = Writer()
    network = lite.Network(
        w.v2(y=w.op("Dimshuffle", p.Dimshuffle((1, 0), 2), w.input("x", (2, 3), dtype)))
    )
    x = X.astype(dtype)
    network.input("x").copy_from(x)
    network.forward()
    for y in (network.output("y").numpy(), network.run({"x": x})["y"]):
        np.testing.assert_array_equal(y, x.T, strict=True)


def test_a_forked_child_runs_and_exits(python):
    python(
        "import os, sys, warnings, numpy as np, dumps, lite\n"
        "warnings.simplefilter('ignore')\n"
        "network = lite.Network(dumps.slow(), threads=2)\n"
        "network.forward(); network.wait()\n"
        "if os.fork() == 0:\n"
        "    network.input('x').fill(3); network.forward(); network.wait()\n"
        "    right = (network.output('y').numpy() == 3).all()\n"
        "    network.close()\n"
        "    sys.exit(0 if right else 1)\n"
        "assert os.wait()[1] == 0"
    )


def test_exit_with_a_pass_in_flight(python):
    python("import dumps, lite; n = lite.Network(dumps.slow(depth=60)); n.forward()")


def test_wait_covers_a_callback_from_before_a_forward_that_failed():
    network, release, calls = lite.Network(dumps.affine()), threading.Event(), []
    network.on_done = lambda: calls.append(release.wait(60))
    network.forward()
    network.input("x").resize(())
    with pytest.raises(lite.InvalidInput):
        network.forward()
    threading.Timer(0.05, release.set).start()
    network.wait()
    assert calls == [True]


def test_a_callback_may_start_the_next_pass_and_wait_for_it(python):
    done = python("""
import threading, dumps, lite
network, calls, ended = lite.Network(dumps.affine()), [], threading.Event()
def again():
    calls.append(1)
    if len(calls) == 3:
        return ended.set()
    network.forward()
    network.wait()
network.on_done = again
network.forward()
print(ended.wait(60), len(calls))
""")
    assert done.stdout == "True 3\n"
