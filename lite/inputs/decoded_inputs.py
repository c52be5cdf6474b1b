"""Prepares decoded pictures outside a graph, as a model with a picture input does inside it."""

from collections.abc import Mapping

import numpy as np

from lite.errors import quoted
from lite.inputs.arrays import converted
from lite.inputs.decoding import Decoded, as_image
from lite.inputs.pictures import picture_values
from lite.ir.dtypes import Array
from lite.model import Model, TensorInfo, loaded
from lite.pictures.options import PictureInput, swapped_colours


def _prepared(name: str, picture: PictureInput, batch: Array) -> Array:
    options, channels, what = picture.options, picture.channels, f"input {quoted(name)}"
    width, height = options.size or batch.shape[2:0:-1]
    shape = (channels, height, width) if options.layout == "nchw" else (height, width, channels)
    info = TensorInfo(name, shape, picture.dtype.numpy)
    if picture.order == "bgr":
        batch = batch[..., swapped_colours(channels)]
    images = (Decoded(as_image(np.ascontiguousarray(pixels))) for pixels in batch)
    values = np.stack([picture_values(image, what, info, options) for image in images])
    return converted(values, info.dtype, what)


def own_inputs(model: Model, feed: Mapping[str, Array]) -> dict[str, Array]:
    """Returns the feed that the model's graph would take without its picture inputs."""
    pictures = {item.name: item.picture for item in loaded(model).graph.inputs if item.picture}
    return {
        name: _prepared(name, pictures[name], values) if name in pictures else values
        for name, values in feed.items()
    }
