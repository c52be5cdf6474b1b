"""The flags for pictures."""

import lite
from lite.errors import quoted_path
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


def read_picture(path: str, info: lite.TensorInfo, options: Options) -> Array:
    return pictures.read_picture(path, quoted_path(path), info, picture_options(options), note=note)
