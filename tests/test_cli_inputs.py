"""`--input`: untidy files give the values of a clean one, or a message with the cause."""

import io
import json

import numpy as np
import pytest
from PIL import Image

from command_line import fails, lite_run
from dumps import Writer

VALUES = np.arange(6, dtype=np.float32).reshape(2, 3)
RGB = np.random.default_rng(0).integers(256, size=(5, 6, 3), dtype=np.uint8)
GREY = RGB[..., 0]


@pytest.fixture
def echo(tmp_path):
    """Gives what arrives in a model whose output is its input."""

    def model(shape, dtype="float32"):
        w = Writer()
        (tmp_path / "m.mge").write_bytes(
            w.v2(y=w.op("Identity", None, w.input("data", shape, dtype)))
        )
        return tmp_path / "m.mge"

    def arrived(value, *flags, shape=(2, 3), dtype="float32"):
        saved = tmp_path / "out.npz"
        done = lite_run(model(shape, dtype), "--input", value, "--save-outputs", saved, *flags)
        assert done.returncode == 0, done.stderr
        with np.load(saved) as outputs:
            return outputs["y"]

    arrived.model = model
    return arrived


def written(save, *arguments, **more):
    file = io.BytesIO()
    save(file, *arguments, **more)
    return file.getvalue()


def png(array, **more):
    return written(Image.fromarray(array).save, "PNG", **more)


JSON = json.dumps({"data": {"shape": [2, 3], "type": "int", "raw": [*range(6)]}}, indent=1)
ARRAYS = {
    "fortran.npy": written(np.save, np.asfortranarray(VALUES)),
    "big endian.NPY": written(np.save, VALUES.astype(">f4")),
    "a:b;größe.npy": written(np.save, VALUES.astype(np.float64)),
    "named.npz": written(np.savez_compressed, data=VALUES),
    "points.json": JSON.replace("2,", "2.0,").encode(),
    "bom.JSON": ("\ufeff" + JSON.replace("\n", "\r\n")).encode(),
}


@pytest.mark.parametrize("name", ARRAYS)
def test_array_files(echo, tmp_path, name):
    (tmp_path / name).write_bytes(ARRAYS[name])
    prefix = "data:" if "big" in name else ""
    np.testing.assert_array_equal(echo(f"{prefix}{tmp_path / name}"), VALUES, strict=True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("data:1,2", [1, 2]), ("[1,2]", [[1, 2]]), ("data:[1,-.5],[3.,4];", [[1, -0.5], [3, 4]])],
)
def test_literals(echo, text, expected):
    assert echo(text).tolist() == expected


def test_a_shape_gets_seeded_data(echo):
    values = echo("data:{4, 5}")
    assert values.shape == (4, 5) and values.std() > 0.5


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6  # shown after a quarter turn to the right
    return png(np.rot90(RGB).copy(), exif=exif)


PICTURES = {
    "plain.PNG": (png(RGB), RGB),
    "opaque.png": (png(np.dstack([RGB, np.full_like(GREY, 255)])), RGB),
    "clear.png": (png(np.dstack([RGB, np.zeros_like(GREY)])), RGB),
    "grey.png": (png(GREY), np.dstack([GREY] * 3)),
    "deep.png": (png(GREY.astype(np.uint16) * 257), np.dstack([GREY] * 3)),
    "turned.png": (turned(), RGB),
    "comments.ppm": (b"P6\n# a\n6 5 # b\n255\n" + RGB.tobytes(), RGB),
    "flat.JPG": (written(Image.new("L", (60, 50), 128).save, "JPEG"), np.full_like(RGB, 128)),
}


@pytest.mark.parametrize("name", PICTURES)
def test_pictures(echo, tmp_path, name):
    data, expected = PICTURES[name]
    (tmp_path / name).write_bytes(data)
    got = echo(tmp_path / name, "--channels", "rgb", shape=(1, 5, 6, 3), dtype="uint8")
    np.testing.assert_array_equal(got, expected[None], strict=True)


def test_a_pgm_keeps_its_size(echo, tmp_path):
    (tmp_path / "p.pgm").write_bytes(b"P5 6 5 255\n" + GREY.tobytes())
    assert (echo(tmp_path / "p.pgm", shape=(1, 9, 9, 1))[0, ..., 0] == GREY).all()


def test_picture_options(echo, tmp_path):
    (tmp_path / "p.png").write_bytes(png(RGB))
    flags = "--size keep --layout NCHW --channels bgr --mean 1,2,3 --scale 2".split()
    expected = ((RGB[..., ::-1] - [1, 2, 3]) / 2).transpose(2, 0, 1)
    assert (echo(tmp_path / "p.png", *flags, shape=(1, 3, 9, 3)) == expected).all()
    centre = echo(tmp_path / "p.png", "--size", "2x5", "--crop", "--channels=rgb", shape=(9, 9, 3))
    assert (centre == RGB[:, 2:4]).all()
    assert "--layout" in fails(echo.model((1, 3, 9, 3)), "--input", tmp_path / "p.png")


class Trap:
    def __reduce__(self):
        return print, ("unpickled",)


BAD = {
    "objects.npy": (written(np.save, np.array([Trap()])), "Python objects"),
    "objects.npz": (written(np.savez, data=np.array([Trap()])), "Python objects"),
    "cut.npy": (ARRAYS["fortran.npy"][:-3], "no readable numpy file"),
    "fractions.npy": (written(np.save, VALUES / 2), "cannot hold its value 0.5"),
    "large.npy": (written(np.save, np.int64([256])), "cannot hold its value 256"),
    "words.npy": (written(np.save, np.array(["a"])), "not real numbers"),
    "short.json": (JSON.replace("3", "4", 1).encode(), "6 values"),
    "list.json": (b"[1]", '"shape"'),
    "cut.png": (png(RGB)[:60], "no readable picture"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_files(echo, tmp_path, name):
    data, cause = BAD[name]
    (tmp_path / name).write_bytes(data)
    assert cause in fails(echo.model((1, 5, 6, 3), "uint8"), "--input", tmp_path / name)
