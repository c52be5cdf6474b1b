"""What a batch job takes as inputs, and what it says of those it cannot read."""

import io
import os
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import lite
from batches import assert_same, failures, results, saved
from dumps import Writer, affine

X = np.arange(6, dtype=np.float32).reshape(2, 3)
CUBES = np.arange(36, dtype=np.float32).reshape(3, 3, 2, 2)
posix = pytest.mark.skipif(sys.platform != "linux", reason="other systems lack such files")


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def echo(shape=(1, 3, 2, 2), dtype="float32"):
    w = Writer()
    return w.v2(y=w.op("Identity", None, w.input("x", shape, dtype)))


def difference():
    w = Writer()
    return w.v2(y=w.elemwise("SUB", w.input("a", (1, 3)), w.input("b", (1, 3))))


def table(path="in.parquet", group=None, **columns):
    pq.write_table(pa.table(columns), path, row_group_size=group)


TREE = ["a.npy", "b.NPY", "[c].npy", "d/a.npy", "d/e/f.npy", "d/.g.npy", ".h/a.npy", "d/i.txt"]


@pytest.mark.parametrize(
    ("inputs", "keys"),
    [
        ("in", "a.npy b.NPY [c].npy d/a.npy d/e/f.npy"),
        ("in/**", "a.npy b.NPY [c].npy d/a.npy d/e/f.npy"),
        ("in/a*", "a.npy"),
        ("in/*/*", "d/a.npy"),
        ("in/**/a.npy", "a.npy d/a.npy"),
        ("in/**/e/**/*.npy", "d/e/f.npy"),
        ("in/d/.*", ".g.npy"),
        ("in/[c].npy", "[c].npy"),
        ("in/d/i.txt", "i.txt"),
        ("i?/a.npy", "in/a.npy"),
    ],
)
def test_folders_and_globs(inputs, keys):
    saved("in", dict.fromkeys(TREE, X))
    lite.batch.run(affine(), inputs, "out")
    assert_same(results("out"), dict.fromkeys(keys.split(), 2 * X + 1))


def test_no_inputs_make_no_folder():
    saved("in", {"a.txt": X})
    for inputs, reason in (("in", "has no inputs"), ("in/*.x", "has no inputs"), ("no", "no file")):
        with pytest.raises(lite.InvalidInput, match=reason):
            lite.batch.run(affine(), inputs, "out")
    assert not os.path.exists("out")


def test_results_inside_the_inputs_are_no_inputs():
    saved("in", {"a.npy": X, "labels.txt": X})
    lite.batch.run(affine(), "in", "in/out")
    summary = lite.batch.run(affine(), "in", "in/out")
    assert (summary.total, summary.skipped, summary.ignored) == (1, 1, 1)


@posix
def test_odd_files():
    names = ["new\nline.npy", "größe 1.npy", "-.npy", "#?%2F.npy", os.fsdecode(b"\xff.npy")]
    saved("in", dict.fromkeys(names, X))
    os.mkfifo("in/pipe.npy")
    os.symlink("gone", "in/link.npy")
    os.symlink(".", "in/circle")
    for done in (5, 0):
        assert lite.batch.run(affine(), "in", "out").done == done
    assert set(results("out")) == {*names[:4], "\\xff.npy"}
    assert failures("out") == {
        "pipe.npy": "it is no regular file",
        "link.npy": "it cannot be read: No such file or directory",
    }
    saved("in", {"\\xff.npy": X})
    with pytest.raises(lite.InvalidInput, match="two inputs have the key"):
        lite.batch.run(affine(), "in", "out")


def test_untidy_and_damaged_arrays():
    good = {"f.npy": np.asfortranarray(X), "big.npy": X.astype(">f4"), "int.npy": np.int64(X)}
    saved("in", good | {"objects.npy": np.array([print]), "complex.npy": X + 1j})
    Path("in/cut.npy").write_bytes(npy(X)[:-1])
    Path("in/negative.npy").write_bytes(npy(X.ravel()).replace(b"(6,), ", b"(-1,),"))
    lite.batch.run(affine(), "in", "out")
    assert_same(results("out"), dict.fromkeys(good, 2 * X + 1))
    reasons = failures("out")
    assert "Python objects" in reasons["objects.npy"] and "not real" in reasons["complex.npy"]
    assert all("no readable numpy file" in reasons[name] for name in ("cut.npy", "negative.npy"))


