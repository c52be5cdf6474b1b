"""A picture's order of colours, depth and channels are stated or settled, and never guessed."""

import io
import json
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lite
from batches import failures, results, saved
from command_line import fails, in_process, succeeds
from lite.inputs.samples import input_files, read_samples
from servers import serving
from test_pictures import DEEP, FLOATS, RGB, WHOLE, arrived, by_pillow, echo, pfm, png16, tiff

FOUR = np.dstack([RGB, RGB[..., 0] % 3 * 100])
GREY = RGB[..., :1]
COLOUR = Image.fromarray(RGB)


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def encoded(picture, kind, **more):
    picture.save(file := io.BytesIO(), kind, **more)
    return file.getvalue()


def assert_arrives(data, expected, dtype="float32", **options):
    np.testing.assert_array_equal(arrived(data, expected.shape, dtype, **options), expected)


def assert_refused(words, data, shape, dtype="float32", **options):
    with pytest.raises(lite.InvalidInput, match=words):
        arrived(data, shape, dtype, **options)


IN_COLOUR = {
    **{kind: encoded(COLOUR, kind) for kind in ("PNG", "JPEG", "BMP", "WEBP")},
    **{m: encoded(COLOUR.convert(m), "TIFF") for m in ("RGBA", "P", "PA", "CMYK", "YCbCr", "LAB")},
}


@pytest.mark.parametrize("name", IN_COLOUR)
def test_three_channels_need_their_order(name):
    data = IN_COLOUR[name]
    assert_refused("`channels`.*zoos use BGR", data, RGB.shape)
    expected = np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))
    assert_arrives(data, expected, channels="rgb")
    assert_arrives(data, expected[..., ::-1], channels="bgr")


def test_deep_colour_needs_its_order_too():
    assert_refused("`channels`", png16(DEEP), RGB.shape, depth=16)
    assert_refused("`channels`", pfm(FLOATS, "<"), RGB.shape, depth="float")


def test_a_ppm_comes_in_its_own_order_unless_told():
    assert_arrives(by_pillow(RGB, "PPM"), RGB)
    assert_arrives(by_pillow(RGB, "PPM"), RGB[..., ::-1], channels="bgr")


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("mode", ["L", "LA", "P"])
def test_grey_needs_no_order(mode, channels):
    data = encoded(Image.fromarray(GREY[..., 0]).convert(mode), "PNG")
    assert_arrives(data, GREY.repeat(channels, 2))


def test_one_bit_is_black_and_white():
    assert_arrives(by_pillow(GREY[..., 0] > 99, "PNG"), (GREY > 99) * 255)


@pytest.mark.parametrize("name", [name for name in IN_COLOUR if name not in ("P", "PA")])
def test_one_channel_gets_the_brightness(name):
    colours = np.asarray(Image.open(io.BytesIO(IN_COLOUR[name])).convert("RGB"))
    got = arrived(IN_COLOUR[name], GREY.shape)[..., 0]
    np.testing.assert_allclose(got, colours @ [0.299, 0.587, 0.114], atol=0.51)


def test_a_palette_of_colours_may_be_a_map_of_labels():
    labels = Image.fromarray(np.uint8([[0, 1]]))
    labels.putpalette([0, 0, 0, 128, 0, 0])
    assert_refused("brightness or its indices", encoded(labels, "PNG"), (1, 2, 1))
    assert_arrives(encoded(labels, "PNG"), np.array([[[0], [38]]]), channels="rgb")


@pytest.mark.parametrize(
    ("values", "depth"),
    [
        (DEEP[..., :1], 16),
        (DEEP[..., :1].view(np.int16), 16),
        (FLOATS[..., :1], "float"),
        (WHOLE, "float"),
    ],
    ids=["uint16", "int16", "float32", "int32"],
)
def test_more_than_8_bits_need_a_depth(values, depth):
    data = tiff(values, "<")
    assert_refused(f"give `depth` {depth}", data, values.shape)
    assert_arrives(data, values, depth=depth)
    assert_refused("`depth` is", data, values.shape, depth=16 if depth == "float" else "float")
    assert_refused("8-bit values", by_pillow(GREY[..., 0], "PNG"), GREY.shape, depth=depth)
    if values.dtype.kind != "f":
        assert_arrives(data, values, values.dtype.name)


