"""Resizing, cropping and padding, on a file and in a graph, against OpenCV and Pillow."""

import contextlib
from unittest import mock

import cv2
import numpy as np
import onnxruntime
import PIL
import pytest
from PIL import Image, ImageOps

import lite
from lite.aot.runner import RuntimeNetwork
from lite.inputs.feeds import feed_from
from lite.inputs.room import Room
from lite.tools.packaging import packed
from test_pictures import DEEP, FLOATS, arrived, by_pillow, echo, pfm, png16

RANDOM = np.random.default_rng(0)
SIZE = (28, 20)  # width and height
# They are smaller and larger, thin, the input's own, and twice that, for which OpenCV averages.
SIDES = [(1, 1), (1, 50), (60, 1), (2, 3), (20, 28), (40, 56), (375, 500), (1201, 97)]
SIDES += [tuple(pair) for pair in RANDOM.integers(2, 160, (32, 2)).tolist()]
FILTERS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}
FRAMINGS = [{}, {"crop": True}, {"crop_ratio": 0.875}, {"crop_ratio": 0.95}, {"letterbox": 114}]
OPTIONS = [framing | {"resample": name} for name in (*FILTERS, "opencv") for framing in FRAMINGS]


def noise(height, width, channels=3):
    """Half of its values are black or white, so that a bicubic filter overshoots."""
    return RANDOM.integers(-128, 384, (height, width, channels)).clip(0, 255).astype(np.uint8)


def as_trained(x, size, resample, crop=False, crop_ratio=None, letterbox=None):
    def resized(width, height):
        if resample == "opencv":
            return cv2.resize(x, (width, height))
        return np.asarray(Image.fromarray(x).resize((width, height), FILTERS[resample]))

    (h, w), (width, height) = x.shape[:2], size
    if letterbox is not None:
        ratio = min(height / h, width / w)
        part = resized(max(int(w * ratio), 1), max(int(h * ratio), 1))
        whole = np.full((height, width, 3), letterbox, np.uint8)
        whole[: part.shape[0], : part.shape[1]] = part
        return whole
    if crop and resample != "opencv":
        return np.asarray(ImageOps.fit(Image.fromarray(x), size, FILTERS[resample]))
    if not (crop or crop_ratio):
        return resized(width, height)
    across, down = (int(n / (crop_ratio or 1)) for n in size)
    is_tall = w * down <= h * across
    whole = resized(across, int(across * h / w)) if is_tall else resized(int(down * w / h), down)
    top, left = round((whole.shape[0] - height) / 2), round((whole.shape[1] - width) / 2)
    return whole[top : top + height, left : left + width]


def as_pillow_13():
    """That release resizes a tall picture's columns first, and so does a graph."""
    resize = Image.Image.resize

    def in_two_steps(picture, size, resample, box=None):
        (width, height), (left, top, right, bottom) = picture.size, box or (0, 0, *picture.size)
        if height - size[1] <= max(2 * (width - size[0]), 0):
            return resize(picture, size, resample, box)
        columns = resize(picture, (width, size[1]), resample, (0, top, width, bottom))
        return resize(columns, size, resample, (left, 0, right, size[1]))

    is_older = int(PIL.__version__.partition(".")[0]) < 13
    return mock.patch.object(Image.Image, "resize", in_two_steps if is_older else resize)


def taking_pictures(shape, dtype="float32", order="rgb", **options):
    return packed(echo(shape, dtype), {}, pictures=options, picture_input=order)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_file_and_each_graph_give_the_pixels_of_training(options, tmp_path):
    shape = (*SIZE[::-1], 3)
    model = taking_pictures(shape, channels="rgb", **options)
    lite.export(model, tmp_path / "m.onnx")
    lite.compile(model, tmp_path / "m.lite")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx", providers=["CPUExecutionProvider"])
    network = lite.Network(model)
    with RuntimeNetwork((tmp_path / "m.lite").read_bytes()) as runtime:
        for x in (noise(*sides) for sides in SIDES):
            feed = {"x": x[None]}
            routes = {
                "file": arrived(by_pillow(x, "BMP"), shape, channels="rgb", **options),
                "pack": network.run(feed)["y"][0],
                "export": session.run(None, feed)[0][0],
                "runtime": runtime.run(feed)["y"][0],
            }
            if x.size < 300:
                routes["fixed"] = lite.Network(model.with_io({"x": (1, *x.shape)})).run(feed)["y"][
                    0
                ]
            for route, got in routes.items():
                with contextlib.nullcontext() if route == "file" else as_pillow_13():
                    expected = as_trained(x, SIZE, **options)
                np.testing.assert_array_equal(got, expected, f"{route} on {x.shape}")