def test_several_inputs_come_by_name():
    a, b = X[:1], X[1:]
    good = {"1.npz": {"b": b, "a": a}, "2.npz": {"a": a[0], "b": b, "label": np.array(["cat"])}}
    saved("in", good | {"3.npz": {"a": a}, "4.npz": {"a": a, "c": b}, "5.npy": a})
    lite.batch.run(difference(), "in", "out", batch_size=4)
    assert_same(results("out"), dict.fromkeys(good, a - b))
    reasons = failures("out")
    assert "missing" in reasons["3.npz"] and 'no input "c"' in reasons["4.npz"]
    assert "use a .npz file" in reasons["5.npy"]


def test_pictures():
    pixels = np.random.default_rng(0).integers(256, size=(2, 2, 3), dtype=np.uint8)
    os.mkdir("in")
    Image.fromarray(pixels).save("in/a.png")
    Image.fromarray(pixels).save("in/misnamed.jpg", "PPM")
    pictures = lite.batch.Pictures(channels="bgr", mean=[1, 2, 3], scale=[2])
    lite.batch.run(echo(), "in", "out", pictures=pictures)
    expected = np.float32((pixels[..., ::-1] - [1, 2, 3]) / 2).transpose(2, 0, 1)[None]
    assert_same(results("out"), {"a.png": expected, "misnamed.jpg": expected})


@pytest.mark.parametrize(
    "wrong",
    [
        {"channels": "BGR"},
        {"depth": 12},
        {"size": 5},
        {"size": (0, 1)},
        {"mean": 1},
        {"scale": [0]},
    ],
)
def test_wrong_picture_options(wrong):
    with pytest.raises(lite.InvalidInput):
        lite.batch.Pictures(**wrong)


def npy(values):
    file = io.BytesIO()
    np.save(file, values)
    return file.getvalue()


FLAT = CUBES.reshape(3, -1).tolist()
COLUMNS = {
    "nested": {"x": CUBES.tolist()},
    "flat, by another name": {"values": FLAT, "label": [1, 2, 3]},
    "fixed size": {"x": pa.array(FLAT, pa.list_(pa.int16(), 12))},
    "with shapes": {"x": FLAT, "x_shape": [[1, 3, 2, 2]] * 3},
    "tensor": {"x": pa.FixedShapeTensorArray.from_numpy_ndarray(CUBES)},
    "struct": {"x": [{"data": row, "shape": [3, 2, 2]} for row in FLAT]},
    "files": {"x": list(map(npy, CUBES))},
    "views of lists": {"values": pa.array(FLAT, pa.list_view(pa.float32()))},
    "large views": {"values": pa.array(FLAT, pa.large_list_view(pa.float32()))},
    "nested views": {
        "values": pa.array(CUBES.tolist(), pa.list_view(pa.list_(pa.list_view(pa.float32()))))
    },
    "views of files": {"file": pa.array(map(npy, CUBES), pa.binary_view())},
    "files of one size": {"file": pa.array(map(npy, CUBES), pa.binary(len(npy(CUBES[0]))))},
    "a dictionary of files": {"file": pa.array(map(npy, CUBES)).dictionary_encode()},
    "files with paths": {"x": [{"bytes": npy(cube), "path": "p"} for cube in CUBES]},
}


@pytest.mark.parametrize("name", COLUMNS)
def test_parquet_columns(name):
    try:
        table(group=2, **COLUMNS[name])
    except pa.ArrowNotImplementedError:
        pytest.skip("this pyarrow cannot write views to Parquet")
    lite.batch.run(echo(), "in.parquet", "out")
    assert_same(results("out"), {f"in.parquet#{row}": CUBES[row][None] for row in range(3)})


def test_a_permuted_tensor_is_not_guessed_at():
    table(x=pa.FixedShapeTensorArray.from_numpy_ndarray(CUBES.transpose(0, 3, 1, 2)))
    assert lite.batch.run(echo(), "in.parquet", "out").failed == 3
    assert "permuted axes" in failures("out")["in.parquet#0"]


