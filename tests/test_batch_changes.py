"""A job that runs again redoes the inputs that have changed, and keeps one row for each."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lite
from batches import assert_same, failures, results, saved
from dumps import affine
from lite.batch import fingerprints, reading

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def counts(inputs="in", **options):
    summary = lite.batch.run(affine(), inputs, "out", **options)
    return summary.done, summary.skipped, summary.failed


def assert_rows(inputs, folder="out"):
    assert pq.read_table(folder).num_rows == len(inputs)
    assert_same(results(folder), {key: 2 * values + 1 for key, values in inputs.items()})


def test_a_file_that_changed_but_kept_its_size_and_time():
    inputs = saved("in", {f"{n}.npy": X + n for n in range(5)})
    before = os.stat("in/3.npy")
    assert counts() == (5, 0, 0)
    inputs |= saved("in", {"3.npy": -X})
    os.utime("in/3.npy", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert counts() == (1, 4, 0)
    assert_rows(inputs)
    inputs |= saved("in", {"3.npy": X * 9})  # the only row of its file of results
    assert (counts(), counts()) == ((1, 4, 0), (0, 5, 0))
    assert_rows(inputs)


def test_a_copy_is_no_change_and_a_settled_file_is_not_read(monkeypatch):
    monkeypatch.setattr(fingerprints, "_SETTLING_NANOSECONDS", -(10**9))
    inputs = saved("in", {"a.npy": X, "b.npy": X + 1})
    counts()
    shutil.copytree("in", "copy"), shutil.rmtree("in"), os.rename("copy", "in")
    read, plain = [], reading._read
    monkeypatch.setattr(reading, "_read", lambda path: read.append(path) or plain(path))
    assert counts() == counts() == (0, 2, 0) and len(read) == 2
    inputs |= saved("in", {"b.npy": X[:1]})
    assert counts() == (1, 1, 0)
    assert_rows(inputs)


def test_an_input_that_now_fails_loses_its_row_and_one_that_is_gone_keeps_it():
    saved("in", dict.fromkeys(("gone.npy", "spoilt.npy", "unreadable.npy"), X))
    counts()
    os.remove("in/gone.npy"), os.remove("in/unreadable.npy")
    Path("in/spoilt.npy").write_bytes(b"")
    os.symlink("nowhere", "in/unreadable.npy")
    assert counts() == (0, 0, 2) and sorted(failures("out")) == ["spoilt.npy", "unreadable.npy"]
    assert_rows({"gone.npy": X, "unreadable.npy": X})


def test_only_the_changed_rows_of_a_table_run_again(monkeypatch):
    monkeypatch.setattr(lite.batch.parts, "_GROUP_ROWS", 1)
    monkeypatch.setattr(reading, "_CHUNK_INPUTS", 2)

    def write(rows):
        pq.write_table(pa.table({"id": list(rows), "x": list(rows.values())}), "rows.parquet")
        return {key: np.float32([row]) for key, row in rows.items()}

    rows = {n: [n, 0.0, 1.0] for n in range(7)}
    write(rows)
    assert counts("rows.parquet", key="id") == (7, 0, 0)
    inputs = write(dict(reversed(rows.items())) | {2: [0.0] * 3, 3: [1.0] * 3, 6: [2.0] * 3})
    assert counts("rows.parquet", key="id") == (3, 4, 0)
    assert_rows(inputs)


def test_a_folder_without_fingerprints_resumes_and_sees_later_changes():
    shutil.copytree(Path(__file__).with_name("batch_v1"), "job")
    job, part = ("job/affine.mge", "job/in", "job/out"), Path("job/out/part-000001.parquet")
    before = part.read_bytes()
    saved("job/in", {"a.npy": X})
    assert lite.batch.run(*job).skipped == 1 and part.read_bytes() == before
    inputs = saved("job/in", {"a.npy": X + 100})
    assert lite.batch.run(*job).done == 1
    assert_rows(inputs, "job/out")


def test_a_stop_after_the_old_row_went_leaves_none_and_not_two():
    inputs = saved("in", {"a.npy": X, "b.npy": X})
    counts()
    inputs |= saved("in", {"a.npy": -X})

    def interrupt(summary):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        counts(on_progress=interrupt)
    assert_rows({"b.npy": X})
    assert counts() == (1, 1, 0)
    assert_rows(inputs)


def test_fingerprints_that_are_damaged_or_of_a_later_version():
    saved("in", {"a.npy": X})
    counts()
    with closing(sqlite3.connect("out/_inputs.sqlite")) as ledger:
        ledger.execute("PRAGMA user_version = 2")
    with pytest.raises(lite.InvalidInput, match="has version 2"):
        counts()
    Path("out/_inputs.sqlite").write_bytes(b"x" * 5000)
    with pytest.raises(lite.InvalidInput, match=r"damaged\. Delete it"):
        counts()
    os.remove("out/_inputs.sqlite")
    assert counts() == (0, 1, 0)
