"""The flags for pictures."""

import io
from typing import IO

import lite
from lite.inputs import pictures
from lite.ir.dtypes import Array
from lite_cli.old_flags import note
from lite_cli.options import Options


def picture_options(options: Options) -> pictures.Pictures:
    return pictures.Pictures(
        size=options.size,
        crop=options.crop,
        layout=options.layout,
        channels=options.channels or "rgb",
        mean=options.mean or (),
        scale=options.scale or (),
    )


def read_picture(file: IO[bytes], what: str, info: lite.TensorInfo, options: Options) -> Array:
    whole = file if file.seekable() else io.BytesIO(file.read())  # a pipe
    return pictures.read_picture(whole, what, info, picture_options(options), note=note)