@pytest.mark.parametrize("extension", ["arrow.variable_shape_tensor", "unknown.to.pyarrow"])
def test_a_tensor_of_varying_shape_must_be_in_plain_order(extension):
    kind = pa.struct({"data": pa.list_(pa.float32()), "shape": pa.list_(pa.int32(), 3)})
    cells = [{"data": FLAT[0], "shape": [3, 2, 2]}]
    os.mkdir("in")
    for name, order in (("plain", [0, 1, 2]), ("permuted", [0, 2, 1])):
        notes = {"ARROW:extension:name": extension}
        notes["ARROW:extension:metadata"] = f'{{"permutation": {order}}}'
        schema = pa.schema([pa.field("x", kind, metadata=notes)])
        pq.write_table(pa.table({"x": cells}, schema), f"in/{name}.parquet")
    lite.batch.run(echo(), "in", "out")
    assert_same(results("out"), {"plain.parquet#0": CUBES[:1]})
    assert "permuted axes" in failures("out")["permuted.parquet#0"]


def test_a_tensor_of_ray_keeps_its_own_shape():
    notes = {"ARROW:extension:name": "ray.data.arrow_tensor_v2"}
    notes["ARROW:extension:metadata"] = "[2, 2, 3]"
    schema = pa.schema([pa.field("x", pa.large_list(pa.float32()), metadata=notes)])
    pq.write_table(pa.table({"x": FLAT}, schema), "in.parquet")
    lite.batch.run(echo(), "in.parquet", "out")
    assert results("out")["in.parquet#0"].shape == (1, 2, 2, 3)


def test_bad_rows_and_files_stop_no_others():
    os.mkdir("in")
    rows = [[[1, 2, 3]], None, [[1, None, 3]], [[1], [2, 3]], [[4, 5, 6]]]
    table("in/a.parquet", id=[10, 11, 12, 13, 14], a=rows, b=[[1.0, 1, 1]] * 5)
    saved("in", {"b.parquet": X})
    summary = lite.batch.run(difference(), "in", "out", key="id")
    assert (summary.total, summary.done, summary.failed) == (6, 2, 4)
    assert_same(results("out"), {10: X[:1], 14: X[1:]})
    reasons = failures("out")
    assert "is null" in reasons[11] and "nulls" in reasons[12] and "unequal" in reasons[13]
    assert "no readable Parquet" in reasons["b.parquet"]


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        (["a", "a"], 'two inputs have the key "a"'),
        (["a", None], "the key None in row 1"),
        ([0.5, 1], "neither text nor integers"),
        (pa.array([1, 2**63], pa.uint64()), "in row 1"),
    ],
)
def test_keys_must_name_rows(keys, reason):
    table(id=keys, x=X.tolist())
    with pytest.raises(lite.InvalidInput, match=reason):
        lite.batch.run(affine(), "in.parquet", "out", key="id")


def test_unclear_inputs_are_refused():
    table(a=X.tolist(), b=X.tolist())
    saved(".", {"a.npy": X})
    for model, inputs, key, reason in [
        (affine(), "in.parquet", None, 'needs one column "x"; it has "a", "b"'),
        (difference(), "in.parquet", "id", 'needs one column "id"'),
        (difference(), ".", None, "Parquet and other inputs"),
        (affine(), "a.npy", "id", "`key` names a column"),
    ]:
        with pytest.raises(lite.InvalidInput, match=reason):
            lite.batch.run(model, inputs, "out", key=key)


def test_rows_added_to_a_table():
    def write(*numbers):
        table(group=2, id=list(map(str, numbers)), x=[[n] * 3 for n in numbers])

    write(1, 3, 5)
    lite.batch.run(affine(), "in.parquet", "keyed", key="id")
    lite.batch.run(affine(), "in.parquet", "numbered")
    write(0, 1, 2, 3, 4, 5)
    assert lite.batch.run(affine(), "in.parquet", "keyed", key="id").done == 3
    expected = {str(n): np.full((1, 3), 2 * n + 1, np.float32) for n in range(6)}
    assert_same(results("keyed"), expected)
    with pytest.raises(lite.InvalidInput, match="has changed, and its rows have no `key`"):
        lite.batch.run(affine(), "in.parquet", "numbered")


def test_results_are_inputs():
    saved("in", {"a.npy": X, "b.npy": X.T})
    lite.batch.run(affine(), "in", "first")
    lite.batch.run(affine(), "first", "second", key="key")
    assert_same(results("second"), {"a.npy": 4 * X + 3, "b.npy": 4 * X.T + 3})
