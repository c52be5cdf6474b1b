"""Finds the input shapes that a compiled file is to serve, beyond those of the model's file."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from lite.compilation import Compiler
from lite.errors import InvalidInput, ShapeError, UnsupportedModel, printable, require_known
from lite.frontends.graph import OperatorGraph
from lite.model import USUAL_SIZE
from lite.program import MAX_RANK, Shape
from lite.settings import ShapeRange

Shapes = tuple[Shape, ...]
_Axes = frozenset[tuple[int, int]]  # Each is an input's place and one of its axes.


class Opening(NamedTuple):
    """Holds shapes with open sizes, and some whole shapes among them on which to try a program."""

    shapes: Shapes
    trials: list[Shapes]


def listed_shapes(graph: OperatorGraph, given: Any) -> Shapes:
    """Checks a mapping from inputs to shapes. An input that it leaves out keeps its own."""
    if not isinstance(given, Mapping):
        raise InvalidInput(f"each of `shapes` is a dict by name, not {printable(repr(given))}")
    require_known("input", given, [item.name for item in graph.inputs])
    for shape in given.values():
        is_list = isinstance(shape, Sequence) and len(shape) <= MAX_RANK
        if not is_list or not all(n is None or (type(n) is int and 0 <= n < 2**31) for n in shape):
            raise InvalidInput(
                f"{printable(repr(shape))} in `shapes` is no shape: it has up to {MAX_RANK} sizes, "
                "each a number from 0 up or open"
            )
    return tuple(tuple(given.get(item.name, item.shape)) for item in graph.inputs)


def spanning(ranges: Sequence[ShapeRange]) -> list[Shapes]:
    """Returns the usual shapes of some ranges, and shapes that are open where those vary."""
    axes = (zip(sizes.min, sizes.max, strict=True) for sizes in ranges)
    opened = tuple(tuple(least if least == most else None for least, most in own) for own in axes)
    return [tuple(sizes.opt for sizes in ranges), opened]


def _changed(shapes: Shapes, sizes: Mapping[tuple[int, int], int | None]) -> Shapes:
    return tuple(
        tuple(sizes.get((place, axis), size) for axis, size in enumerate(shape))
        for place, shape in enumerate(shapes)
    )


def filled(graph: OperatorGraph, shapes: Shapes) -> list[Shapes]:
    """Returns two whole sets of shapes among the given ones, or one if no size is open."""
    own = graph.batch_of_one()

    def size(place: int, axis: int, scale: int) -> int:
        known = own[place][axis] if len(own[place]) == len(shapes[place]) else None
        return (known or USUAL_SIZE) * scale

    axes = [
        (p, axis) for p, shape in enumerate(shapes) for axis, n in enumerate(shape) if n is None
    ]
    trials = (_changed(shapes, {at: size(*at, scale) for at in axes}) for scale in (1, 2))
    return list(dict.fromkeys(trials))


def without_items(shapes: Shapes, opened: Shapes) -> Shapes:
    """Returns the shapes of an empty batch, which no program with open sizes takes."""
    batches = (place for place, shape in enumerate(opened) if shape[:1] == (None,))
    return _changed(shapes, {(place, 0): 0 for place in batches})


def _groups(shapes: Shapes) -> Iterator[_Axes]:
    """Yields the sets of axes that may have to change together, the likeliest first."""
    traits = {
        (place, axis): [(axis, size), (axis, shape), size, (place, axis)]
        for place, shape in enumerate(shapes)
        for axis, size in enumerate(shape)
        if size
    }
    for column in zip(*traits.values(), strict=True):
        for shared in dict.fromkeys(column):
            yield frozenset(at for at, own in zip(traits, column, strict=True) if own == shared)


def _lowers(compiler: Compiler, shapes: Shapes) -> bool:
    with contextlib.suppress(ShapeError, UnsupportedModel):
        compiler.compile(shapes)
        return True
    return False


def openings(compiler: Compiler) -> Iterator[Opening]:
    """Yields ways to leave sizes open, the widest first.

    An ONNX file that has no sizes for some axes keeps those open. Otherwise each axis is tried at
    another size. One that fits no other stays fixed, since open channels, say, would keep a model
    from the fast kernels.
    """
    graph = compiler.graph
    own = tuple(item.shape for item in graph.inputs)
    if graph.has_open_sizes:
        yield Opening(own, filled(graph, own))
        return
    found: list[dict[tuple[int, int], int]] = []
    for group in dict.fromkeys([*map(frozenset, graph.tied_axes()), *_groups(own)]):
        size = own[min(group)[0]][min(group)[1]] or 0
        if size and not group <= {at for other in found for at in other}:
            others = [size // 2, 2 * size] if size >= USUAL_SIZE else [2 * size]
            fitting = (
                n for n in others if _lowers(compiler, _changed(own, dict.fromkeys(group, n)))
            )
            found += [dict.fromkeys(group, n)] if (n := next(fitting, 0)) else []

    def opened(groups: Sequence[Mapping[tuple[int, int], int]]) -> Shapes:
        axes = {at for group in groups for at in group}
        axes.update(at for tied in graph.tied_axes() if axes.intersection(tied) for at in tied)
        return _changed(own, dict.fromkeys(axes))

    if not _lowers(compiler, opened(found)):
        kept: list[dict[tuple[int, int], int]] = []
        for sizes in found:
            kept += [sizes] * _lowers(compiler, opened([*kept, sizes]))
        found = kept
    for count in dict.fromkeys([len(found), 1] if found else []):
        first, *rest = found[:count]
        later = [{at: n for sizes in rest for at, n in sizes.items()}, *rest]
        fitting_later = (s for s in (_changed(own, n) for n in later if n) if _lowers(compiler, s))
        trials = [_changed(own, first), *filter(None, [next(fitting_later, None)])]
        yield Opening(opened(found[:count]), trials)
