"""The output folder of a batch job: its format, resuming, and `lite-run batch`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import lite
from batches import assert_same, failures, results, saved
from command_line import LITE_RUN, fails, lite_run, report
from dumps import Writer, affine
from lite.frontends.megengine import params as p

X = np.arange(6, dtype=np.float32).reshape(2, 3)
SAMPLE = Path(__file__).with_name("batch_v1")
posix = pytest.mark.skipif(sys.platform == "win32", reason="it needs signals, limits or a pty")


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.mge").write_bytes(affine())


def many(count, size=3):
    inputs = saved("in", {f"{n:04}.npy": np.full((1, size), n, np.float32) for n in range(count)})
    return {key: 2 * values + 1 for key, values in inputs.items()}


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_importing_lite_loads_neither_pyarrow_nor_ray(python):
    python(
        "import sys, lite; assert not {'pyarrow', 'ray'} & set(sys.modules)\n"
        "lite.batch, lite.serving; assert 'ray' not in sys.modules"
    )


@pytest.mark.parametrize("dtype", "float32 float16 int32 int16 int8 uint16 uint8 bool".split())
def test_dtypes_and_shapes_come_back(dtype):
    w = Writer()
    model = w.v2(y=w.op("Identity", None, w.input("x", (2, 3), dtype)))
    values = [X, X.T, X[None], X[:0]]
    inputs = saved("in", {f"{n}.npy": array.astype(dtype) for n, array in enumerate(values)})
    lite.batch.run(model, "in", "out")
    assert_same(results("out"), inputs)


def test_outputs_whose_size_depends_on_the_values():
    w = Writer()
    x = w.input("x", (2, 3))
    model = w.v2(y=w.op("CondTake", p.CondTake("GT", 3.5), x, x, outputs=2) - 1)
    inputs = saved("in", {f"{n}.npy": X * n for n in range(3)})
    lite.batch.run(model, "in", "out")
    assert_same(results("out"), {key: values[values > 3.5] for key, values in inputs.items()})


def test_output_names_that_are_taken():
    w = Writer()
    x = w.input("x", (2, 3))
    names = ["key", "y", "y_shape", "a.b/[0]"]
    model = w.v2(**{name: w.elemwise("ADD", x, w.const([float(len(name))])) for name in names})
    saved("in", {"a.npy": X})
    lite.batch.run(model, "in", "out")
    columns = json.loads(Path("out/_job.json").read_text())["columns"]
    assert list(columns.values()) == ["output_key", "y", "output_y_shape", "a.b/[0]"]
    for name, column in columns.items():
        assert_same(results("out", column), {"a.npy": X + len(name)})


def test_a_folder_of_version_1_resumes():
    shutil.copytree(SAMPLE, "job")
    saved("job/in", {"a.npy": X + 100, "b.npy": X + 1})
    summary = lite.batch.run("job/affine.mge", "job/in", "job/out")
    assert (summary.skipped, summary.done) == (1, 1)
    assert_same(results("job/out"), {"a.npy": 2 * X + 1, "b.npy": 2 * X + 3})


def test_new_and_failed_inputs_run_on_resuming():
    expected = many(3)
    Path("in/0001.npy").write_bytes(b"")
    assert lite.batch.run("m.mge", "in", "out").failed == 1
    assert failures("out") == {"0001.npy": "it is empty"}
    expected = many(5)
    summary = lite.batch.run("m.mge", "in", "out", threads=1)
    assert (summary.total, summary.skipped, summary.done, summary.failed) == (5, 2, 3, 0)
    assert_same(results("out"), expected)
    assert not os.path.exists("out/_failed.jsonl")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"model": affine((1, 3))}, "the model is another"),
        ({"inputs": "other"}, 'inputs was "../in/'),
        ({"batch_size": 2}, "batch_size was null, and is 2"),
        ({"pictures": lite.batch.Pictures(mean=[1])}, r"mean was \[\], and is \[1.0\]"),
        ({"assertions": False}, "assertions was true"),
    ],
)
def test_another_job_is_refused(change, reason):
    many(2), shutil.copytree("in", "other")
    job = {"model": "m.mge", "inputs": "in", "output": "out"}
    lite.batch.run(**job)
    before = contents("out")
    with pytest.raises(lite.InvalidInput, match=reason):
        lite.batch.run(**job | change)
    assert contents("out") == before


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("notes.txt", b"", 'holds "notes.txt"'),
        ("_job.json", b"[1]", "damaged"),
        ("_job.json", b'{"format": "lite-batch", "version": 2}', "has version 2"),
        ("part-000001.parquet", b"PAR1", "Delete it"),
    ],
)
def test_a_folder_with_other_things_is_refused(name, data, reason):
    many(1)
    lite.batch.run("m.mge", "in", "out")
    Path("out", name).write_bytes(data)
    before = contents("out")
    with pytest.raises(lite.InvalidInput, match=reason):
        lite.batch.run("m.mge", "in", "out")
    assert contents("out") == before


def test_two_jobs_cannot_share_a_folder():
    expected, seen = many(2), []

    def start_another(summary):
        if not summary.done:
            with pytest.raises(lite.InvalidInput, match="another job is writing"):
                lite.batch.run("m.mge", "in", "out")
            seen.append(fails("batch", "m.mge", "in", "-o", "out"))

    lite.batch.run("m.mge", "in", "out", on_progress=start_another)
    assert "another job is writing" in seen[0]
    assert_same(results("out"), expected)


def test_an_interrupted_job_keeps_its_results():
    expected = many(200)

    def interrupt(summary):
        if summary.done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lite.batch.run("m.mge", "in", "out", on_progress=interrupt)
    assert 0 < lite.batch.run("m.mge", "in", "out").skipped < 200
    assert_same(results("out"), expected)


# Each child is killed one step later than the last. A step opens, renames or removes a file.
KILLS = """
import itertools, os, sys, lite, lite.batch.job, lite.frontends.megengine.lowering

