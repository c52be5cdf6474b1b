"""Each kind of picture file gives the values that it stores. Deep ones are written by hand."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import lite
from batches import failures, results
from dumps import Writer
from lite.batch import Pictures
from lite.inputs.feeds import feed_from

RANDOM = np.random.default_rng(0)
RGB = RANDOM.integers(2**8, size=(5, 6, 3), dtype=np.uint8)
DEEP = RANDOM.integers(2**16, size=(5, 6, 4), dtype=np.uint16)
WHOLE = RANDOM.integers(-(2**24), 2**24, size=(5, 6, 1), dtype=np.int32)
FLOATS = RANDOM.standard_normal((5, 6, 3), np.float32) * 1e4
AS_STORED = {"channels": "rgb", "depth": "any"}


def echo(shape, dtype="float32"):
    w = Writer()
    return lite.Model(w.v2(y=w.op("Identity", None, w.input("x", (1, *shape), dtype))))


def arrived(data, shape, dtype="float32", **options):
    return feed_from(data, echo(shape, dtype).inputs, Pictures(layout="nhwc", **options))["x"][0]


def by_pillow(values, kind, **more):
    Image.fromarray(values).save(file := io.BytesIO(), kind, **more)
    return file.getvalue()


def png16(values, size=None):
    def chunk(kind, data):
        body = kind + data
        return struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body))

    colour = {1: 0, 2: 4, 3: 2, 4: 6}[values.shape[2]]
    header = struct.pack(">IIBBxxx", *(size or values.shape[1::-1]), 16, colour)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    chunks = chunk(b"IHDR", header), chunk(b"IDAT", rows), chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


def tiff(values, order, deflate=False, more=()):
    """`more` has other tags by number, each of one short value."""
    height, width, bands = values.shape
    data = values.astype(values.dtype.newbyteorder(order)).tobytes()
    data = zlib.compress(data) if deflate else data
    tags = {256: width, 257: height, 258: 8 * values.itemsize, 259: 8 if deflate else 1}
    tags |= {262: 1 if bands == 1 else 2, 273: 0, 277: bands, 278: height, 279: len(data)}
    tags = dict(sorted((tags | {339: " uif".index(values.dtype.kind)} | dict(more)).items()))
    tags[273] = 14 + 12 * len(tags)
    head = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, len(tags))
    entries = (struct.pack(f"{order}HHIHxx", tag, 3, 1, value) for tag, value in tags.items())
    return head + b"".join(entries) + bytes(4) + data


def pfm(values, order):
    header = f"P{'F' if values.shape[2] == 3 else 'f'}\n6 5\n{'-' * (order == '<')}1.0\n"
    return header.encode() + values[::-1].astype(f"{order}f4").tobytes()


FILES = {
    "a.bmp": (by_pillow(RGB, "BMP"), RGB),
    "a.webp": (by_pillow(RGB, "WEBP", lossless=True), RGB),
    "a.tif": (by_pillow(RGB, "TIFF", compression="tiff_lzw"), RGB),
    "a.ppm": (b"P6 6 5 # a\n65535\n" + DEEP[..., :3].astype(">u2").tobytes(), DEEP[..., :3]),
    "a.pgm": (b"P2 2 1 1023\n0 1000\n", np.array([[[0], [1000]]])),
    "low.pgm": (b"P5 2 1 100\n\x32\x64\n", np.array([[[50], [100]]])),
    "low.ppm": (b"P6 6 5 15\n" + (RGB // 16).tobytes(), RGB // 16),
    "low text.pgm": (b"P2 2 1 100\n50 100\n", np.array([[[50], [100]]])),
    "32 bits.tif": (tiff(WHOLE, "<"), WHOLE),
    **{f"{n}.png": (png16(DEEP[..., :n]), DEEP[..., :n]) for n in (1, 3, 4)},
    **{
        f"{n}{o == '<'}.pfm": (pfm(FLOATS[..., :n], o), FLOATS[..., :n])
        for n in (1, 3)
        for o in "<>"
    },
    **{
        f"{values.dtype}x{values.shape[2]} {order == '<'} {z}.tiff": (
            tiff(values, order, z),
            values,
        )
        for values in (DEEP[..., :1], DEEP[..., :3], DEEP[..., :1].view(np.int16), FLOATS[..., :1])
        for order in "<>"
        for z in (False, True)
    },
}


@pytest.mark.parametrize("name", FILES)
def test_values_are_kept(name):
    data, values = FILES[name]
    np.testing.assert_array_equal(arrived(data, values.shape, **AS_STORED), values)


def test_a_batch_takes_every_kind(tmp_path):
    colour = {name: file for name, file in FILES.items() if file[1].shape[2] == 3}
    (folder := tmp_path / "in").mkdir()
    for name, (data, _) in colour.items():
        (folder / name).write_bytes(data)
    (folder / "text.png").write_text("words")
    lite.batch.run(echo((5, 6, 3)), folder, tmp_path / "out", pictures=AS_STORED)
    assert {name: y[0].tolist() for name, y in results(tmp_path / "out").items()} == {
        name: values.tolist() for name, (_, values) in colour.items()
    }
    assert "no numpy file or picture" in failures(tmp_path / "out")["text.png"]


def test_deep_pictures_are_resized_and_normalised():
    flat = np.full((9, 9, 3), [1000, 40001, 65535], np.uint16)
    got = arrived(png16(flat), (2, 3, 3), channels="bgr", depth=16, mean=[1], scale=[2])
    np.testing.assert_allclose(got, np.full((2, 3, 3), [32767, 20000, 499.5]), rtol=1e-6)


def test_an_input_of_bytes_gets_a_16_bit_picture_in_its_range():
    data = png16(RGB.astype(np.uint16) * 257)
    assert (arrived(data, RGB.shape, "uint8", channels="rgb") == RGB).all()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (png16(DEEP, (10_000, 10_000)), "the limit is 89,478,485"),
        (png16(DEEP, (10**6, 10**6)), "89,478,485"),
        (b"PF 99999 99999 -1\n", "the limit is 89,478,485"),
        (pfm(FLOATS, "<")[:-1], "exactly 360 bytes"),
        (pfm(FLOATS, "<").replace(b"\n", b"\r\n", 3), "exactly 360 bytes"),
        (b"P2 1 1 1023\n1024", "over its maximum"),
        (b"P5 2 1 100\n\x32\x65", "over its maximum"),
        (b"P5 2 1 255\r\n\x32\n", "exactly 2 bytes"),
        (b"P5 2 1 255\nab" * 2, "exactly 2 bytes"),
        (b"P5 2 1 0\n\0\0", "maximum is not"),
        (b"P5 2 x 100\nab", "header is damaged"),
        (tiff(DEEP[..., :1], "<", more={262: 0}), "0 is white"),
        (tiff(RGB[..., :2], "<", more={262: 1, 338: 0}), "several bands of grey"),
        (tiff(FLOATS, "<"), "colour in floats"),
        (FILES["a.bmp"][0][:70], "no readable picture"),
    ],
    ids=range(15),
)
def test_refusals(data, words):
    with pytest.raises(lite.InvalidInput, match=words):
        arrived(data, (5, 6, 3))
