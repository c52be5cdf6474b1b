"""Applies the flags for pictures."""

import io
from typing import IO, Any

import lite
from lite.ir.dtypes import Array
from lite_cli.options import PICTURES, Options


def picture_options(options: Options) -> dict[str, Any]:
    """Returns the picture flags that were given. A packed model may store the others."""
    names = (str(flag.name) for flag in PICTURES)
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def read_picture(
    file: IO[bytes], what: str, model: lite.Model, info: lite.TensorInfo, options: Options
) -> Array:
    from lite.inputs import pictures, preprocessing  # Pillow is slow to import

    whole = file if file.seekable() else io.BytesIO(file.read())  # a pipe
    chosen = preprocessing.pictures_for(model, picture_options(options))
    return pictures.read_picture(whole, what, info, chosen)