lite.batch.parts._GROUP_ROWS = lite.batch.parts._PART_BYTES = lite.batch.reading._CHUNK_INPUTS = 1
for step in itertools.count():
    for kill_at in (step, None):
        if not (child := os.fork()):
            steps = itertools.count()
            def hook(event, arguments):
                is_step = event in ("open", "os.rename", "os.remove", "sqlite3.connect")
                if is_step and "/killed-" in str(arguments[0]) and next(steps) == kill_at:
                    os.kill(os.getpid(), 9)
            sys.addaudithook(hook)
            lite.batch.run("m.mge", "in", f"{os.getcwd()}/killed-{step}", threads=1)
            os._exit(0)
        status = os.waitpid(child, 0)[1]
        assert status in (0, 9 if kill_at == step else 0)
        if kill_at == step and not status:
            sys.exit()
"""


@posix
def test_a_kill_at_any_step(python):
    expected = many(4)
    python(KILLS)
    folders = list(Path().glob("killed-*"))
    assert len(folders) > 12
    for folder in folders:
        assert_same(results(folder), expected)
        assert not list(folder.glob(".*"))


@posix
def test_a_full_disk():
    import resource

    saved("in", {"first.npy": X})
    lite.batch.run("m.mge", "in", "out")
    expected = many(100, size=20_000) | {"first.npy": 2 * X + 1}
    done = lite_run(
        *("batch", "m.mge", "in", "-o", "out"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
    )
    assert done.returncode == 1 and done.stderr.count("\n") == 1, done.stderr
    assert "File too large" in done.stderr and "part-000002.parquet" in done.stderr
    assert pq.read_table("out").num_rows == 1 and not list(Path("out").glob(".*"))
    lite.batch.run("m.mge", "in", "out")
    assert_same(results("out"), expected)


def test_the_command():
    expected = many(3)
    Path("in/\x1b.npy" if sys.platform != "win32" else "in/x.npy").write_bytes(b"x")
    done = lite_run("batch", "m.mge", "in", "-o", "out", "--batch-size", 2, "--threads", 1)
    assert done.returncode == 1 and "4 inputs: 3 done" in done.stdout
    assert done.stderr.endswith('.npy": it is no numpy file or picture\n')
    assert "\x1b" not in done.stderr
    assert_same(results("out"), expected)
    again = report("batch", "m.mge", "in", "-o", "out", "--batch-size", 2, status=1)
    assert (again["skipped"], again["failed"], len(again["failures"])) == (3, 1, 1)
    assert "needs --ray" in fails("batch", "m.mge", "in", "-o", "out", "--workers", 2)


@posix
def test_a_terminal_shows_progress():
    many(3)
    terminal, its_end = os.openpty()
    command = [LITE_RUN, "batch", "m.mge", "in", "-o", "out"]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=its_end, timeout=120, check=True)
    shown = os.read(terminal, 10_000)
    os.close(terminal), os.close(its_end)
    assert b"] 0/3" in shown and shown.endswith(b"\r\x1b[K")