def test_a_depth_of_8_brings_pictures_to_that_range():
    for data in (png16(GREY.astype(np.uint16) * 257), by_pillow(GREY[..., 0], "PNG")):
        assert_arrives(data, GREY, depth=8)
    assert_arrives(b"P2 2 1 1023\n0 1023\n", np.array([[[0], [255]]]), depth=8)
    assert_refused("`depth` is 8", tiff(FLOATS[..., :1], "<"), GREY.shape, depth=8)


def test_a_depth_of_16_keeps_the_values_for_bytes_too():
    assert_arrives(png16(GREY), GREY, "uint8", depth=16)
    assert_refused("cannot hold", png16(DEEP[..., :1]), GREY.shape, "uint8", depth=16)


WITH_FOURTH = {
    "PNG": (by_pillow(FOUR, "PNG"), FOUR),
    "16-bit PNG": (png16(DEEP), DEEP),
    "grey PNG": (by_pillow(FOUR[..., 2:], "PNG"), FOUR[..., [2, 2, 2, 3]]),
    "grey TIFF": (tiff(FOUR[..., 2:], "<", more={262: 1, 338: 1}), FOUR[..., [2, 2, 2, 3]]),
    **{
        f"{values.dtype} TIFF, {role}, {z}": (tiff(values, "<", z, {338: number}), values)
        for values in (FOUR, DEEP)
        for number, role in enumerate(["a band", "associated alpha", "alpha"])
        for z in (False, True)
    },
}


@pytest.mark.parametrize("name", WITH_FOURTH)
def test_a_fourth_channel_is_data_or_is_dropped(name):
    data, values = WITH_FOURTH[name]
    assert_arrives(data, values, depth="any")
    assert_arrives(data, values[..., [2, 1, 0, 3]], depth="any", channels="bgr")
    assert_arrives(data, values[..., :3], depth="any", channels="rgb")


def test_the_transparency_of_a_palette_is_dropped_too():
    picture = Image.fromarray(np.uint8([[0, 1]]))
    picture.putpalette([1, 2, 3, 4, 5, 6])
    data = encoded(picture, "PNG", transparency=b"\0\7")
    assert_arrives(data, np.array([[[1, 2, 3], [4, 5, 6]]]), channels="rgb")
    assert_arrives(data, np.array([[[1, 2, 3, 0], [4, 5, 6, 7]]]))


@pytest.mark.parametrize("crop", [False, True])
def test_a_resize_keeps_the_colours_under_a_fourth_channel_of_0(crop):
    flat = np.full((9, 12, 4), [200, 100, 50, 0], np.uint8)
    assert_arrives(by_pillow(flat, "PNG"), flat[:3, :3], crop=crop)


def test_a_fourth_channel_is_not_made_up():
    for data in (IN_COLOUR["PNG"], IN_COLOUR["CMYK"], png16(DEEP[..., :3]), b"P5 1 1 255\na"):
        assert_refused("the input has 4 channels", data, FOUR.shape, depth="any")


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "TIFF"])
def test_several_frames_are_refused(kind):
    data = encoded(COLOUR, kind, save_all=True, append_images=[COLOUR.rotate(180)])
    assert_refused("several frames", data, RGB.shape, channels="rgb")


def test_a_preview_is_no_frame():
    more = {"save_all": True, "append_images": [COLOUR.reduce(2)]}
    marked = encoded(COLOUR, "TIFF", tiffinfo={254: 1}, **more)
    assert_arrives(marked, RGB, channels="rgb")
    first = arrived(IN_COLOUR["JPEG"], RGB.shape, channels="rgb")
    assert_arrives(encoded(COLOUR, "MPO", **more), first, channels="rgb")


