"""Turns one item, such as a file or a table's row, into the arrays that a model takes."""

import io
from collections.abc import Collection, Mapping, Sequence

from lite.errors import InvalidInput, listed, quoted, require_known
from lite.inputs import NUMPY_START, PICTURE_START
from lite.inputs.arrays import converted, numpy_from
from lite.inputs.pictures import read_picture
from lite.inputs.room import Room, weight
from lite.ir.dtypes import Array
from lite.model import TensorInfo
from lite.pictures.options import Pictures

Feed = dict[str, Array]
# The bytes of a file, or for each input by name an array or the bytes of a file.
Item = bytes | Mapping[str, bytes | Array]


def feed_from(
    item: Item, inputs: Sequence[TensorInfo], pictures: Pictures, room: Room | None = None
) -> Feed:
    """Decodes an item into a feed. Files are known by their content, and `room` bounds them.

    An array that has one axis fewer than its input gets a first axis of 1.
    """
    infos = {info.name: info for info in inputs}

    def unpacked(data: bytes, info: TensorInfo | None, what: str) -> Array | Feed:
        if data.startswith(NUMPY_START):
            return numpy_from(data, what, room)
        if not PICTURE_START.match(data):
            raise InvalidInput(f"{what} is {'no numpy file or picture' if data else 'empty'}")
        return read_picture(io.BytesIO(data), what, info or _only(inputs), pictures, room)

    if isinstance(item, bytes):
        found = unpacked(item, None, "it")
        item = found if isinstance(found, dict) else {_only(inputs).name: found}
        if len(item) == len(infos) == 1:
            item = dict(zip(infos, item.values(), strict=True))
    refuse_misspelt(sorted(item), infos)
    feed, size = {}, 0
    for name in filter(item.__contains__, infos):
        info, what, given = infos[name], f"input {quoted(name)}", item[name]
        values = unpacked(given, info, what) if isinstance(given, bytes) else given
        if isinstance(values, dict):
            raise InvalidInput(f"{what} is a .npz file, not one array")
        if room is not None:
            room.require_inputs(size := size + weight(values.shape, info.dtype))
        values = converted(values, info.dtype, what)
        feed[name] = values[None] if values.ndim == len(info.shape) - 1 else values
    return feed


def refuse_misspelt(given: Collection[str], inputs: Collection[str]) -> None:
    """Lets other names, such as a label's, come along only if no input is missing."""
    if not all(name in given for name in inputs):
        require_known("input", given, inputs)


def _only(inputs: Sequence[TensorInfo]) -> TensorInfo:
    if len(inputs) != 1:
        names = listed([info.name for info in inputs])
        raise InvalidInput(f"it holds one array, and the inputs are {names}: use a .npz file")
    return inputs[0]
