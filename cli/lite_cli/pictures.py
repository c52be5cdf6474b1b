"""A picture file as an input."""

import warnings

import numpy as np
from PIL import Image, ImageOps

import lite
from lite.errors import quoted, quoted_path
from lite_cli.arrays import Array
from lite_cli.old_flags import note
from lite_cli.options import Options

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def _opened(path: str) -> tuple[Image.Image, bool]:
    """Upright, with 8 bits to a value; and whether it is a PPM or PGM file."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with Image.open(path, formats=["PNG", "JPEG", "PPM"]) as file:
                picture, is_raw = ImageOps.exif_transpose(file), file.format == "PPM"
    except Exception as error:  # the decoders raise many kinds
        raise lite.InvalidInput(
            f"{quoted_path(path)} is no readable picture: {quoted(error)}"
        ) from None
    if picture.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
        picture = Image.fromarray(np.rint(np.asarray(picture) / 257).astype(np.uint8))
    return picture, is_raw


def _layout(info: lite.TensorInfo, given: str | None) -> str:
    if len(info.shape) not in (3, 4):
        raise lite.InvalidInput(f"input {info} takes no picture: that has 3 or 4 axes")
    fitting = [name for name, at in (("nchw", -3), ("nhwc", -1)) if info.shape[at] in _MODES]
    if given in fitting or (given is None and len(fitting) == 1):
        return given or fitting[0]
    if given is None and fitting:
        raise lite.InvalidInput(f"input {info} could have either layout: give --layout")
    raise lite.InvalidInput(f"input {info} has no 1, 3 or 4 channels in {given or 'any layout'}")


def _per_channel(numbers: tuple[float, ...], channels: int, flag: str) -> Array:
    if len(numbers) not in (1, channels):
        raise lite.InvalidInput(f"{flag} has {len(numbers)} numbers, for {channels} channels")
    return np.array(numbers)


def read_picture(path: str, info: lite.TensorInfo, options: Options) -> Array:
    (picture, is_raw), planar = _opened(path), _layout(info, options.layout) == "nchw"
    sizes = [size or 0 for size in info.shape[-3:]]
    channels, height, width = sizes if planar else (sizes[2], *sizes[:2])
    if picture.has_transparency_data and channels < 4:
        picture = picture.convert("RGBA")
        if np.asarray(picture)[..., 3].min() < 255:
            note(f"{quoted_path(path)} has transparent parts, which become white")
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    picture = picture.convert(_MODES[channels])
    # As in load_and_run, a PPM or PGM file keeps its size unless asked.
    default = () if is_raw and not options.crop else (width, height)
    if size := default if options.size is None else options.size:
        resize = ImageOps.fit if options.crop else Image.Image.resize
        picture = resize(picture, (size[0], size[1]), Image.Resampling.BILINEAR)
    values: Array = np.asarray(picture).reshape(picture.height, picture.width, channels)
    if options.channels == "bgr" and channels > 1:
        values = values[..., [2, 1, 0, 3][:channels]]
    if options.mean:
        values = values - _per_channel(options.mean, channels, "--mean")
    if options.scale:
        if 0 in options.scale:
            raise lite.InvalidInput("--scale divides, and cannot be 0")
        values = values / _per_channel(options.scale, channels, "--scale")
    values = values.transpose(2, 0, 1) if planar else values
    return values[None] if len(info.shape) == 4 else values