# How a camera stores an upright picture, for each EXIF orientation from 1 to 8.
TURNED = [RGB[::a, ::b] for a, b in [(1, 1), (1, -1), (-1, -1), (-1, 1)]]
TURNED += [values.transpose(1, 0, 2) for values in TURNED]


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_is_turned_upright(kind, orientation):
    (exif := Image.Exif())[274] = orientation
    assert_arrives(by_pillow(TURNED[orientation - 1], kind, exif=exif), RGB, channels="rgb")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize(
    "odd",
    [(282, 2, 3, b"72"), (282, 1, 1, b"H"), (271, 3, 1, b"\1"), (34665, 4, 1, b"\xff\xff")],
    ids=["text for a number", "a byte for a fraction", "a number for text", "a wrong offset"],
)
def test_a_mistyped_exif_tag_does_no_harm(kind, odd):
    tags = [(274, 3, 1, b"\6"), odd, (296, 3, 1, b"\2")]
    entries = b"".join(struct.pack("<HHI4s", *tag) for tag in tags)
    exif = b"Exif\0\0II*\0\x08\0\0\0\3\0" + entries + bytes(4)
    stored = arrived(encoded(COLOUR, kind), RGB.shape, channels="rgb")
    assert_arrives(encoded(COLOUR, kind, exif=exif), np.rot90(stored, -1), channels="rgb")


def test_every_command_reads_a_picture_alike():
    (model := echo(RGB.shape)).save("m.mge")
    Path("in").mkdir()
    for name in ("a", "b"):
        Path(f"in/{name}.png").write_bytes(data := png16(DEEP))
    options, expected = {"channels": "bgr", "depth": 16}, np.float32(DEEP[None, ..., 2::-1])
    flags = ["--channels", "bgr", "--depth", 16]
    np.savez("expected.npz", y=expected)

    succeeds("m.mge", "--input", "in/a.png", "--save-outputs", "run.npz", *flags)
    in_process("batch", "m.mge", "in", "-o", "out", *flags)
    exact = ["--expect", "expected.npz", "--tolerance", 0]
    assert "all agree" in in_process("verify", "m.mge", "--input", "in/a.png", *exact, *flags)
    with serving("m.mge", *flags) as server, np.load("run.npz") as run:
        found = [run["y"], results("out")["a.png"], server.request("/", data)[1]["y"]]
    found.append(lite.batch.Predictor(model, pictures=options)({"x": [data]})["y"])
    found += [read("in", model, {}, options)[0]["x"] for read in (read_samples, input_files)]
    for values in found:
        np.testing.assert_array_equal(values, expected)


@pytest.mark.parametrize(
    "command",
    [
        "profile --input in/a.png",
        "tune --input in/a.png",
        "tune --int8 in",
        "verify --against-device cpu --input in/a.png",
        "verify --against-device cpu --inputs in",
        "export -o m.onnx --qdq --input in/a.png",
        "batch in -o out",
    ],
)
def test_every_command_asks_for_what_is_open(command):
    echo(RGB.shape).save("m.mge")
    Path("in").mkdir()
    for name in ("a", "b"):
        Path(f"in/{name}.png").write_bytes(png16(DEEP))
    name, *flags = command.split()
    assert "give --channels" in in_process(name, "m.mge", *flags, "--depth", 16, status=1)
    assert "give --depth" in in_process(name, "m.mge", *flags, "--channels", "rgb", status=1)


def test_a_run_and_a_server_ask_too():
    echo(RGB.shape).save("m.mge")
    Path("a.png").write_bytes(IN_COLOUR["PNG"])
    assert "give --channels" in fails("m.mge", "--input", "a.png")
    with serving("m.mge") as server:
        status, answer = server.request("/", IN_COLOUR["PNG"])
    assert status == 400 and "zoos use BGR" in answer["error"]


def test_a_job_resumes_once_the_open_options_are_stated():
    saved("in", {"array.npy": RGB})
    Path("in/deep.png").write_bytes(png16(DEEP))
    model = echo(RGB.shape)
    assert lite.batch.run(model, "in", "out").done == 1
    assert "`channels`" in failures("out")["deep.png"]
    # These are the fields that release 0.1.0 recorded, so its jobs resume in the same way.
    job = json.loads(Path("out/_job.json").read_text())["job"]
    assert job["channels"] == "rgb" and "depth" not in job
    summary = lite.batch.run(model, "in", "out", pictures={"channels": "rgb", "depth": 16})
    assert (summary.skipped, summary.done) == (1, 1)
    for other in ({"channels": "bgr", "depth": 16}, {"channels": "rgb", "depth": 8}):
        with pytest.raises(lite.InvalidInput, match="another job"):
            lite.batch.run(model, "in", "out", pictures=other)
