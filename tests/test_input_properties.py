"""Seeded arrays survive every form of `--input`, and a damaged form gets an error of lite's own."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lite
from dumps import Writer
from lite_cli.commands import RUN
from lite_cli.feeds import make_feeds
from lite_cli.options import Options

DTYPES = "float32 float16 int32 int16 int8 uint16 uint8 bool".split()
NAMES = ["data", "a:b", "é x", "1"]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def arrived(text, name, shape, dtype):
    w = Writer()
    model = lite.Model(w.v2(y=w.op("Identity", None, w.input(name, shape, dtype))))
    flags = RUN.make_context("lite-run", ["m.mge", f"--input={text}", "--channels=rgb"]).params
    return make_feeds(model, Options(**flags))[0][name]


def random_array(dice):
    """Any bits, so that the extremes of each type occur."""
    dtype, shape = np.dtype(dice.choice(DTYPES)), dice.integers(1, 4, dice.integers(1, 5))
    bits = dice.integers(2 if dtype.kind == "b" else 256, size=shape.prod() * dtype.itemsize)
    array = bits.astype(np.uint8).view(dtype).reshape(shape)
    return np.nan_to_num(array, nan=0) if dtype.kind == "f" else array


def stored(dice, array):
    """As another program may hold it: wider, in the other byte order, or by columns."""
    dtype = np.dtype(dice.choice([array.dtype.name, "float64"])).newbyteorder(dice.choice([*"<>"]))
    return array.astype(dtype, order=dice.choice([*"CF"]))


def in_memory(save, *arguments, **more):
    save(file := io.BytesIO(), *arguments, **more)
    return file.getvalue()


def as_literal(dice, name, array):
    text = json.dumps((array * 1).tolist(), separators=(dice.choice([",", ", ", " ,"]), ":"))
    return None, text[1:-1].encode()


def as_npy(dice, name, array):
    return "x.npy", in_memory(np.save, stored(dice, array))


def as_npz(dice, name, array):
    save = dice.choice([np.savez, np.savez_compressed])
    return "x.npz", in_memory(save, **{name: stored(dice, array), "other": array[:0]})


def as_json(dice, name, array):
    item = {"shape": array.shape, "type": array.dtype.name, "raw": array.ravel().tolist()}
    text = json.dumps({name: item}, indent=dice.choice([None, 1]), ensure_ascii=False)
    return "x.json", text.encode(dice.choice(["utf-8", "utf-8-sig", "utf-16"]))


def as_picture(dice, name, array):
    suffix = dice.choice(["png", "ppm"])
    return f"x.{suffix}", in_memory(Image.fromarray(array[0]).save, suffix)


def trials(form):
    dice = np.random.default_rng(0)
    for _ in range(60):
        name, array = str(dice.choice(NAMES)), random_array(dice)
        if form is as_picture:
            array = dice.integers(256, size=(1, *dice.integers(5, 9, 2), 3), dtype=np.uint8)
        yield dice, name, array, *form(dice, name, array)


def given(name, array, path, data):
    if path is not None:
        Path(path).write_bytes(data)
    value = path or data.decode(errors="replace").replace("\0", "")
    return arrived(f"{name}:{value}", name, array.shape, array.dtype)


FORMS = [as_literal, as_npy, as_npz, as_json, as_picture]


@pytest.mark.parametrize("form", FORMS)
def test_an_array_arrives_unchanged(form):
    for _, name, array, path, data in trials(form):
        np.testing.assert_array_equal(given(name, array, path, data), array, strict=True)


def damaged(dice, data):
    pieces = [b"", b"", *b"[ ] { } , . - e 9 0 ; : \" ' \\ \xff 1e999".split()]
    piece = pieces[dice.integers(len(pieces))] * int(dice.choice([1, 1, 1, 30, 5000]))
    at = dice.integers(len(data))
    return data[:at] + piece + data[at + dice.choice([0, 1, 3, len(data)]) :]


@pytest.mark.parametrize("form", FORMS)
def test_a_damaged_form_is_read_or_refused_in_one_line(form):
    refused = 0
    for dice, name, array, path, data in trials(form):
        for _ in range(4):
            try:
                assert given(name, array, path, damaged(dice, data)).dtype == array.dtype
            except (lite.InvalidInput, OSError) as error:
                assert "\n" not in str(error)
                refused += 1
    assert 60 < refused < 240


def test_a_value_that_would_change_is_refused():
    dice = np.random.default_rng(0)
    for _ in range(300):
        dtype = np.dtype(dice.choice(DTYPES[2:-1]))
        limits = np.iinfo(dtype)
        number = int(dice.choice([limits.min, limits.max])) + dice.choice([-1, -0.5, 0, 0.5, 1])
        text = f"x:{dice.choice([number, f'{number:.12e}'])}"
        if number % 1 == 0 and limits.min <= number <= limits.max:
            assert arrived(text, "x", (1,), dtype).tolist() == [number]
        else:
            with pytest.raises(lite.InvalidInput, match="cannot hold"):
                arrived(text, "x", (1,), dtype)