@pytest.mark.parametrize("resample", ["opencv", "bilinear", "bicubic"])
@pytest.mark.parametrize(
    "sides", [(375, 500), (500, 333), (3000, 4000), (257, 256), (100, 75), (685, 320)]
)
def test_resize_256_and_center_crop_224_at_full_size(resample, sides):
    x, options = noise(*sides), {"resample": resample, "crop_ratio": 0.875}
    mean, scale = [103.5, 116.3, 123.7], [57.4, 57.1, 58.4]
    told = options | {"channels": "bgr", "mean": mean, "scale": scale}
    expected = ((as_trained(x, (224, 224), **options)[..., ::-1] - mean) / scale).transpose(2, 0, 1)
    on_file = feed_from(by_pillow(x, "BMP"), echo((3, 224, 224)).inputs, lite.Pictures(**told))["x"]
    in_graph = lite.Network(taking_pictures((3, 224, 224), **told)).run({"x": x[None]})["y"]
    np.testing.assert_allclose([on_file[0], in_graph[0]], [expected] * 2, atol=1e-6)


@pytest.mark.parametrize("resample", ["opencv", "bicubic"])
@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize(("dtype", "mean"), [("uint8", []), ("int8", [128]), ("float16", [0.5])])
def test_batches_of_any_channels_and_type_come_as_their_files_do(resample, channels, dtype, mean):
    options = {"resample": resample, "channels": "bgr", "mean": mean, "letterbox": 7}
    shape, batch = (9, 11, channels), np.stack([noise(30, 17, channels) for _ in range(3)])
    files = [by_pillow(x.squeeze(), "PNG") for x in batch]
    expected = [arrived(file, shape, dtype, **options) for file in files]
    swapped = batch[..., [2, 1, 0, 3][:channels]] if channels > 1 else batch
    for order, x in (("rgb", batch), ("bgr", swapped)):
        got = lite.Network(taking_pictures(shape, dtype, order, **options)).run({"x": x})["y"]
        np.testing.assert_array_equal(got, expected, strict=True)


def test_deep_pictures_are_resized_as_opencv_does():
    options = {"resample": "opencv", "channels": "rgb", "depth": "any"}
    got = arrived(pfm(FLOATS, "<"), (13, 4, 3), **options)
    np.testing.assert_allclose(got, cv2.resize(FLOATS, (4, 13)), atol=0.02)
    got = arrived(png16(DEEP[..., :3]), (13, 4, 3), "uint16", **options)
    np.testing.assert_allclose(got, cv2.resize(DEEP[..., :3].copy(), (4, 13)), atol=1)


def test_a_bicubic_filter_stays_within_16_bits():
    edge = np.array([[[0], [0], [65535], [65535]]], np.uint16)
    got = arrived(png16(edge), (2, 16, 1), "uint16", resample="bicubic")[0, :, 0]
    assert (got[0], got[-1]) == (0, 65535) and (np.diff(got.astype(int)) >= 0).all()


def test_a_thin_picture_cannot_grow_past_the_limits_before_its_crop():
    thin, inputs = by_pillow(noise(1, 2000), "BMP"), echo((3, 224, 224)).inputs
    options = lite.Pictures(channels="rgb", crop_ratio=0.875)
    with pytest.raises(lite.InvalidInput, match=r"before its crop.*89,478,485"):
        feed_from(thin, inputs, options)
    with pytest.raises(lite.InvalidInput, match=r"before its crop.*max_pixels"):
        feed_from(thin, inputs, options, Room(2**20, 2**20, 2**20))


@pytest.mark.parametrize(
    "options",
    [
        {"resample": "lanczos"},
        {"crop_ratio": 0},
        {"crop_ratio": 256},
        {"crop_ratio": "0.9"},
        {"letterbox": 256},
        {"letterbox": True},
        {"letterbox": 0, "crop": True},
        {"letterbox": 0, "crop_ratio": 0.9},
        {"letterbox": 0, "size": ()},
    ],
    ids=str,
)
def test_wrong_options_are_refused_by_name(options):
    with pytest.raises(lite.InvalidInput, match=next(iter(options))):
        arrived(by_pillow(noise(5, 5), "BMP"), (8, 8, 3), channels="rgb", **options)
