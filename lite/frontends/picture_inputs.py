"""Lets a graph of either format take decoded pictures in the place of its own inputs."""

import dataclasses

import numpy as np

from lite.errors import InvalidInput, ShapeError, quoted
from lite.frontends.graph import Input, Operator, OperatorGraph
from lite.ir.dtypes import DType
from lite.ir.origin import Origin
from lite.ir.value import Value
from lite.pictures.options import Canvas, PictureInput, Pictures, canvas_of
from lite.program import described


def with_picture_inputs(graph: OperatorGraph, options: Pictures, order: str) -> OperatorGraph:
    """Changes each input that suits the options. It then takes bytes of the shape [N, H, W, C]."""
    if options.depth not in (None, "8", "any"):
        raise InvalidInput(f"`picture_input` takes 8 bits, and `depth` is {options.depth}")
    inputs, faults = {item.name: item for item in graph.inputs}, []
    free = 1 + max((operator.position for operator in graph.operators), default=0)
    for position, item in enumerate(sorted(graph.inputs, key=lambda i: len(i.shape) != 4), free):
        what = f"{quoted(item.name)} {described(item.dtype.numpy, item.shape)}"
        try:
            if len(item.shape) != 4:
                raise InvalidInput(f"input {what} is no batch of pictures, which has 4 axes")
            canvas = canvas_of(item.shape, what, options)
        except InvalidInput as fault:
            faults.append(f": {fault}")
        else:
            inputs[item.name] = _taking_pictures(item, what, canvas, options, order, position)
    if len(faults) == len(inputs):
        raise InvalidInput(f"`picture_input` suits no input{''.join(faults[:1])}")
    return graph._replace(inputs=tuple(inputs.values()))


def _taking_pictures(
    item: Input, what: str, canvas: Canvas, options: Pictures, order: str, position: int
) -> Input:
    channels, height, width, is_planar = canvas
    if channels > 1 and options.channels is None:
        raise InvalidInput(
            f"input {what} takes colours, and does not tell their order: give `channels` bgr or rgb"
        )
    size = (width, height) if options.size is None else options.size
    if any(size) and not all(size):
        raise InvalidInput(f"input {what} leaves one side open: give `size`")
    size = size if any(size) else ()
    sides = (item.declared or ("",) * 4)[2 if is_planar else 1 :][1::-1]
    pairs = zip(sides, size or (None, None), strict=True)
    if any(isinstance(side, int) and side != wanted for side, wanted in pairs):
        raise InvalidInput(f"the file fixes the sides of input {what}, and `size` has others")
    _require_room(item.dtype.numpy, what, options)
    settled = dataclasses.replace(options, size=size, layout="nchw" if is_planar else "nhwc")
    origin = Origin(position, "PictureInput", item.name)
    return item._replace(
        dtype=DType("uint8"),
        shape=(item.shape[0], None, None, channels),
        default=None,
        declared=item.declared and (item.declared[0], "", "", channels),
        picture=PictureInput(settled, order, item.dtype, channels, origin),
    )


def _require_room(dtype: np.dtype[np.generic], what: str, options: Pictures) -> None:
    """Raises an error unless the type holds whatever the options make of a byte."""
    values = (np.arange(256.0)[:, None] - (options.mean or 0)) / (options.scale or 1)
    with np.errstate(all="ignore"):
        held = values.astype(dtype)
    if not (np.isfinite(held) if dtype.kind == "f" else held == values).all():
        raise InvalidInput(f"input {what} cannot hold every pixel, after `mean` and `scale`")


def with_preparations(graph: OperatorGraph) -> OperatorGraph:
    """Lists the preparing of each picture as an operator, for a profile. No front end lowers it."""
    origins = ((item.variable, item.picture.origin) for item in graph.inputs if item.picture)
    added = (Operator(o.type, None, (), (v,), None, o.name, o.position) for v, o in origins)
    return graph._replace(operators=(*added, *graph.operators))


def own_input(item: Input, x: Value) -> Value:
    """Returns what the graph's operators read for an input whose caller gives `x`."""
    if item.picture is None:
        return x
    from lite.ir.faults import Mismatch
    from lite.pictures.nodes import prepared

    earlier, x.b.origin = x.b.origin, item.picture.origin
    try:
        return prepared(x, item.picture)
    except Mismatch as reason:
        raise ShapeError(f"input {quoted(item.name)}: {reason}") from None
    finally:
        x.b.origin = earlier
